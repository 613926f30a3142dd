"""A table's rows one at a time, undeclared columns included, for phases that work on text."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from prereg.artifacts.columns import Column, ColumnType, Label
from prereg.artifacts.engine import connect, json_object
from prereg.artifacts.tables.files.members import Member, members_of
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.lookup.fields import locate_columns
from prereg.artifacts.tables.reading import open_table
from prereg.artifacts.tables.values import typed_columns

Row = dict[str, Any]

_ROWS_AT_ONCE = 256
_ROW_DECODER: msgspec.json.Decoder[Row] = msgspec.json.Decoder(Row)


def stream_rows(
    path: Path,
    shown: str,
    columns: Mapping[str, ColumnType] = {},
    cell: Mapping[str, Label] = {},
    needs: Collection[str] = (),
) -> Iterator[Row]:
    """Yield a table's rows in the file's order, in constant memory. Raises TableError.

    Declared columns have their types, but text is left as it was written. `needs` are columns that must be
    there, and they get the spelling given.
    """
    declared = {name: Column(kind) for name, kind in columns.items()}
    for member in members_of(path, shown, declared, cell):
        yield from _member_rows(member, declared, needs)


def _member_rows(member: Member, declared: Mapping[str, Column], needs: Collection[str]) -> Iterator[Row]:
    path, shown, cell = member
    with connect() as connection, open_table(connection, path, shown, declared, cell, needs) as table:
        spellings = _undeclared_spellings(table, [name for name in needs if name not in declared])
        typed = typed_columns(connection, table, declared, cell, with_whole_rows=True)
        values = typed.values
        for name, text in typed.table.fields.items():
            if declared[name].type == "text":
                values[name] = text
        connection.execute("SET threads = 1")  # Other threads would read ahead without limit.
        connection.execute(
            f"SELECT {json_object(values.items())}, {typed.table.row_json} "
            f"FROM {typed.table.sql} WHERE NOT ({typed.table.is_blank})"
        )
        while batch := connection.fetchmany(_ROWS_AT_ONCE):
            for declared_json, whole_json in batch:
                row = _decode(declared_json)
                for key, value in _decode(whole_json).items():
                    if key in spellings:
                        row[spellings[key]] = value
                row.update(cell)
                yield row


def _decode(text: str) -> Row:
    """Return a row from its JSON. msgspec is the faster, but only `json` reads NaN and infinity."""
    try:
        return _ROW_DECODER.decode(text)
    except msgspec.DecodeError:
        return dict(json.loads(text))


def _undeclared_spellings(table: TextTable, needed: list[str]) -> dict[str, str]:
    """Return what a row calls each undeclared column. Raises TableError if a needed one is missing."""
    spellings = {name: name for name in table.undeclared}
    wanted = {name: Column("text") for name in needed}
    optional = needed if table.is_empty else ()
    for name, place in locate_columns(table.undeclared, wanted, optional).items():
        spellings[table.undeclared[place.position]] = name
    return spellings
