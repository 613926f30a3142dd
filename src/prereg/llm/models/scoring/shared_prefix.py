"""Scoring sequences that all begin alike, as under one rubric, with their shared prefix read only once."""

from collections.abc import Sequence
from copy import deepcopy
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import DynamicLayer

from prereg.llm.models.batching import Tokens
from prereg.llm.models.scoring.likelihood import LikelihoodScorer

_MIN_PREFIX_TOKENS = 16


class SharedPrefixScorer(LikelihoodScorer):
    """This scorer keeps the prefix's keys and values, wherever that changes no score."""

    # A smaller batch has less padding, and takes less new memory from the system in each layer.
    cpu_batch_tokens = 512

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._prefix: list[int] = []
        self._prefix_cache: Any = None
        # These kinds of RoPE encode a position differently once the whole sequence is long.
        rope = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
        self._positions_depend_on_length = "dynamic" in rope or "longrope" in rope
        self._max_cached_tokens = 2**17 if self.device.type == "cuda" else 2**13

    @torch.inference_mode()
    def log_probabilities(self, sequences: Sequence[Tokens], starts: Sequence[int]) -> np.ndarray:
        prefix = _shared_prefix(sequences, starts)
        if prefix != self._prefix:
            self._prefix_cache = self._read_prefix(prefix)
            self._prefix = prefix
        skipped = len(prefix) if self._prefix_cache else 0
        remainders = [tokens[skipped:] for tokens in sequences]
        return super().log_probabilities(remainders, [start - skipped for start in starts])

    def _read_prefix(self, prefix: list[int]) -> Any:
        """Return the model's cache after the prefix, or None if it is too short or cannot be reused."""
        if len(prefix) < _MIN_PREFIX_TOKENS or self._positions_depend_on_length:
            return None
        output = self.model.base_model(torch.tensor([prefix], device=self.device), use_cache=True)
        cache = getattr(output, "cache", None)
        # Only in plain attention do the keys and values hold all that a layer has read.
        layer_types = {type(layer) for layer in getattr(cache, "layers", ())}
        return cache if layer_types == {DynamicLayer} else None

    def last_states(self, ids: torch.Tensor, shared_length: int) -> torch.Tensor:
        if not self._prefix_cache:
            return super().last_states(ids, shared_length)
        # Each row needs its own copy of the cache, so only so many rows are run at once.
        full_length = len(self._prefix) + ids.shape[1]
        states = []
        for rows in ids.split(max(1, self._max_cached_tokens // full_length)):
            cache = deepcopy(self._prefix_cache)
            cache.batch_repeat_interleave(len(rows))
            states.append(self.body(rows, cache=cache, use_cache=True)[0])
            assert cache.get_seq_length() == full_length, "the model ignored the prefix's cache"
        return torch.cat(states)


def _shared_prefix(sequences: Sequence[Tokens], starts: Sequence[int]) -> list[int]:
    """Return the tokens that all sequences begin with, short of any whose state predicts a scored token."""
    unscored = []
    for tokens, start in zip(sequences, starts, strict=True):
        unscored.append(list(map(int, tokens[: start - 1])))
    return list(commonprefix(unscored))
