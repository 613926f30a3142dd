"""A table file seen as columns of text, before any of it is given a type.

DuckDB's guessing can lose rows and round numbers, so nothing is guessed: the declared columns say
which line is the header and what separates its fields.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import file_literal, identifier, literal, parquet
from prereg.artifacts.eval_logs import is_score, refuse_unfiltered
from prereg.artifacts.fields import Place, locate, pointer, refuse_absent, steps_of, written_as
from prereg.artifacts.formats import table_format
from prereg.artifacts.headers import MOST_ROW_BYTES, Header, find_header, fold, match_columns
from prereg.artifacts.reducers import GRADES
from prereg.artifacts.tidying import Tidy, json_rows
from prereg.errors import TableError
from prereg.words import listing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROW_NAMES = {
    "inspect": "concat('sample ', json ->> 'id', ', epoch ', json ->> 'epoch')",
    "harness": "concat('document ', json ->> 'doc_id')",
}


class Source(Struct):
    path: Path
    """The file that is read, which may be a tidied copy."""
    sql: str
    """A table expression."""
    fields: dict[str, str]
    """The SQL for the text of each declared column that the file has."""
    undeclared: list[str]
    whole: str
    """The SQL for a whole row, as a JSON object."""
    blank: str = "false"
    """True of a row that holds nothing at all, as spreadsheets leave them."""
    header: Header | None = None
    empty: bool = False
    """A JSON file with no rows, which says nothing of its columns."""
    row_name: str = "NULL"
    """The SQL for what a message calls a row, where its line would mean nothing."""


def open_source(
    connection: DuckDBPyConnection,
    file: Tidy,
    columns: Mapping[str, Column],
    optional: Collection[str],
    sought: Collection[str] = (),
) -> Source:
    """Raises TableError, without the file's name, if a column is missing that is not `optional`.

    `sought` are undeclared columns that help to find the header.
    """
    kind = table_format(file.path)
    if kind == "csv":
        return _open_csv(file.path, columns, optional, sought)
    if kind == "parquet":
        return _open_parquet(connection, file.path, columns, optional)
    return _open_json(connection, file, columns, optional)


def header_of(
    path: Path, columns: Mapping[str, Column], optional: Collection[str], sought: Collection[str] = ()
) -> Header:
    wanted = {**dict(zip(sought, sought, strict=True)), **written_as(columns)}
    return find_header(path, [field for name, field in wanted.items() if name not in optional])


def _open_csv(
    path: Path, columns: Mapping[str, Column], optional: Collection[str], sought: Collection[str]
) -> Source:
    header = header_of(path, columns, optional, sought)
    found = locate(header.names, columns, optional, header.rows_above + 1)
    fields = [f"c{index}" for index in range(len(header.names))]
    types = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
    return Source(
        path,
        f"read_csv({file_literal(path)}, auto_detect = false, header = true, skip = {header.rows_above}, "
        f"delim = '{header.delimiter}', quote = '\"', escape = '\"', columns = {{{types}}}, "
        f"max_line_size = {min(MOST_ROW_BYTES, path.stat().st_size + 1024)}, hive_partitioning = false)",
        {name: f"nullif(trim(c{place.at}), '')" for name, place in found.items()},
        _others(header.names, found),
        _json_object(zip(header.names, fields, strict=True)),
        f"coalesce({', '.join(fields)}) IS NULL" if len(fields) > 1 else "false",
        header,
    )


def _open_parquet(
    connection: DuckDBPyConnection, path: Path, columns: Mapping[str, Column], optional: Collection[str]
) -> Source:
    rows = parquet([path])
    names = [row[0] for row in connection.execute(f"DESCRIBE FROM {rows}").fetchall()]
    found, fields = locate(names, columns, optional), {}
    for name, (at, below) in found.items():
        nested = f"to_json({identifier(names[at])})"
        refuse_absent(connection, rows, names[at], nested, below)
        fields[name] = f"({nested} ->> {pointer(below)})" if below else f"{identifier(names[at])}::VARCHAR"
    whole = _json_object((name, identifier(name)) for name in names)
    return Source(path, rows, fields, _others(names, found), whole)


def _open_json(
    connection: DuckDBPyConnection, file: Tidy, columns: Mapping[str, Column], optional: Collection[str]
) -> Source:
    rows, written = json_rows(file.path), written_as(columns).values()
    tops = {*written, *(steps_of(column.field)[0] for column in columns.values() if column.field)}
    shapes = _shapes(connection, rows)
    if table_format(file.path) == "json" and (
        inner := _rows_within(connection, rows, shapes, tops - {*optional})
    ):
        rows, shapes = inner, _shapes(connection, inner)
    for kind, keys in shapes:
        if kind != "OBJECT":
            raise TableError('each row must be a JSON object, such as {"arm": "warm", "score": 0.5}.')
        match_columns(keys, sorted(tops), optional=tops)
    if not shapes:
        return Source(file.path, rows, dict.fromkeys(columns, "NULL::VARCHAR"), [], "json", empty=True)
    names = sorted({key for _, keys in shapes for key in keys})
    if file.log == "harness":
        refuse_unfiltered(file.path, written_as(columns))
    found, fields = locate(names, columns, optional), {}
    for name, (at, below) in found.items():
        refuse_absent(connection, rows, names[at], f"(json -> {pointer([names[at]])})", below)
        fields[name] = f"(json ->> {pointer([names[at], *below])})"
        if file.log == "inspect" and columns[name].type != "text" and is_score([names[at], *below]):
            fields[name] = _graded(fields[name], columns[name])
    row_name = _ROW_NAMES.get(file.log or "", "NULL")
    return Source(file.path, rows, fields, _others(names, found), "json", row_name=row_name)


def _shapes(connection: DuckDBPyConnection, rows: str) -> list[tuple[str, list[str]]]:
    return connection.execute(f"SELECT DISTINCT json_type(json), json_keys(json) FROM {rows}").fetchall()


def _rows_within(
    connection: DuckDBPyConnection, rows: str, shapes: list[tuple[str, list[str]]], wanted: set[str]
) -> str | None:
    """For a file such as {"accuracy": 0.7, "examples": [...]}, whose one object has none of the columns."""
    if len(shapes) != 1 or not wanted or {*map(fold, wanted)} & {*map(fold, shapes[0][1])}:
        return None
    lists = connection.execute(
        f"SELECT item.key FROM {rows} AS whole, json_each(whole.json) AS item "
        "WHERE item.type = 'ARRAY' AND json_type(item.value, '/0') = 'OBJECT' LIMIT 9"
    ).fetchall()
    if len(keys := sorted(key for (key,) in lists)) > 1:
        raise TableError(f"it has several lists of rows ({listing(keys)}). Save one as a table of its own.")
    return f"(SELECT unnest((json -> {pointer(keys)})::JSON[]) AS json FROM {rows})" if keys else None


def _graded(text: str, column: Column) -> str:
    """Partial credit stays `P` in a column that cannot hold it, and is refused under that name."""
    grades = {word: value for word, value in GRADES.items() if column.type == "number" or value.isdigit()}
    word = f"CASE WHEN length({text}) = 1 THEN {text} ELSE lower({text}) END"
    cases = " ".join(f"WHEN {literal(grade)} THEN {literal(value)}" for grade, value in grades.items())
    return f"CASE {word} {cases} ELSE {text} END"


def _json_object(pairs: Iterable[tuple[str, str]]) -> str:
    return f"json_object({', '.join(f'{literal(name)}, {value}' for name, value in pairs)})"


def _others(names: Sequence[str], found: Mapping[str, Place]) -> list[str]:
    """A column that is read from elsewhere hides the file's own of that name."""
    taken = {place.at for place in found.values() if not place.below}
    return [name for at, name in enumerate(names) if name.strip() and at not in taken and name not in found]
