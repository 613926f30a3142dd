"""A batch of replies with no padding, whose tensors never move, so that a GPU can replay each step."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from prereg.llm.models.acceleration.attention import MAX_SPANS, AttentionCall, Spans, attend_causally
from prereg.llm.models.acceleration.cuda_graphs import Step, record
from prereg.llm.models.acceleration.packing import (
    cache_shape,
    packable_layers,
    packed_attention,
    packed_inputs,
    positions_within,
)
from prereg.llm.models.batching import to_device
from prereg.llm.models.generation.batch import distinct_prompts
from prereg.llm.models.generation.engine import ReplyRequest
from prereg.llm.models.generation.packed_cache import PackedCache

_PROMPT_TOKENS_PER_PASS = 8192
_MIN_DROPPED_ROWS = 32
_MIN_DROPPED_SHARE = 0.25
"""After dropping rows a GPU has to record the step again, so it waits for this many, and this share."""


class PackedBatch:
    """This `ReplyBatch` is for models that have `packable_layers`."""

    def __init__(self, model: Any, requests: list[ReplyRequest], max_tokens: int) -> None:
        self._model = model
        prompt_lengths = [len(request.prompt) for request in requests]
        full_lengths = [length + max_tokens for length in prompt_lengths]
        shapes = dict.fromkeys(packable_layers(model))
        self._caches = {shape: PackedCache(shape, full_lengths, model.device) for shape in shapes}
        self._positions = to_device(np.array(prompt_lengths), model.device)
        self._tokens = torch.zeros_like(self._positions)
        self._replay: Step | None = None
        self._can_record = model.device.type == "cuda"

        prompts, prompt_of_row = distinct_prompts(requests)
        logits = [self._read_prompts(prompts, numbers, prompt_of_row) for numbers in _passes(prompts)]
        self.logits = torch.cat(logits)[to_device(np.array(prompt_of_row), model.device)]

    def advance(self, tokens: torch.Tensor) -> None:
        self._tokens.copy_(tokens)
        if self._can_record and not self._replay:
            self._replay = record(self._step)
            self._can_record = self._replay is not None
        self.logits = self._replay() if self._replay else self._step()
        self._positions += 1

    def is_worth_shrinking(self, unfinished_count: int) -> bool:
        row_count = len(self._tokens)
        if not self._tokens.is_cuda:
            return unfinished_count < row_count
        return row_count - unfinished_count >= max(_MIN_DROPPED_ROWS, _MIN_DROPPED_SHARE * row_count)

    def keep_rows(self, rows: torch.Tensor) -> None:
        self._replay = None
        self._tokens = self._tokens[rows]
        self._positions = self._positions[rows]
        for cache in self._caches.values():
            cache.keep_rows(rows)

    def _read_prompts(
        self, prompts: Sequence[Sequence[int]], numbers: range, prompt_of_row: list[int]
    ) -> torch.Tensor:
        """Read the prompts with these numbers into their rows' caches, and return each one's last logits."""
        device = self._model.device
        spans = Spans([len(prompts[number]) for number in numbers], device)
        starts = np.cumsum([0, *spans.lengths])
        tokens_of_row = {}
        for row, number in enumerate(prompt_of_row):
            if number in numbers:
                index = numbers.index(number)
                tokens_of_row[row] = range(starts[index], starts[index + 1])
        places = {shape: cache.place_prompts(tokens_of_row) for shape, cache in self._caches.items()}

        def attend(call: AttentionCall) -> torch.Tensor:
            shape = cache_shape(call)
            self._caches[shape].store_prompts(call, places[shape])
            return attend_causally(call, spans)

        ids = to_device(np.concatenate([prompts[number] for number in numbers]), device)
        inputs = packed_inputs(ids, positions_within(spans.lengths, device), attend)
        return self._run_model(**inputs, logits_to_keep=spans.bounds[1:].long() - 1)

    def _step(self) -> torch.Tensor:
        """Read each row's latest token into its cache, and return the logits of the next."""
        places = {shape: cache.place_step(self._positions) for shape, cache in self._caches.items()}

        def attend(call: AttentionCall) -> torch.Tensor:
            shape = cache_shape(call)
            return self._caches[shape].attend(call, places[shape])

        return self._run_model(**packed_inputs(self._tokens, self._positions, attend))

    def _run_model(self, **inputs: Any) -> torch.Tensor:
        with packed_attention(self._model):
            logits: torch.Tensor = self._model(**inputs).logits[0]
        return logits


def packed_cache_bytes(model: Any, token_count: int) -> int:
    """Return the memory that a row of so many tokens needs."""
    return sum(layer.bytes_per_token * layer.kept_tokens(token_count) for layer in packable_layers(model))


def max_packed_rows(model: Any) -> int:
    """Return the most rows that the attention kernel takes at once."""
    return MAX_SPANS // max(layer.head_count for layer in packable_layers(model))


def _passes(prompts: Sequence[Sequence[int]]) -> Iterator[range]:
    """Yield the numbers of the prompts that are read together, so that no pass needs much memory."""
    first = 0
    token_count = 0
    for number, prompt in enumerate(prompts):
        if token_count and token_count + len(prompt) > _PROMPT_TOKENS_PER_PASS:
            yield range(first, number)
            first = number
            token_count = 0
        token_count += len(prompt)
    yield range(first, len(prompts))
