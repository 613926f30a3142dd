"""Sequences of like length put together, so that little is spent on padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from prereg.llm.models.loading import enough_memory, is_out_of_memory

T = TypeVar("T")
Tokens = Sequence[int] | np.ndarray


def in_batches(lengths: Sequence[int], model: torch.nn.Module, work: Callable[[list[int]], T]) -> list[T]:
    """`work` on each batch of positions. All are begun before any result is read, to keep a GPU busy."""
    return [found for batch in _batches(lengths, _most_tokens(model)) for found in halving(batch, work)]


def _batches(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Positions, longest first. A batch ends when it is full, or half full and the next is much shorter."""
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        width = lengths[batch[0]] if batch else 0
        size = width * (len(batch) + 1)
        if (batch and size > most_tokens) or (2 * size > most_tokens and lengths[at] < 0.9 * width):
            yield batch
            batch = []
        batch.append(at)
    if batch:
        yield batch


def _most_tokens(model: torch.nn.Module) -> int:
    """Enough to fill a GPU, or to stay within a processor's cache."""
    weight = next(model.parameters())
    return 2**26 // weight.shape[-1] // 2 if weight.is_cuda else 1024


def padded(sequences: Sequence[Tokens], device: torch.device, *, left: bool = False) -> torch.Tensor:
    """A causal model needs no mask for padding on the right, since no token looks ahead."""
    ids = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    for row, tokens in zip(ids, sequences, strict=True):
        row[slice(len(row) - len(tokens), None) if left else slice(len(tokens))] = tokens
    return to_device(ids, device)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for the work that the device still has in hand."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def halving(batch: list[int], work: Callable[[list[int]], T]) -> Iterator[T]:
    """A batch that does not fit into memory is done in halves."""
    with enough_memory("for even one text at a time"):
        try:
            result = work(batch)
        except (RuntimeError, MemoryError) as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
        else:
            yield result
            return
    torch.cuda.empty_cache()
    for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
        yield from halving(half, work)
