"""The rows that an unfinished attempt left behind.

Writing the scores and then crashing must be no way to try again unseen. So the rows are kept, and are later
compared with the cell's final table.
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.tables.files.folders import is_tracked
from prereg.artifacts.tables.files.names import compression_of, table_suffix
from prereg.artifacts.tables.files.patterns import covers, find_matches, named_parts
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.harnesses.inspect_logs import is_inspect_log
from prereg.artifacts.tables.reading import read_table, store_table
from prereg.artifacts.tables.table import Table
from prereg.errors import MissingExtraError, TableError
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.tasks.endings import WROTE_NOTHING_ELSE

_MOST_OTHER_TABLES = 50
_MOST_BYTES_SEARCHED = 1_000_000
_BARE_INTERRUPT = re.compile(rb"Traceback \(most recent call last\):\n(?:  .*\n)+KeyboardInterrupt\n")
"""Python itself prints this when it is stopped, and it holds nothing but lines of the program."""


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
    if tracked := _read_tracker(attempt, folders[0]):
        return tracked._replace(wrote_rows=tracked.wrote_rows or any_table)
    if many := _read_many_files(attempt, folders):
        return Salvage(wrote_rows=True, table=many)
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


def _read_tracker(attempt: CellAttempt, folder: Path) -> Salvage | None:
    """Return what is known of a table that is a tracker's runs, or None if the folder has no such table."""
    phase = attempt.phase
    name = phase.table_of(attempt.cell)
    try:
        if not is_tracked(folder, name):
            return None
        engine, labels = attempt.workspace.engine, phase.labels(attempt.cell)
        table = store_table(engine, attempt.store, folder / name, "", phase.columns, labels, partial=True)
    except (TableError, MissingExtraError):
        return Salvage(wrote_rows=True)
    return Salvage(wrote_rows=bool(table.rows), table=table if table.rows else None)


def _read_many_files(attempt: CellAttempt, folders: list[Path]) -> Table | None:
    """Store the rows of a table that is many files, from those that can be read. None if there are none."""
    phase = attempt.phase
    name = phase.table_of(attempt.cell)
    if not named_parts(name):
        return None
    engine, labels = attempt.workspace.engine, phase.labels(attempt.cell)
    for folder in folders:
        with TemporaryDirectory(dir=attempt.store.local) as copies:
            for match in find_matches(folder, name):
                if (folder / match.path).is_file():
                    _copy_if_readable(attempt, folder / match.path, Path(copies, match.path), match.parts)
            with suppress(TableError):
                path = Path(copies, name)
                table = store_table(engine, attempt.store, path, "", phase.columns, labels, partial=True)
                if table.rows:
                    return table
    return None


def _copy_if_readable(attempt: CellAttempt, file: Path, copy: Path, given: Collection[str]) -> None:
    """Copy a file's whole lines, unless it has none or they lack a column that is not `given` by its path."""
    columns = {name: column for name, column in attempt.phase.columns.items() if name not in given}
    copy.parent.mkdir(parents=True, exist_ok=True)
    _copy_whole_lines(file, copy)
    try:
        read_table(
            attempt.workspace.engine, copy, "", columns, attempt.phase.labels(attempt.cell), partial=True
        )
    except TableError:
        copy.unlink()
        return
    if not copy.stat().st_size:
        copy.unlink()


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
    if covers(table_name.name, file.name):
        return True
    if table_name.stem in file.name and table_name.suffix in file.name:
        return True
    is_parquet = table_format(table_name) == table_format(file) == "parquet"
    return is_parquet and any(covers(table_name.name, folder.name) for folder in file.parents)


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


def is_silent(attempt: CellAttempt) -> bool:
    """Return whether an attempt that did not finish is known to have left nothing for anyone to read."""
    if attempt.phase.kind == "run" and not (attempt.folder / WROTE_NOTHING_ELSE).exists():
        return False
    for folder in (attempt.out, attempt.work):
        if any((folder / path).lstat().st_size for path in files_in(folder)):
            return False
    size = attempt.log.stat().st_size if attempt.log.exists() else 0
    return not size or (
        size < _MOST_BYTES_SEARCHED and bool(_BARE_INTERRUPT.fullmatch(attempt.log.read_bytes()))
    )
