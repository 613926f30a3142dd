"""JSON: an array of rows, or an object that holds them somewhere."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.tables.files.json_text import refuse_invalid_json, write_json_lines
from prereg.artifacts.tables.files.lines import MOST_ROW_BYTES
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest, TextTable
from prereg.artifacts.tables.formats import inspect
from prereg.artifacts.tables.formats.base import CellTable
from prereg.artifacts.tables.formats.jsonl import JsonLines, labelled_rows
from prereg.artifacts.tables.harnesses.inspect_logs import is_inspect_log
from prereg.artifacts.tables.lookup.documents import find_rows, parse_document
from prereg.errors import FileFault

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ARRAY_OF_ARRAYS = re.compile(rb"\s*\[\s*\[")


class Json(JsonLines):
    """DuckDB streams an array or a run of rows. Any other document is loaded, and its rows are copied out."""

    has_several_tables = True

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        if is_inspect_log(path):
            return inspect.FORMAT.prepare(path, request)
        file = super().prepare(path, request)
        if file.harness:
            return file
        if not request.layout.rows_at and not _may_be_one_object(file.path):
            return file
        text = file.path.read_text(encoding="utf-8").strip()
        document, end = parse_document(text)
        has_more_values = end < len(text)
        del text  # It may be large.
        if has_more_values and request.layout.rows_at:
            raise FileFault(
                "holds several JSON values, and `rows_at` is a path within one. Remove `rows_at`."
            )
        if has_more_values:
            return file
        table, names_elsewhere = find_rows(document, request)
        rows = write_json_lines(table.rows(), request)
        return PreparedFile(rows, rows_at=table.place, names_elsewhere=names_elsewhere, is_converted=True)

    def stack(self, connection: DuckDBPyConnection, tables: Sequence[CellTable], target: Path) -> None:
        with target.open("w", encoding="utf-8") as file:
            json.dump(list(labelled_rows(connection, tables)), file)

    def place_of(self, table: TextTable, row: int) -> str:
        return f"row {row}"

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        refuse_invalid_json(path.read_text(encoding="utf-8-sig"))


def _may_be_one_object(path: Path) -> bool:
    """Return whether a file starts with an object, and is not plainly JSON Lines under another name."""
    with path.open("rb") as file:
        start = file.read(4096)
        if _ARRAY_OF_ARRAYS.match(start):
            raise FileFault(
                'holds lists of values with no names for them. From pandas, use to_json(orient="records").'
            )
        if not start.lstrip().startswith(b"{"):
            return False
        file.seek(0)
        is_json_lines = file.readline(MOST_ROW_BYTES).rstrip().endswith(b"}") and file.read(1) == b"{"
    return not is_json_lines


FORMAT = Json()
