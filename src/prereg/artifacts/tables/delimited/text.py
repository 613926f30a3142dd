"""Delimited text as Python's `csv` reads it. DuckDB reads the values, but only this knows their lines."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.columns import MISSING_WORDS
from prereg.artifacts.tables.files.lines import MOST_ROW_BYTES
from prereg.artifacts.tables.files.stages import CsvHeader

_NUMBER = re.compile(r'(?i)[ "]*[+-]?((\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|inf)[ "]*')

# The limit is global, so it is only ever raised. By default a field may have 131,072 characters.
csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


class CsvRow(NamedTuple):
    """A row has its fields, and the number of the line on which it ends. A blank line has no fields."""

    line: int
    fields: list[str]


def first_rows(path: Path, delimiter: str, count: int) -> list[list[str]]:
    """Return the fields of a file's first rows, titles and header included."""
    return [row.fields for row in islice(csv_rows(path, delimiter), count)]


def rows_below(path: Path, header: CsvHeader) -> Iterator[CsvRow]:
    """Return the rows that follow a header."""
    return islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)


def csv_rows(path: Path, delimiter: str) -> Iterator[CsvRow]:
    """Yield every row of a file."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter)
        for fields in reader:
            yield CsvRow(reader.line_num, fields)


def is_number(text: str) -> bool:
    """Return whether a field looks like a number, with either decimal mark and any stray quotes."""
    return bool(_NUMBER.fullmatch(text))


def is_number_or_missing(text: str) -> bool:
    """Return whether a field could stand in a column of numbers."""
    return is_number(text) or text.strip().lower() in MISSING_WORDS
