"""Which line of a CSV is its header, and which of a table's names is the column that a plan means."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.formats import delimiter_of
from prereg.errors import TableError
from prereg.words import listing, suggestion

MOST_ROW_BYTES = 32_000_000
_MOST_TITLE_LINES = 20
csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


class Header(Struct):
    names: list[str]
    delimiter: str
    rows_above: int


def csv_rows(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it ends on."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter)
        for row in reader:
            yield reader.line_num, row


def find_header(path: Path, wanted: Sequence[str]) -> Header:
    """The first row that names every wanted column or, failing that, the most of them."""
    folded = {fold(name) for name in wanted}
    best, best_score = None, -1
    for delimiter in _delimiters(path):
        for above, (_, row) in enumerate(islice(csv_rows(path, delimiter), _MOST_TITLE_LINES)):
            score = len(folded.intersection(map(fold, row)))
            if any(row) and score > best_score:
                best, best_score = Header(row, delimiter, above), score
            if best and best_score == len(folded):
                return best
    if best is None:
        raise TableError(f"is empty. Its first line must name the columns: {listing(wanted)}.")
    return best


def guess_header(path: Path) -> Header:
    """With no names to go by: the first row that is as wide as most are, and is mostly filled in."""
    guesses = []
    for delimiter in _delimiters(path):
        rows = [row for _, row in islice(csv_rows(path, delimiter), 5 * _MOST_TITLE_LINES)]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            raise TableError("is empty. Its first line must name the columns.")
        width = max(widths, key=lambda width: (widths[width], width))
        # A title fills the first field, and pandas leaves that one empty.
        filled = {
            at: sum(map(bool, row[1:])) for at, row in enumerate(rows) if len(row) == width and any(row)
        }
        above = next((at for at, count in filled.items() if 2 * count > max(filled.values())), min(filled))
        guesses.append(((width > 1, widths[width], width), Header(rows[above], delimiter, above)))
    header = max(guesses, key=lambda guess: guess[0])[1]
    if header.rows_above >= _MOST_TITLE_LINES or not any(map(str.isalpha, "".join(header.names))):
        raise TableError("is not a table whose first lines name its columns. Add a header.")
    return header


def _delimiters(path: Path) -> list[str]:
    return list(dict.fromkeys(delimiter_of(path) + ",;\t"))


def match_columns(
    names: Sequence[str], declared: Collection[str], optional: Collection[str], place: str = ""
) -> dict[str, int]:
    """Where each declared column is. Letter case and spaces matter only between two candidates."""
    found = {}
    for column in declared:
        matches = [at for at, name in enumerate(names) if name == column] or [
            at for at, name in enumerate(names) if fold(name) == fold(column)
        ]
        if len(matches) > 1:
            raise TableError(f"{place}the column {column} appears {len(matches)} times. Keep one.")
        if matches:
            found[column] = matches[0]
        elif column not in optional:
            others = [name for name in names if name.strip() and name not in declared] or names
            raise TableError(
                f"{place}there is no column {column}, which the plan declares. {suggestion(column, others)}"
            )
    return found


def fold(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())
