"""JSON Lines: an object on each line. The other formats that hold JSON are converted to it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import literal
from prereg.artifacts.tables.delimited.headers import blocks_of
from prereg.artifacts.tables.files.stages import Header, Request, TextTable, Tidy
from prereg.artifacts.tables.formats.base import Parts, TableFormat
from prereg.artifacts.tables.harnesses.inspect_logs import (
    harness_rows,
    has_several_filters,
    is_harness_samples,
    is_score,
    refuse_unfiltered,
)
from prereg.artifacts.tables.harnesses.inspect_reducers import GRADES
from prereg.artifacts.tables.lookup.fields import (
    locate,
    match_columns,
    pointer,
    refuse_absent,
    steps_of,
    undeclared_names,
    written_as,
)
from prereg.artifacts.tables.preparation import json_rows
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MARK_OR_RETURN = re.compile(rb"^\xef\xbb\xbf|\r[^\n]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..))")
"""An escaped backslash, a whole surrogate pair or, as the only group, half of one."""
_ROW_NAMES = {
    "inspect": "concat('sample ', json ->> 'id', ', epoch ', json ->> 'epoch')",
    "harness": "concat('document ', json ->> 'doc_id')",
}


class JsonLines(TableFormat):
    def tidy(self, path: Path, request: Request) -> Tidy:
        path = mended(path, request)
        if is_harness_samples(path) and has_several_filters(path):
            return Tidy(write_rows(harness_rows(path), request), "harness", is_converted=True)
        return Tidy(path)

    def open(self, connection: DuckDBPyConnection, file: Tidy, request: Request) -> TextTable:
        rows, columns = json_rows(file.path), request.columns or {}
        names = _names(connection, rows, columns.values(), written_as(columns).values())
        if names is None:
            return TextTable(file, rows, dict.fromkeys(columns, "NULL::VARCHAR"), [], "json", empty=True)
        if file.log == "harness":
            refuse_unfiltered(file.path, written_as(columns))
        found, fields = locate(names, columns, request.optional), {}
        pointers = []
        for name, (at, below) in found.items():
            refuse_absent(connection, rows, names[at], f"(json -> {pointer([names[at]])})", below)
            pointers.append(pointer([names[at], *below]))
            fields[name] = f"picked[{len(pointers)}]"
            if file.log == "inspect" and columns[name].type != "text" and is_score([names[at], *below]):
                fields[name] = _graded(fields[name], columns[name])
        if pointers:  # Each use of `->>` would parse the row again.
            rows = f"(SELECT json, json_extract_string(json, [{', '.join(pointers)}]) AS picked FROM {rows})"
        row_name = _ROW_NAMES.get(file.log or "", "NULL")
        return TextTable(file, rows, fields, undeclared_names(names, found), "json", row_name=row_name)

    def stack(self, connection: DuckDBPyConnection, parts: Parts, target: Path) -> None:
        with target.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in labelled_rows(connection, parts))

    def place_of(self, source: TextTable, row: int) -> str:
        if source.file.is_converted:
            return f"row {row}"
        with source.file.path.open("rb") as file:
            lines = (line for line, text in enumerate(file, 1) if text.strip())
            return f"line {next(islice(lines, row - 1, None))}"

    def refuse_malformed(self, path: Path, header: Header | None) -> None:
        with path.open(encoding="utf-8-sig") as file:
            for lines_above, line in enumerate(file):
                if line.strip() in ("[", "{"):
                    raise FileFault(
                        f"line {lines_above + 1}: a value goes on past its line, which JSON Lines does not "
                        "allow. Name the file .json."
                    )
                refuse_invalid(line, lines_above)


def mended(path: Path, request: Request) -> Path:
    """Return the file, or a copy without what Python reads and DuckDB does not.

    That is a byte-order mark, bare returns, and half an emoji from a text that was cut, which becomes U+FFFD.
    """
    with path.open("rb") as stream:
        has_mark_or_return = _MARK_OR_RETURN.search(stream.read(1 << 16))
    if not has_mark_or_return and not _has_half_an_emoji(path):
        return path
    with path.open(encoding="utf-8-sig") as file:
        return request.copy(path.name, map(_without_halves, file))


def _has_half_an_emoji(path: Path) -> bool:
    for block in blocks_of(path, longest=path.stat().st_size):  # a whole document may be one line
        if b"\\" in block and _SURROGATE.search(block) and any(_ESCAPE.findall(block.decode("latin-1"))):
            return True
    return False


def _without_halves(line: str) -> str:
    return _ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], line)


def write_rows(rows: Iterable[object], request: Request) -> Path:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return request.copy("rows.jsonl", (encode(row) + "\n" for row in rows))


def labelled_rows(connection: DuckDBPyConnection, parts: Parts) -> Iterator[dict[str, object]]:
    for file, _, cell in parts:
        connection.execute(f"FROM {json_rows(file.path)}")
        while batch := connection.fetchmany(1000):
            for (text,) in batch:
                yield {**json.loads(text), **cell}


def refuse_invalid(text: str, lines_above: int = 0) -> None:
    try:
        json.loads(text.rstrip() or "{}")
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 15) : error.pos + 15].strip()
        line = lines_above + error.lineno
        raise FileFault(f"line {line}: not valid JSON near {near!r}: {error.msg}.") from None


def _names(
    connection: DuckDBPyConnection, rows: str, columns: Iterable[Column], written: Iterable[str]
) -> list[str] | None:
    """Return the keys that any row has, or None if there are no rows. A declared key may not repeat."""
    declared = {*written, *(steps_of(column.field)[0] for column in columns if column.field)}
    shapes = connection.execute(f"SELECT DISTINCT json_type(json), json_keys(json) FROM {rows}").fetchall()
    names = set()
    for kind, keys in shapes:
        if kind != "OBJECT":
            raise TableError('each row must be a JSON object, such as {"arm": "warm", "score": 0.5}.')
        match_columns(keys, sorted(declared), optional=declared)
        names.update(keys)
    return sorted(names) if shapes else None


def _graded(text: str, column: Column) -> str:
    """Partial credit stays `P` in a column that cannot hold it, and is refused under that name."""
    grades = {word: value for word, value in GRADES.items() if column.type == "number" or value.isdigit()}
    word = f"CASE WHEN length({text}) = 1 THEN {text} ELSE lower({text}) END"
    cases = " ".join(f"WHEN {literal(grade)} THEN {literal(value)}" for grade, value in grades.items())
    return f"CASE {word} {cases} ELSE {text} END"


FORMAT = JsonLines()
