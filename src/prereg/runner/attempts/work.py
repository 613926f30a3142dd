"""The kinds of work that a cell can need, and how each is begun once its attempt is on record.

The user's code becomes a task for an executor. The runner does the other kinds itself, whatever the executor.
"""

import shutil
import sys
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.choices import NoChoiceError
from prereg.artifacts.tables.files.folders import table_files
from prereg.errors import Exit, TableError
from prereg.registry.format.placeholders import command_arguments, fill
from prereg.registry.format.records import Result
from prereg.registry.phases.job import WorkRequest
from prereg.registry.phases.pythons import find_python
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.attempts.choices import Sources, chosen_values, derive_choice, query_of, write_choice
from prereg.runner.attempts.results import record_ending, record_interruption, record_rereading
from prereg.runner.observing.referee import ReadRules
from prereg.runner.pin_checks import drop_bytecode
from prereg.runner.tasks.encrypted.enclosure import Enclosure
from prereg.runner.tasks.endings import Ending, Failure, PinWatch
from prereg.runner.tasks.task import Command, Task


class CommandWork(Struct):
    """Running the command of a `run` phase."""

    input_variables: dict[str, str]
    rules: ReadRules
    enclosure: Enclosure | None


class RequestWork(Struct):
    """Having a worker do a cell of a `uses` phase."""

    request: WorkRequest


class QueryWork(Struct):
    """Running the query of an `sql` phase."""

    tables: dict[str, str]
    """A table expression for each phase that it reads."""


class FileWork(Struct):
    """Copying the table of a `file` phase from the study."""


class RereadWork(Struct):
    """Reading the output of an earlier attempt again, by the columns that the plan now declares."""

    earlier: Result
    folder: Path


Work = CommandWork | RequestWork | QueryWork | FileWork | RereadWork


def make_task(attempt: CellAttempt, work: CommandWork | RequestWork) -> Task:
    """Make the attempt's folders, and return the task that runs the user's code in them."""
    task = Task(
        attempt=attempt.recorded.record.hash,
        phase=attempt.phase_name,
        name=attempt.name,
        root=str(attempt.workspace.root),
        folder=str(attempt.folder),
        work=str(attempt.work),
        pins=attempt.pins,
        resources=attempt.phase.resources,
        python=find_python(attempt.workspace.root, attempt.phase.python) if attempt.phase.python else None,
    )
    if isinstance(work, CommandWork):
        task.command = _command_of(attempt, work, task.python or sys.executable)
    else:
        task.request = replace(work.request, out=str(attempt.out), work=task.work, log=str(attempt.log))

    attempt.out.mkdir(parents=True)
    attempt.work.mkdir(parents=True, exist_ok=True)
    drop_bytecode(attempt.store, attempt.pins)
    return task


def _command_of(attempt: CellAttempt, work: CommandWork, python: str) -> Command:
    phase = attempt.phase
    variables = {
        "PREREG_OUT": str(attempt.out),
        "PREREG_WORK": str(attempt.work),
        "PREREG_PYTHON": python,
        "PREREG_SEED": attempt.cell.get("seed", str(phase.seed)),
        **work.input_variables,
    }
    if attempt.is_smoke:
        variables["PREREG_SMOKE"] = "1"
    rules = work.rules
    if work.enclosure:
        variables.update(work.enclosure.variables())
        rules = replace(rules, private_folders=(f"{work.enclosure.folder}/",))
    writes = fill(phase.writes, attempt.cell) if phase.writes else None
    arguments = command_arguments(
        phase.source, {**chosen_values(_sources_of(attempt)), **attempt.cell}, variables
    )
    return Command(arguments, variables, writes, rules, work.enclosure)


def _sources_of(attempt: CellAttempt) -> Sources:
    return attempt.lineage_audit.latest.sources(attempt.phase_name, attempt.label) or {}


def do_in_runner(attempt: CellAttempt, work: QueryWork | FileWork | RereadWork) -> Result:
    """Do work that needs no process of its own, and record its result."""
    if isinstance(work, RereadWork):
        return record_rereading(attempt, work.earlier, work.folder)

    pins = PinWatch(attempt.store, attempt.pins)
    target = attempt.out / attempt.phase.table_of(attempt.cell)
    try:
        if isinstance(work, QueryWork):
            target.parent.mkdir(parents=True, exist_ok=True)
            ending = (
                _make_choice(attempt, target)
                if attempt.phase.choice
                else _run_query(attempt, work.tables, target)
            )
        else:
            ending = _copy_file(attempt)
        pins.add_to(ending)
    except BaseException:
        record_interruption(attempt)
        raise
    return record_ending(attempt, ending)


def _run_query(attempt: CellAttempt, tables: dict[str, str], target: Path) -> Ending:
    from prereg.artifacts.tables.queries.execution import write_query

    query = query_of(attempt.lineage_audit.graph, attempt.phase_name, attempt.label, _sources_of(attempt))
    try:
        write_query(query, tables, target)
    except TableError as error:
        attempt.log.write_text(f"{error}\n")
        return Ending(1)
    return Ending(0)


def _make_choice(attempt: CellAttempt, target: Path) -> Ending:
    workspace, graph = attempt.workspace, attempt.lineage_audit.graph
    try:
        chosen = derive_choice(workspace, graph, attempt.phase_name, attempt.label, _sources_of(attempt))
    except NoChoiceError as error:
        attempt.log.write_text(f"{error}\n")
        return Ending(1, problem=Failure(Exit.PHASE, str(error)))
    write_choice(attempt.phase, chosen, target)
    attempt.chosen = chosen
    return Ending(0)


def _copy_file(attempt: CellAttempt) -> Ending:
    """Copy the cell's file, or each of its files, and note the hash of any that has no pin."""
    root = attempt.workspace.root
    source = fill(attempt.phase.source, attempt.cell)
    folder = source.removesuffix(attempt.phase.table_of(attempt.cell))
    for path in table_files(root, source) or [source]:
        copy = attempt.out / Path(path).relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(attempt.store.within(root / path), copy)
        if path not in attempt.pins:
            attempt.late_files[path] = attempt.store.hash_file(copy)
    return Ending(0)
