"""The headers that pandas and R write which are not one name above each column."""

from itertools import islice
from pathlib import Path

from prereg.artifacts.tables.delimited.headers import csv_rows, is_number
from prereg.artifacts.tables.files.stages import Header
from prereg.errors import FileFault

_ROWS_LOOKED_AT = 20


def has_row_names(path: Path, header: Header) -> bool:
    """Tell whether R's write.table numbered the rows, in a first column that the header does not name."""
    if header.rows_above:
        return False
    with path.open(encoding="utf-8-sig") as file:
        names, first = file.readline(), file.readline()
    rows = [row for _, row in islice(csv_rows(path, header.delimiter), 1, _ROWS_LOOKED_AT) if row]
    if not (rows and names.startswith('"') and first.startswith('"')):
        return False
    is_numbered = all(len(row) == len(header.names) + 1 and row[0].isdigit() for row in rows)
    # A delimiter at the end of each row makes it one field longer too.
    return is_numbered and any(row[-1] for row in rows)


def refuse_stacked_header(path: Path, header: Header, *, is_guess: bool) -> None:
    """Refuse a header of several rows, unless the plan's columns are all named in the last of them."""
    rows = [row for _, row in islice(csv_rows(path, header.delimiter), _ROWS_LOOKED_AT)]
    height = _header_height(rows)
    if height > 1 and (is_guess or header.rows_above < height - 1):
        raise FileFault(
            f"has a header of {height} rows, such as a row of units makes, or pandas after groupby().agg(). "
            'Keep one row of names. In pandas, name each column, as in .agg(score=("score", "mean")).'
        )


def _header_height(rows: list[list[str]]) -> int:
    """pandas writes a row for each level of the columns' names, and then one with the index's names."""
    if len(rows) < 3 or any(len(row) != len(rows[0]) for row in rows[:3]):
        return 1
    top, second = rows[0], rows[1]
    named = [at for at, name in enumerate(top) if name]
    if not named or named != list(range(named[0], len(top))):  # a title fills only the first fields
        return 1
    has_repeats = len({top[at] for at in named}) < len(named)
    has_second_name = any(_is_word_above_numbers(rows[1:], at) for at in named)
    if not (has_repeats or has_second_name):
        return 1
    for at, row in enumerate(rows[2:5], 2):
        if any(row[: named[0]]) and not any(row[named[0] :]) and all(second[named[0] :]):
            return at + 1
    is_names = has_second_name and not second[0] and not any(map(is_number, second))
    return 2 if is_names else 1


def _is_word_above_numbers(rows: list[list[str]], at: int) -> bool:
    word, *below = [row[at] if at < len(row) else "" for row in rows]
    values = [text for text in below if text]
    return bool(word and values) and not is_number(word, or_missing=True) and all(map(is_number, values))
