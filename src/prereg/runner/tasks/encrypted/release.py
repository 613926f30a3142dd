"""Copying the declared columns of a table, and nothing else of it, out of an enclosure."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.columns import Column, Label
from prereg.artifacts.engine import connect, identifier, literal, parquet
from prereg.errors import TableError

_LONGEST_LABEL = 40
"""This many characters hold an id or a class's name. Longer text could be a row of the set."""
_FORMAT_OF_SUFFIX = {".csv": "csv", ".jsonl": "json", ".parquet": "parquet"}


class DeclaredTable(Struct):
    """What the plan says of one cell's table."""

    name: str
    columns: dict[str, Column]
    labels: dict[str, Label]


class WithheldTable(Exception):
    """A table that may not come out. Its message quotes none of the table's values, though its cause may."""


def release_table(table: DeclaredTable, source: Path, target: Path, *, partial: bool) -> None:
    """Write the declared columns of the file `source` to `target`, or raise WithheldTable."""
    import duckdb

    from prereg.artifacts.tables.reading import read_table

    declared = source.with_name(f"{source.name}.declared.parquet")
    with connect() as connection:
        try:
            read_table(connection, source, table.name, table.columns, table.labels, declared, partial=partial)
        except (TableError, duckdb.Error) as error:
            raise WithheldTable(f"{table.name} cannot be read by its declared columns.") from error
        rows = parquet([declared])
        for name in _text_columns(table.columns, table.labels):
            query = f"SELECT coalesce(max(length({identifier(name)})), 0) FROM {rows}"
            if connection.execute(query).fetchall()[0][0] > _LONGEST_LABEL:
                raise WithheldTable(
                    f"The column {name} has text of over {_LONGEST_LABEL} characters, which could give the "
                    "set away. Declare an id in its place."
                )
        target.parent.mkdir(parents=True, exist_ok=True)
        format_name = _FORMAT_OF_SUFFIX[target.suffix]
        connection.execute(f"COPY (FROM {rows}) TO {literal(str(target))} (FORMAT {format_name})")
    declared.unlink()


def _text_columns(columns: Mapping[str, Column], labels: Mapping[str, Label]) -> list[str]:
    return [name for name, column in columns.items() if column.type == "text" and name not in labels]
