"""Reading a table by its declared columns, and storing those columns as Parquet.

Guarantees: every row is kept, and every value is read as its declared type or refused with its line.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import Column, Label, layout_of
from prereg.artifacts.engine import identifier, literal, parquet
from prereg.artifacts.store import Store
from prereg.artifacts.tables.faults import blamed, refuse_first_fault
from prereg.artifacts.tables.files.stages import Request, TextTable
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.preparation import tidied
from prereg.artifacts.tables.table import Table, fingerprint
from prereg.artifacts.tables.values import typed_columns, with_infinities
from prereg.artifacts.tables.whole_numbers import pointed_columns, with_one_spelling

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Findings(NamedTuple):
    """What reading a file showed, which a `Table` records as `found_at` and `pointed`."""

    rows_at: str | None
    pointed: list[str]


def store_table(
    connection: DuckDBPyConnection,
    store: Store,
    path: Path,
    shown: str,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    *,
    partial: bool = False,
) -> Table:
    """`cell` gives the columns that come from the matrix. `shown` is the file's name in messages.

    `partial` accepts the log of an evaluation that did not finish.
    """
    draft = store.local / f"table-{os.getpid()}.parquet"
    types = {name: column.type for name, column in columns.items()}
    fields = {name: column.field for name, column in columns.items() if column.field}
    try:
        found = read_table(connection, path, shown, columns, cell, into=draft, partial=partial)
        rows, digest = fingerprint(connection, draft, types)
        name = store.keep(draft, ".parquet")
        return Table(name, types, rows, digest, fields, layout_of(columns), found.rows_at, found.pointed)
    finally:
        draft.unlink(missing_ok=True)


def read_table(
    connection: DuckDBPyConnection,
    path: Path,
    shown: str,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    into: Path | None = None,
    *,
    partial: bool = False,
) -> Findings:
    """Check every value and, given `into`, write the typed columns there. Raises TableError."""
    import duckdb

    with open_table(connection, path, shown, columns, cell, partial=partial) as source:
        values, faults = typed_columns(connection, source, columns, cell)
        fault = " OR ".join(f"({fault})" for fault in faults.values()) or "false"
        query = (
            f"SELECT {', '.join(f'{value} AS {identifier(name)}' for name, value in values.items())} "
            f"FROM {source.sql} WHERE CASE WHEN {source.blank} THEN false WHEN {fault} THEN error('') "
            "ELSE true END"
        )
        kept = ", ".join(_stored_column(name, columns[name]) for name in values)
        copy = _copy_to(into, f"SELECT {kept} FROM ({query})")
        try:
            connection.execute(copy if into else f"SELECT count(*) FROM ({query})").fetchall()
        except duckdb.Error:
            refuse_first_fault(connection, source, faults, columns, cell)
            raise
    labels = [name for name, column in columns.items() if column.type == "text" and name not in cell]
    return Findings(source.file.rows_at, _unify_whole_numbers(connection, into, labels) if into else [])


def _unify_whole_numbers(connection: DuckDBPyConnection, path: Path, labels: list[str]) -> list[str]:
    """Rewrite a file of typed columns if it has labels such as `7.0`, and return the columns that did."""
    pointed = pointed_columns(connection, parquet([path]), labels)
    if pointed:
        unified = path.with_suffix(".unified")
        try:
            connection.execute(_copy_to(unified, f"FROM {with_one_spelling(parquet([path]), pointed)}"))
            unified.replace(path)
        finally:
            unified.unlink(missing_ok=True)
    return pointed


def _copy_to(path: Path | None, query: str) -> str:
    return f"COPY ({query}) TO {literal(str(path))} (FORMAT parquet, COMPRESSION zstd)"


def _stored_column(name: str, column: Column) -> str:
    value = with_infinities(identifier(name)) if column.type == "number" else identifier(name)
    return f"{value} AS {identifier(name)}"


@contextmanager
def open_table(
    connection: DuckDBPyConnection,
    path: Path,
    shown: str,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    sought: Collection[str] = (),
    *,
    partial: bool = False,
) -> Iterator[TextTable]:
    """A file's columns. Whatever goes wrong meanwhile becomes a TableError that names it."""
    import duckdb

    request = Request(columns, cell, sought, partial)
    with blamed(path, shown), tidied(path, request) as file:
        kind = format_of(file.path)
        source = kind.open(connection, file, request)
        try:
            yield source
        except duckdb.Error:
            if source.header:
                kind.refuse_malformed(file.path, source.header)
            raise
