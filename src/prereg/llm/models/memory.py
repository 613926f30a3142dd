"""Keeping one model in memory from cell to cell, and explaining when memory runs out."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from prereg.llm.models.devices import has_gpu
from prereg.plugins import PhaseError

T = TypeVar("T")

_loaded: dict[Hashable, Any] = {}
"""This has at most one entry, since two large models seldom fit at once."""


def load_once(key: Hashable, load: Callable[[], T]) -> T:
    """Return what is loaded under this key. If anything else is loaded, drop that and call `load`.

    The key must hold every setting that changes what `load` returns.
    """
    if key not in _loaded:
        make_room()
        _loaded[key] = load()
    loaded: T = _loaded[key]
    return loaded


def make_room() -> None:
    """Drop the model that `load_once` keeps, and give its memory back."""
    _loaded.clear()
    gc.collect()
    torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error says that the GPU or the machine has no memory left."""
    # torch's allocator for the CPU raises a plain RuntimeError, which only its message identifies.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


@contextmanager
def explain_out_of_memory(purpose: str, advice: str = "") -> Iterator[None]:
    """Turn running out of memory into a PhaseError, which says what the memory was for and what may help."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        device = "GPU" if has_gpu() else "machine"
        raise PhaseError(
            f"out of memory: the {device} has too little free {purpose}. "
            f"Free some or use a larger one{advice}, and run again. Finished cells are kept."
        ) from None
