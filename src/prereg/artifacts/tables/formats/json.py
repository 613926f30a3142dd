"""JSON: an array of rows, or an object that holds them somewhere."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereg.artifacts.tables.files.stages import Header, Request, TextTable, Tidy
from prereg.artifacts.tables.formats import inspect
from prereg.artifacts.tables.formats.base import Parts
from prereg.artifacts.tables.formats.jsonl import JsonLines, labelled_rows, refuse_invalid, write_rows
from prereg.artifacts.tables.harnesses.inspect_logs import is_inspect_log
from prereg.artifacts.tables.lookup.documents import find_rows, parse_document
from prereg.errors import FileFault

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ARRAY_OF_ARRAYS = re.compile(rb"\s*\[\s*\[")


class Json(JsonLines):
    has_several_tables = True

    def tidy(self, path: Path, request: Request) -> Tidy:
        if is_inspect_log(path):
            return inspect.FORMAT.tidy(path, request)
        file = super().tidy(path, request)
        if file.log:
            return file
        path = file.path
        document = _document(path, must_load=bool(request.layout.rows_at))
        if document is None:
            return Tidy(path)
        table, has_rivals = find_rows(document, request)
        rows = write_rows(table.rows(), request)
        return Tidy(rows, rows_at=table.place, needs_rows_at=has_rivals, is_converted=True)

    def stack(self, connection: DuckDBPyConnection, parts: Parts, target: Path) -> None:
        with target.open("w", encoding="utf-8") as file:
            json.dump(list(labelled_rows(connection, parts)), file)

    def place_of(self, source: TextTable, row: int) -> str:
        return f"row {row}"

    def refuse_malformed(self, path: Path, header: Header | None) -> None:
        refuse_invalid(path.read_text(encoding="utf-8-sig"))


def _document(path: Path, *, must_load: bool) -> Any:
    """Return the file's one value, or None if it is an array or a run of rows, which DuckDB streams."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not must_load:
        if _ARRAY_OF_ARRAYS.match(start):
            raise FileFault(
                'holds lists of values with no names for them. From pandas, use to_json(orient="records").'
            )
        if not start.lstrip().startswith(b"{") or _is_json_lines(path):
            return None
    text = path.read_text(encoding="utf-8").strip()
    document, end = parse_document(text)
    if end < len(text) and must_load:
        raise FileFault("holds several JSON values, and `rows_at` is a path within one. Remove `rows_at`.")
    return document if end == len(text) else None


def _is_json_lines(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().rstrip().endswith(b"}") and file.read(1) == b"{"


FORMAT = Json()
