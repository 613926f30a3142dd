"""Which line of a CSV is its header, and which of a table's names is the column that a plan means."""

import csv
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
    for delimiter in dict.fromkeys(delimiter_of(path) + ",;\t"):
        for above, (_, row) in enumerate(islice(csv_rows(path, delimiter), _MOST_TITLE_LINES)):
            score = len(folded.intersection(map(fold, row)))
            if any(row) and score > best_score:
                best, best_score = Header(row, delimiter, above), score
            if best and best_score == len(folded):
                return best
    if best is None:
        raise TableError(f"is empty. Its first line must name the columns: {listing(wanted)}.")
    return best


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
