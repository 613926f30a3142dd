"""From a table's rows to arrays with one observation for each unit, in an order that the rows' own
order does not affect."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.row_counts import Group, check_missing
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.analyses.inference.design import Codes, Design, Floats
from prereg.artifacts.engine import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CATEGORICAL = ("kappa", "auc")
"""Categories cannot be averaged, so these keep a unit's rows apart and resample them together."""


class Observations(NamedTuple):
    arm: Codes
    units: list[Codes]
    values: list[Floats]
    """NaN where a unit has no usable row."""


def read(
    connection: DuckDBPyConnection, estimate: Estimate, table: str, groups: list[Group]
) -> dict[Group, Observations]:
    """The observations of `groups`, which must be every group in the table, sorted."""
    columns = connection.execute(_query(estimate, table)).fetchnumpy()
    keys = [np.asarray(columns.pop(name)) for name in ("grp", "arm", *aliases("u", estimate.cluster))]
    values = [np.asarray(columns.pop(name)) for name in aliases("x", estimate.columns)]
    if estimate.cluster and estimate.statistic not in CATEGORICAL:
        keys, values = _averaged(keys, values)
    ends = np.searchsorted(keys[0], np.arange(len(groups) + 1))
    return {
        group: Observations(
            keys[1][start:end], [key[start:end] for key in keys[2:]], [x[start:end] for x in values]
        )
        for group, start, end in zip(groups, ends, ends[1:], strict=False)
    }


def _averaged(keys: list[Codes], values: list[Floats]) -> tuple[list[Codes], list[Floats]]:
    """The mean of each run of rows with the same keys. Rows come sorted by value, which fixes the sums.

    DuckDB's ordered aggregates would do the same, but take 200 bytes for each unit.
    """
    fresh = np.zeros(len(keys[0]), dtype=bool)
    fresh[:1] = True
    for key in keys:
        fresh[1:] |= key[1:] != key[:-1]
    if fresh.all():
        return keys, values
    starts, usable = np.flatnonzero(fresh), ~np.isnan(values[0])
    counts = np.add.reduceat(usable, starts, dtype=np.int32)
    with np.errstate(all="ignore"):
        means = [np.add.reduceat(np.where(usable, x, 0.0), starts) / counts for x in values]
    return [key[starts] for key in keys], means


def arrange(estimate: Estimate, found: Observations) -> tuple[Design, list[Floats]]:
    """The usable observations. Raises Unknown if an arm lost more of its units than the plan allows.

    Units count the same however many rows they have, so a few missing rows can be many missing units.
    """
    kept = ~np.isnan(found.values[0])
    if not kept.all():
        for name, codes in zip(estimate.cluster or (), found.units, strict=True):
            for arm in range(len(estimate.signs())):
                own = found.arm == arm
                total, left = len(np.unique(codes[own])), len(np.unique(codes[own & kept]))
                check_missing(estimate, total - left, total, f"{name} units", arm)
        found = Observations(found.arm[kept], [u[kept] for u in found.units], [x[kept] for x in found.values])
    return Design(found.arm, found.units or [np.arange(len(found.arm))]), found.values


def _query(estimate: Estimate, table: str) -> str:
    by, units, measured = (
        aliases("g", estimate.by),
        aliases("u", estimate.cluster),
        aliases("x", estimate.columns),
    )
    arm = "0"
    for index, labels in enumerate(estimate.compare.values()):
        arm = f"({arm}) * 2 + (c{index} = {literal(labels[1])})::INTEGER"
    # Labels become their ranks, so that no text reaches Python.
    joins = [_ranks("picked", [unit], f"{unit}_rank") for unit in units]
    joins += [_ranks("picked", by, "grp")] if by else []
    values = measured
    if estimate.statistic == "kappa":
        categories = "(SELECT x0 AS {0} FROM picked UNION SELECT x1 FROM picked)"
        joins += [f"LEFT {_ranks(categories.format(x), [x], f'{x}_rank')}" for x in measured]
        values = [f"{x}_rank::DOUBLE" for x in measured]
    fields = ["grp" if by else "0::TINYINT AS grp", f"({arm})::TINYINT AS arm"]
    fields += [f"{unit}_rank AS {unit}" for unit in units]
    fields += [f"if(usable, {sql}, 'NaN'::DOUBLE) AS {x}" for sql, x in zip(values, measured, strict=True)]
    return (
        f"WITH picked AS NOT MATERIALIZED ({rows_query(estimate, table)})"
        f" SELECT {', '.join(fields)} FROM picked {' '.join(joins)}"
        f" WHERE {'placed' if units else 'usable'} ORDER BY ALL"
    )


def _ranks(source: str, columns: list[str], name: str) -> str:
    listed = ", ".join(columns)
    present = " AND ".join(f"{column} IS NOT NULL" for column in columns)
    return (
        f"JOIN (SELECT *, (row_number() OVER (ORDER BY {listed}) - 1)::INTEGER AS {name}"
        f" FROM (SELECT DISTINCT {listed} FROM {source} WHERE {present})) USING ({listed})"
    )
