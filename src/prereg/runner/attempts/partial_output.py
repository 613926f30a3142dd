"""The rows that an unfinished attempt left behind.

Writing the scores and then crashing must be no way to try again for free, and being preempted
must be no flag. The difference is whether the rows that had been written survive into the final table.
"""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.engine import identifier, parquet
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.tables.files.names import compression_of, table_suffix
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.harnesses.inspect_logs import is_inspect_log
from prereg.artifacts.tables.reading import store_table
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Attempt
from prereg.errors import TableError
from prereg.runner.attempts.attempt import CellAttempt
from prereg.workspace.workspace import Workspace

_MOST_OTHER_TABLES = 50
_MOST_BYTES_SEARCHED = 1_000_000


class Salvage(NamedTuple):
    """What is known of the rows of an attempt that delivered no table."""

    wrote_rows: bool
    table: Table | None = None
    """The rows themselves, if they can be read by the declared columns."""


def salvage(attempt: CellAttempt, folders: list[Path], *, any_table: bool = False) -> Salvage:
    """Look in these folders for rows that an attempt wrote.

    Rows count under the table's name or a draft's, and under any name if they have the declared columns.
    With `any_table`, so does every other table in the first folder.
    """
    phase = attempt.phase
    if not phase.runs_code or not phase.table:
        return Salvage(wrote_rows=False)
    table_name = Path(phase.table_of(attempt.cell))
    drafts, others = _find_candidates(folders, table_name)

    wrote_rows = False
    for file in [*drafts, *others]:
        is_draft = file in drafts
        # A draft, such as rows.csv.tmp, is in the format that the table's own name gives.
        format_name = table_name if is_draft else file
        table = _read_whole_lines(attempt, file, table_suffix(format_name))
        if table and table.rows:
            return Salvage(wrote_rows=True, table=table)
        counts_unread = is_draft or (any_table and file.is_relative_to(folders[0]))
        if counts_unread and _seems_to_hold_a_row(file, format_name, was_read=table is not None):
            wrote_rows = True
    return Salvage(wrote_rows)


def _find_candidates(folders: list[Path], table_name: Path) -> tuple[list[Path], list[Path]]:
    """Return the drafts of the table, with those of its exact name first, and then the other tables."""
    drafts = []
    others = []
    for folder in folders:
        for path in sorted(files_in(folder)):
            file = folder / path
            if not file.is_file():
                continue
            if _is_draft(file, table_name):
                drafts.append(file)
            elif table_format(file):
                others.append(file)
    drafts.sort(key=lambda file: file.name != table_name.name)
    return drafts, others[:_MOST_OTHER_TABLES]


def _is_draft(file: Path, table_name: Path) -> bool:
    """Return whether a file is the table, is named like it, or is a part in its folder of Parquet."""
    if file.match(table_name.name):
        return True
    if table_name.stem in file.name and table_name.suffix in file.name:
        return True
    is_parquet = table_format(table_name) == table_format(file) == "parquet"
    return is_parquet and any(folder.match(table_name.name) for folder in file.parents)


def _read_whole_lines(attempt: CellAttempt, file: Path, suffix: str) -> Table | None:
    """Store a file's rows by the declared columns, less a half-written last line. None if that fails."""
    columns = attempt.phase.columns
    labels = attempt.phase.labels(attempt.cell)
    copy = attempt.store.local / f"salvage-{os.getpid()}{suffix}"
    try:
        _copy_whole_lines(file, copy)
        return store_table(attempt.workspace.engine, attempt.store, copy, "", columns, labels, partial=True)
    except TableError:
        return None
    finally:
        copy.unlink(missing_ok=True)


def _copy_whole_lines(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    if table_format(target) in ("csv", "jsonl") and not compression_of(target):
        with target.open("rb+") as file:
            start = file.seek(max(0, target.stat().st_size - _MOST_BYTES_SEARCHED))
            file.truncate(start + file.read().rfind(b"\n") + 1)


def _seems_to_hold_a_row(file: Path, format_name: Path, *, was_read: bool) -> bool:
    """Return whether a file that gave no rows holds more than an empty table would.

    `was_read` says that it could be read as a table, which was then empty.
    """
    is_compressed = bool(compression_of(format_name))
    is_binary = is_compressed or table_format(format_name) in ("parquet", "xlsx")
    if was_read and (is_binary or is_inspect_log(file)):
        return False  # These take up lines even when they are empty.
    with file.open("rb") as stream:
        lines = stream.read(_MOST_BYTES_SEARCHED).strip(b" \r\n[]").splitlines()
    header_lines = 1 if table_format(format_name) == "csv" and not is_compressed else 0
    return len(lines) > header_lines


def discarded_attempts(workspace: Workspace, earlier: list[Attempt], table: Table, output: str) -> list[str]:
    """Return the hashes of the unfinished attempts since the cell last finished whose rows `table` lacks."""
    discarded = []
    for attempt in reversed(earlier):
        if attempt.status == "done":
            break
        result = attempt.result
        if not result or not result.wrote_rows or result.output == output:
            continue
        if _has_lost_rows(workspace, attempt, table):
            discarded.append(attempt.record.hash)
    return discarded


def _has_lost_rows(workspace: Workspace, unfinished: Attempt, table: Table) -> bool:
    before = unfinished.table
    was_interrupted = unfinished.status in ("interrupted", "preempted")
    if before is None:
        return not was_interrupted  # A file cut off in mid-write is unreadable, and that is nobody's doing.
    if before.digest == table.digest:
        return False
    # Sampling is seldom repeatable, so a job that is preempted early will often write other rows next time.
    if was_interrupted and 2 * before.rows < table.rows:
        return False
    return _has_rows_beyond(workspace, before, table)


def repeated_attempt(workspace: Workspace, earlier: list[Attempt], table: Table) -> str | None:
    """Return the hash of the last finished attempt, if it gave these rows with fewer columns or more."""
    finished = [attempt for attempt in earlier if attempt.status == "done"]
    before = finished[-1].table if finished else None
    if not before or before.rows != table.rows or before.columns == table.columns:
        return None
    narrow, wide = sorted((before.columns.items(), table.columns.items()), key=len)
    if narrow <= wide and not _has_rows_beyond(workspace, before, table):
        return finished[-1].record.hash
    return None


def _has_rows_beyond(workspace: Workspace, before: Table, table: Table) -> bool:
    """Return whether `before` has a row that `table` lacks, in the columns that both have.

    If they cannot be compared, it is taken to have one.
    """
    old_path = workspace.store.find(before.file)
    new_path = workspace.store.find(table.file)
    shared = [identifier(name) for name, kind in before.columns.items() if table.columns.get(name) == kind]
    if old_path is None or new_path is None or not shared:
        return True
    old_rows = f"SELECT {', '.join(shared)} FROM {parquet([old_path])}"
    new_rows = f"SELECT {', '.join(shared)} FROM {parquet([new_path])}"
    return bool(workspace.engine.execute(f"FROM ({old_rows} EXCEPT ALL {new_rows}) LIMIT 1").fetchall())
