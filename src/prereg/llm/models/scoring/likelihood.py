"""The log-probability that a causal model gives the end of each of many sequences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers.activations import NewGELUActivation

from prereg.llm.models.batching import CPU_BATCH_TOKENS, Tokens, pad, run_in_batches, to_device


class _BatchScores(NamedTuple):
    """These are one batch's log-probabilities, and the position of each among all the sequences."""

    positions: np.ndarray
    log_probabilities: torch.Tensor


class PendingScores:
    """These are log-probabilities that the device may still be computing."""

    def __init__(self, count: int, batches: list[_BatchScores]) -> None:
        self._count = count
        self._batches = batches

    def wait(self) -> np.ndarray:
        """Return each sequence's log-probability. It is 0 for a sequence with no token to score."""
        result = np.zeros(self._count)
        for batch in self._batches:
            result[batch.positions] = batch.log_probabilities.cpu().numpy()
        return result


class LikelihoodScorer:
    """This scorer runs the output head only where a token is scored, and sums in double precision.

    A subclass makes it faster by overriding `last_states` or `score_targets`.
    """

    cpu_batch_tokens = CPU_BATCH_TOKENS

    def __init__(self, model: Any) -> None:
        _fuse_activations(model)
        self.model = model
        self.device = model.device
        self.has_plain_head = _has_plain_head(model)
        self._tokens_per_head_call = 16384 if self.device.type == "cuda" else 128

    def log_probabilities(self, sequences: Sequence[Tokens], starts: Sequence[int]) -> np.ndarray:
        """Return the log-probability of each sequence's tokens from its `start` on, which must not be 0."""
        return self.submit(sequences, starts).wait()

    @torch.inference_mode()
    def submit(
        self, sequences: Sequence[Tokens], starts: Sequence[int], shared_length: int = 0
    ) -> PendingScores:
        """Start on `log_probabilities` without waiting for the device.

        `shared_length` is a number of tokens that all the sequences are known to begin with.
        """
        groups = _group_by_input(sequences, starts)
        start_array = np.array(starts)

        def score_groups(batch: list[int]) -> _BatchScores:
            positions = []
            input_rows = []
            for row, group in enumerate(batch):
                positions += groups[group]
                input_rows += [row] * len(groups[group])
            members = [sequences[position] for position in positions]
            scores = self._score_batch(members, np.array(input_rows), start_array[positions], shared_length)
            return _BatchScores(np.array(positions), scores)

        input_lengths = [len(sequences[group[0]]) - 1 for group in groups]
        batches = run_in_batches(input_lengths, self.model, score_groups, self.cpu_batch_tokens)
        return PendingScores(len(starts), batches)

    def _score_batch(
        self, sequences: list[Tokens], input_rows: np.ndarray, starts: np.ndarray, shared_length: int
    ) -> torch.Tensor:
        """Return each sequence's log-probability. Those with the same input row share a pass of the model."""
        ids = pad(sequences, self.device)
        lengths = np.array([len(tokens) for tokens in sequences])
        # The state in one column predicts the token in the next.
        target_columns = np.arange(1, ids.shape[1])
        is_scored = (target_columns >= starts[:, None]) & (target_columns < lengths[:, None])
        owners, columns = np.nonzero(is_scored)
        # These have an entry for each scored token, and are stacked to be sent to the device in one copy.
        owner, column, input_row = to_device(np.stack([owners, columns, input_rows[owners]]), self.device)
        _, first_of_each_row = np.unique(input_rows, return_index=True)
        inputs = ids[to_device(first_of_each_row, self.device), :-1]
        states = self.last_states(inputs, shared_length)[input_row, column]
        token_scores = torch.zeros(ids.shape, dtype=torch.float64, device=self.device)
        token_scores[owner, column] = self._score_in_pieces(states, ids[owner, column + 1]).double()
        return token_scores.sum(1)

    def _score_in_pieces(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return `score_targets` of a few tokens at a time, since each has a logit for every token."""
        size = self._tokens_per_head_call
        pieces = []
        for some_states, some_targets in zip(states.split(size), targets.split(size), strict=True):
            pieces.append(self.score_targets(some_states, some_targets))
        return torch.cat(pieces)

    @property
    def body(self) -> Any:
        """Return the model without its head or, if the head is not plain, the whole model."""
        return self.model.base_model if self.has_plain_head else self.model

    def last_states(self, ids: torch.Tensor, shared_length: int) -> torch.Tensor:
        """Return the last hidden state of each token or, if the head is not plain, its logits."""
        states: torch.Tensor = self.body(ids, use_cache=False)[0]
        return states

    def score_targets(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the log-probability that each of the `last_states` gives to its target token."""
        logits: torch.Tensor = self.model.get_output_embeddings()(states) if self.has_plain_head else states
        return logits.log_softmax(-1, dtype=torch.float32).gather(1, targets[:, None])[:, 0]


def _group_by_input(sequences: Sequence[Tokens], starts: Sequence[int]) -> list[list[int]]:
    """Group the positions of sequences that differ only in their last token, which the model never reads.

    One-token answers to the same question thus share a pass. A sequence with nothing to score is left out.
    """
    groups: dict[bytes, list[int]] = {}
    for position, tokens in enumerate(sequences):
        if starts[position] < len(tokens):
            groups.setdefault(np.asarray(tokens[:-1]).tobytes(), []).append(position)
    return list(groups.values())


def _fuse_activations(model: torch.nn.Module) -> None:
    """Replace GPT-2's GELU, which is written out in eight steps, with torch's same function in one."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, torch.nn.GELU("tanh"))


@torch.inference_mode()
def _has_plain_head(model: Any) -> bool:
    """Return whether the logits are just the head of the last states. Some models scale or cap them."""
    ids = torch.arange(5, 13, device=model.device)[None]
    logits = model(ids, use_cache=False).logits
    states = model.base_model(ids, use_cache=False)[0]
    head = model.get_output_embeddings()
    if states.shape[-1] != head.weight.shape[1]:
        return False
    return torch.equal(head(states).to(logits), logits)
