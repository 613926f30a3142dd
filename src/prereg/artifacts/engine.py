"""DuckDB connections that never reach the network, and quoting for the SQL that is sent to them."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Label, label_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ADVICE_STARTS = ("\n\nLINE ", "\nPossible fixes", "\nPossible Solution")
_MOST_BYTES_FOR_ONE_THREAD = 100_000


def connect(spill: str = "") -> DuckDBPyConnection:
    """Open a database in memory. It may write what outgrows memory into the folder `spill`, if given."""
    import duckdb

    connection = duckdb.connect(
        config={
            "async_threads": 0,  # All files are local, and handing a read to a thread takes longer than it.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
    )
    # The bar is on in a notebook and under `python -c`. In Jupyter without ipywidgets it is already off,
    # and setting it is an error.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


class Engine:
    """One connection with as many threads as suit its work. Any thread may be the first, and open it."""

    def __init__(self, open_connection: Callable[[], DuckDBPyConnection]) -> None:
        self._open_connection = open_connection
        self._connection: DuckDBPyConnection | None = None
        self._lock = threading.Lock()
        self._has_one_thread = False

    def as_it_is(self) -> DuckDBPyConnection:
        """Return the connection, with the threads that it last had."""
        with self._lock:
            if self._connection is None:
                self._connection = self._open_connection()
            return self._connection

    def for_any_work(self) -> DuckDBPyConnection:
        """Return the connection, with a thread for each core."""
        return self._with_threads(only_one=False)

    def for_reading(self, path: Path) -> DuckDBPyConnection:
        """Return the connection to read a table with. A small one takes less time than waking threads."""
        is_small = os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES_FOR_ONE_THREAD
        return self._with_threads(only_one=is_small)

    def _with_threads(self, *, only_one: bool) -> DuckDBPyConnection:
        connection = self.as_it_is()
        if only_one != self._has_one_thread:
            connection.execute("SET threads = 1" if only_one else "RESET threads")
            self._has_one_thread = only_one
        return connection


def confine(connection: DuckDBPyConnection, allowed: tuple[str, ...] = ()) -> None:
    """Cut a connection off from all files but `allowed`, before it runs SQL that a user wrote."""
    connection.execute(
        f"SET allowed_paths = [{', '.join(map(literal, allowed))}];"
        "SET enable_external_access = false; SET lock_configuration = true"
    )


def identifier(name: str) -> str:
    """Quote the name of a column or a table."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Label) -> str:
    """Quote a constant, which DuckDB then casts to the type of whatever it is compared with.

    Bound parameters would do, but binding one makes DuckDB import pandas where that is installed.
    """
    return "'" + label_text(value).replace("'", "''") + "'"


def json_object(pairs: Iterable[tuple[str, str]]) -> str:
    """Return SQL for a JSON object, given each key with the SQL for its value."""
    arguments = ", ".join(f"{literal(key)}, {value}" for key, value in pairs)
    return f"json_object({arguments})"


def file_literal(path: object) -> str:
    """Quote a path for DuckDB's readers, which would otherwise take `[`, `*` and `?` in it as a pattern."""
    return literal("".join(f"[{char}]" if char in "[*?" else char for char in str(path)))


def parquet(paths: Iterable[object], file_column: str = "") -> str:
    """Return a table expression for the rows of Parquet files. `file_column` would hold each row's path."""
    files = list(map(file_literal, paths))
    options = "hive_partitioning = false"
    if len(files) > 1:
        options += ", union_by_name = true"
    if file_column:
        options += f", filename = {literal(file_column)}"
    return f"read_parquet([{', '.join(files)}], {options})"


def full_disk(error: BaseException) -> OSError | None:
    """Return the OSError behind an error of DuckDB's if the disk is full, and otherwise None."""
    # The classes are known by name so that this need not import DuckDB, whose errors carry no errno.
    if type(error).__name__ not in ("IOException", "FatalException", "TransactionException"):
        return None
    for number in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(number) in str(error):
            return OSError(number, os.strerror(number))
    return None


def refuse_full_disk(error: Exception) -> None:
    """Raise OSError if the disk is full, which must not be recorded as a fault of a table or a query."""
    disk_error = full_disk(error)
    if disk_error:
        raise disk_error from None


def short_message(error: Exception) -> str:
    """Return DuckDB's message on one line, without its class or its advice on options that users lack."""
    text = str(error)
    for start in _ADVICE_STARTS:
        text = text.partition(start)[0]
    without_class = text.split(" Error: ", 1)[-1]
    return " ".join(without_class.split())
