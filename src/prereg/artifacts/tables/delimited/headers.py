"""Which row of delimited text is its header, and what separates its fields. Title lines may come first."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.tables.delimited.text import csv_rows, first_rows, is_number, rows_below
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.files.stages import CsvHeader, ReadRequest
from prereg.artifacts.tables.lookup.fields import fields_by_column, fold
from prereg.errors import FileFault
from prereg.words import listing

MOST_TITLE_LINES = 20
_ROWS_COMPARED = 20


class _HeaderGuess(NamedTuple):
    """A guess is the header that one delimiter gives. Of several, the highest `rank` wins."""

    header: CsvHeader
    width: int
    rows_as_wide: int

    @property
    def rank(self) -> tuple[bool, int, int]:
        return self.width > 1, self.rows_as_wide, self.width


def header_of(path: Path, request: ReadRequest) -> CsvHeader:
    """Return the header that has the requested columns, or a guess for a draft. Raises FileFault."""
    if request.is_draft:
        return guess_header(path)
    wanted = {name: name for name in request.sought if name not in request.optional}
    wanted.update(fields_by_column(request.required_columns()))
    return _find_header(path, list(wanted.values()))


def _find_header(path: Path, wanted: Sequence[str]) -> CsvHeader:
    """Return the first row that names every wanted column or, failing that, the most of them."""
    folded = set(map(fold, wanted))
    best = None
    best_count = -1
    for delimiter in _delimiters(path):
        for rows_above, row in enumerate(islice(csv_rows(path, delimiter), MOST_TITLE_LINES)):
            if not any(row.fields):
                continue
            header = CsvHeader(row.fields, delimiter, rows_above)
            count = len(folded.intersection(map(fold, row.fields)))
            if count == len(folded):
                return header
            if count > best_count:
                best = header
                best_count = count
    if best is None:
        raise FileFault(f"is empty. Its first line must name the columns: {listing(wanted)}.")
    return best


def guess_header(path: Path) -> CsvHeader:
    """Return the likeliest header, with no names to go by. Raises FileFault if no row looks like one."""
    guesses = [_guess_with(path, delimiter) for delimiter in _delimiters(path)]
    header = max(guesses, key=lambda guess: guess.rank).header
    has_letters = any(map(str.isalpha, "".join(header.names)))
    if header.rows_above >= MOST_TITLE_LINES or not has_letters:
        raise FileFault("is not a table whose first lines name its columns. Add a header.")
    if len(header.names) == 1 and ' "' in header.names[0]:
        raise FileFault("has spaces between its fields. From R, use write.csv(x, row.names = FALSE).")
    if _looks_like_data(path, header):
        raise FileFault(
            f"line {header.rows_above + 1}: this looks like a row of values, and not of names. "
            "Add a header, or give each column of numbers a name with a letter in it."
        )
    return header


def _looks_like_data(path: Path, header: CsvHeader) -> bool:
    """Return whether there are columns of numbers or booleans, and each has such a value for its name."""
    rows = [row.fields for row in islice(rows_below(path, header), _ROWS_COMPARED)]
    names = []
    for position, name in enumerate(header.names):
        values = [row[position] for row in rows if position < len(row)]
        if name and any(map(_is_plain_value, values)):
            names.append(name)
    return bool(names) and all(map(_is_plain_value, names))


def _is_plain_value(text: str) -> bool:
    return is_number(text) or text.lower() in ("true", "false")


def _guess_with(path: Path, delimiter: str) -> _HeaderGuess:
    """Take for the header the first row that is as wide as most are, and is mostly filled in."""
    rows = first_rows(path, delimiter, 5 * MOST_TITLE_LINES)
    rows_by_width = Counter(len(row) for row in rows if any(row))
    if not rows_by_width:
        raise FileFault("is empty. Its first line must name the columns.")
    width = max(rows_by_width, key=lambda width: (rows_by_width[width], width))
    position = _first_mostly_filled(rows, width)
    if position and _names_all_but_row_names(rows[position - 1], rows[position]):
        position -= 1
    return _HeaderGuess(CsvHeader(rows[position], delimiter, position), width, rows_by_width[width])


def _first_mostly_filled(rows: list[list[str]], width: int) -> int:
    """Return the position of the first row of a width that is more than half as full as the fullest."""
    filled_by_position = {}
    for position, row in enumerate(rows):
        if len(row) == width and any(row):
            # The first field does not count: a title fills it, and pandas leaves it empty.
            filled_by_position[position] = sum(map(bool, row[1:]))
    most_filled = max(filled_by_position.values())
    for position, filled in filled_by_position.items():
        if 2 * filled > most_filled:
            return position
    return min(filled_by_position)


def _names_all_but_row_names(names: list[str], row: list[str]) -> bool:
    """Return whether `names` is a header from R's write.table, which is one field short of its rows."""
    if len(names) != len(row) - 1 or not all(names):
        return False
    return len(names) > 1 or any(map(is_number, row))  # One name above words is likelier a title.


def _delimiters(path: Path) -> list[str]:
    """Return the delimiters to try, starting with the one that the file's name suggests."""
    return list(dict.fromkeys([delimiter_of(path), ",", ";", "\t"]))
