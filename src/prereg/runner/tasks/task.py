"""A cell's work in a form that can be sent to another process, and the one function that does it."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.store import LOG, Store
from prereg.errors import Exit, PhaseError
from prereg.registry.format.phase import Pins, Resources
from prereg.registry.phases.job import WorkRequest
from prereg.runner.observing.launch import Launch, files_in_the_way
from prereg.runner.observing.observation import Observation
from prereg.runner.observing.referee import ReadRules
from prereg.runner.observing.working_tree import WorkingTrees
from prereg.runner.tasks.encrypted.enclosure import Enclosure, entered
from prereg.runner.tasks.endings import OUT, WROTE_NOTHING_ELSE, Ending, Failure, PinWatch
from prereg.runner.tasks.interpreters import with_environment
from prereg.runner.tasks.process import execute
from prereg.runner.tasks.worker_client import Worker
from prereg.runner.tasks.written_paths import WrittenPath


class Command(Struct):
    """What a cell of a `run` phase starts, in the study's root."""

    arguments: list[str]
    variables: dict[str, str]
    writes: str | None
    """The path in the study to which it writes its output, or None if it writes into $PREREG_OUT."""
    rules: ReadRules
    enclosure: Enclosure | None = None
    """Where it runs, if it opens an encrypted set."""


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
    python: str | None = None
    """The path of the phase's own interpreter, or None if it runs in prereg's."""
    command: Command | None = None
    request: WorkRequest | None = None
    """What a worker is asked to do for a cell of a `uses` phase."""

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)


def perform(task: Task, worker: Worker, trees: WorkingTrees, share: Mapping[str, str]) -> Ending:
    """Do a task, and return how it ended. `share` holds the variables that limit its cores and GPUs.

    The task may have waited in a queue for days, so its files are looked at afresh.
    """
    if task.python and not os.path.exists(task.python):
        advice = "Put the environment on a file system that all nodes share."
        return Ending(1, problem=Failure(Exit.PHASE, f"{os.uname().nodename} has no {task.python}. {advice}"))
    if task.command and task.command.enclosure:
        return _run_enclosed(task, task.command, task.command.enclosure, trees, share)
    if task.command:
        return _run_and_collect(task, task.command, trees, share)
    assert task.request
    pins = PinWatch(Store(Path(task.root)), task.pins)
    if changed := pins.changed_files():
        return Ending(None, changed=changed)
    return pins.add_to(worker.carry_out(task.request, task.python, share))


def _run_and_collect(task: Task, command: Command, trees: WorkingTrees, share: Mapping[str, str]) -> Ending:
    if not command.writes:
        return _run_command(task, command, trees, share)
    written = WrittenPath(Store(Path(task.root)), command.writes)
    with written.collect_into(Path(task.folder, OUT)):
        ending = _run_command(task, command, trees, share)
    if ending.code == 0 and written.complaint:
        ending.problem = Failure(Exit.PHASE, f"the command {written.complaint}")
    return ending


def _run_enclosed(
    task: Task, command: Command, enclosure: Enclosure, trees: WorkingTrees, share: Mapping[str, str]
) -> Ending:
    if changed := enclosure.changed_files(Store(Path(task.root))):
        Path(task.folder, WROTE_NOTHING_ELSE).touch()
        return Ending(None, changed=changed)
    try:
        with entered(enclosure, Path(task.root), Path(task.folder)) as opened:
            ending = _run_command(task, command, trees, share)
            refusal = opened.release(is_whole=ending.code == 0)
    except PhaseError as error:
        Path(task.folder, WROTE_NOTHING_ELSE).touch()
        return Ending(None, problem=Failure(Exit.PHASE, str(error)))
    if refusal and ending.code == 0:
        ending.code = 1
        ending.problem = Failure(Exit.PHASE, f"{refusal}\nTo see more, follow {task.log}.")
    return ending


def _run_command(task: Task, command: Command, trees: WorkingTrees, share: Mapping[str, str]) -> Ending:
    rules = command.rules
    with ExitStack() as stack:
        launch = Launch(rules, trees.of(rules.entry, lambda: rules.registration), command.arguments)
        if changed := files_in_the_way(rules, launch.tree, launch.state.differing, command.arguments):
            Path(task.folder, WROTE_NOTHING_ELSE).touch()
            return Ending(None, changed=changed, touched=launch.written_by_cells(changed))

        observation = Observation(launch)
        stack.callback(_note_if_nothing_was_written, task, observation)  # Ctrl-C leaves no ending.
        stack.enter_context(observation)
        variables = with_environment(task.python, {**share, **command.variables, **observation.variables})
        log = command.enclosure.log if command.enclosure else task.log
        code = execute(observation.command, Path(task.root), variables, log, observation.on_start)
        findings = observation.finish()
        touched = launch.written_by_cells(findings.changed) if findings.changed else findings.touched
        return Ending(
            code, changed=findings.changed, touched=touched, sealed=findings.sealed, reads=findings.reads
        )


def _note_if_nothing_was_written(task: Task, observation: Observation) -> None:
    if observation.wrote_nothing():
        Path(task.folder, WROTE_NOTHING_ELSE).touch()
