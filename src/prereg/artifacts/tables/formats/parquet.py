"""Parquet, in one file or in a folder of parts as Spark, pandas and DuckDB write them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import label_text
from prereg.artifacts.engine import connect, identifier, json_object, literal, parquet
from prereg.artifacts.tables.files.folders import parts_of
from prereg.artifacts.tables.files.stages import Request, TextTable, Tidy
from prereg.artifacts.tables.formats.base import Parts, TableFormat
from prereg.artifacts.tables.lookup.fields import locate, pointer, refuse_absent, undeclared_names
from prereg.artifacts.tables.preparation import refuse_lfs_pointer
from prereg.errors import FileFault

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Parquet(TableFormat):
    is_text = False

    def tidy(self, path: Path, request: Request) -> Tidy:
        return Tidy(_joined(path, request) if path.is_dir() else path)

    def open(self, connection: DuckDBPyConnection, file: Tidy, request: Request) -> TextTable:
        rows = parquet([file.path])
        names = _names(connection, rows)
        found = locate(names, request.columns or {}, request.optional)
        fields = {}
        for name, (at, below) in found.items():
            column = identifier(names[at])
            refuse_absent(connection, rows, names[at], f"to_json({column})", below)
            fields[name] = f"(to_json({column}) ->> {pointer(below)})" if below else f"{column}::VARCHAR"
        whole = json_object((name, identifier(name)) for name in names)
        return TextTable(file, rows, fields, undeclared_names(names, found), whole)

    def stack(self, connection: DuckDBPyConnection, parts: Parts, target: Path) -> None:
        selects = []
        for file, _, cell in parts:
            rows = parquet([file.path])
            own, labels = _names(connection, rows), ""
            for name, label in cell.items():
                if name not in own:
                    value = literal(label) if isinstance(label, str) else label_text(label)
                    labels += f"{value} AS {identifier(name)}, "
            selects.append(f"SELECT {labels}* FROM {rows}")
        query = " UNION ALL BY NAME ".join(selects)
        connection.execute(f"COPY ({query}) TO {literal(str(target))} (FORMAT parquet)")


def _names(connection: DuckDBPyConnection, rows: str) -> list[str]:
    return [row[0] for row in connection.execute(f"DESCRIBE FROM {rows}").fetchall()]


def _joined(folder: Path, request: Request) -> Path:
    """Write a folder's parts as one file, with a column for each `key=value` among its subfolders."""
    parts = parts_of(folder)
    if not parts:
        raise FileFault("is a folder with no Parquet files in it. Name a table, or a folder of its parts.")
    if (folder / "_delta_log").is_dir():
        raise FileFault("is a Delta table, whose folder also keeps deleted rows. Export it as Parquet.")
    partitions: dict[Path, list[Path]] = {}
    for part in parts:
        refuse_lfs_pointer(folder / part)
        with (folder / part).open("rb") as file:
            if file.read(4) != b"PAR1":
                raise FileFault(f"holds {part}, which is not Parquet. Move it out of the folder.")
        partitions.setdefault(Path(part).parent, []).append(folder / part)
    target = request.temporary("parts.parquet")
    with connect(str(target.parent)) as connection:
        selects = [_partition(connection, place, files) for place, files in partitions.items()]
        query = " UNION ALL BY NAME ".join(selects)
        connection.execute(f"SET max_expression_depth = {1000 + 2 * len(selects)}")
        connection.execute(f"COPY ({query}) TO {literal(str(target))} (FORMAT parquet)")
    return target


def _partition(connection: DuckDBPyConnection, place: Path, files: list[Path]) -> str:
    """DuckDB's own reading of partitions would also take them from the folders above the table."""
    from urllib.parse import unquote

    rows = parquet(files)
    own, labels = _names(connection, rows), ""
    for step in place.parts:
        key, is_partition, text = step.partition("=")
        if is_partition and unquote(key) not in own:
            value = "NULL::VARCHAR" if text == "__HIVE_DEFAULT_PARTITION__" else literal(unquote(text))
            labels += f", {value} AS {identifier(unquote(key))}"
    return f"SELECT *{labels} FROM {rows}"


FORMAT = Parquet()
