"""Parquet, in one file or in a folder of parts as Spark, pandas and DuckDB write them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from prereg.artifacts.columns import label_text
from prereg.artifacts.engine import connect, identifier, json_object, literal, parquet
from prereg.artifacts.tables.files.folders import parts_of, refuse_lfs_pointer
from prereg.artifacts.tables.files.stages import PreparedFile, ReadRequest, TextTable
from prereg.artifacts.tables.formats.base import CellTable, TableFormat
from prereg.artifacts.tables.lookup.fields import (
    json_pointer,
    locate_columns,
    refuse_absent_path,
    undeclared_names,
)
from prereg.errors import FileFault

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Parquet(TableFormat):
    """Values pass through text like any other format's, so that the same rules give them their types."""

    is_text = False

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        if request.layout.rows_at:
            raise FileFault("is Parquet, which is one table. Remove `rows_at`.")
        return PreparedFile(_join_parts(path, request) if path.is_dir() else path)

    def open(self, connection: DuckDBPyConnection, file: PreparedFile, request: ReadRequest) -> TextTable:
        rows = parquet([file.path])
        names = _column_names(connection, rows)
        places = locate_columns(names, request.columns or {}, request.optional)
        fields = {}
        for name, place in places.items():
            column = identifier(names[place.position])
            if place.below:
                refuse_absent_path(connection, rows, names[place.position], f"to_json({column})", place.below)
                fields[name] = f"(to_json({column}) ->> {json_pointer(place.below)})"
            else:
                fields[name] = f"{column}::VARCHAR"
        whole = json_object((name, identifier(name)) for name in names)
        return TextTable(file, rows, fields, undeclared_names(names, places), whole)

    def stack(self, connection: DuckDBPyConnection, tables: Sequence[CellTable], target: Path) -> None:
        _write_union(connection, [_select_cell(connection, table) for table in tables], target)


def _column_names(connection: DuckDBPyConnection, rows: str) -> list[str]:
    return [row[0] for row in connection.execute(f"DESCRIBE FROM {rows}").fetchall()]


def _write_union(connection: DuckDBPyConnection, selects: list[str], target: Path) -> None:
    query = " UNION ALL BY NAME ".join(selects)
    connection.execute(f"COPY ({query}) TO {literal(str(target))} (FORMAT parquet)")


def _select_cell(connection: DuckDBPyConnection, table: CellTable) -> str:
    """Return a query for a cell's rows, with a column for each of its labels that they lack."""
    rows = parquet([table.file.path])
    own_names = _column_names(connection, rows)
    labels = []
    for name, label in table.labels.items():
        if name not in own_names:
            value = literal(label) if isinstance(label, str) else label_text(label)
            labels.append(f"{value} AS {identifier(name)}")
    return f"SELECT {', '.join([*labels, '*'])} FROM {rows}"


def _join_parts(folder: Path, request: ReadRequest) -> Path:
    """Write a folder's parts as one file, with a column for each `key=value` among its subfolders."""
    partitions = _parts_by_subfolder(folder)
    target = request.temporary_path("parts.parquet")
    with connect(spill=str(target.parent)) as connection:
        selects = [_select_partition(connection, subfolder, files) for subfolder, files in partitions.items()]
        # Each union nests the query deeper, and DuckDB's default allows 1,000 levels.
        connection.execute(f"SET max_expression_depth = {1000 + 2 * len(selects)}")
        _write_union(connection, selects, target)
    return target


def _parts_by_subfolder(folder: Path) -> dict[Path, list[Path]]:
    """Group a folder's parts. Raises FileFault unless they are all Parquet, and all rows of the table."""
    parts = parts_of(folder)
    if not parts:
        raise FileFault(
            "is a folder with no Parquet files in it, nor a tracker's runs. Name a table or its folder."
        )
    if (folder / "_delta_log").is_dir():
        raise FileFault("is a Delta table, whose folder also keeps deleted rows. Export it as Parquet.")
    partitions: dict[Path, list[Path]] = {}
    for part in parts:
        refuse_lfs_pointer(folder / part)
        with (folder / part).open("rb") as file:
            if file.read(4) != b"PAR1":
                raise FileFault(f"holds {part}, which is not Parquet. Move it out of the folder.")
        partitions.setdefault(Path(part).parent, []).append(folder / part)
    return partitions


def _select_partition(connection: DuckDBPyConnection, subfolder: Path, files: list[Path]) -> str:
    """Return a query for one subfolder's rows, with a column for each `key=value` in its path.

    DuckDB's own reading of partitions would also take them from the folders above the table.
    """
    rows = parquet(files)
    own_names = _column_names(connection, rows)
    selected = ["*"]
    for step in subfolder.parts:
        key, is_partition, text = step.partition("=")
        if is_partition and unquote(key) not in own_names:
            value = "NULL::VARCHAR" if text == _MISSING_PARTITION else literal(unquote(text))
            selected.append(f"{value} AS {identifier(unquote(key))}")
    return f"SELECT {', '.join(selected)} FROM {rows}"


FORMAT = Parquet()
