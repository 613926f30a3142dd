"""Finding the line at fault in a table. Python does this, as DuckDB's line numbers cannot be relied on."""

import csv
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prereg.artifacts.sources import Header, Source, csv_rows, table_format
from prereg.errors import TableError
from prereg.words import plural

_TOTALS = (b"total", b"totals", b"grand total", b"sum")


def refuse_ragged_row(path: Path, header: Header) -> None:
    for line, row in islice(csv_rows(path, header.delimiter), header.rows_above, None):
        if row and len(row) != len(header.names):
            raise TableError(
                f"line {line}: {plural(len(row), 'field')}, where the header has {len(header.names)}. "
                f"Look for a missing field, or a {header.delimiter!r} in text that is not quoted."
            )


def refuse_bad_json(path: Path) -> None:
    with path.open(encoding="utf-8", newline="\n") as file:
        pieces: Iterable[str] = file if table_format(path) == "jsonl" else [file.read()]
        for line, piece in enumerate(pieces):
            try:
                json.loads(piece.rstrip() or "{}")
            except json.JSONDecodeError as error:
                raise TableError(f"line {line + error.lineno}: not valid JSON: {error.msg}.") from None


def refuse_total_row(path: Path, header: Header) -> None:
    """A spreadsheet's last row may add up the others. It would count as one more observation."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        last = file.read().rstrip(b"\r\n,;\t ").rpartition(b"\n")[2]
    if not any(field.strip(b'" :').lower() in _TOTALS for field in last.split(header.delimiter.encode())):
        return
    below = islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)
    *others, (line, totals) = [(line, row) for line, row in below if any(row)] or [(0, [])]
    for at, total in enumerate(totals if len(others) > 1 else ()):
        with suppress(ValueError, IndexError, csv.Error):
            parts = [float(row[at].replace(",", ".") or 0) for _, row in others]
            if any(parts) and math.isclose(math.fsum(parts), float(total.replace(",", ".")), rel_tol=1e-4):
                raise TableError(f"line {line}: this row is the total of the others. Remove it.")


def place_of(path: Path, source: Source, row: int) -> str:
    """The line of a row, allowing for blank lines and for line breaks in quoted text."""
    if header := source.header:
        below = islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)
        lines = (line for line, fields in below if fields or len(header.names) == 1)
        return f"line {next(islice(lines, row - 1, None))}"
    if table_format(path) == "jsonl":
        with path.open("rb") as file:
            lines = (line for line, text in enumerate(file, 1) if text.strip())
            return f"line {next(islice(lines, row - 1, None))}"
    return f"row {row}"
