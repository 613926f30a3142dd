"""The distribution of a column in each group, as counts in shared bins and as quartiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.artifacts.columns import TypedLabels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_BINS = 30


class Histogram(Struct):
    """One group's rows."""

    group: TypedLabels
    counts: list[int]
    quartiles: list[float]
    """The lower quartile, the median and the upper quartile, or nothing if no row has a value."""


class Histograms(Struct):
    """The histograms of all groups, in the order of their labels."""

    edges: list[float]
    groups: list[Histogram]
    missing: int
    """How many rows lack their value or one of their labels."""


def histograms(connection: DuckDBPyConnection, table: str, rows: Estimate) -> Histograms:
    """Count the rows that an estimate of one column would read. `table` is SQL for its phase's table."""
    source = f"({rows_query(rows, table)})"
    [(least, most, are_whole, missing)] = connection.execute(
        "SELECT min(x0) FILTER (usable), max(x0) FILTER (usable), bool_and(x0 = round(x0)) FILTER (usable),"
        f" count(*) FILTER (NOT usable) FROM {source}"
    ).fetchall()
    if least is None:
        return Histograms([], [], missing)
    edges = _edges(least, most, are_whole)
    bins = len(edges) - 1
    keys = "".join(f"{alias}, " for alias in aliases("g", rows.by))
    found = connection.execute(
        f"SELECT {keys} histogram(least(floor((x0 - ?) / ?), ?)::INTEGER) FILTER (usable),"
        f" quantile_cont(x0, [0.25, 0.5, 0.75]) FILTER (usable) FROM {source} WHERE placed"
        " GROUP BY ALL ORDER BY ALL",
        [edges[0], edges[1] - edges[0], bins - 1],
    ).fetchall()
    groups = []
    for *labels, counts, quartiles in found:
        every_count = [(counts or {}).get(number, 0) for number in range(bins)]
        groups.append(Histogram(dict(zip(rows.by, labels, strict=True)), every_count, quartiles or []))
    return Histograms(edges, groups, missing)


def _edges(least: float, most: float, are_whole: bool) -> list[float]:
    """Return the edges of equal bins. Each holds as many whole numbers as the next, or they would ripple."""
    if are_whole and max(abs(least), abs(most)) < 2**50:
        width = (most - least) // _BINS + 1
        count = int((most - least) // width) + 1
        return [least - 0.5 + number * width for number in range(count + 1)]
    width = most / _BINS - least / _BINS
    if least + width == least:  # The values are all the same, or as good as.
        return [least - abs(least) / 100, least + abs(least) / 100]
    return [*(least + number * width for number in range(_BINS)), most]
