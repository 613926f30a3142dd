"""Scoring sequences that all open alike, as under one rubric, with the opening worked out once."""

from collections.abc import Sequence
from copy import deepcopy
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import DynamicLayer

from prereg.llm.models.batching import Tokens
from prereg.llm.models.scoring.likelihood import Scorer

_SHORTEST_OPENING = 16


class OpeningScorer(Scorer):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._opening: list[int] = []
        self._past: Any = None
        # These encode a position differently once the whole sequence is long.
        rope = str(getattr(model.config, "rope_parameters", ""))
        self._can_resume = not ("dynamic" in rope or "longrope" in rope)
        self._most_kept_tokens = 2**17 if self.device.type == "cuda" else 2**13

    @torch.inference_mode()
    def sums(self, sequences: Sequence[Tokens], starts: Sequence[int]) -> np.ndarray:
        unscored = [
            list(map(int, tokens[: start - 1])) for tokens, start in zip(sequences, starts, strict=True)
        ]
        opening = list(commonprefix(unscored))
        if opening != self._opening:
            self._opening, self._past = opening, self._past_of(opening)
        skipped = len(opening) if self._past else 0
        return super().sums([tokens[skipped:] for tokens in sequences], [start - skipped for start in starts])

    def _past_of(self, opening: list[int]) -> Any:
        """None unless every layer is plain attention, whose keys and values say all."""
        if len(opening) < _SHORTEST_OPENING or not self._can_resume:
            return None
        found = self.model.base_model(torch.tensor([opening], device=self.device), use_cache=True)
        past = getattr(found, "cache", None)
        return past if {type(layer) for layer in getattr(past, "layers", ())} == {DynamicLayer} else None

    def states(self, ids: torch.Tensor, lead: int) -> torch.Tensor:
        if not self._past:
            return super().states(ids, lead)
        body, found = self.model.base_model if self.has_plain_head else self.model, []
        for rows in ids.split(max(1, self._most_kept_tokens // (len(self._opening) + ids.shape[1]))):
            (past := deepcopy(self._past)).batch_repeat_interleave(len(rows))
            found.append(body(rows, cache=past, use_cache=True)[0])
            assert past.get_seq_length() == len(self._opening) + rows.shape[1], "the opening was ignored"
        return torch.cat(found)
