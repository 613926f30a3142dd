"""CSV for spreadsheets, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable

from prereg.report.screen import plain


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts with one of these as a formula, unless an apostrophe leads."""
    if not isinstance(value, str):
        return value
    return f"'{plain(value)}" if value.lstrip().startswith(("=", "+", "-", "@")) else plain(value)
