"""CSV for spreadsheets, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable
from functools import lru_cache

from prereg.report.escaping import escape_controls

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Return rows as CSV. Numbers are left as they are, and no text can be taken for a formula."""
    escape = lru_cache(100_000)(_escape)  # the same labels recur in row after row
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for row in rows:
        writer.writerow([escape(value) if type(value) is str else value for value in row])
    return file.getvalue()


def _escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{escape_controls(text)}"
    return escape_controls(text)
