"""Putting sequences of similar length into batches, so that little work is spent on padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from prereg.llm.models.memory import explain_out_of_memory, is_out_of_memory

Item = TypeVar("Item")
T = TypeVar("T")
Tokens = Sequence[int] | np.ndarray

CPU_BATCH_TOKENS = 1024
"""A batch of this many tokens stays within a CPU's cache."""


def run_in_batches(
    lengths: Sequence[int],
    model: Any,
    work: Callable[[list[int]], T],
    cpu_tokens: int = CPU_BATCH_TOKENS,
) -> list[T]:
    """Group sequences of these lengths into batches, and return what `work` gives for each batch.

    A batch is a list of positions in `lengths`. To keep a GPU busy, `work` should return tensors that are
    still on the device: then every batch has been started before any result is waited for.
    """
    results = []
    for batch in _group_by_length(lengths, _batch_tokens(model, cpu_tokens)):
        results += run_within_memory(batch, work)
    return results


def _group_by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield batches of positions, longest sequences first.

    A batch ends when it is full, or when it is half full and the next sequence is much shorter.
    """
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if batch:
            width = lengths[batch[0]]
            size = width * (len(batch) + 1)
            is_much_shorter = lengths[position] < 0.9 * width
            if size > max_tokens or (2 * size > max_tokens and is_much_shorter):
                yield batch
                batch = []
        batch.append(position)
    if batch:
        yield batch


def _batch_tokens(model: Any, cpu_tokens: int) -> int:
    """Return a batch's size in tokens, which is enough to fill a GPU, or on a CPU is `cpu_tokens`."""
    embeddings = model.get_input_embeddings().weight
    if not embeddings.is_cuda:
        return cpu_tokens
    hidden_size: int = embeddings.shape[-1]
    return 2**25 // hidden_size


def run_within_memory(batch: list[Item], work: Callable[[list[Item]], T]) -> list[T]:
    """Call `work` on the batch, halving it until the parts fit, and return the parts' results in order.

    Raises PhaseError if even one item does not fit into memory.
    """
    with explain_out_of_memory("for even one text at a time"):
        try:
            return [work(batch)]
        except (RuntimeError, MemoryError) as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
    # This comes after the `except` block, because the error keeps the failed attempt's tensors alive.
    torch.cuda.empty_cache()
    middle = len(batch) // 2
    return run_within_memory(batch[:middle], work) + run_within_memory(batch[middle:], work)


def pad(sequences: Sequence[Tokens], device: torch.device, *, left: bool = False) -> torch.Tensor:
    """Return the sequences as the rows of one tensor, filled up with zeros on the right or the left.

    A causal model needs no mask for padding on the right, since no token looks ahead.
    """
    width = max(map(len, sequences))
    ids = np.zeros((len(sequences), width), np.int64)
    for row, tokens in zip(ids, sequences, strict=True):
        start = width - len(tokens) if left else 0
        row[start : start + len(tokens)] = tokens
    return to_device(ids, device)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array to the device, without waiting for the work that is already queued there."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)
