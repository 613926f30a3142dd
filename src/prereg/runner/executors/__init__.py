"""Where tasks are done, and the table from which `--executor` and `--jobs` choose.

An executor only does work. It knows no plan, gate or ledger: what may start, and all that is recorded,
is decided by the layers above it.

Read `base` for what an executor must do, and then `serial`, the simplest. `parallel` shares out this
machine, and `slurm` submits jobs, whose program on the compute node is `slurm_job`.

To add an executor, write a subclass of `Executor` in a file of its own, and give it a line in `_EXECUTORS`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from prereg.errors import UsageError
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.artifacts.store import Store
    from prereg.runner.executors.base import Executor
    from prereg.workspace.watcher import Watcher

_MOST_JOBS = 128


class _ExecutorEntry(NamedTuple):
    """One executor. It is named rather than imported, so that `prereg --help` loads none of them."""

    name: str
    module: str
    class_name: str
    most_jobs: int = _MOST_JOBS


# The first line that has the name asked for, and that can do as many jobs at once, is chosen.
_EXECUTORS = (
    _ExecutorEntry("local", "serial", "SerialExecutor", most_jobs=1),
    _ExecutorEntry("local", "parallel", "ParallelExecutor"),
    _ExecutorEntry("slurm", "slurm", "SlurmExecutor"),
)

EXECUTOR_NAMES = tuple(dict.fromkeys(entry.name for entry in _EXECUTORS))
DEFAULT_EXECUTOR = "local"


def create_executor(name: str, jobs: int | None, store: Store, watcher: Watcher) -> Executor:
    """Return the executor for `--executor` and `--jobs`, or raise UsageError if there is none."""
    if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
        raise UsageError(f"--jobs takes 1 to {_MOST_JOBS}.")
    for entry in _EXECUTORS:
        if entry.name == name and (jobs or 1) <= entry.most_jobs:
            module = import_module(f"{__name__}.{entry.module}")
            executor_class: type[Executor] = getattr(module, entry.class_name)
            return executor_class(store, watcher, jobs)
    raise UsageError(f"There is no executor {name}. {suggestion(name, EXECUTOR_NAMES)}")
