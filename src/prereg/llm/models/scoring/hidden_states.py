"""Hidden states at one layer. The layers above it are never run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from prereg.llm.chats import Chat
from prereg.llm.models.batching import in_batches, padded
from prereg.llm.models.loading import context_of, tokenizer_of
from prereg.llm.models.template import Template
from prereg.plugins import PhaseError
from prereg.words import listing, suggestion

if TYPE_CHECKING:
    from prereg.llm.phases.probe import Probe


def _load(path: Path) -> Any:
    match path.suffix.lower():
        case ".npy" | ".npz":
            return np.load(path)
        case ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        case ".pt" | ".pth":
            return torch.load(path, "cpu", weights_only=True)
        case ".json":
            return json.loads(path.read_bytes())
    raise ValueError("its name must end in .npy, .npz, .safetensors, .pt or .json")


def read_vectors(path: Path, shown: str, names: Sequence[str], *, unit: bool) -> torch.Tensor:
    """One a row. Nothing in the file is run as code."""
    try:
        held = _load(path)
        held = dict(held) if hasattr(held, "keys") else {"": held}
        if not names and len(held) != 1:
            raise ValueError(f"it holds {listing(held) or 'nothing'}, so say which under `names`")
        if name := min(set(names) - held.keys(), default=None):
            raise ValueError(f"it has no vector {name}. {suggestion(name, filter(None, held)).rstrip('.')}")
        vectors = [torch.as_tensor(held[name], dtype=torch.float64).squeeze() for name in names or held]
        if shapes := [tuple(vector.shape) for vector in vectors if vector.dim() != 1]:
            raise ValueError(f"it holds an array of shape {shapes[0]}, not a vector")
        found = torch.stack(vectors)
    except Exception as error:  # five libraries' worth
        raise PhaseError(f"cannot read vectors from {shown}: {error}.") from None
    if not (found.isfinite().all() and found.any(1).all()):
        raise PhaseError(f"a vector in {shown} is zero or not finite.")
    return (found / found.norm(dim=1, keepdim=True) if unit else found).float()


class _Reached(Exception):
    pass


class Reader:
    """Layer 0 is the embeddings, and the last comes after the final norm, as in `output_hidden_states`."""

    def __init__(self, settings: Probe, model: Any, vectors: torch.Tensor) -> None:
        self.settings, self.model, self.vectors = settings, model, vectors.to(model.device)
        self.step_size = 1024 if model.device.type == "cuda" else 128
        config = model.config.get_text_config()
        if settings.layer > (depth := config.num_hidden_layers):
            raise PhaseError(f"layer is {settings.layer}, and {settings.model} has layers 0 to {depth}.")
        if vectors.shape[1] != config.hidden_size:
            ours, theirs = vectors.shape[1], config.hidden_size
            raise PhaseError(f"the vectors have {ours:,} numbers, and the model's states {theirs:,}.")
        lists = (part for part in model.base_model.modules() if isinstance(part, torch.nn.ModuleList))
        self._above = next(part for part in lists if len(part) == depth)[settings.layer :]
        self._most_tokens = min(settings.max_tokens or 2**31, context_of(model))

    @cached_property
    def _template(self) -> Template:
        return Template(self.settings)

    def _encode(self, given: Chat | str, tools: Any) -> tuple[list[int], list[bool]]:
        """The tokens, and which are read: a chat's assistant turns, or a text.

        The first position's state is a hundred times as long as any other, and would swamp the mean.
        """
        if not isinstance(given, str):
            found = self._template.encode(given, tools)
            return found.ids, found.is_assistant
        tokenize = tokenizer_of(self.settings)
        tokens = tokenize(given, split_special_tokens=True, return_special_tokens_mask=True, verbose=False)
        is_read = [at > 0 and not added for at, added in enumerate(tokens["special_tokens_mask"])]
        return tokens["input_ids"], is_read if given.strip() else []

    @torch.inference_mode()
    def project(self, texts: list[tuple[Chat | str, Any]]) -> tuple[np.ndarray, list[bool]]:
        """Each text's projection on each vector, NaN if nothing of it is read; and whether it was cut."""
        ids, masks, cut = {}, {}, []
        for at, (tokens, mask) in enumerate(starmap(self._encode, texts)):
            cut.append(any(mask[self._most_tokens :]))
            if len(read := np.flatnonzero(mask[: self._most_tokens])):
                last = read[-1]
                ids[at] = tokens[: last + 1]
                masks[at] = mask[: last + 1] if self.settings.pool == "mean" else [False] * last + [True]
        present = list(ids)

        def work(batch: list[int]) -> tuple[list[int], torch.Tensor]:
            taken, device = [present[at] for at in batch], self.model.device
            found = self._states(padded([ids[at] for at in taken], device)).float() @ self.vectors.T
            mask = padded([masks[at] for at in taken], device).bool()[..., None]
            return taken, found.double().where(mask, 0).sum(1) / mask.sum(1)

        values = np.full((len(texts), len(self.vectors)), np.nan)
        for taken, found in in_batches([len(tokens) for tokens in ids.values()], self.model, work):
            values[taken] = found.cpu().numpy()
        return values, cut

    def _states(self, ids: torch.Tensor) -> torch.Tensor:
        found = []

        def stop(_: object, given: tuple[Any, ...], named: dict[str, Any]) -> None:
            found.append(given[0] if given else named["hidden_states"])
            raise _Reached

        hooks = [layer.register_forward_pre_hook(stop, with_kwargs=True) for layer in self._above[:1]]
        try:
            found.append(self.model.base_model(ids, use_cache=False)[0])
        except _Reached:
            pass
        finally:
            for hook in hooks:
                hook.remove()
        states: torch.Tensor = found[0]
        return states
