"""Finding the line at fault in a table. Python does this, as DuckDB's line numbers cannot be relied on."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, ColumnType, Label
from prereg.artifacts.engine import literal, reason, refuse_full_disk
from prereg.artifacts.formats import table_format
from prereg.artifacts.headers import Header, csv_rows
from prereg.artifacts.sources import Source
from prereg.artifacts.values import grouped
from prereg.errors import TableError
from prereg.words import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TOTALS = (b"total", b"totals", b"grand total", b"sum", b"mean", b"average", b"avg", b"overall")
_CAUSES = {
    "|".join(map(grouped, (",", ".", " \xa0\u202f"))): "may have a thousands separator. Save the table "
    "without those, and with a point as its decimal mark",
    r".*\d ?%": "is a percentage. Write a plain number, and give the column a `unit`",
    r"[−–—][\d.,]+": "starts with a dash or a typographic minus. Write - instead",
}
_EXPECTED = {
    "number": "a number. Write it like 1234.5, or leave it empty if it is missing",
    "integer": "a whole number. Leave it empty if it is missing, or declare the column as number for "
    "fractions",
    "boolean": "a yes or no. Write true or false, yes or no, 1 or 0",
}


@contextmanager
def blamed(path: Path, shown: str) -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes a TableError that names it as `shown`."""
    import duckdb

    try:
        try:
            yield
        except (duckdb.Error, json.JSONDecodeError) as error:  # DuckDB lets a trailing comma through
            refuse_full_disk(error)
            if table_format(path) in ("json", "jsonl"):
                _refuse_bad_json(path)
            raise TableError(reason(error).replace(str(path), shown)) from None
    except UnicodeDecodeError:
        raise TableError(f"{shown}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (TableError, csv.Error) as error:
        runs_on = re.match(r"(line|row|is|sample|document) ", str(error))
        raise TableError(f"{shown}{' ' if runs_on else ': '}{error}") from None


def refuse_first_fault(
    connection: DuckDBPyConnection,
    source: Source,
    faults: Mapping[str, str],
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
) -> None:
    """`faults` has the SQL for whether each column's text is at fault."""
    cases = " ".join(
        f"WHEN {fault} THEN [{literal(name)}, {source.fields[name]}, {source.row_name}]"
        for name, fault in faults.items()
    )
    found = connection.execute(
        f"SELECT * FROM (SELECT row_number() OVER () AS row, CASE WHEN {source.blank} THEN NULL {cases} END "
        f"AS fault FROM {source.sql}) WHERE fault IS NOT NULL ORDER BY row LIMIT 1"
    ).fetchall()
    for row, (name, text, place) in found:
        complaint = (
            f"is not {cell[name]}, the cell that wrote this table"
            if name in cell
            else _complaint(text, columns[name].type, is_graded=bool(place))
        )
        raise TableError(
            f"{place or _place_of(source, row)}: {name} is {(text or '')[:60]!r}, which {complaint}."
        )


def _complaint(text: str, kind: ColumnType, *, is_graded: bool) -> str:
    if is_graded and text == "P":
        return f"is not {kind}. Declare the column as number, in which partial credit is 0.5"
    if kind != "boolean":
        for pattern, cause in _CAUSES.items():
            if re.fullmatch(pattern, text):
                return cause
    return f"is not {_EXPECTED[kind]}"


def refuse_ragged_row(path: Path, header: Header) -> None:
    for line, row in islice(csv_rows(path, header.delimiter), header.rows_above, None):
        if row and len(row) != len(header.names):
            raise TableError(
                f"line {line}: {plural(len(row), 'field')}, where the header has {len(header.names)}. "
                f"Look for a missing field, or a {header.delimiter!r} in text that is not quoted."
            )


def _refuse_bad_json(path: Path) -> None:
    with path.open(encoding="utf-8-sig") as file:
        pieces: Iterable[str] = file if table_format(path) == "jsonl" else [file.read()]
        for line, piece in enumerate(pieces):
            try:
                json.loads(piece.rstrip() or "{}")
            except json.JSONDecodeError as error:
                if piece.strip() in ("[", "{") and table_format(path) == "jsonl":
                    raise TableError(
                        f"line {line + 1}: a value goes on past its line, which JSON Lines does not allow. "
                        "Name the file .json."
                    ) from None
                near = error.doc[max(0, error.pos - 15) : error.pos + 15].strip()
                raise TableError(
                    f"line {line + error.lineno}: not valid JSON near {near!r}: {error.msg}."
                ) from None


def refuse_total_row(path: Path, header: Header) -> None:
    """A spreadsheet's last row may add up or average the others. It would count as one more observation."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        last = file.read().rstrip(b"\r\n,;\t ").rpartition(b"\n")[2]
    fields = [field.strip(b'" :').lower() for field in last.split(header.delimiter.encode())]
    if (named := next((at for at, field in enumerate(fields) if field in _TOTALS), None)) is None:
        return
    below = islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)
    *others, (line, totals) = [(line, row) for line, row in below if any(row)] or [(0, [])]
    for at, total in enumerate(totals if len(others) > 1 else ()):
        with suppress(ValueError, IndexError, csv.Error):
            parts = [float(row[at].replace(",", ".")) for _, row in others if row[at].strip()]
            stated, whole = float(total.replace(",", ".")), math.fsum(parts)
            if any(parts) and math.isclose(whole, stated, rel_tol=1e-4):
                raise TableError(f"line {line}: this row is the total of the others. Remove it.")
            # An arm may be called `mean`, so the value must match to two decimals or more.
            decimals = max(2, len(total.replace(",", ".").partition(".")[2]))
            is_mean = len(set(parts)) > 1 and abs(whole / len(parts) - stated) < 0.51 * 10 ** -min(
                decimals, 9
            )
            if is_mean and not any(row[named] == totals[named] for _, row in others):
                raise TableError(f"line {line}: this row is the mean of the others. Remove it.")


def _place_of(source: Source, row: int) -> str:
    """The line of a row, allowing for blank lines and for line breaks in quoted text."""
    path = source.path
    if header := source.header:
        below = islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)
        lines = (line for line, fields in below if fields or len(header.names) == 1)
        return f"line {next(islice(lines, row - 1, None))}"
    if table_format(path) == "jsonl":
        with path.open("rb") as file:
            lines = (line for line, text in enumerate(file, 1) if text.strip())
            return f"line {next(islice(lines, row - 1, None))}"
    return f"row {row}"
