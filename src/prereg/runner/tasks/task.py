"""A cell's work in a form that can be sent to another process, and the one function that does it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.store import Store
from prereg.registry.format.phase import Pins, Resources
from prereg.registry.phases.job import WorkRequest
from prereg.runner.tasks.endings import LOG, OUT, Ending
from prereg.runner.tasks.fixed_paths import FixedPath
from prereg.runner.tasks.process import execute
from prereg.runner.tasks.worker_client import Worker


class Command(Struct):
    """What a cell of a `run` phase starts, in the study's root."""

    arguments: list[str]
    variables: dict[str, str]
    writes: str | None
    """The path in the study to which it writes its table, or None if it writes into $PREREG_OUT."""


class Task(Struct, kw_only=True):
    """The work of one attempt. It has either a command or a request."""

    attempt: str
    """The hash of the attempt's record."""
    phase: str
    name: str
    """The phase and the cell, as messages name them."""
    root: str
    folder: str
    """The attempt's own folder, which gets its output, its log and its ending."""
    work: str
    """The folder $PREREG_WORK, which is kept from one attempt at a job to the next."""
    pins: Pins
    resources: Resources
    command: Command | None = None
    request: WorkRequest | None = None
    """What a worker is asked to do for a cell of a `uses` phase."""

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)


def perform(task: Task, worker: Worker, share: Mapping[str, str]) -> Ending:
    """Do a task, and return how it ended. `share` holds the variables that limit its cores and GPUs."""
    if task.command:
        return _run_command(task, task.command, share)
    assert task.request
    return worker.carry_out(task.request, share)


def _run_command(task: Task, command: Command, share: Mapping[str, str]) -> Ending:
    with ExitStack() as stack:
        if command.writes:
            fixed_path = FixedPath(Store(Path(task.root)), command.writes)
            stack.enter_context(fixed_path.collect_into(Path(task.folder, OUT)))
        variables = {**share, **command.variables}
        return Ending(execute(command.arguments, Path(task.root), variables, task.log))
