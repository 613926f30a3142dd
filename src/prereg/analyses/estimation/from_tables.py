"""An estimate's values, from tables. numpy is imported only for an estimate that needs arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.analyses.corrections import adjusts_intervals, at_family_level
from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import RANGE_VERSION, UNDEFINED, Estimate, Function, Unknown, Value
from prereg.analyses.estimation.lookalikes import lookalike_note
from prereg.analyses.estimation.repeats import repeats_note, repeats_query
from prereg.analyses.estimation.row_counts import RowCounts, TypedGroup
from prereg.analyses.missing import check_missing
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import Label, TypedLabels
from prereg.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from prereg.analyses.estimation.observations import Observations

ExpectedGroups = Sequence[TypedLabels] | None
"""The groups that the plan expects of a leaf, or None for whichever ones the table holds."""


def compute(
    connection: DuckDBPyConnection,
    estimate: Estimate,
    tables: Mapping[str, str],
    groups: Sequence[ExpectedGroups],
    function: Function | None = None,
) -> list[Value]:
    """Return one value for each of the estimate's groups.

    `tables` maps phases to SQL table expressions, `groups` has an entry for each leaf, and `function` is
    the custom statistic. Raises UsageError if the estimate needs a later release of prereg.
    """
    if (estimate.auto_version or 0) > RANGE_VERSION:
        raise UsageError(
            f"The estimate of the {describe_estimate(estimate)} uses version {estimate.auto_version} of"
            " the methods, which this prereg does not have. Upgrade prereg."
        )
    if adjusts_intervals(estimate):
        estimate = at_family_level(estimate, _number_of_groups(connection, estimate, tables, groups))
    by_leaf = []
    for leaf, expected in zip(estimate.leaves(), groups, strict=True):
        by_leaf.append(_LeafOnTable(connection, leaf, tables[leaf.source], function).values(expected))
    if estimate.parts:
        return [compute_across(estimate, by_leaf, function)]
    if not estimate.versus:
        return by_leaf[0]

    contrasts = []
    for label, values in zip(estimate.versus, by_leaf, strict=True):
        for value in values:
            contrasts.append(replace(value, group={**value.group, estimate.by[-1]: label}))
    return contrasts


def _number_of_groups(
    connection: DuckDBPyConnection,
    estimate: Estimate,
    tables: Mapping[str, str],
    groups: Sequence[ExpectedGroups],
) -> int:
    """Return how many values the estimate will have, known or not."""
    if not estimate.by:
        return 1
    count = 0
    for leaf, expected in zip(estimate.leaves(), groups, strict=True):
        count += len(expected or RowCounts(connection, leaf, tables[leaf.source]).groups)
    return count


def compute_across(
    estimate: Estimate, parts: Sequence[Sequence[Value]], function: Function | None = None
) -> Value:
    """Return a statistic of other estimates' values, whose groups are its independent units."""
    import numpy as np

    from prereg.analyses.estimation.from_arrays import infer
    from prereg.analyses.inference.design import Design

    by = sorted(estimate.parts[0].by)
    numbers = [_numbers_by_group(part, by) for part in parts]
    groups: set[TypedGroup] = set().union(*numbers)
    complete = []
    for group in sorted(numbers[0]):
        if all(part.get(group) is not None for part in numbers):
            complete.append(group)
    missing = len(groups) - len(complete)
    try:
        if not groups:
            raise Unknown("no groups")
        check_missing(estimate, missing, len(groups), "groups")
    except Unknown as reason:
        return Value(group={}, n=len(complete), missing=missing, note=str(reason))

    columns = [np.array([part[group] for group in complete], dtype=float) for part in numbers]
    value = infer(estimate, Design.grid(len(complete)), columns, function)
    return replace(value, missing=missing, design=f"across {' and '.join(by)}")


def _numbers_by_group(values: Sequence[Value], by: Sequence[str]) -> dict[TypedGroup, float | None]:
    return {_as_group(value.group, by): value.value for value in values}


def _as_group(labels: Mapping[str, Label], by: Sequence[str]) -> TypedGroup:
    return tuple(labels[column] for column in by)


class _LeafOnTable:
    """One leaf of an estimate, and the table that it reads."""

    def __init__(
        self, connection: DuckDBPyConnection, estimate: Estimate, table: str, function: Function | None
    ) -> None:
        self.connection = connection
        self.estimate = estimate
        self.table = table
        self.function = function
        self.statistic = statistic_of(estimate)
        self.aggregates = self.statistic.sql_aggregates() if estimate.cluster is None else []
        self.counts = RowCounts(connection, estimate, table, self.aggregates)

    def values(self, expected: ExpectedGroups) -> list[Value]:
        """Return the value of each expected group or, if the plan lists none, of each in the table."""
        by = self.estimate.by
        groups = self.counts.groups
        if expected is not None and by:
            groups = [_as_group(labels, by) for labels in expected]
        doubt = lookalike_note(self.connection, self.estimate, self.table, expected)

        values = []
        for group in groups:
            value = Value(group={}, note=doubt) if doubt else self._measure(group)
            missing = max(self.counts.missing(group), value.missing)
            values.append(replace(value, group=dict(zip(by, group, strict=True)), missing=missing))
        return values

    def _measure(self, group: TypedGroup) -> Value:
        try:
            self.counts.check(group)
            return self._from_aggregates(group) if self.aggregates else self._from_arrays(group)
        except Unknown as reason:
            return Value(group={}, note=str(reason))

    def _from_aggregates(self, group: TypedGroup) -> Value:
        arms = self.counts.arms(group)
        for arm in arms:
            if None in arm.aggregates or not all(map(math.isfinite, arm.aggregates)):
                raise Unknown(UNDEFINED)
        numbers = [self.statistic.from_aggregates(arm.aggregates) for arm in arms]
        try:
            value = float(self.statistic.combine(numbers))
        except ZeroDivisionError:
            raise Unknown(UNDEFINED) from None
        if not math.isfinite(value):
            raise Unknown(UNDEFINED)
        return Value(group={}, value=value + 0.0, n=sum(arm.usable for arm in arms))

    def _from_arrays(self, group: TypedGroup) -> Value:
        from prereg.analyses.estimation.observations import without_missing

        observations = without_missing(self.estimate, self._observations[group])
        value = self._as_designed(group, observations)
        # Records give an `n` of 0 to an undefined built-in statistic without units, and `n` is verified.
        if value.value is None and self.estimate.cluster is None and not self.estimate.function:
            raise Unknown(value.note)
        return value

    def _as_designed(self, group: TypedGroup, observations: Observations) -> Value:
        """Return the value, without whatever the table shows the plan's design to be wrong for."""
        from prereg.analyses.estimation import stated_design
        from prereg.analyses.estimation.from_arrays import infer

        estimate = self.estimate
        doubt = stated_design.fixed_arm_note(estimate, observations)
        observations = stated_design.with_fixed_arm_in_every_run(estimate, observations)
        design = observations.design(estimate)
        if not self.statistic.checks_design or estimate.cluster is None:
            return infer(estimate, design, observations.columns, self.function)
        try:
            lacking = stated_design.count_lacking_units(estimate, design)
        except stated_design.LackingUnits as reason:
            return Value(group={}, missing=reason.count, note=str(reason))

        if group in self._groups_with_repeats:
            doubt = repeats_note(estimate)
        elif not estimate.cluster and estimate.interval != "none":
            doubt = stated_design.duplicates_note(estimate, observations)
        if doubt:
            estimate = replace(estimate, interval="none")
        value = infer(estimate, design, observations.columns, self.function)
        return replace(value, missing=max(value.missing, lacking), note=value.note or doubt or "")

    @cached_property
    def _groups_with_repeats(self) -> set[TypedGroup]:
        if not self.estimate.row_key:
            return set()
        rows = self.connection.execute(repeats_query(self.estimate, self.table)).fetchall()
        return {row[:-1] for row in rows}

    @cached_property
    def _observations(self) -> dict[TypedGroup, Observations]:
        from prereg.analyses.estimation.observations import read_observations

        return read_observations(self.connection, self.estimate, self.table, self.counts.groups)
