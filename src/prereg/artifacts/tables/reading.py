"""Reading a table by its declared columns, and storing those columns as Parquet.

Guarantees: every row is kept, and every value is read as its declared type or refused with its line.

Throughout, `shown` is the file's name in messages, and `cell` has the columns that come from the matrix.
A `path` may be a pattern for many files, as `files.members` describes.
A file that cannot be read raises TableError.
`partial` takes what can be had from a run that went wrong: a row with a bad value is then left out.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import Column, Label, layout_of
from prereg.artifacts.engine import identifier, literal, parquet
from prereg.artifacts.store import Store
from prereg.artifacts.tables.faults import naming_the_file, refuse_first_bad_value
from prereg.artifacts.tables.files.members import Member, members_of
from prereg.artifacts.tables.files.stages import ReadRequest, TextTable
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.preparation import prepared_file
from prereg.artifacts.tables.table import Table, fingerprint, survey
from prereg.artifacts.tables.values import TypedColumns, typed_columns, with_infinities
from prereg.artifacts.tables.whole_numbers import pointed_tests, with_one_spelling
from prereg.errors import TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _Found(NamedTuple):
    """This is what reading a file showed about it, apart from its rows."""

    rows_at: str | None
    may_have_decimal_commas: bool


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
    """Read a file's declared columns into the store, and return the ledger's record of them."""
    draft = store.local / f"table-{os.getpid()}.parquet"
    types = {name: column.type for name, column in columns.items()}
    try:
        rows_at, tests = _read_as_spelled(connection, path, shown, columns, cell, draft, partial=partial)
        rows, digest, pointed = survey(connection, draft, types, tests)
        if pointed:
            _unify_whole_numbers(connection, draft, pointed)
            rows, digest = fingerprint(connection, draft, types)
        name = store.take(draft, ".parquet")
    finally:
        draft.unlink(missing_ok=True)
    return Table(
        file=name,
        columns=types,
        rows=rows,
        digest=digest,
        fields={name: column.field for name, column in columns.items() if column.field},
        layout=layout_of(columns),
        found_at=rows_at,
        pointed=pointed,
    )


def read_table(
    connection: DuckDBPyConnection,
    path: Path,
    shown: str,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    into: Path | None = None,
    *,
    partial: bool = False,
) -> None:
    """Check every value of the declared columns and, given `into`, write them there as Parquet."""
    _, tests = _read_as_spelled(connection, path, shown, columns, cell, into, partial=partial)
    if not into or not tests:
        return
    _, _, pointed = survey(connection, into, {}, tests)  # With no columns to hash, only the tests take time.
    if pointed:
        _unify_whole_numbers(connection, into, pointed)


def _read_as_spelled(
    connection: DuckDBPyConnection,
    path: Path,
    shown: str,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    into: Path | None,
    *,
    partial: bool,
) -> tuple[str | None, dict[str, str]]:
    """Read a table without unifying `7` and `7.0`. Return where its rows were, and its `pointed_tests`."""
    members = members_of(path, shown, columns, cell)
    if len(members) == 1:
        found = _read_member(connection, members[0], columns, into, partial=partial)
    else:
        found = _read_members(connection, members, columns, into, partial=partial)
    own_columns = [name for name in columns if name not in members[0].labels]
    text_columns = [name for name in own_columns if columns[name].type == "text"]
    return found.rows_at, pointed_tests(text_columns, decimal_commas=found.may_have_decimal_commas)


def _read_members(
    connection: DuckDBPyConnection,
    members: list[Member],
    columns: Mapping[str, Column],
    into: Path | None,
    *,
    partial: bool,
) -> _Found:
    """Read each file by itself, so that each may be saved in its own way and a fault has its own line."""
    with TemporaryDirectory(prefix="prereg-") as folder:
        copies = [Path(folder, f"{number}.parquet") for number in range(len(members))]
        findings = []
        for member, copy in zip(members, copies, strict=True):
            found = _read_member(connection, member, columns, copy if into else None, partial=partial)
            findings.append(found)
            if found.rows_at != findings[0].rows_at:
                raise TableError(
                    f"{members[0].shown} and {member.shown} have the declared columns in different places. "
                    "Say where the rows are with `rows_at`."
                )
        if into:
            connection.execute(_copy_to(into, f"FROM {parquet(copies)}"))
    return _Found(findings[0].rows_at, any(found.may_have_decimal_commas for found in findings))


def _read_member(
    connection: DuckDBPyConnection,
    member: Member,
    columns: Mapping[str, Column],
    into: Path | None,
    *,
    partial: bool,
) -> _Found:
    import duckdb

    path, shown, cell = member
    with open_table(connection, path, shown, columns, cell, partial=partial) as table:
        typed = typed_columns(connection, table, columns, cell)
        rows = _checked_rows(typed, partial=partial)
        if into:
            statement = _copy_to(into, _stored_columns(rows, typed, columns))
        else:
            statement = f"SELECT count(*) FROM ({rows})"
        try:
            connection.execute(statement).fetchall()
        except duckdb.Error:
            # A sound file is read once. Only now is a second pass made, to find the value at fault.
            refuse_first_bad_value(connection, typed.table, typed.faults, columns, cell)
            raise
    return _Found(table.file.rows_at, typed.may_have_decimal_commas)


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
    """Yield a file's columns as text. Whatever goes wrong meanwhile becomes a TableError that names it.

    `sought` are undeclared columns that help to find a CSV's header. Of many files, the first is opened.
    """
    import duckdb

    path, shown, cell = members_of(path, shown, columns, cell)[0]
    request = ReadRequest(columns, optional=cell, sought=sought, partial=partial)
    with naming_the_file(path, shown), prepared_file(path, request) as file:
        reader = format_of(file.path)
        table = reader.open(connection, file, request)
        try:
            yield table
        except duckdb.Error:
            if table.header:  # A format that needs no header for this is asked by `prepared_file`.
                reader.refuse_malformed(file.path, table.header)
            raise


def _checked_rows(typed: TypedColumns, *, partial: bool) -> str:
    """Return a query for the typed rows that are not blank. Unless `partial`, it fails at a bad value."""
    values = ", ".join(f"{value} AS {identifier(name)}" for name, value in typed.values.items())
    has_fault = " OR ".join(f"({fault})" for fault in typed.faults.values()) or "false"
    at_fault = "false" if partial else "error('')"
    is_kept = f"CASE WHEN {typed.table.is_blank} THEN false WHEN {has_fault} THEN {at_fault} ELSE true END"
    return f"SELECT {values} FROM {typed.table.sql} WHERE {is_kept}"


def _stored_columns(rows: str, typed: TypedColumns, columns: Mapping[str, Column]) -> str:
    """Return a query for typed rows as they are stored, in which the largest floats are infinite."""
    selected = []
    for name in typed.values:
        value = with_infinities(identifier(name)) if columns[name].type == "number" else identifier(name)
        selected.append(f"{value} AS {identifier(name)}")
    return f"SELECT {', '.join(selected)} FROM ({rows})"


def _unify_whole_numbers(connection: DuckDBPyConnection, path: Path, pointed: list[str]) -> None:
    """Rewrite a file of typed columns, some of which have labels such as `7.0`."""
    unified = path.with_suffix(".unified")
    try:
        connection.execute(_copy_to(unified, f"FROM {with_one_spelling(parquet([path]), pointed)}"))
        unified.replace(path)
    finally:
        unified.unlink(missing_ok=True)


def _copy_to(path: Path, query: str) -> str:
    return f"COPY ({query}) TO {literal(str(path))} (FORMAT parquet, COMPRESSION zstd)"
