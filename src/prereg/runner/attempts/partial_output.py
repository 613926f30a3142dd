"""The rows that an unfinished attempt left behind.

Writing the scores and then crashing must be no way to try again for free, and being preempted
must be no flag. The difference is whether the rows that had been written survive into the final table.
"""

import os
import shutil
from itertools import takewhile
from pathlib import Path

from prereg.artifacts.engine import identifier, parquet
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.tables.files.names import compression_of, table_suffix
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.harnesses.inspect_logs import is_inspect_log
from prereg.artifacts.tables.reading import store_table
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Attempt
from prereg.errors import TableError
from prereg.workspace.workspace import Workspace

_MOST_OTHER_TABLES = 50


def salvage(
    workspace: Workspace, item: Attempt, folders: list[Path], *, any_table: bool = False
) -> tuple[bool, Table | None]:
    """Whether an attempt wrote a row, and its table if that can be read.

    Rows count under the table's name or a draft's, and under any name if they have the declared columns.
    With `any_table`, so does every other table in the first folder.
    """
    phase = item.planned
    if not phase.runs_code or not phase.table:
        return False, None
    name = Path(phase.table_of(item.body.cell))
    files = [
        file for folder in folders for path in sorted(files_in(folder)) if (file := folder / path).is_file()
    ]
    drafts = [file for file in files if _is_draft(file, name)]
    others = [file for file in files if table_format(file) and file not in drafts][:_MOST_OTHER_TABLES]
    wrote_rows = False
    for file in [*sorted(drafts, key=lambda file: file.name != name.name), *others]:
        form = name if file in drafts else file
        table = _read_whole_lines(workspace, item, file, table_suffix(form))
        if table and table.rows:
            return True, table
        if file in drafts or (any_table and file.is_relative_to(folders[0])):
            is_binary = table_format(form) in ("parquet", "xlsx") or compression_of(form)
            is_empty = table and (is_binary or is_inspect_log(file))
            wrote_rows |= not is_empty and _holds_a_row(file, form)
    return wrote_rows, None


def _is_draft(file: Path, name: Path) -> bool:
    """Tell whether a file is the table, is named like it, or is a part in its folder of Parquet."""
    if file.match(name.name) or (name.stem in file.name and name.suffix in file.name):
        return True
    is_parquet = table_format(name) == table_format(file) == "parquet"
    return is_parquet and any(folder.match(name.name) for folder in file.parents)


def _read_whole_lines(workspace: Workspace, item: Attempt, file: Path, suffix: str) -> Table | None:
    columns, labels = item.planned.columns, item.planned.labels(item.body.cell)
    copy = workspace.store.local / f"salvage-{os.getpid()}{suffix}"
    try:
        _copy_whole_lines(file, copy)
        return store_table(workspace.engine, workspace.store, copy, "", columns, labels, partial=True)
    except TableError:
        return None
    finally:
        copy.unlink(missing_ok=True)


def _copy_whole_lines(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    if table_format(target) in ("csv", "jsonl") and not compression_of(target):
        with target.open("rb+") as file:
            start = file.seek(max(0, target.stat().st_size - 1_000_000))
            file.truncate(start + file.read().rfind(b"\n") + 1)


def _holds_a_row(file: Path, name: Path) -> bool:
    with file.open("rb") as stream:
        lines = stream.read(1_000_000).strip(b" \r\n[]").splitlines()
    return len(lines) > (1 if table_format(name) == "csv" and not compression_of(name) else 0)


def discarded(workspace: Workspace, earlier: list[Attempt], table: Table | None, output: str) -> list[str]:
    """The unfinished attempts since the cell last finished whose rows are not in `table`."""
    if table is None:
        return []
    unfinished = takewhile(lambda item: item.status != "done", reversed(earlier))
    return [
        item.record.hash
        for item in unfinished
        if item.result and item.result.wrote_rows and item.result.output != output
        if _lost_rows(workspace, item, table)
    ]


def _lost_rows(workspace: Workspace, item: Attempt, table: Table) -> bool:
    before = item.table
    interrupted = item.status in ("interrupted", "preempted")
    if before is None:
        return not interrupted  # a file cut off in mid-write is unreadable, and that is nobody's doing
    # Sampling is seldom repeatable, so a job that is preempted early will often write other rows next time.
    if before.digest == table.digest or (interrupted and 2 * before.rows < table.rows):
        return False
    return _has_rows_beyond(workspace, before, table)


def repeated(workspace: Workspace, earlier: list[Attempt], table: Table | None) -> str | None:
    """The last finished attempt, if its rows are these but for columns that only one of them has."""
    last = next((item for item in reversed(earlier) if item.status == "done"), None)
    before = last.table if last else None
    if not (last and before and table) or before.rows != table.rows or before.columns == table.columns:
        return None
    narrow, wide = sorted((before.columns.items(), table.columns.items()), key=len)
    return last.record.hash if narrow <= wide and not _has_rows_beyond(workspace, before, table) else None


def _has_rows_beyond(workspace: Workspace, before: Table, table: Table) -> bool:
    paths = workspace.store.find(before.file), workspace.store.find(table.file)
    shared = [identifier(name) for name, kind in before.columns.items() if table.columns.get(name) == kind]
    if None in paths or not shared:
        return True
    old, new = (f"SELECT {', '.join(shared)} FROM {parquet([path])}" for path in paths)
    return bool(workspace.engine.execute(f"FROM ({old} EXCEPT ALL {new}) LIMIT 1").fetchall())
