"""The messages for a table that cannot be read: the file, the line, the value and the cause."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, ColumnType, Label
from prereg.artifacts.engine import literal, reason, refuse_full_disk
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.values import grouped
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CAUSES = {
    "|".join(map(grouped, (",", ".", " \xa0\u202f"))): "may have a thousands separator. Save the table "
    "without those, and with a point as its decimal mark",
    r".*\d ?%": "is a percentage. Write a plain number, and give the column a `unit`",
    r"[−–—][\d.,]+": "starts with a dash or a typographic minus. Write - instead",
}
_EXPECTED = {
    "number": "a number. Write it like 1234.5, or leave it empty if it is missing",
    "integer": "a whole number. Leave it empty if it is missing, or declare the column as number for "
    "fractions",
    "boolean": "a yes or no. Write true or false, yes or no, 1 or 0",
}


@contextmanager
def blamed(path: Path, shown: str) -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes a TableError that names it as `shown`."""
    import duckdb

    try:
        yield
    except (duckdb.Error, json.JSONDecodeError) as error:
        refuse_full_disk(error)
        raise TableError(f"{shown}: {reason(error).replace(str(path), shown)}") from None
    except UnicodeDecodeError:
        raise TableError(
            f"{shown}: this is not UTF-8 text. Save it as UTF-8, or give its phase an `encoding`, such as "
            "`encoding: cp1252` or `encoding: utf-16`. `init --from` takes it as --encoding."
        ) from None
    except FileFault as fault:
        raise TableError(f"{shown} {fault}") from None
    except (TableError, csv.Error) as error:
        raise TableError(f"{shown}: {error}") from None


def refuse_first_fault(
    connection: DuckDBPyConnection,
    source: TextTable,
    faults: Mapping[str, str],
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
) -> None:
    """`faults` has the SQL for whether each column's text is at fault."""
    cases = " ".join(
        f"WHEN {fault} THEN [{literal(name)}, {source.fields[name]}, {source.row_name}]"
        for name, fault in faults.items()
    )
    found = connection.execute(
        f"SELECT * FROM (SELECT row_number() OVER () AS row, CASE WHEN {source.blank} THEN NULL {cases} END "
        f"AS fault FROM {source.sql}) WHERE fault IS NOT NULL ORDER BY row LIMIT 1"
    ).fetchall()
    for row, (name, text, place) in found:
        complaint = (
            f"is not {cell[name]}, the cell that wrote this table"
            if name in cell
            else _complaint(text, columns[name].type, is_graded=bool(place))
        )
        place = place or format_of(source.file.path).place_of(source, row)
        raise FileFault(f"{place}: {name} is {(text or '')[:60]!r}, which {complaint}.")


def _complaint(text: str, kind: ColumnType, *, is_graded: bool) -> str:
    if is_graded and text == "P":
        return f"is not {kind}. Declare the column as number, in which partial credit is 0.5"
    if kind != "boolean":
        for pattern, cause in _CAUSES.items():
            if re.fullmatch(pattern, text):
                return cause
    return f"is not {_EXPECTED[kind]}"
