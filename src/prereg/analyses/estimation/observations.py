"""From a table's rows to arrays, in an order that the rows' own order does not affect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.row_counts import TypedGroup
from prereg.analyses.estimation.selection import aliases, all_present, rows_query
from prereg.analyses.inference.design import Codes, Design, Floats
from prereg.analyses.missing import check_missing
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.engine import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Observations(NamedTuple):
    """Parallel arrays with one entry for each unit in each arm or, if rows are not averaged, each row."""

    arm: Codes
    units: list[Codes]
    """One array for each column of `cluster`."""
    columns: list[Floats]
    """One array for each measured column. All have NaN where a unit has no usable row."""
    sizes: Codes
    """How many usable rows each entry averages."""

    def subset(self, rows: slice | NDArray[Any]) -> Observations:
        """Return the observations that a slice, a mask or some positions pick."""
        units = [codes[rows] for codes in self.units]
        columns = [values[rows] for values in self.columns]
        return Observations(self.arm[rows], units, columns, self.sizes[rows])

    def design(self, estimate: Estimate) -> Design:
        """Return the design of the observations. Without `cluster` columns, each is its own unit."""
        units = self.units or [np.arange(len(self.arm))]
        return Design(self.arm, units, self.sizes, statistic_of(estimate).weighs_rows)


def read_observations(
    connection: DuckDBPyConnection, estimate: Estimate, table: str, groups: list[TypedGroup]
) -> dict[TypedGroup, Observations]:
    """Return the observations of each of `groups`, which must be all the table's groups, sorted."""
    arrays = connection.execute(_query(estimate, table)).fetchnumpy()
    # Popping lets each array be freed as soon as it has been averaged.
    keys = [np.asarray(arrays.pop(name)) for name in ("grp", "arm", *aliases("u", estimate.cluster))]
    columns = [np.asarray(arrays.pop(name)) for name in aliases("x", estimate.columns)]
    sizes: Codes = np.ones(len(keys[0]), dtype=np.int8)
    if estimate.cluster and statistic_of(estimate).averages_rows:
        keys, columns, sizes = _average_within_units(keys, columns)

    group_numbers, arm, *units = keys
    everything = Observations(arm, units, columns, sizes)
    starts = np.searchsorted(group_numbers, np.arange(len(groups) + 1))
    return {group: everything.subset(slice(starts[at], starts[at + 1])) for at, group in enumerate(groups)}


def without_missing(estimate: Estimate, observations: Observations) -> Observations:
    """Return the usable observations. Raises Unknown if an arm lost more of its units than the plan allows.

    Units may differ in size, so a few missing rows can be many missing units.
    """
    is_usable = ~np.logical_and.reduce([np.isnan(values) for values in observations.columns])
    if is_usable.all():
        return observations
    for name, codes in zip(estimate.cluster or (), observations.units, strict=True):
        for arm in range(len(estimate.signs())):
            is_in_arm = observations.arm == arm
            total = len(np.unique(codes[is_in_arm]))
            usable = len(np.unique(codes[is_in_arm & is_usable]))
            check_missing(estimate, total - usable, total, f"{name} units", arm)
    return observations.subset(is_usable)


def _average_within_units(
    keys: list[Codes], columns: list[Floats]
) -> tuple[list[Codes], list[Floats], Codes]:
    """Return the keys, means and number of usable rows of each stretch of rows that have the same keys.

    Rows come sorted by value, which fixes the order of the sums. DuckDB's ordered aggregates would do
    the same, but they take 200 bytes for each unit.
    """
    is_first = np.zeros(len(keys[0]), dtype=bool)
    is_first[:1] = True
    for key in keys:
        is_first[1:] |= key[1:] != key[:-1]
    if is_first.all():
        return keys, columns, np.ones(len(is_first), dtype=np.int8)
    starts = np.flatnonzero(is_first)
    is_usable = ~np.isnan(columns[0])
    counts = np.add.reduceat(is_usable, starts, dtype=np.int32)
    with np.errstate(all="ignore"):
        means = [np.add.reduceat(np.where(is_usable, values, 0.0), starts) / counts for values in columns]
    return [key[starts] for key in keys], means, counts


def _query(estimate: Estimate, table: str) -> str:
    """Return a sorted query for `grp`, `arm`, u0… and x0…. Labels become ranks, so no text reaches Python."""
    by = aliases("g", estimate.by)
    units = aliases("u", estimate.cluster)
    measured = aliases("x", estimate.columns)
    fields = ["grp" if by else "0::TINYINT AS grp", f"({_arm_number(estimate)})::TINYINT AS arm"]
    joins = []
    for unit in units:
        joins.append(_join_ranks("picked", [unit], f"{unit}_rank"))
        fields.append(f"{unit}_rank AS {unit}")
    if by:
        joins.append(_join_ranks("picked", by, "grp"))

    coded = [measured[estimate.columns.index(name)] for name in statistic_of(estimate).category_columns()]
    for column in measured:
        value = column
        if column in coded:
            # All the columns are ranked together, so that a category has one number.
            categories = " UNION ".join(f"SELECT {other} AS {column} FROM picked" for other in coded)
            joins.append("LEFT " + _join_ranks(f"({categories})", [column], f"{column}_rank"))
            value = f"{column}_rank::DOUBLE"
        fields.append(f"if(usable AND {column} IS NOT NULL, {value}, 'NaN'::DOUBLE) AS {column}")

    # A unit whose rows are all unusable must still be read, to be counted as missing.
    return (
        f"WITH picked AS NOT MATERIALIZED ({rows_query(estimate, table)})"
        f" SELECT {', '.join(fields)} FROM picked {' '.join(joins)}"
        f" WHERE {'placed' if units else 'usable'} ORDER BY ALL"
    )


def _arm_number(estimate: Estimate) -> str:
    """Return SQL for a row's place in `Estimate.sides`."""
    number = "0"
    for index, (_, second) in enumerate(estimate.compare.values()):
        number = f"({number}) * 2 + (c{index} = {literal(second)})::INTEGER"
    return number


def _join_ranks(source: str, columns: list[str], name: str) -> str:
    """Return a join that adds the column `name`: the rank from 0 of these labels among those in `source`."""
    listed = ", ".join(columns)
    return (
        f"JOIN (SELECT *, (row_number() OVER (ORDER BY {listed}) - 1)::INTEGER AS {name}"
        f" FROM (SELECT DISTINCT {listed} FROM {source} WHERE {all_present(columns)})) USING ({listed})"
    )
