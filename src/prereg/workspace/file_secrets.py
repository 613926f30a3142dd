"""Searching a file for secrets, also where compression would hide them.

Compressed data that cannot be searched to the bottom is reported like a secret, and so stays out of git.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.engine import identifier, parquet
from prereg.ledger.secrets.search import as_text, find_secrets, first_secret
from prereg.workspace.compressed_files import ArchiveError, is_archive, unpack

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PARQUET_MARK = b"PAR1"
_TYPE_WITH_TEXT = re.compile("VARCHAR|JSON|BLOB|ENUM")
_FEW_ROWS = 1000
_MOST_UNPACKED_BYTES = 256 * 2**20
_NOT_SEARCHED = "compressed data that could not be searched for secrets"


def secret_in_file(file: Path, get_engine: Callable[[], DuckDBPyConnection]) -> str | None:
    """Say what the first secret in a file is and where, or return None if it has none.

    The engine is asked for only if the file is a table.
    """
    content = file.read_bytes()
    if _is_parquet(content):
        return _secret_in_table(file, get_engine())
    if is_archive(content):
        return _secret_in_archive(content)
    return first_secret(as_text(content))


def _is_parquet(content: bytes) -> bool:
    return content.startswith(_PARQUET_MARK) and content.endswith(_PARQUET_MARK)


def _secret_in_table(file: Path, engine: DuckDBPyConnection) -> str | None:
    """Search a Parquet file's values, since its bytes are compressed."""
    import duckdb

    table = parquet([file])
    try:
        for column, text in texts_of_table(engine, table):
            secrets = find_secrets(text)
            if secrets:
                return f"{secrets[0].kind} in its column {column}"
    except duckdb.Error:
        return "Parquet data that could not be searched for secrets"
    return None


def texts_of_table(engine: DuckDBPyConnection, table: str) -> Iterator[tuple[str, str]]:
    """Yield each column that can hold text, with its distinct values on a line each."""
    # Planning a query takes longer than reading a short table, so that gets one for all its columns.
    engine.execute(f"SELECT typeof(COLUMNS(*)), COLUMNS(*)::VARCHAR FROM {table}")
    names = [name for name, *_ in engine.description]
    rows = engine.fetchmany(_FEW_ROWS + 1)
    if not 0 < len(rows) <= _FEW_ROWS:
        yield from _texts_column_by_column(engine, table)
        return
    count = len(names) // 2
    for place, column_type in enumerate(rows[0][:count]):
        if _TYPE_WITH_TEXT.search(column_type):
            values = dict.fromkeys(row[count + place] for row in rows)
            yield names[place], "\n".join(value for value in values if value is not None)


def _texts_column_by_column(engine: DuckDBPyConnection, table: str) -> Iterator[tuple[str, str]]:
    for column in _text_columns(engine, table):
        values = f"SELECT DISTINCT {identifier(column)}::VARCHAR AS value FROM {table}"
        [(text,)] = engine.execute(f"SELECT string_agg(value, chr(10)) FROM ({values})").fetchall()
        yield column, text or ""


def _text_columns(engine: DuckDBPyConnection, table: str) -> list[str]:
    """Return the columns that can hold text, at any depth of lists and structs."""
    columns = engine.execute(f"SELECT * FROM {table} LIMIT 0").description
    return [name for name, column_type, *_ in columns if _TYPE_WITH_TEXT.search(str(column_type))]


def _secret_in_archive(content: bytes) -> str | None:
    try:
        for member in unpack(content, _MOST_UNPACKED_BYTES):
            if _is_parquet(member):
                return _NOT_SEARCHED
            description = first_secret(as_text(member))
            if description:
                return f"{description} of a file inside it"
    except ArchiveError:
        return _NOT_SEARCHED
    return None
