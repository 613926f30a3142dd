"""A table's rows one at a time, undeclared columns included, for phases that work on text."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from prereg.artifacts.columns import Column, ColumnType, Label
from prereg.artifacts.engine import connect, literal
from prereg.artifacts.tables.lookup.fields import match_columns
from prereg.artifacts.tables.reading import open_table
from prereg.artifacts.tables.values import typed_columns

Row = dict[str, Any]


def stream_rows(
    path: Path,
    shown: str,
    columns: Mapping[str, ColumnType] = {},
    cell: Mapping[str, Label] = {},
    needs: Collection[str] = (),
) -> Iterator[Row]:
    """In the file's order, and in constant memory. Raises TableError.

    Declared columns have their types, but text is left as it was written. `needs` are columns that must be
    there, and they get the spelling given.
    """
    plain = {name: Column(kind) for name, kind in columns.items()}
    with connect() as connection, open_table(connection, path, shown, plain, cell, needs) as source:
        wanted = [name for name in needs if name not in columns]
        found = match_columns(source.undeclared, wanted, wanted if source.empty else ())
        spelling = {source.undeclared[at]: name for name, at in found.items()}
        names = {name: spelling.get(name, name) for name in source.undeclared}
        values = typed_columns(connection, source, plain, cell)[0]
        values.update({name: text for name, text in source.fields.items() if columns[name] == "text"})
        declared = ", ".join(f"{literal(name)}, {value}" for name, value in values.items())
        connection.execute("SET threads = 1")  # others would read ahead without limit
        connection.execute(
            f"SELECT json_object({declared}), {source.whole} FROM {source.sql} WHERE NOT ({source.blank})"
        )
        while batch := connection.fetchmany(256):
            for typed, whole in batch:
                others = {names[key]: value for key, value in json.loads(whole).items() if key in names}
                yield {**json.loads(typed), **others, **cell}
