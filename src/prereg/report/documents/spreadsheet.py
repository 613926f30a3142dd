"""CSV for spreadsheets, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable
from functools import lru_cache

from prereg.report.terminal.screen import plain


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    as_text = lru_cache(100_000)(_as_text)  # labels recur
    cells = ([as_text(value) if type(value) is str else value for value in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def _as_text(value: str) -> str:
    """A spreadsheet runs text that starts with one of these as a formula, unless an apostrophe leads."""
    return f"'{plain(value)}" if value.lstrip().startswith(("=", "+", "-", "@")) else plain(value)
