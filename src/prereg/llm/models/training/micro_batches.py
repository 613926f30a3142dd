"""Splitting a step's chats into micro-batches, each of which is one pass of the model."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import torch

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.acceleration.attention import Spans, attend_causally
from prereg.llm.models.acceleration.packing import packed_inputs, positions_within


class StepChats(NamedTuple):
    """These are the chats of one step, longest first, and padded on the right."""

    ids: torch.Tensor
    labels: torch.Tensor
    lengths: list[int]


class MicroBatch(NamedTuple):
    """A micro-batch has the model's arguments for one pass over some of a step's chats."""

    inputs: dict[str, Any]
    chat_count: int


# Starting one more micro-batch takes about as long as working through so many tokens.
_GPU_OVERHEAD_TOKENS = 768
_CPU_OVERHEAD_TOKENS = 32
_FULL_GPU_TOKENS = 3072
"""A GPU is through fewer packed tokens than this before Python has launched their kernels."""


def packed_micro_batches(chats: StepChats, max_tokens: int) -> list[MicroBatch]:
    """Return micro-batches whose chats lie end to end, for a model under `packed_attention`.

    Chats of like length go together. The repeatable gradient of attention shares a GPU equally among a
    micro-batch's chats, so one long chat among many short ones would keep most of it waiting.
    """
    starts = [0, *accumulate(chats.lengths)]
    least = _FULL_GPU_TOKENS if chats.ids.is_cuda else 0
    micro_batches = []
    for rows in _cheapest_split(chats, lambda first, end: starts[end] - starts[first], max_tokens, least):
        lengths = chats.lengths[rows]
        ids = torch.cat([row[:length] for row, length in zip(chats.ids[rows], lengths, strict=True)])
        labels = torch.cat([row[:length] for row, length in zip(chats.labels[rows], lengths, strict=True)])
        positions = positions_within(lengths, ids.device)
        inputs = packed_inputs(ids, positions, partial(attend_causally, spans=Spans(lengths, ids.device)))
        # Otherwise the end of one chat would be trained to predict the start of the next.
        inputs["labels"] = labels.where(positions > 0, IGNORED)[None]
        micro_batches.append(MicroBatch(inputs, len(lengths)))
    return micro_batches


def padded_micro_batches(chats: StepChats, max_tokens: int) -> list[MicroBatch]:
    """Return micro-batches with a row for each chat, for any model.

    Padding is on the right, where no token looks, so it needs no mask and gets the fastest attention.
    """
    micro_batches = []
    for rows in _cheapest_split(chats, lambda first, end: chats.lengths[first] * (end - first), max_tokens):
        width = chats.lengths[rows.start]
        inputs = {"input_ids": chats.ids[rows, :width], "labels": chats.labels[rows, :width]}
        micro_batches.append(MicroBatch(inputs, rows.stop - rows.start))
    return micro_batches


def _cheapest_split(
    chats: StepChats, count_tokens: Callable[[int, int], int], max_tokens: int, least_tokens: int = 0
) -> list[slice]:
    """Return the cheapest split of the chats into runs of neighbours.

    `count_tokens` gives the size of the micro-batch from one chat up to another. That is at most
    `max_tokens`, unless it is a single chat. It costs its size or `least_tokens`, whichever is more, plus an
    overhead. The method is dynamic programming over the first so many chats.
    """
    overhead = _GPU_OVERHEAD_TOKENS if chats.ids.is_cuda else _CPU_OVERHEAD_TOKENS
    # Entry n of these lists is about the cheapest split of the first n chats.
    costs = [0]
    splits: list[list[slice]] = [[]]
    for end in range(1, len(chats.lengths) + 1):
        cost_by_start = {}
        for start in range(end):
            tokens = count_tokens(start, end)
            if tokens <= max_tokens or end - start == 1:
                cost_by_start[start] = costs[start] + max(tokens, least_tokens) + overhead
        best_start = min(cost_by_start, key=cost_by_start.__getitem__)
        costs.append(cost_by_start[best_start])
        splits.append([*splits[best_start], slice(best_start, end)])
    return splits[-1]
