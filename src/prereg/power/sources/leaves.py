"""The columns that a phase's estimates need of its table. A leaf is an estimate that reads a table itself."""

from collections.abc import Callable, Mapping
from itertools import chain

from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics import statistic_of
from prereg.analyses.statistics.base import Statistic
from prereg.power.assumptions import cannot_simulate
from prereg.words import listing

Leaves = Mapping[str, Estimate]
"""The estimates that read one phase, by name."""


def label_columns(leaves: Leaves) -> list[str]:
    """Return the columns that estimates group, compare or filter by. Their labels make the conditions."""
    columns = []
    for leaf in leaves.values():
        columns += [*leaf.by, *leaf.compare, *leaf.where]
    return list(dict.fromkeys(columns))


def measured_columns(leaves: Leaves, wanted: Callable[[Statistic], bool] | None = None) -> list[str]:
    """Return the columns that estimates measure: all of them, or only those of `wanted` statistics."""
    columns = []
    for leaf in leaves.values():
        if wanted is None or wanted(statistic_of(leaf)):
            columns += leaf.columns
    return list(dict.fromkeys(columns))


def reads_single_rows(leaf: Estimate) -> bool:
    """Return whether an estimate would change if each unit's rows were replaced by their average."""
    statistic = statistic_of(leaf)
    if leaf.cluster is None:
        return not statistic.is_mean
    return not leaf.cluster or not statistic.averages_rows


def unit_columns(phase: str, leaves: Leaves) -> list[str]:
    """Return the cluster columns, outermost first. Raise UsageError if no one table can have them all."""
    # An estimate that names two levels gives their order, so it comes first.
    clusters = sorted((leaf.cluster or [] for leaf in leaves.values()), key=len, reverse=True)
    units = list(dict.fromkeys(chain.from_iterable(clusters)))
    if len(units) > 2:
        raise cannot_simulate(phase, f"its estimates have over two kinds of unit: {listing(units)}")
    for unit in units:
        if unit in label_columns(leaves):
            raise cannot_simulate(phase, f"{unit} is a cluster, and also picks an estimate's rows")
    return units


def shifted_column(leaf: Estimate) -> str | None:
    """Return the column whose shifts move an estimate, or None if it reads several and is no slope.

    A slope reads a copy of its outcome, which is shifted by so much for each step of its predictor.
    """
    if statistic_of(leaf).is_slope:
        return f"{leaf.columns[0]} per {leaf.columns[1]}"
    return leaf.columns[0] if len(leaf.columns) == 1 + len(leaf.covariates) else None


def leaves_on(leaves: Leaves, column: str) -> Leaves:
    """Return the estimates that this column's shifts move."""
    return {name: leaf for name, leaf in leaves.items() if shifted_column(leaf) == column}
