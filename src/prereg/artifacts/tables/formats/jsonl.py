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
    key_spellings,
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
        spellings = keys_of_rows(connection, rows, columns)
        if spellings is None:
            no_values = dict.fromkeys(columns, "NULL::VARCHAR")
            return TextTable(file, rows, no_values, undeclared=[], row_json="json", is_empty=True)
        if file.harness == "lm-eval":
            lm_eval.refuse_field_without_filter(file.path, fields_by_column(columns))
        names = _one_name_each(spellings)
        places = locate_columns(names, columns, request.optional)
        fields = {}
        pointers = []
        for name, place in places.items():
            key = names[place.position]
            values = [f"json -> {json_pointer([spelling])}" for spelling in spellings[key]]
            refuse_absent_path(connection, rows, key, _first_present(values), place.below)
            picks = []
            for spelling in spellings[key]:
                pointers.append(json_pointer([spelling, *place.below]))
                picks.append(f"picked[{len(pointers)}]")
            fields[name] = _first_present(picks)
            if file.harness == "inspect" and inspect_logs.is_score([key, *place.below]):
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
    """Yield the rows of each cell's table, with its labels added and one spelling of each declared key."""
    stacked_keys: dict[str, str] = {}
    for table in tables:
        new_keys = _keys_in_stack(connection, table, stacked_keys)
        connection.execute(f"FROM {json_rows(table.file.path)}")
        while batch := connection.fetchmany(1000):
            for (text,) in batch:
                row = {new_keys.get(key, key): value for key, value in json.loads(text).items()}
                yield {**row, **table.labels}


def _keys_in_stack(
    connection: DuckDBPyConnection, table: CellTable, stacked_keys: dict[str, str]
) -> dict[str, str]:
    """Return what a stack calls a cell's declared keys.

    `stacked_keys` gathers what the first file to have each column calls it.
    """
    columns = table.request.columns or {}
    spellings = keys_of_rows(connection, json_rows(table.file.path), columns)
    if spellings is None:
        return {}
    names = _one_name_each(spellings)
    new_keys = {}
    for name, place in locate_columns(names, columns, optional=columns).items():
        key = names[place.position]
        stacked_key = stacked_keys.setdefault(name, key)
        is_another_column = stacked_key in spellings and stacked_key not in spellings[key]
        if not is_another_column:
            new_keys.update(dict.fromkeys(spellings[key], stacked_key))
    return new_keys


def keys_of_rows(
    connection: DuckDBPyConnection, rows: str, columns: Mapping[str, Column]
) -> dict[str, list[str]] | None:
    """Return the keys that any row has, each with all of its spellings, or None if there are no rows.

    Raises TableError if a row is no object, or has a declared key twice.
    """
    declared = set(fields_by_column(columns).values())
    declared.update(steps_of(column.field)[0] for column in columns.values() if column.field)
    shapes = connection.execute(f"SELECT DISTINCT json_type(json), json_keys(json) FROM {rows}").fetchall()
    if not shapes:
        return None
    for kind, keys in shapes:
        if kind != "OBJECT":
            raise TableError('each row must be a JSON object, such as {"arm": "warm", "score": 0.5}.')
        for name in sorted(declared):
            find_name(keys, name)  # This refuses a key that repeats.
    return key_spellings([keys for _, keys in shapes], kept_apart=declared)


def _one_name_each(spellings: Mapping[str, list[str]]) -> list[str]:
    """Return the table's names, in which a key with several spellings has only the first."""
    return sorted({alike[0] for alike in spellings.values()})


def _first_present(values: list[str]) -> str:
    """Return SQL for the first of some values that is not NULL."""
    return f"({values[0]})" if len(values) == 1 else f"coalesce({', '.join(values)})"


FORMAT = JsonLines()
