"""DuckDB connections that never reach the network, and quoting for the SQL sent to them."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Label, label_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(spill: str = "") -> DuckDBPyConnection:
    """An in-memory database, which may write what outgrows memory into the folder `spill`."""
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
    )
    # It is on in a notebook and under `python -c`. In Jupyter without ipywidgets, it is off and stuck.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def confine(connection: DuckDBPyConnection, allowed: tuple[str, ...] = ()) -> None:
    """Cut a connection off from all files but `allowed`, before it runs SQL that a user wrote."""
    connection.execute(
        f"SET allowed_paths = [{', '.join(map(literal, allowed))}];"
        "SET enable_external_access = false; SET lock_configuration = true"
    )


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Label) -> str:
    """A quoted constant, which DuckDB casts to the type of whatever it is compared with.

    Bound parameters would do, but binding one makes DuckDB import pandas where that is installed.
    """
    return "'" + label_text(value).replace("'", "''") + "'"


def json_object(pairs: Iterable[tuple[str, str]]) -> str:
    """Return SQL for a JSON object, given each key with the SQL for its value."""
    return f"json_object({', '.join(f'{literal(name)}, {value}' for name, value in pairs)})"


def file_literal(path: object) -> str:
    """A path for DuckDB's readers, which would otherwise take `[`, `*` and `?` in it as a pattern."""
    return literal("".join(f"[{char}]" if char in "[*?" else char for char in str(path)))


def parquet(paths: Iterable[object], file_column: str = "") -> str:
    """A table expression for stored tables, stacked."""
    files = ", ".join(map(file_literal, paths))
    named = f", filename = {literal(file_column)}" if file_column else ""
    return f"read_parquet([{files}], hive_partitioning = false, union_by_name = true{named})"


def full_disk(error: BaseException) -> OSError | None:
    """What an error of DuckDB's means, if that is a full disk."""
    if type(error).__name__ in ("IOException", "FatalException", "TransactionException"):
        for number in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(number) in str(error):
                return OSError(number, os.strerror(number))
    return None


def refuse_full_disk(error: Exception) -> None:
    """It is no fault of the table or the query, and must not be recorded as one."""
    if found := full_disk(error):
        raise found from None


def reason(error: Exception) -> str:
    """DuckDB's message without its class name and its advice on options that users cannot set."""
    text = str(error).split("\n\nLINE ")[0].split("\nPossible fixes")[0].split("\nPossible Solution")[0]
    return " ".join(text.split(" Error: ", 1)[-1].split())
