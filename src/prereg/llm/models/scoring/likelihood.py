"""The log-probability that a causal model gives the end of each of many sequences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from transformers.activations import NewGELUActivation

from prereg.llm.models.batching import Tokens, in_batches, padded, to_device


class Scorer:
    """Runs the output head only where a token is scored, and sums in double precision."""

    def __init__(self, model: Any) -> None:
        _fuse_activations(model)
        self.model, self.device = model, model.device
        self.has_plain_head = _has_plain_head(model)
        self._rows_at_once = 16384 if self.device.type == "cuda" else 128

    def sums(self, sequences: Sequence[Tokens], starts: Sequence[int]) -> np.ndarray:
        """For each sequence, the log-probability of its tokens from position `start` on, which is not 0."""
        return self.begin(sequences, starts)()

    @torch.inference_mode()
    def begin(
        self, sequences: Sequence[Tokens], starts: Sequence[int], lead: int = 0
    ) -> Callable[[], np.ndarray]:
        """`sums`, without waiting for the device. All the sequences begin with the same `lead` tokens."""
        # Answers of one token to the same question differ only in what is scored, so they share a pass.
        users: dict[bytes, list[int]] = {}
        for at, tokens in enumerate(sequences):
            if starts[at] < len(tokens):
                users.setdefault(np.asarray(tokens[:-1]).tobytes(), []).append(at)
        sharing, first = list(users.values()), np.array(starts)

        def work(batch: list[int]) -> tuple[np.ndarray, torch.Tensor]:
            rows, taken = np.array([(row, at) for row, key in enumerate(batch) for at in sharing[key]]).T
            return taken, self._batch([sequences[at] for at in taken], rows, first[taken], lead)

        coming = in_batches([len(sequences[own[0]]) - 1 for own in sharing], self.model, work)

        def finish() -> np.ndarray:
            sums = np.zeros(len(first))
            for taken, found in coming:
                sums[taken] = found.cpu().numpy()
            return sums

        return finish

    def _batch(
        self, sequences: list[Tokens], rows: np.ndarray, starts: np.ndarray, lead: int
    ) -> torch.Tensor:
        """`rows` says which pass each sequence shares."""
        ids = padded(sequences, self.device)
        ends, columns = np.array([len(tokens) for tokens in sequences]), np.arange(1, ids.shape[1])
        which, position = np.nonzero((columns >= starts[:, None]) & (columns < ends[:, None]))
        own, place, row = to_device(np.stack([which, position, rows[which]]), self.device)
        passes = to_device(np.unique(rows, return_index=True)[1], self.device)
        states = self.states(ids[passes, :-1], lead)
        pieces = (part.split(self._rows_at_once) for part in (states[row, place], ids[own, place + 1]))
        scores = torch.zeros(ids.shape, dtype=torch.float64, device=self.device)
        found = [self.of_targets(*piece) for piece in zip(*pieces, strict=True)]
        scores[own, place] = torch.cat(found).double()
        return scores.sum(1)

    def states(self, ids: torch.Tensor, lead: int) -> torch.Tensor:
        """The last hidden states or, if the head is not plain, the logits."""
        body = self.model.base_model if self.has_plain_head else self.model
        found: torch.Tensor = body(ids, use_cache=False)[0]
        return found

    def of_targets(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return picked(self.model.get_output_embeddings()(states) if self.has_plain_head else states, targets)


def picked(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return logits.log_softmax(-1, dtype=torch.float32).gather(1, targets[:, None])[:, 0]


def _fuse_activations(model: torch.nn.Module) -> None:
    """GPT-2's GELU is written out in eight steps. torch has the same function in one."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, torch.nn.GELU("tanh"))


@torch.inference_mode()
def _has_plain_head(model: Any) -> bool:
    """Some models scale or cap their logits, and must be asked for them whole."""
    ids = torch.arange(5, 13, device=model.device)[None]
    whole, head = model(ids, use_cache=False).logits, model.get_output_embeddings()
    states = model.base_model(ids, use_cache=False)[0]
    return states.shape[-1] == head.weight.shape[1] and torch.equal(head(states).to(whole), whole)
