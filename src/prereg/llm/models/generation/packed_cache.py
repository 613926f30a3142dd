"""The keys and values of a packed batch, in memory that never moves.

Each head of each reply has a span of slots, enough for the prompt and the longest reply. In a layer with a
sliding window the span is no longer than the window, and a new token overwrites the oldest. Their order does
not matter, since a key already holds its position.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from prereg.llm.models.acceleration.attention import AttentionCall, Spans, attend_to_cache
from prereg.llm.models.acceleration.cuda_graphs import side_by_side
from prereg.llm.models.acceleration.packing import CacheShape
from prereg.llm.models.batching import to_device


class PromptSlots(NamedTuple):
    """These are the tokens of a pass over prompts that are to be stored, and the slots for their heads."""

    tokens: torch.Tensor
    slots: torch.Tensor


class StepSlots(NamedTuple):
    """These are the slots for the heads of each row's new token, and how much of each span is then in use."""

    slots: torch.Tensor
    used: torch.Tensor


class PackedCache:
    """This cache serves all the layers that have the same `CacheShape`."""

    def __init__(self, shape: CacheShape, full_lengths: list[int], device: torch.device) -> None:
        self._head_count = shape.head_count
        sizes = np.array([shape.kept_tokens(length) for length in full_lengths])
        self._spans = Spans(sizes.repeat(shape.head_count).tolist(), device)
        self._slot_count = sum(self._spans.lengths)
        self._sizes = to_device(sizes[:, None], device)
        self._layers: dict[torch.nn.Module, torch.Tensor] = {}

    def place_prompts(self, tokens_of_row: dict[int, range]) -> PromptSlots:
        """Return where a pass's tokens go, given where each row's prompt lies in the pass."""
        parts = []
        for row, prompt_tokens in tokens_of_row.items():
            size = self._spans.lengths[row * self._head_count]
            positions = np.arange(len(prompt_tokens))[-size:]
            parts.append([np.full_like(positions, row), prompt_tokens.start + positions, positions % size])
        rows, tokens, offsets = to_device(np.concatenate(parts, axis=1), self._sizes.device)
        return PromptSlots(tokens, self._first_slots()[rows] + offsets[:, None])

    def store_prompts(self, call: AttentionCall, places: PromptSlots) -> None:
        """Copy a pass's keys and values to each row that has their prompt."""
        if call.layer not in self._layers:
            self._layers[call.layer] = call.keys.new_zeros(2, self._slot_count, call.keys.shape[-1])
        keys, values = self._layers[call.layer]
        keys[places.slots] = call.keys[places.tokens]
        values[places.slots] = call.values[places.tokens]

    def place_step(self, positions: torch.Tensor) -> StepSlots:
        """Return where each row's token at this position goes."""
        slots = self._first_slots() + positions[:, None] % self._sizes
        used = torch.minimum(positions[:, None] + 1, self._sizes)
        return StepSlots(slots, used.expand_as(slots).flatten().int())

    def attend(self, call: AttentionCall, places: StepSlots) -> torch.Tensor:
        """Store each row's new key and value, and return its attention over all that it has stored."""
        keys, values = self._layers[call.layer]
        side_by_side(
            partial(keys.index_put_, (places.slots,), call.keys),
            partial(values.index_put_, (places.slots,), call.values),
        )
        queries = call.queries.reshape(len(places.used), -1, keys.shape[-1])
        by_span = call._replace(queries=queries, keys=keys[:, None], values=values[:, None])
        return attend_to_cache(by_span, self._spans, places.used).reshape(call.queries.shape)

    def keep_rows(self, rows: torch.Tensor) -> None:
        """Forget the other rows. Their slots stay where they are, as an unused end of the span before."""
        self._spans.bounds = torch.cat([self._first_slots()[rows].flatten(), self._spans.bounds[-1:]])
        self._sizes = self._sizes[rows]

    def _first_slots(self) -> torch.Tensor:
        """Return where each span starts, with a row for each reply and a column for each head."""
        return self._spans.bounds[:-1].view(-1, self._head_count)
