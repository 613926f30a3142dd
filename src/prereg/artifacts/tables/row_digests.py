"""Hashes of a table's rows that stay the same when the table is saved again: one of all, and a sketch.

They ignore the format, compression, quotes and line endings, the order of rows and of columns, the columns'
names, an index that pandas added, and digits beyond the sixth. Ledgers hold these hashes, so the way in which
they are made is part of the format.
"""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.engine import connect, file_literal, literal
from prereg.artifacts.tables.delimited.headers import guess_header
from prereg.artifacts.tables.faults import naming_the_file
from prereg.artifacts.tables.files.names import compression_of, delimiter_of
from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.formats import format_of, table_format
from prereg.artifacts.tables.preparation import prepared_file
from prereg.artifacts.tables.sketches import (
    LESS_FIRST,
    LESS_LAST,
    ROWS,
    SAMPLE_SIZE,
    TEXTS,
    WHOLE_ROWS,
    Sample,
    Sketch,
)
from prereg.artifacts.tables.table import RowDigest
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_FILES = 200
"""Reading more would hold up registration and the start of a cell."""
_FEWEST_ROWS = 10
_FEWEST_CHARACTERS = 16
_ROWS_AT_ONCE = 10_000
_LINES_SUFFIX = ".txt"
_WITHOUT_INDEX = json.dumps(dict.fromkeys(["", "Unnamed: 0", "__index_level_0__", "__index_level_1__"]))

# A text has two words, or letters outside ASCII. Two splits may share ids, paths or times, which have not.
_MACROS = rf"""
CREATE MACRO spelled(value) AS coalesce(
    printf('%.6g', try_cast(value AS DOUBLE)),
    lower(trim(regexp_replace(value, '[\s\pZ]{{2,}}|[^\S ]|[^\PZ ]', ' ', 'g'), ' ')),
    '');
CREATE MACRO is_text(value) AS
    length(value) >= {_FEWEST_CHARACTERS} AND regexp_matches(value, '[a-z]\S? \S?[a-z]|[^\x00-\x7f]');
CREATE MACRO joined(cells) AS array_to_string(list_sort([cell FOR cell IN cells IF cell <> '']), chr(9));
CREATE MACRO telling_hash(text) AS if(length(text) >= {_FEWEST_CHARACTERS}, md5_number_lower(text), NULL);
"""
_HASHED_ROWS = f"""
CREATE TABLE hashed AS SELECT
    joined(cells) AS line,
    telling_hash(line) AS {ROWS},
    telling_hash(joined(cells[2:])) AS {LESS_FIRST},
    telling_hash(joined(cells[:-2])) AS {LESS_LAST},
    [md5_number_lower(cell) FOR cell IN cells IF is_text(cell)] AS {TEXTS}
FROM (SELECT [spelled(cell) FOR cell IN cells] AS cells FROM source)
"""
_HASHES_WITH_THEIR_ROWS = {
    TEXTS: f"SELECT hash, min(row) AS row FROM (SELECT unnest({TEXTS}) AS hash, {ROWS} AS row FROM hashed) "
    "GROUP BY hash HAVING min(row) = max(row)",
    **{
        kind: f"SELECT DISTINCT {kind} AS hash, {kind} AS row FROM hashed WHERE {kind} IS NOT NULL"
        for kind in WHOLE_ROWS
    },
}


class RowKey(NamedTuple):
    """A secret under which rows are hashed again, and the name by which it is known in public."""

    name: str
    secret: str


class HashedRows(NamedTuple):
    """What is known of a file's rows. It is empty if they do not tell the file from others."""

    digest: RowDigest | None
    sketch: Sketch


def tables_among(root: Path, paths: Iterable[str], most_bytes: float = math.inf) -> list[str]:
    """Return those of these files whose rows are worth hashing, which of very many are the largest."""
    sizes = {}
    for path in sorted(paths):
        is_table = table_format(path) not in (None, "inspect") or path.lower().endswith(_LINES_SUFFIX)
        if is_table and (root / path).is_file() and (size := (root / path).stat().st_size) <= most_bytes:
            sizes[path] = size
    return heapq.nlargest(_MOST_FILES, sizes, key=sizes.__getitem__)


def hash_rows(path: Path, most_rows: int | None = None, key: RowKey | None = None) -> HashedRows:
    """Return the hashes of a file's rows, unless it has more than `most_rows`. A `.txt` has one a line."""
    with TemporaryDirectory(prefix="prereg-") as spill, connect(spill) as connection:
        try:
            with naming_the_file(path, path.name), _cells_of(connection, path) as source:
                if most_rows is not None and _count(connection, source) > most_rows:
                    return HashedRows(None, {})
                connection.execute(f"{_MACROS} CREATE VIEW source AS {source}; {_HASHED_ROWS}")
        except (TableError, ValueError):
            return HashedRows(None, {})  # A data file need not be a table, whatever its name.
        total = _count(connection, "FROM hashed")
        sketch = _sketch(connection, total, key)
        return HashedRows(RowDigest(total, _digest(connection)) if ROWS in sketch else None, sketch)


def _count(connection: DuckDBPyConnection, query: str) -> int:
    [(count,)] = connection.execute(f"SELECT count(*) FROM ({query})").fetchall()
    return int(count)


def _sketch(connection: DuckDBPyConnection, total: int, key: RowKey | None) -> Sketch:
    queries = dict(_HASHES_WITH_THEIR_ROWS)
    if key:
        keyed = f"md5_number_lower({literal(key.secret)} || hash::VARCHAR) AS hash"
        for kind in WHOLE_ROWS:
            queries[f"{kind}:{key.name}"] = f"SELECT {keyed}, row FROM ({queries[kind]})"
    sketch = {}
    for kind, hashes in queries.items():
        query = f"SELECT count(DISTINCT row), count(*), min(hash >> 32, {SAMPLE_SIZE}) FROM ({hashes})"
        [(rows, count, smallest)] = connection.execute(query).fetchall()
        # The labels of two splits, or their shuffled row numbers, can be the same rows by chance.
        if rows >= _FEWEST_ROWS and rows > total / 2:
            sketch[kind] = Sample.of(rows, count, smallest)
    return sketch


def _digest(connection: DuckDBPyConnection) -> str:
    """Return the SHA-256 of the rows in alphabetical order, each with its values in that order too."""
    digest = sha256()
    separator = ""
    connection.execute("SELECT line FROM hashed ORDER BY line")
    while batch := connection.fetchmany(_ROWS_AT_ONCE):
        digest.update((separator + "\n".join(line for (line,) in batch)).encode())
        separator = "\n"
    return digest.hexdigest()


@contextmanager
def _cells_of(connection: DuckDBPyConnection, path: Path) -> Iterator[str]:
    """Yield a query whose one column, `cells`, lists each row's plain values at any depth."""
    if path.suffix.lower() == _LINES_SUFFIX:
        lines = "unnest(string_split(ltrim(content, chr(65279)), chr(10))) AS line"
        source = f"(SELECT {lines} FROM read_text({file_literal(path)}))"
        yield rf"SELECT [line] AS cells FROM {source} WHERE regexp_matches(line, '\S')"
    elif _lacks_a_header(path):
        options = f"header = false, all_varchar = true, delim = {literal(delimiter_of(path))}, quote = '\"'"
        source = f"read_csv({file_literal(path)}, {options}, null_padding = true, hive_partitioning = false)"
        yield f"FROM (SELECT list_value(*COLUMNS(*)) AS cells FROM {source}) WHERE list_count(cells) > 0"
    else:
        request = ReadRequest(None)
        with prepared_file(path, request) as file:
            table = format_of(file.path).open(connection, file, request)
            row = f"json_merge_patch({table.row_json}, {literal(_WITHOUT_INDEX)}) AS row"
            values = "list_zip(json_extract_string(row, '$..*'), json_type(row, '$..*'))"
            cells = f"[value[1] FOR value IN {values} IF value[2] NOT IN ('ARRAY', 'OBJECT')] AS cells"
            yield f"SELECT {cells} FROM (SELECT {row} FROM {table.sql} WHERE NOT ({table.is_blank}))"


def _lacks_a_header(path: Path) -> bool:
    """Many data sets come as CSV with no header, which prereg's own reader refuses."""
    if table_format(path) != "csv" or compression_of(path):
        return False
    try:
        guess_header(path)
    except FileFault:
        return True
    return False
