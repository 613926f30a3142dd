"""Replaying a step of GPU work without running its Python again.

One new token takes over a thousand small kernels, and launching them from Python takes several times as long
as running them. A CUDA graph records the launches once, in about the time that one step takes.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from prereg.llm.models.memory import is_out_of_memory

Step = Callable[[], torch.Tensor]


def record(step: Step) -> Step | None:
    """Return a function that repeats the step's kernels, or None if it cannot be recorded.

    The step's inputs must be tensors that are changed in place, and each repeat overwrites the tensor that
    the last one returned. Recording does not run it.
    """
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph), _refusing_to_wait():
            result = step()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return None  # It reads a value back from the GPU, as some routers among experts do.

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Make torch raise RuntimeError before it waits for the GPU, which would spoil a recording stream."""
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
