"""Telling the quotes of CSV from quotes that are only text.

A script that joins its fields with tabs or commas quotes nothing. If one reply opens with a quote and a later
one ends with a quote, a CSV reader takes all the rows between them for one field.

A line "fits" if it has as many delimiters as the header, whatever its quotes.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.tables.delimited.quote_scans import every_line_fits, may_have_stray_quotes
from prereg.artifacts.tables.delimited.text import is_number, is_number_or_missing
from prereg.artifacts.tables.files.stages import CsvHeader
from prereg.errors import FileFault

_WELL_QUOTED = re.compile(r' ?"(?:[^"]|"")*" *')
_MOST_FIELDS_BY_CHANCE = 4
"""Prose that splits into so few fields, as two lines with a comma each do, may look like rows by chance."""


class _OpenQuoteError(FileFault):
    """A field opens with a quote and does not end with one."""


class _MultilineRow(NamedTuple):
    """This is what a CSV reader takes for one row, though it spans several lines."""

    first_line: int
    lines: list[str]
    fields: list[str]


def quotes_are_text(path: Path, header: CsvHeader) -> bool:
    """Return whether each line is a row, whatever its quotes. Raises FileFault if that is in doubt."""
    if len(header.names) < 2:
        return False
    all_lines_fit = every_line_fits(path, header)
    if not may_have_stray_quotes(path, header, all_lines_fit=all_lines_fit):
        return False
    try:
        for row in _multiline_rows(path, header):
            if not _is_several_rows(row, header, all_lines_fit=all_lines_fit):
                continue
            if all_lines_fit:
                return True
            last_line = row.first_line + len(row.lines) - 1
            raise FileFault(
                f"line {row.first_line}: a quote opens here and closes on line {last_line}, "
                "yet those lines look like rows. Write the file with a CSV library if they are "
                "rows, and as JSON Lines if they are one text."
            )
    except _OpenQuoteError:
        return all_lines_fit and header.delimiter == "\t"
    return False


def refuse_open_quote(path: Path, header: CsvHeader) -> None:
    """Raise FileFault with the line of a quote that does not close, if there is one."""
    for _ in _multiline_rows(path, header):
        pass


def requoted_lines(path: Path, delimiter: str) -> Iterator[str]:
    """Yield each line with its stray quotes escaped. A field that is well quoted stays so."""
    with path.open(encoding="utf-8-sig") as file:
        for line in file:
            fields = line.rstrip("\n").split(delimiter)
            for column, field in enumerate(fields):
                if '"' in field and not _WELL_QUOTED.fullmatch(field):
                    fields[column] = '"' + field.replace('"', '""') + '"'
            yield delimiter.join(fields) + "\n"


def _multiline_rows(path: Path, header: CsvHeader) -> Iterator[_MultilineRow]:
    """Yield each row below the header that spans several lines. Raises _OpenQuoteError."""
    lines_of_row: list[str] = []

    def recorded_lines() -> Iterator[str]:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                lines_of_row.append(line)
                yield line

    reader = csv.reader(recorded_lines(), delimiter=header.delimiter, strict=True)
    first_line = 1
    try:
        for position, fields in enumerate(reader):
            if len(lines_of_row) > 1 and position > header.rows_above:
                yield _MultilineRow(first_line, lines_of_row.copy(), fields)
            first_line += len(lines_of_row)
            lines_of_row.clear()
    except csv.Error:
        raise _OpenQuoteError(
            f"line {first_line}: a field opens with a quote and does not end with one. "
            "If the file is whole, write it with a CSV library, which escapes quotes."
        ) from None


def _is_several_rows(row: _MultilineRow, header: CsvHeader, *, all_lines_fit: bool) -> bool:
    """Return whether a row's lines are rows themselves: they fit, with numbers where the whole has them."""
    width = len(header.names)
    fitting = _fitting_lines(row, header)
    if not fitting:
        return False
    has_tabs = header.delimiter == "\t"
    may_be_chance = len(fitting) * width <= _MOST_FIELDS_BY_CHANCE
    if may_be_chance and not has_tabs and not all_lines_fit:
        return False  # One comma after a number is common in prose, and other rows are really quoted.
    numeric_columns = [column for column, text in enumerate(row.fields[:width]) if is_number(text)]
    if not numeric_columns:
        # Prose has commas, but seldom tabs, and seldom the same count on every line of a file.
        return has_tabs or (all_lines_fit and not may_be_chance)
    agreements = [_holds_numbers(fitting, column) for column in numeric_columns]
    # Where every line fits, one column is proof enough: a column of ids may hold both numbers and words.
    return any(agreements) if all_lines_fit else all(agreements)


def _fitting_lines(row: _MultilineRow, header: CsvHeader) -> list[list[str]]:
    """Return the fields of a row's lines that fit, or none unless the first, the last and most lines do.

    A script that quotes nothing also writes a reply's line breaks as they are, so a few lines may not fit.
    """
    width = len(header.names)
    lines = [line.rstrip("\n").split(header.delimiter) for line in row.lines if line.strip()]
    fitting = [fields for fields in lines if len(fields) == width]
    if 2 * len(fitting) <= len(lines) or len(lines[0]) != width or len(lines[-1]) != width:
        return []
    return fitting


def _holds_numbers(rows: list[list[str]], column: int) -> bool:
    texts = [row[column] for row in rows]
    return sum(map(is_number, texts)) > 1 and all(map(is_number_or_missing, texts))
