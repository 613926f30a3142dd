"""JSON Lines: an object on each line. The other formats that hold JSON are converted to it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column
from prereg.artifacts.tables.files.json_text import (
    json_rows,
    mend_json,
    refuse_invalid_json,
    write_json_lines,
)
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest, TextTable
from prereg.artifacts.tables.formats.base import CellTable, TableFormat
from prereg.artifacts.tables.harnesses import inspect_logs, lm_eval
from prereg.artifacts.tables.lookup.fields import (
    fields_by_column,
    find_name,
    json_pointer,
    locate_columns,
    refuse_absent_path,
    steps_of,
    undeclared_names,
)
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROW_NAMES = {
    "inspect": "concat('sample ', json ->> 'id', ', epoch ', json ->> 'epoch')",
    "lm-eval": "concat('document ', json ->> 'doc_id')",
}


class JsonLines(TableFormat):
    """A column is any key that some row has. It is missing from the rows that lack it."""

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        path = mend_json(path, request)
        if lm_eval.is_samples_file(path) and lm_eval.has_several_filters(path):
            rows = write_json_lines(lm_eval.document_rows(path), request)
            return PreparedFile(rows, harness="lm-eval", is_converted=True)
        return PreparedFile(path)

    def open(self, connection: DuckDBPyConnection, file: PreparedFile, request: ReadRequest) -> TextTable:
        rows = json_rows(file.path)
        columns = request.columns or {}
        names = _keys_of_rows(connection, rows, columns)
        if names is None:
            no_values = dict.fromkeys(columns, "NULL::VARCHAR")
            return TextTable(file, rows, no_values, undeclared=[], row_json="json", is_empty=True)
        if file.harness == "lm-eval":
            lm_eval.refuse_field_without_filter(file.path, fields_by_column(columns))
        places = locate_columns(names, columns, request.optional)
        fields = {}
        pointers = []
        for name, place in places.items():
            key = names[place.position]
            refuse_absent_path(connection, rows, key, f"(json -> {json_pointer([key])})", place.below)
            steps = [key, *place.below]
            pointers.append(json_pointer(steps))
            fields[name] = f"picked[{len(pointers)}]"
            if file.harness == "inspect" and inspect_logs.is_score(steps):
                fields[name] = inspect_logs.score_text(fields[name], columns[name].type)
        if pointers:  # All columns are picked at once, since each use of `->>` would parse the row again.
            rows = f"(SELECT json, json_extract_string(json, [{', '.join(pointers)}]) AS picked FROM {rows})"
        row_name = _ROW_NAMES[file.harness] if file.harness else "NULL"
        return TextTable(
            file, rows, fields, undeclared_names(names, places), row_json="json", row_name=row_name
        )

    def stack(self, connection: DuckDBPyConnection, tables: Sequence[CellTable], target: Path) -> None:
        with target.open("w", encoding="utf-8") as file:
            for row in labelled_rows(connection, tables):
                file.write(json.dumps(row) + "\n")

    def place_of(self, table: TextTable, row: int) -> str:
        if table.file.is_converted:
            return f"row {row}"
        with table.file.path.open("rb") as file:
            filled_lines = (number for number, line in enumerate(file, 1) if line.strip())
            return f"line {next(islice(filled_lines, row - 1, None))}"

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        with path.open(encoding="utf-8-sig") as file:
            for lines_above, line in enumerate(file):
                if line.strip() in ("[", "{"):
                    raise FileFault(
                        f"line {lines_above + 1}: a value goes on past its line, which JSON Lines does not "
                        "allow. Name the file .json."
                    )
                refuse_invalid_json(line, lines_above)


def labelled_rows(connection: DuckDBPyConnection, tables: Sequence[CellTable]) -> Iterator[dict[str, object]]:
    """Yield the rows of each cell's table, with the cell's labels added."""
    for table in tables:
        connection.execute(f"FROM {json_rows(table.file.path)}")
        while batch := connection.fetchmany(1000):
            for (text,) in batch:
                yield {**json.loads(text), **table.labels}


def _keys_of_rows(
    connection: DuckDBPyConnection, rows: str, columns: Mapping[str, Column]
) -> list[str] | None:
    """Return the keys that any row has, or None if there are no rows.

    Raises TableError if a row is no object, or has a declared key twice.
    """
    declared = set(fields_by_column(columns).values())
    declared.update(steps_of(column.field)[0] for column in columns.values() if column.field)
    shapes = connection.execute(f"SELECT DISTINCT json_type(json), json_keys(json) FROM {rows}").fetchall()
    if not shapes:
        return None
    names = set()
    for kind, keys in shapes:
        if kind != "OBJECT":
            raise TableError('each row must be a JSON object, such as {"arm": "warm", "score": 0.5}.')
        for name in sorted(declared):
            find_name(keys, name)  # This refuses a key that repeats.
        names.update(keys)
    return sorted(names)


FORMAT = JsonLines()
