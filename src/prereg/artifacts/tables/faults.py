"""The messages for a table that cannot be read, which name the file, the line, the value and the cause."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, ColumnType, Label
from prereg.artifacts.engine import literal, refuse_full_disk, short_message
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.values import thousands_pattern
from prereg.errors import FileFault, TableError
from prereg.ledger.secrets.search import without_secrets

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_SHOWN_CHARACTERS = 60
_ANY_THOUSANDS = "|".join(thousands_pattern(marks) for marks in (",", ".", " \xa0\u202f"))
_CAUSE_BY_PATTERN = {
    _ANY_THOUSANDS: (
        "may have a thousands separator. Save the table without those, and with a point as its decimal mark"
    ),
    r".*\d ?%": "is a percentage. Write a plain number, and give the column a `unit`",
    r"[−–—][\d.,]+": "starts with a dash or a typographic minus. Write - instead",
}
_EXPECTED_BY_TYPE = {
    "number": "a number. Write it like 1234.5, or leave it empty if it is missing",
    "integer": (
        "a whole number. Leave it empty if it is missing, or declare the column as number for fractions"
    ),
    "boolean": "a yes or no. Write true or false, yes or no, 1 or 0",
}


@contextmanager
def naming_the_file(path: Path, shown: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into a TableError that calls it `shown`."""
    import duckdb

    try:
        yield
    except (duckdb.Error, json.JSONDecodeError) as error:
        refuse_full_disk(error)
        raise TableError(f"{shown}: {short_message(error).replace(str(path), shown)}") from None
    except UnicodeDecodeError:
        raise TableError(
            f"{shown}: this is not UTF-8 text. Save it as UTF-8, or give its phase an `encoding`, such as "
            "`encoding: cp1252` or `encoding: utf-16`. `init --from` takes it as --encoding."
        ) from None
    except RecursionError:
        raise TableError(f"{shown} is nested too deeply to read. Save its rows with fewer levels.") from None
    except MemoryError:
        raise TableError(f"{shown} is too large to read at once. Save its rows as JSON Lines.") from None
    except FileFault as fault:
        raise TableError(f"{shown} {fault}") from None
    except (TableError, csv.Error) as error:
        raise TableError(f"{shown}: {error}") from None


def refuse_first_bad_value(
    connection: DuckDBPyConnection,
    table: TextTable,
    faults: Mapping[str, str],
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
) -> None:
    """Raise FileFault for the first value at fault, if any is. `faults` has each column's test as SQL."""
    cases = " ".join(
        f"WHEN {fault} THEN [{literal(name)}, {table.fields[name]}, {table.row_name}]"
        for name, fault in faults.items()
    )
    first = connection.execute(
        "SELECT * FROM (SELECT row_number() OVER () AS row, "
        f"CASE WHEN {table.is_blank} THEN NULL {cases} END AS fault FROM {table.sql}) "
        "WHERE fault IS NOT NULL ORDER BY row LIMIT 1"
    ).fetchall()
    if not first:
        return
    [(row, (name, text, row_name))] = first
    if name in cell:
        cause = f"is not {cell[name]}, as its cell or its path has it"
    else:
        cause = _cause(text, columns[name].type, is_in_harness_log=bool(row_name))
    place = row_name or format_of(table.file.path).place_of(table, row)
    # Secrets are masked first, since half of a key would not be recognised.
    excerpt = without_secrets(text or "")[:_MOST_SHOWN_CHARACTERS]
    raise FileFault(f"{place}: {name} is {excerpt!r}, which {cause}.")


def _cause(text: str, kind: ColumnType, *, is_in_harness_log: bool) -> str:
    """Say why a text is no value of a type, and what to do about it."""
    if is_in_harness_log and text == "P":
        return f"is not {kind}. Declare the column as number, in which partial credit is 0.5"
    if kind != "boolean":
        for pattern, cause in _CAUSE_BY_PATTERN.items():
            if re.fullmatch(pattern, text):
                return cause
    return f"is not {_EXPECTED_BY_TYPE[kind]}"
