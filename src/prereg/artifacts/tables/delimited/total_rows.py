"""A spreadsheet's last row may add up or average the others. It would count as one more observation."""

import math
from pathlib import Path

from prereg.artifacts.tables.delimited.text import rows_below
from prereg.artifacts.tables.files.stages import CsvHeader
from prereg.errors import FileFault

_TOTAL_WORDS = (b"total", b"totals", b"grand total", b"sum", b"mean", b"average", b"avg", b"overall", b"all")


def refuse_total_row(path: Path, header: CsvHeader) -> None:
    """Raise FileFault if the last row is called a total or a mean, and one of its numbers bears that out."""
    label_column = _column_with_total_word(path, header)
    if label_column is None:
        return
    rows = [row for row in rows_below(path, header) if any(row.fields)]
    if len(rows) < 3:
        return
    last = rows[-1]
    others = [row.fields for row in rows[:-1]]
    may_be_mean = _has_own_label(last.fields, others, label_column)
    for column, text in enumerate(last.fields):
        try:
            numbers = [_as_number(row[column]) for row in others if row[column].strip()]
            is_total = _is_total(text, numbers)
            is_mean = may_be_mean and _is_mean(text, numbers)
        except (ValueError, IndexError, OverflowError):
            continue  # This is no column of numbers that can be added up.
        if is_total:
            raise FileFault(f"line {last.line}: this row is the total of the others. Remove it.")
        if is_mean:
            raise FileFault(f"line {last.line}: this row is the mean of the others. Remove it.")


def _is_total(text: str, numbers: list[float]) -> bool:
    """Return whether a field is the sum of the numbers above it. A column of zeros shows nothing."""
    return any(numbers) and math.isclose(math.fsum(numbers), _as_number(text), rel_tol=1e-4)


def _is_mean(text: str, numbers: list[float]) -> bool:
    """Return whether a field is the mean of the numbers above it. A constant column shows nothing."""
    if len(set(numbers)) < 2:
        return False
    mean = math.fsum(numbers) / len(numbers)
    return abs(mean - _as_number(text)) < _rounding_error(text)


def _column_with_total_word(path: Path, header: CsvHeader) -> int | None:
    """Return where the last line has a word such as `total`, if it does. Only the file's end is read."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        last_line = file.read().rstrip(b"\r\n,;\t ").rpartition(b"\n")[2]
    for column, field in enumerate(last_line.split(header.delimiter.encode())):
        if field.strip(b'" :').lower() in _TOTAL_WORDS:
            return column
    return None


def _as_number(text: str) -> float:
    return float(text.replace(",", "."))


def _rounding_error(text: str) -> float:
    """Return how far a stated mean may be off. An arm may be called `mean`, so two decimals must match."""
    decimals = len(text.replace(",", ".").partition(".")[2])
    return 0.51 / float(10 ** min(9, max(2, decimals)))


def _has_own_label(last: list[str], others: list[list[str]], column: int) -> bool:
    """Return whether no other row has the last one's label, as the rows of an arm called `mean` would."""
    if any(column >= len(row) for row in [last, *others]):
        return False
    return all(row[column] != last[column] for row in others)
