"""From a table's rows to arrays with one observation for each unit, in an order that the rows' own
order does not affect."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prereg.analyses.census import Key, check_missing
from prereg.analyses.design import Codes, Design, Floats
from prereg.analyses.points import MEAN
from prereg.analyses.selection import names, selected
from prereg.analyses.spec import Estimate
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
    connection: DuckDBPyConnection, estimate: Estimate, table: str, groups: list[Key]
) -> dict[Key, Observations]:
    """The observations of `groups`, which must be every group in the table, sorted."""
    columns = connection.execute(_query(estimate, table)).fetchnumpy()
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    ends = np.searchsorted(arrays["grp"], np.arange(len(groups) + 1))
    return {
        group: Observations(
            arrays["arm"][start:end].astype(np.intp),
            [arrays[name][start:end].astype(np.intp) for name in names("u", estimate.cluster)],
            [arrays[name][start:end] for name in names("x", estimate.columns)],
        )
        for group, start, end in zip(groups, ends, ends[1:], strict=False)
    }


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
    by, units, measured = names("g", estimate.by), names("u", estimate.cluster), names("x", estimate.columns)
    arm = "0"
    for index, labels in enumerate(estimate.compare.values()):
        arm = f"({arm}) * 2 + (c{index} = {literal(labels[1])})::INTEGER"
    source = f"SELECT *, ({arm})::TINYINT AS arm FROM picked WHERE placed"
    keys = [*by, "arm", *units]
    if units and estimate.statistic not in CATEGORICAL:
        fields = keys + [f"{MEAN.format(x)} FILTER (usable) AS {x}" for x in measured]
        source = f"SELECT {', '.join(fields)}, bool_or(usable) AS usable FROM ({source}) GROUP BY ALL"
    # Labels become their ranks, so that no text reaches Python.
    joins = [_ranks("cells", [unit], f"{unit}_rank") for unit in units]
    joins += [_ranks("picked", by, "grp")] if by else []
    values = measured
    if estimate.statistic == "kappa":
        categories = "(SELECT x0 AS {0} FROM cells UNION SELECT x1 FROM cells)"
        joins += [f"LEFT {_ranks(categories.format(x), [x], f'{x}_rank')}" for x in measured]
        values = [f"{x}_rank::DOUBLE" for x in measured]
    fields = ["grp" if by else "0::TINYINT AS grp", "arm", *(f"{unit}_rank AS {unit}" for unit in units)]
    fields += [f"if(usable, {sql}, 'NaN'::DOUBLE) AS {x}" for sql, x in zip(values, measured, strict=True)]
    return (
        f"WITH picked AS NOT MATERIALIZED ({selected(estimate, table)}), cells AS ({source})"
        f" SELECT {', '.join(fields)} FROM cells {' '.join(joins)}"
        f" {'' if units else 'WHERE usable'} ORDER BY ALL"
    )


def _ranks(source: str, columns: list[str], name: str) -> str:
    listed = ", ".join(columns)
    present = " AND ".join(f"{column} IS NOT NULL" for column in columns)
    return (
        f"JOIN (SELECT *, (row_number() OVER (ORDER BY {listed}) - 1)::INTEGER AS {name}"
        f" FROM (SELECT DISTINCT {listed} FROM {source} WHERE {present})) USING ({listed})"
    )
