"""Which line of a CSV is its header, and which of a table's names is the column that a plan means."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from prereg.artifacts.columns import MISSING_WORDS
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.files.stages import Header
from prereg.artifacts.tables.lookup.fields import fold
from prereg.errors import FileFault
from prereg.words import listing

MOST_ROW_BYTES = 32_000_000
MOST_TITLE_LINES = 20
_NUMBER = re.compile(r'(?i)[ "]*[+-]?((\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|inf)[ "]*')
csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))


def blocks_of(path: Path, skip: int = 0, longest: int = MOST_ROW_BYTES) -> Iterator[bytes]:
    """Yield a file in blocks of whole lines, after its first `skip` lines."""
    with path.open("rb") as file:
        for _ in range(skip):
            file.readline()
        while start := file.read(1 << 18):
            rest = file.readline(longest + 1)
            if len(rest) > longest and b"\r" not in rest:
                raise FileFault(
                    f"has a line of more than {longest:,} bytes, the most that a row may have. "
                    "Check that it is delimited text."
                )
            yield start + rest


def is_number(text: str, *, or_missing: bool = False) -> bool:
    return bool(_NUMBER.fullmatch(text)) or (or_missing and text.strip().lower() in MISSING_WORDS)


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
        for above, (_, row) in enumerate(islice(csv_rows(path, delimiter), MOST_TITLE_LINES)):
            score = len(folded.intersection(map(fold, row)))
            if any(row) and score > best_score:
                best, best_score = Header(row, delimiter, above), score
            if best and best_score == len(folded):
                return best
    if best is None:
        raise FileFault(f"is empty. Its first line must name the columns: {listing(wanted)}.")
    return best


def guess_header(path: Path) -> Header:
    """With no names to go by: the first row that is as wide as most are, and is mostly filled in."""
    guesses = []
    for delimiter in _delimiters(path):
        rows = [row for _, row in islice(csv_rows(path, delimiter), 5 * MOST_TITLE_LINES)]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            raise FileFault("is empty. Its first line must name the columns.")
        width = max(widths, key=lambda width: (widths[width], width))
        # A title fills the first field, and pandas leaves that one empty.
        filled = {
            at: sum(map(bool, row[1:])) for at, row in enumerate(rows) if len(row) == width and any(row)
        }
        above = next((at for at, count in filled.items() if 2 * count > max(filled.values())), min(filled))
        if above and _names_all_but_row_names(rows[above - 1], rows[above]):
            above -= 1
        guesses.append(((width > 1, widths[width], width), Header(rows[above], delimiter, above)))
    header = max(guesses, key=lambda guess: guess[0])[1]
    if header.rows_above >= MOST_TITLE_LINES or not any(map(str.isalpha, "".join(header.names))):
        raise FileFault("is not a table whose first lines name its columns. Add a header.")
    if len(header.names) == 1 and ' "' in header.names[0]:
        raise FileFault("has spaces between its fields. From R, use write.csv(x, row.names = FALSE).")
    return header


def _names_all_but_row_names(names: list[str], row: list[str]) -> bool:
    """R's write.table gives no name to its first column, so its header is one field short of its rows."""
    return len(names) == len(row) - 1 and all(names) and (len(names) > 1 or any(map(is_number, row)))


def _delimiters(path: Path) -> list[str]:
    return list(dict.fromkeys(delimiter_of(path) + ",;\t"))
