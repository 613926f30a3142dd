"""Replaying a step of GPU work without running its Python again.

One new token takes over a thousand small kernels, and launching them from Python takes several times as long
as running them. A CUDA graph records the launches once, in about the time that one step takes.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from prereg.llm.models.memory import is_out_of_memory

Step = Callable[[], torch.Tensor]

_BRANCHES = 4
"""So many steps can run side by side, and each of them can do the same once more."""
_FREE_SHARE = 0.1
"""A recording cannot use the memory that torch has cached, and may need this share of a GPU's."""


def record(step: Step) -> Step | None:
    """Return a function that repeats the step's kernels, or None if it cannot be recorded.

    The step's inputs must be tensors that are changed in place, and each repeat overwrites the tensor that
    the last one returned. Recording does not run it, and the GPU goes on with its earlier work meanwhile.
    """
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(_stream_tree()[0]), _capturing(graph), _refusing_to_wait():
            result = step()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return None  # It reads a value back from the GPU, as some routers among experts do.

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


def is_recording() -> bool:
    """Return whether this is within a step that `record` was given."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def side_by_side(*steps: Step) -> list[torch.Tensor]:
    """Return the results of steps that do not depend on each other. A recording runs them all at once.

    Most of a new token's kernels are too small to fill a GPU, so several take little longer than one.
    """
    streams = _branches_of(torch.cuda.current_stream())[: len(steps)] if is_recording() else []
    if len(steps) == 1 or len(streams) < len(steps):
        return [step() for step in steps]
    trunk = torch.cuda.current_stream()
    results = []
    for stream, step in zip(streams, steps, strict=True):
        stream.wait_stream(trunk)
        with torch.cuda.stream(stream):
            results.append(step())
    for stream in streams:
        trunk.wait_stream(stream)
    return results


def _branches_of(stream: torch.cuda.Stream) -> list[torch.cuda.Stream]:
    """Return the streams that only this one may branch into, or none if it is a leaf of the tree.

    torch reuses a stream's freed memory for that stream at once. A branch that two streams shared could so
    overwrite a result which the first of them has yet to read.
    """
    first = _BRANCHES * _stream_tree().index(stream) + 1
    return _stream_tree()[first : first + _BRANCHES]


@cache
def _stream_tree() -> list[torch.cuda.Stream]:
    """Return a root, its branches, and then theirs. They differ, since torch deals out 32 streams in turn."""
    return [torch.cuda.Stream() for _ in range(1 + _BRANCHES + _BRANCHES**2)]


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """Do what `torch.cuda.graph` does, but wait for the GPU and empty its cache only if memory is short."""
    free_bytes, total_bytes = torch.cuda.mem_get_info()
    if free_bytes < _FREE_SHARE * total_bytes:
        torch.cuda.empty_cache()
    graph.capture_begin()
    try:
        yield
    finally:
        graph.capture_end()


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Make torch raise RuntimeError before it waits for the GPU, which would spoil a recording stream."""
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
