"""Recording an attempt's result, for each way that its work can end.

Output is published only if the work succeeded and its pins held. Ctrl-C is held back meanwhile, because
the work is done, and hours of it may be at stake.
"""

import glob
import os
import shutil
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from prereg.artifacts.store import EMPTY_FOLDER
from prereg.artifacts.tables.table import Table
from prereg.errors import Exit, IntegrityError
from prereg.registry.format.placeholders import fill
from prereg.registry.format.records import Result, Status
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.attempts.existing import existed_at_registration
from prereg.runner.attempts.output_table import read_output_table
from prereg.runner.comparisons import compare_with_earlier
from prereg.runner.pin_checks import describe_changed_pins, describe_changed_reads, describe_refusal
from prereg.runner.sealing import Sealing, describe_sealed
from prereg.runner.tasks.endings import Ending, Failure, write_ending
from prereg.runner.tasks.process import was_stopped
from prereg.runner.tasks.written_paths import WrittenPath
from prereg.words import listing
from prereg.workspace.sharing import share_tables
from prereg.workspace.signals import uninterrupted


def record_ending(attempt: CellAttempt, ending: Ending) -> Result:
    """Record work that has ended. If a pinned file changed, record that, and raise IntegrityError."""
    store = attempt.store
    with uninterrupted():
        attempt.exit_code = ending.code
        attempt.facts = ending.facts
        attempt.touched = ending.touched
        attempt.seconds = ending.seconds
        attempt.reads = ending.reads
        attempt.packages = ending.packages
        if sealed := _sealed_reads(attempt, ending):
            _refuse_sealed_files(attempt, sealed)
        if ending.changed:
            _refuse_changed_pins(attempt, ending.changed)

        published = store.find_output(ending.output) if ending.output else None
        if published:  # An earlier run died after it had moved the output, and before it recorded it.
            return _deliver(attempt, store.as_recorded(published), ending.output)
        if ending.code == 0 and not ending.problem and attempt.out.is_dir():
            output = store.freeze(attempt.out)
            if ending.output not in ("", output):  # A power cut took what had not been moved yet.
                return _record_unfinished(attempt, "interrupted")
            ending.output = output
            if attempt.phase.runs_code:
                write_ending(attempt.folder, ending)
            return _deliver(attempt, store.publish(attempt.out, ending.output), ending.output)

        attempt.problem = _failure_of(attempt, ending)
        was_interrupted = ending.code is not None and was_stopped(ending.code)
        return _record_unfinished(attempt, "interrupted" if was_interrupted else "crashed")


def record_rereading(attempt: CellAttempt, earlier: Result, folder: Path) -> Result:
    """Record the output of an earlier result, which lies in `folder`, as the plan now says to read it."""
    assert earlier.output
    attempt.late_files = earlier.source
    attempt.facts = earlier.facts
    attempt.chosen = earlier.chosen
    attempt.reads = earlier.reads
    attempt.packages = earlier.packages
    with uninterrupted():
        return _deliver(attempt, folder, earlier.output)


def record_interruption(attempt: CellAttempt) -> Result:
    """Record work that was stopped, either now or when its runner was killed."""
    with uninterrupted():
        if attempt.phase.writes:
            WrittenPath(attempt.store, fill(attempt.phase.writes, attempt.cell)).recover()
        return _record_unfinished(attempt, "interrupted")


def record_preemption(attempt: CellAttempt, output: Path) -> Result:
    """Record one start of a job that Slurm preempted, and which had written the folder `output`."""
    from prereg.runner.attempts.partial_output import salvage

    rows = salvage(attempt, [output])
    attempt.seconds = 0
    return attempt.record_result("preempted", wrote_rows=rows.wrote_rows, table=rows.table)


def _record_unfinished(attempt: CellAttempt, status: Status, sealed: Iterable[str] = ()) -> Result:
    from prereg.runner.attempts.partial_output import is_silent, salvage

    rows = salvage(attempt, [attempt.out, attempt.work])
    if status == "interrupted" and "SLURM_JOB_ID" in os.environ:
        status = "preempted"  # The whole run is a scheduler's job, which may be stopped at any time.
    return attempt.record_result(
        status, wrote_rows=rows.wrote_rows, table=rows.table, silent=is_silent(attempt), sealed=sorted(sealed)
    )


def _sealed_reads(attempt: CellAttempt, ending: Ending) -> dict[str, str]:
    """Return the held-out files and copies that a cell was stopped at or has read, each with its original.

    A tracer knows files only by their bytes, so a re-saved copy that the cell does not pin is found here.
    """
    paths = set(ending.sealed)
    if ending.reads:
        paths.update(ending.reads.files.keys() - ending.reads.assumed, ending.reads.other_files)
    sealing = Sealing(attempt.store, attempt.lineage_audit, attempt.phase_name)
    return ending.sealed | sealing.resaved_copies(paths)


def _refuse_sealed_files(attempt: CellAttempt, originals: dict[str, str]) -> NoReturn:
    _record_unfinished(attempt, "sealed", originals)
    why = describe_sealed(attempt.lineage_audit, attempt.phase_name, originals)
    raise IntegrityError(f"{attempt.name} was stopped at a file that it does not open.\n{why}")


def _refuse_changed_pins(attempt: CellAttempt, changed: list[str]) -> NoReturn:
    _record_unfinished(attempt, "pin_changed")
    store, lineage_audit = attempt.store, attempt.lineage_audit
    if attempt.phase.kind != "run":
        problems = describe_changed_pins(store, lineage_audit, {path: attempt.pins[path] for path in changed})
        raise IntegrityError(
            f"A pinned file changed while {attempt.name} ran, so its output was set aside in "
            f"{attempt.in_study(attempt.out)}.\n{describe_refusal(lineage_audit, problems)}"
        )
    lines = [
        f"{attempt.name} was stopped at a changed file. Its output is in {attempt.in_study(attempt.out)}."
    ]
    lines.append(describe_changed_reads(store, lineage_audit, changed))
    if attempt.reads and (attempt.reads.unobserved or attempt.reads.native_code):
        readers = listing(attempt.reads.unobserved) or "compiled code"
        lines.append(
            f"What {readers} reads cannot be seen or replaced. For such a read, restore the file itself."
        )
    if attempt.touched:
        lines.append("If the phase itself writes that file, list it under `unpinned`.")
    raise IntegrityError("\n".join(lines))


def _failure_of(attempt: CellAttempt, ending: Ending) -> Failure:
    if ending.problem:
        return Failure(ending.problem.exit_code, f"{attempt.name}: {ending.problem.message}")
    return Failure(Exit.PHASE, f"{attempt.name} {_describe_exit(ending.code or 0)}.", needs_log=True)


def _describe_exit(code: int) -> str:
    if code == 0:
        return "removed its $PREREG_OUT folder"
    if code == -signal.SIGKILL:
        return "was ended by signal 9 (Killed), as happens when a machine runs out of memory"
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"failed with exit code {code}"


def _deliver(attempt: CellAttempt, folder: Path, output: str) -> Result:
    """Read the table of finished work and record it. `output` is the folder's name in the store."""
    table = read_output_table(attempt, folder)
    if isinstance(table, Failure):
        return _record_bad_table(attempt, folder, output, table)

    workspace = attempt.workspace
    phase = attempt.phase
    # The comparisons come first, so that no result is ever on record without them.
    for comparison in compare_with_earlier(workspace, attempt.lineage_audit, attempt.recorded, table):
        workspace.append(comparison)
    result = attempt.record_result(
        "done",
        same_rows=_rows_as_in_original(attempt, table),
        output=output,
        reading=phase.reading_key(),
        table=table,
        wrote_rows=bool(table and table.rows),
        existed=table is not None and existed_at_registration(attempt, folder, table),
        missing_files=[
            name for name in phase.expect.files if not _has_file(folder, fill(name, attempt.cell))
        ],
        shared=_share(attempt, table),
    )
    shutil.rmtree(attempt.work, ignore_errors=True)
    return result


def _has_file(folder: Path, name: str) -> bool:
    """Return whether a folder has a file of this very name, or one that it matches as a pattern."""
    matches = glob.iglob(name, root_dir=folder, recursive=True, include_hidden=True)
    return (folder / name).exists() or any(matches)


def _share(attempt: CellAttempt, table: Table | None) -> list[str]:
    """Return the tables that go into git with a result: its own and, for a choice, those it chose from."""
    if table is None or attempt.is_smoke:
        return []
    lineage_audit = attempt.lineage_audit
    shared = share_tables(attempt.workspace, [lineage_audit.graph], attempt.phase_name, [table])
    sources = lineage_audit.latest.sources(attempt.phase_name, attempt.label) if attempt.chosen else None
    for source, results in (sources or {}).items():
        tables = [result.table for result in results.values() if result.table]
        shared += share_tables(attempt.workspace, [lineage_audit.graph], source, tables)
    return shared


def _rows_as_in_original(attempt: CellAttempt, table: Table | None) -> int | None:
    """Return how many of the original's rows a reproduction's table has. None for any other attempt."""
    reproduces = attempt.lineage_audit.lineage.reproduces
    if reproduces is None:
        return None
    original = attempt.lineage_audit.replay.attempts[reproduces[1].again[attempt.phase_name][attempt.label]]
    return attempt.workspace.count_same_rows(original.table, table)


def _record_bad_table(attempt: CellAttempt, folder: Path, output: str, failure: Failure) -> Result:
    """Record output whose table cannot be read. It stays in the store, but no phase or estimate gets it."""
    from prereg.runner.attempts.misnamed_columns import guess_columns
    from prereg.runner.attempts.partial_output import salvage

    rows = salvage(attempt, [folder, attempt.work], any_table=True)
    message = failure.message
    if attempt.phase.runs_code and output != EMPTY_FOLDER:
        message += (
            f"\nIts output is kept in {attempt.in_study(attempt.store.output(output))}. "
            "If the plan is at fault, amend it: the output is read again, not remade."
        )
    guessed = guess_columns(attempt, folder) if rows.wrote_rows and not rows.table else {}
    if guessed:
        guesses = listing(f"{name} from {other}" for name, other in guessed.items())
        message += f"\nReading {guesses} would be a repair. Picking another column now would be flagged."
    attempt.problem = Failure(failure.exit_code, message)
    return attempt.record_result(
        "bad_table",
        guessed=guessed,
        output=output,
        reading=attempt.phase.reading_key(),
        table=rows.table,
        wrote_rows=rows.wrote_rows,
    )
