"""Delimited text: fields between commas, semicolons or tabs."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import label_text
from prereg.artifacts.engine import file_literal, json_object
from prereg.artifacts.tables.delimited.frame_headers import (
    has_row_names,
    lines_with_row_name_header,
    refuse_stacked_header,
)
from prereg.artifacts.tables.delimited.headers import header_of
from prereg.artifacts.tables.delimited.line_endings import even_lines, scan_lines
from prereg.artifacts.tables.delimited.quotes import quotes_are_text, refuse_open_quote, requoted_lines
from prereg.artifacts.tables.delimited.text import CsvRow, rows_below
from prereg.artifacts.tables.delimited.total_rows import refuse_total_row
from prereg.artifacts.tables.files.lines import MOST_ROW_BYTES
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest, TextTable
from prereg.artifacts.tables.formats.base import CellTable, TableFormat
from prereg.artifacts.tables.lookup.fields import locate_columns, undeclared_names
from prereg.artifacts.tables.values import decimal_comma_columns
from prereg.errors import FileFault
from prereg.words import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _StackPart(NamedTuple):
    """This says how one cell's file goes into a stack."""

    header: CsvHeader
    names: list[str]
    """These are what the stack calls the file's columns."""
    comma_names: list[str]
    """These columns have decimal commas."""


class Csv(TableFormat):
    """The declared columns say which line is the header, and what separates its fields."""

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        """Mend a file's line endings, header and quotes. Lines stay where they were, for messages to name."""
        scan = scan_lines(path)
        if not scan.is_even:
            path = request.write_copy(path.name, even_lines(path))
        header = header_of(path, request)
        refuse_stacked_header(path, header, is_guess=request.is_draft)
        if not scan.has_quotes:
            return PreparedFile(path)
        if has_row_names(path, header):
            path = request.write_copy(path.name, lines_with_row_name_header(path, header))
        elif quotes_are_text(path, header):
            path = request.write_copy(path.name, requoted_lines(path, header.delimiter))
        return PreparedFile(path, may_quote_returns=scan.is_even and scan.has_returns)

    def open(self, connection: DuckDBPyConnection, file: PreparedFile, request: ReadRequest) -> TextTable:
        header = header_of(file.path, request)
        places = locate_columns(header.names, request.columns or {}, request.optional, header.rows_above + 1)
        refuse_total_row(file.path, header)
        # In SQL the columns are numbered, since a header's names may be empty or repeat.
        columns = [f"c{position}" for position in range(len(header.names))]
        texts = list(map(_without_returns, columns)) if file.may_quote_returns else columns
        # Each trimmed text gets a name, since later SQL uses it many times and DuckDB is slow to parse.
        fields = {name: f"t{number}" for number, name in enumerate(places)}
        selected = ["*"]
        for name, place in places.items():
            selected.append(f"{_trimmed(columns[place.position], file)} AS {fields[name]}")
        return TextTable(
            file,
            sql=f"(SELECT {', '.join(selected)} FROM {_read_csv(file.path, header, columns)})",
            fields=fields,
            undeclared=undeclared_names(header.names, places),
            row_json=json_object(zip(header.names, texts, strict=True)),
            is_blank=f"coalesce({', '.join(columns)}) IS NULL" if len(columns) > 1 else "false",
            header=header,
            is_trimmed=True,
        )

    def stack(self, connection: DuckDBPyConnection, tables: Sequence[CellTable], target: Path) -> None:
        """Write one table, with each declared column under one name and with points as decimal marks."""
        spellings: dict[str, str] = {}
        parts = [self._stack_part(connection, table, spellings) for table in tables]
        names = list(tables[0].labels)
        for part in parts:
            names += part.names
        with target.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(names)), delimiter=delimiter_of(target))
            writer.writeheader()
            for table, part in zip(tables, parts, strict=True):
                labels = {name: label_text(label) for name, label in table.labels.items()}
                for row in _rows_as_duckdb_counts(table.file.path, part.header):
                    if len(part.names) > 1 and not any(row.fields):
                        continue  # A spreadsheet's blank row would become a row of labels.
                    values = dict(zip(part.names, row.fields, strict=False))
                    for name in part.comma_names:
                        values[name] = values.get(name, "").replace(",", ".")
                    writer.writerow(values | labels)

    def _stack_part(
        self, connection: DuckDBPyConnection, table: CellTable, spellings: dict[str, str]
    ) -> _StackPart:
        """Describe one cell's file. `spellings` gathers what the first file to have each column calls it."""
        columns = table.request.columns or {}
        header = header_of(table.file.path, table.request)
        places = locate_columns(header.names, columns, table.request.optional, header.rows_above + 1)
        names = list(header.names)
        for name, place in places.items():
            names[place.position] = spellings.setdefault(name, header.names[place.position])
        text_table = self.open(connection, table.file, table.request)
        comma_names = [spellings[name] for name in decimal_comma_columns(connection, text_table, columns)]
        return _StackPart(header, names, comma_names)

    def place_of(self, table: TextTable, row: int) -> str:
        """Return the line of a row, allowing for blank lines and for line breaks in quoted text."""
        assert table.header
        rows_from_there = islice(_rows_as_duckdb_counts(table.file.path, table.header), row - 1, None)
        return f"line {next(rows_from_there).line}"

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        if header is None:
            return
        refuse_open_quote(path, header)
        for row in rows_below(path, header):
            if row.fields and len(row.fields) != len(header.names):
                raise FileFault(_ragged_row_message(row, header))


def _read_csv(path: Path, header: CsvHeader, columns: list[str]) -> str:
    """Return a table expression that reads every field as text, and guesses nothing."""
    types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
    longest_line = min(MOST_ROW_BYTES, path.stat().st_size + 1024)  # DuckDB's buffers grow with this.
    return (
        f"read_csv({file_literal(path)}, auto_detect = false, header = true, skip = {header.rows_above}, "
        f"delim = '{header.delimiter}', quote = '\"', escape = '\"', columns = {{{types}}}, "
        f"max_line_size = {longest_line}, hive_partitioning = false)"
    )


def _rows_as_duckdb_counts(path: Path, header: CsvHeader) -> Iterator[CsvRow]:
    """Yield the rows below a header. A blank line is a row only in a table of one column."""
    for row in rows_below(path, header):
        if row.fields or len(header.names) == 1:
            yield row


def _ragged_row_message(row: CsvRow, header: CsvHeader) -> str:
    message = (
        f"line {row.line}: {plural(len(row.fields), 'field')}, where the header has {len(header.names)}. "
        f"Look for a missing field, or a {header.delimiter!r} in text that is not quoted."
    )
    is_first_row = row.line == header.rows_above + 2
    if is_first_row and len(row.fields) == len(header.names) + 1:
        message += " If R wrote the rows' names first, use row.names = FALSE."
    return message


def _without_returns(column: str) -> str:
    """Return SQL in which a line break within quotes is the same, however the file's lines end."""
    return f"replace({column}, chr(13), '')"


def _trimmed(column: str, file: PreparedFile) -> str:
    """Return SQL for a field's text. Trimming is slow, so plain ASCII with no space at its ends skips it."""
    is_plain = f"strlen({column}) = length({column}) AND NOT (prefix({column}, ' ') OR suffix({column}, ' '))"
    text = column
    if file.may_quote_returns:
        is_plain += f" AND NOT contains({column}, chr(13))"
        text = _without_returns(column)
    return f"(CASE WHEN {is_plain} THEN {column} ELSE nullif(trim({text}), '') END)"


FORMAT = Csv()
