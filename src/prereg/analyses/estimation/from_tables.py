"""Estimates from tables. Bad evidence never raises: it gives unknown numbers and a note that says why."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.analyses import contrasts as points
from prereg.analyses.estimate import AUTO_VERSION, Estimate, Function, Unknown, Value
from prereg.analyses.estimation.row_counts import Group, RowCounts, check_missing
from prereg.analyses.lookalikes import lookalike
from prereg.artifacts.columns import Label
from prereg.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Groups = Sequence[dict[str, Label]] | None


def compute(
    connection: DuckDBPyConnection,
    estimate: Estimate,
    tables: Mapping[str, str],
    groups: Sequence[Groups],
    function: Function | None = None,
) -> list[Value]:
    """One value for each group.

    `tables` maps phases to SQL table expressions. `groups` lists, for each leaf, the groups that
    the plan expects, or None for those that the table holds. `function` is the custom statistic.
    """
    if (estimate.auto_version or 0) > AUTO_VERSION:
        raise UsageError(
            f"The estimate of the {estimate.describe()} uses version {estimate.auto_version} of"
            " `interval: auto`, which this prereg does not have. Upgrade prereg."
        )
    found = [
        _leaf(connection, leaf, tables[leaf.source], expected, function)
        for leaf, expected in zip(estimate.leaves(), groups, strict=True)
    ]
    if estimate.versus:
        each = zip(estimate.versus, found, strict=True)
        return [
            replace(value, group={**value.group, estimate.by[-1]: label})
            for label, values in each
            for value in values
        ]
    return [compute_across(estimate, found, function)] if estimate.parts else found[0]


def compute_across(
    estimate: Estimate, parts: Sequence[Sequence[Value]], function: Function | None = None
) -> Value:
    """A statistic of other estimates' values, whose groups are its independent units."""
    import numpy as np

    from prereg.analyses.estimation.from_arrays import infer
    from prereg.analyses.inference.design import Design

    by = sorted(estimate.parts[0].by)
    known = [{tuple(value.group[name] for name in by): value.value for value in part} for part in parts]
    groups = sorted({group for part in known for group in part})
    whole = [group for group in groups if all(part.get(group) is not None for part in known)]
    missing = len(groups) - len(whole)
    try:
        if not groups:
            raise Unknown("no groups")
        check_missing(estimate, missing, len(groups), "groups")
    except Unknown as why:
        return Value(group={}, n=len(whole), missing=missing, note=str(why))
    values = [np.array([part[group] for group in whole], dtype=float) for part in known]
    value = infer(estimate, Design.grid(len(whole)), values, function)
    return replace(value, missing=missing, design=f"across {' and '.join(by)}")


def _leaf(
    connection: DuckDBPyConnection, estimate: Estimate, table: str, listed: Groups, function: Function | None
) -> list[Value]:
    from duckdb import OutOfRangeException

    in_sql = estimate.cluster is None and estimate.statistic != "custom"
    overflowed = False
    try:
        summaries = (points.aggregates(estimate), points.windows(estimate)) if in_sql else ()
        census = RowCounts(connection, estimate, table, *summaries)
    except OutOfRangeException:
        census, overflowed = RowCounts(connection, estimate, table), True
    measure = _in_sql(census) if in_sql else _on_arrays(connection, census, table, function)

    doubt = lookalike(connection, estimate, table, listed)

    def value_of(group: Group) -> Value:
        try:
            if doubt:
                raise Unknown(doubt)
            census.check(group)
            if overflowed:
                raise Unknown(points.UNDEFINED)
            value = measure(group)
        except Unknown as why:
            value = Value(group={}, note=str(why))
        labels = dict(zip(estimate.by, group, strict=True))
        return replace(value, group=labels, missing=max(census.missing(group), value.missing))

    if listed is None or not estimate.by:
        return [value_of(group) for group in census.groups]
    return [value_of(tuple(group[name] for name in estimate.by)) for group in listed]


def _in_sql(census: RowCounts) -> Callable[[Group], Value]:
    def measure(group: Group) -> Value:
        arms = census.arms(group)
        value = points.point(census.estimate, arms)
        if not math.isfinite(value):
            raise Unknown(points.UNDEFINED)
        return Value(group={}, value=value + 0.0, n=sum(arm.usable for arm in arms))

    return measure


def _on_arrays(
    connection: DuckDBPyConnection, census: RowCounts, table: str, function: Function | None
) -> Callable[[Group], Value]:
    from prereg.analyses.estimation import observations as units
    from prereg.analyses.estimation.from_arrays import infer

    estimate = census.estimate
    read = cache(lambda: units.read(connection, estimate, table, census.groups))
    return lambda group: infer(estimate, *units.arrange(estimate, read()[group]), function)
