"""A hash of a table's rows that stays the same when the table is saved again.

It ignores the format, compression, quotes and line endings, the order of rows and of columns, the columns'
names, an index that pandas added, and digits beyond the sixth. Ledgers hold these hashes, so the way in which
they are made is part of the format.
"""

import heapq
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.engine import connect
from prereg.artifacts.tables.delimited.headers import guess_header
from prereg.artifacts.tables.delimited.text import csv_rows
from prereg.artifacts.tables.faults import naming_the_file
from prereg.artifacts.tables.files.names import compression_of, delimiter_of
from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.formats import format_of, table_format
from prereg.artifacts.tables.preparation import prepared_file
from prereg.artifacts.tables.table import RowDigest
from prereg.errors import FileFault, TableError

# Reading larger files, or more of them, would hold up registration and the start of a cell.
_MOST_BYTES = 20_000_000
_MOST_FILES = 200
_FEWEST_ROWS = 10
_FEWEST_CHARACTERS = 16
_LINES_SUFFIX = ".txt"
_INDEX_NAME = r"\s*|Unnamed: \d+|__index_level_\d+__"


class _Rows(NamedTuple):
    total: int
    texts: Iterator[str]


def tables_among(root: Path, paths: Iterable[str]) -> list[str]:
    """Return those of these files whose rows are worth hashing, which of very many are the largest."""
    sizes = {}
    for path in sorted(paths):
        is_table = table_format(path) not in (None, "inspect") or path.lower().endswith(_LINES_SUFFIX)
        if is_table and (root / path).is_file() and (size := (root / path).stat().st_size) <= _MOST_BYTES:
            sizes[path] = size
    return heapq.nlargest(_MOST_FILES, sizes, key=sizes.__getitem__)


def row_digest(path: Path, counts: Collection[int] | None = None) -> RowDigest | None:
    """Return the digest of a file's rows, or None if it has none that tell it from other files.

    Each line of a `.txt` file is a row. If `counts` is given, None is also returned for a file with any
    other number of rows.
    """
    try:
        with naming_the_file(path, path.name), _rows_of(path) as rows:
            if counts is not None and rows.total not in counts:
                return None
            texts = sorted(rows.texts)
    except (TableError, ValueError):
        return None  # A data file need not be a table, whatever it is called.
    if not _are_telling(texts):
        return None
    return RowDigest(rows.total, sha256("\n".join(texts).encode(errors="replace")).hexdigest())


def _are_telling(texts: list[str]) -> bool:
    """The labels of two splits, or their shuffled row numbers, can be the same rows by chance."""
    distinct = [text for text in set(texts) if len(text) >= _FEWEST_CHARACTERS]
    return len(distinct) >= _FEWEST_ROWS and len(distinct) > len(texts) / 2


@contextmanager
def _rows_of(path: Path) -> Iterator[_Rows]:
    if path.suffix.lower() == _LINES_SUFFIX:
        lines = list(filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines()))
        yield _Rows(len(lines), map(_row_text, lines))
        return
    if _lacks_a_header(path):
        records = [row.fields for row in csv_rows(path, delimiter_of(path)) if any(row.fields)]
        yield _Rows(len(records), map(_row_text, records))
        return
    request = ReadRequest(None)
    with connect() as connection, prepared_file(path, request) as file:
        table = format_of(file.path).open(connection, file, request)
        source = f"FROM {table.sql} WHERE NOT ({table.is_blank})"
        [(total,)] = connection.execute(f"SELECT count(*) {source}").fetchall()

        def texts() -> Iterator[str]:
            for (row,) in connection.execute(f"SELECT ({table.row_json})::VARCHAR {source}").fetchall():
                yield _row_text(json.loads(row, object_pairs_hook=_values_but_the_index))

        yield _Rows(total, texts())


def _lacks_a_header(path: Path) -> bool:
    """Many data sets come as CSV with no header, which prereg's own reader refuses."""
    if table_format(path) != "csv" or compression_of(path):
        return False
    try:
        guess_header(path)
    except FileFault:
        return True
    return False


def _values_but_the_index(fields: list[tuple[str, object]]) -> list[object]:
    return [value for name, value in fields if not re.fullmatch(_INDEX_NAME, name)]


def _row_text(row: object) -> str:
    """Return a row's values in alphabetical order, with a tab between them."""
    return "\t".join(sorted(filter(None, _value_texts(row))))


def _value_texts(value: object) -> Iterator[str]:
    """Yield the plain values at any depth, each spelled in one way. A missing one is empty."""
    if isinstance(value, list):
        for item in value:
            yield from _value_texts(item)
        return
    text = "" if value is None else " ".join(str(value).split()).lower()
    with suppress(ValueError):
        text = f"{float(text):.6g}"
    yield text
