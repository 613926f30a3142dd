"""Reading the table in a finished attempt's output, by the columns that its phase declares."""

from pathlib import Path

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.names import find_table
from prereg.artifacts.tables.reading import store_table
from prereg.artifacts.tables.table import Table
from prereg.errors import Exit, TableError
from prereg.registry.format.placeholders import RETURNED_TABLE, fill
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.tasks.endings import Failure
from prereg.words import listing


def read_output_table(attempt: CellAttempt, folder: Path) -> Table | Failure | None:
    """Store the table in this output and return it, or why it cannot be read. None if the phase has none."""
    phase = attempt.phase
    if not phase.table:
        return None
    name = find_table(folder, phase.table_of(attempt.cell))
    if not table_files(folder, name):
        return Failure(Exit.PHASE, f"{attempt.name} {_describe_absence(attempt, folder, name)}")

    shown_name = fill(phase.source, attempt.cell) if phase.kind == "file" else name
    labels = phase.labels(attempt.cell)
    engine = attempt.workspace.lazy_engine.for_reading(folder / name)
    try:
        table = store_table(engine, attempt.store, folder / name, shown_name, phase.columns, labels)
        _refuse_other_rows(attempt, table, folder.name, shown_name)
    except TableError as error:
        return Failure(Exit.USAGE, f"{attempt.name}: {error}")
    return table


def _refuse_other_rows(attempt: CellAttempt, table: Table, output: str, shown_name: str) -> None:
    """Raise TableError if this output was read before, and its rows were then found somewhere else in it.

    Declaring another column is no deviation, so it must not lead to another list or sheet of the file.
    """
    for earlier in attempt.other_attempts():
        if earlier.status != "done" or not earlier.result or earlier.result.output != output:
            continue
        before = earlier.table
        if not before or earlier.planned.table != attempt.phase.table or before.layout != table.layout:
            continue
        if before.found_at and before.found_at != table.found_at:
            raise TableError(
                f"{shown_name}: the declared columns are at {table.found_at}, but this phase has read the "
                f"rows at {before.found_at}. Say which is the table with `rows_at`."
            )


def _describe_absence(attempt: CellAttempt, folder: Path, name: str) -> str:
    """Say what the work did in place of writing the table `name`."""
    if attempt.phase.writes:
        return f"did not write {attempt.phase.written_table(attempt.cell)}."
    if name == RETURNED_TABLE:
        return "has columns, but its function returned nothing."
    complaint = f"did not write {name} into $PREREG_OUT."
    if written := listing(sorted(files_in(folder))):
        return f"{complaint} It wrote {written} there."
    return (
        f"{complaint} It wrote nothing there. "
        "If it writes its table into the study, put `writes: PATH` in place of `table`."
    )
