"""Splitting a step's chats into micro-batches, each of which is one pass of the model."""

import math
from collections.abc import Sequence
from functools import partial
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


def packed_micro_batches(chats: StepChats, max_tokens: int) -> list[MicroBatch]:
    """Return micro-batches whose chats lie end to end, for a model under `packed_attention`."""
    micro_batches = []
    for rows in split_evenly(chats.lengths, max_tokens):
        lengths = [chats.lengths[row] for row in rows]
        ids = torch.cat([chats.ids[row, : chats.lengths[row]] for row in rows])
        labels = torch.cat([chats.labels[row, : chats.lengths[row]] for row in rows])
        positions = positions_within(lengths, ids.device)
        inputs = packed_inputs(ids, positions, partial(attend_causally, spans=Spans(lengths, ids.device)))
        # Otherwise the end of one chat would be trained to predict the start of the next.
        inputs["labels"] = labels.where(positions > 0, IGNORED)[None]
        micro_batches.append(MicroBatch(inputs, len(rows)))
    return micro_batches


def split_evenly(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Split chats with these falling lengths into a few groups of about equal size, and return their rows.

    A group has at most `max_tokens`, unless it is a single chat. Each chat joins the smallest group so far.
    """
    group_count = min(len(lengths), math.ceil(sum(lengths) / max_tokens))
    groups: list[list[int]] = [[] for _ in range(group_count)]
    sizes = [0] * group_count
    for row, length in enumerate(lengths):
        smallest = sizes.index(min(sizes))
        if groups[smallest] and sizes[smallest] + length > max_tokens:
            groups.append([row])
            sizes.append(length)
        else:
            groups[smallest].append(row)
            sizes[smallest] += length
    return groups


def padded_micro_batches(chats: StepChats, max_tokens: int) -> list[MicroBatch]:
    """Return micro-batches with a row for each chat, for any model.

    Padding is on the right, where no token looks, so it needs no mask and gets the fastest attention.
    """
    overhead = _GPU_OVERHEAD_TOKENS if chats.ids.is_cuda else _CPU_OVERHEAD_TOKENS
    micro_batches = []
    for rows in split_by_length(chats.lengths, max_tokens, overhead):
        width = chats.lengths[rows.start]
        inputs = {"input_ids": chats.ids[rows, :width], "labels": chats.labels[rows, :width]}
        micro_batches.append(MicroBatch(inputs, rows.stop - rows.start))
    return micro_batches


def split_by_length(lengths: Sequence[int], max_tokens: int, overhead: int) -> list[slice]:
    """Return the cheapest split of chats with these lengths, which must be in falling order.

    A micro-batch costs its tokens, padding included, plus `overhead`. It has at most `max_tokens`, unless it
    is a single chat. The method is dynamic programming over the first so many chats.
    """
    # Entry n of these lists is about the cheapest split of the first n chats.
    costs = [0]
    splits: list[list[slice]] = [[]]
    for end in range(1, len(lengths) + 1):
        cost_by_start = {}
        for start in range(end):
            tokens = lengths[start] * (end - start)
            if tokens <= max_tokens or end - start == 1:
                cost_by_start[start] = costs[start] + tokens + overhead
        best_start = min(cost_by_start, key=cost_by_start.__getitem__)
        costs.append(cost_by_start[best_start])
        splits.append([*splits[best_start], slice(best_start, end)])
    return splits[-1]
