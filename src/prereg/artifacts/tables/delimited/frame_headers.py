"""The headers that pandas and R write which are not one name above each column."""

from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.tables.delimited.text import first_rows, is_number, is_number_or_missing
from prereg.artifacts.tables.files.stages import CsvHeader
from prereg.errors import FileFault

_ROWS_LOOKED_AT = 20
_MOST_HEADER_ROWS = 5


def has_row_names(path: Path, header: CsvHeader) -> bool:
    """Return whether R's write.table numbered the rows, in a first column that the header does not name."""
    if header.rows_above:
        return False
    with path.open(encoding="utf-8-sig") as file:
        starts_with_quotes = file.readline().startswith('"') and file.readline().startswith('"')
    if not starts_with_quotes:
        return False
    rows = [row for row in first_rows(path, header.delimiter, _ROWS_LOOKED_AT)[1:] if row]
    for row in rows:
        if len(row) != len(header.names) + 1 or not row[0].isdigit():
            return False
    # A delimiter at the end of each row makes it one field longer too, but that field is always empty.
    return any(row[-1] for row in rows)


def lines_with_row_name_header(path: Path, header: CsvHeader) -> Iterator[str]:
    """Yield a file's text with an empty name put before its header, for the column of row names."""
    yield header.delimiter
    with path.open(encoding="utf-8-sig") as file:
        yield from file


def refuse_stacked_header(path: Path, header: CsvHeader, *, is_guess: bool) -> None:
    """Refuse a header of several rows, unless the plan's columns are all named in the last of them."""
    height = _header_height(first_rows(path, header.delimiter, _ROWS_LOOKED_AT))
    if height > 1 and (is_guess or header.rows_above < height - 1):
        raise FileFault(
            f"has a header of {height} rows, such as a row of units makes, or pandas after groupby().agg(). "
            'Keep one row of names. In pandas, name each column, as in .agg(score=("score", "mean")).'
        )


def _header_height(rows: list[list[str]]) -> int:
    """Count the rows of a header. pandas writes one for each level of names, then one for the index's."""
    if len(rows) < 3 or not len(rows[0]) == len(rows[1]) == len(rows[2]):
        return 1
    top, second = rows[:2]
    index_width = _count_leading_blanks(top)
    names = top[index_width:]
    if not names or not all(names):  # A title fills only the first fields.
        return 1
    has_repeated_name = len(set(names)) < len(names)
    has_second_name = any(_is_word_above_numbers(rows[1:], column) for column in range(index_width, len(top)))
    if not has_repeated_name and not has_second_name:
        return 1
    height = _height_with_index_names(rows, index_width)
    if height:
        return height
    is_row_of_names = has_second_name and not second[0] and not any(map(is_number, second))
    return 2 if is_row_of_names else 1


def _height_with_index_names(rows: list[list[str]], index_width: int) -> int | None:
    """Return the height of a header whose last row names only the index, or None if it has no such row."""
    if not all(rows[1][index_width:]):
        return None
    for height, row in enumerate(rows[2:_MOST_HEADER_ROWS], start=3):
        if any(row[:index_width]) and not any(row[index_width:]):
            return height
    return None


def _count_leading_blanks(row: list[str]) -> int:
    for position, text in enumerate(row):
        if text:
            return position
    return len(row)


def _is_word_above_numbers(rows: list[list[str]], column: int) -> bool:
    """Return whether a column starts with a word, and has only numbers below it."""
    word, *below = [row[column] if column < len(row) else "" for row in rows]
    values = [text for text in below if text]
    if not values or is_number_or_missing(word):
        return False
    return all(map(is_number, values))
