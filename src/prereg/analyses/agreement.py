"""How many rows of one table come out the same in another, apart from float32's noise.

Labels must be equal. Two numbers agree if they differ by at most a ten-thousandth of their column's typical
size, and by at most a hundredth of its spread, so that a large offset hides no change.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from prereg.artifacts.columns import ColumnType
from prereg.artifacts.engine import identifier, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SHARE_OF_SIZE = 1e-4
_SHARE_OF_SPREAD = 1e-2
_LEAST_SHARE_OF_SIZE = 1e-6
"""Numbers that are all the same but for noise have only that noise as their spread."""


def count_same_rows(
    connection: DuckDBPyConnection, earlier: str, later: str, columns: Mapping[str, ColumnType]
) -> int:
    """Return how many rows of the Parquet file `earlier` have a row of their own in `later` that agrees.

    Rows with the same labels are paired in three ways: exactly, in the files' order, and by size. The way
    that pairs most counts, so the answer is never too high.
    """
    if not columns:
        return 0
    names = ", ".join(map(identifier, columns))
    old_rows = f"SELECT {names} FROM {parquet([earlier])}"
    new_rows = f"SELECT {names} FROM {parquet([later])}"
    counts = [_count(connection, f"{old_rows} INTERSECT ALL {new_rows}")]

    labels = [identifier(name) for name, kind in columns.items() if kind != "number"]
    numbers = [identifier(name) for name, kind in columns.items() if kind == "number"]
    if numbers:
        conditions = [f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in labels]
        for name in numbers:
            tolerance = _tolerance(connection, new_rows, name)
            is_close = f"abs(old.{name} - new.{name}) <= {tolerance!r}"
            conditions.append(f"coalesce(old.{name} IS NOT DISTINCT FROM new.{name} OR {is_close}, false)")
        for order in (["prereg_row"], numbers):
            old = _with_places(old_rows, labels, order)
            new = _with_places(new_rows, labels, order)
            join = " AND ".join(["old.prereg_place = new.prereg_place", *conditions])
            counts.append(_count(connection, f"FROM ({old}) old JOIN ({new}) new ON {join}"))
    return max(counts)


def _with_places(rows: str, labels: list[str], order: list[str]) -> str:
    """Return a query that numbers the rows which have the same labels, in this order."""
    partition = f"PARTITION BY {', '.join(labels)}" if labels else ""
    return (
        f"SELECT *, row_number() OVER ({partition} ORDER BY {', '.join(order)}) AS prereg_place "
        f"FROM (SELECT *, row_number() OVER () AS prereg_row FROM ({rows}))"
    )


def _tolerance(connection: DuckDBPyConnection, rows: str, column: str) -> float:
    # Medians are used because one huge score must not widen the tolerance of all the others.
    [(size, spread)] = connection.execute(
        f"SELECT median(abs({column})) FILTER ({column} != 0), mad({column}) "
        f"FROM ({rows}) WHERE abs({column}) < 1e300"
    ).fetchall()
    if not size:
        return 0.0
    allowed = min(_SHARE_OF_SIZE * size, _SHARE_OF_SPREAD * spread)
    return float(max(allowed, _LEAST_SHARE_OF_SIZE * size))


def _count(connection: DuckDBPyConnection, query: str) -> int:
    [(count,)] = connection.execute(f"SELECT count(*) FROM ({query})").fetchall()
    return int(count)
