"""A simulated table: which conditions and units it has, and which of them each estimate reads.

A condition is one combination of the labels that estimates filter, compare or group by. Every estimate of a
phase reads the same draw. A row is one unit in one condition, with its rollouts already averaged, unless
some statistic needs them one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from prereg.analyses.estimate import Estimate, Filter
from prereg.analyses.inference.design import Codes, Floats
from prereg.artifacts.columns import Label, TypedLabels, label_text
from prereg.errors import UsageError

SimulatedColumns = dict[str, Floats]
"""One table's measured columns, by name."""
Shifts = Mapping[str, Floats]
"""For each measured column, how far each condition's mean is moved from its starting value."""


class RowLayout(NamedTuple):
    """The labels of a table's rows, as whole numbers."""

    condition: Codes
    """Each row's condition, as an index into its source's `conditions`."""
    units: dict[str, Codes]
    """Each row's unit, by cluster column. It is empty when the rows themselves are the units."""

    def rows_by_unit(self, conditions: Sequence[int]) -> Codes:
        """Return row numbers, in a row for each condition and a column for each unit that all of them have.

        The layout must have one level of units.
        """
        (unit,) = self.units.values()
        rows = np.full((len(conditions), int(unit.max()) + 1), -1)
        for position, condition in enumerate(conditions):
            own_rows = np.flatnonzero(self.condition == condition)
            rows[position, unit[own_rows]] = own_rows
        is_in_all = (rows >= 0).all(axis=0)
        return np.asarray(rows[:, is_in_all])


class SimulatedTable(NamedTuple):
    """One draw. Tables with the same rows share one `layout` object, so that their design is found once."""

    layout: RowLayout
    columns: SimulatedColumns
    rollouts: int = 1
    """How many real rows each of its rows averages."""


DrawTable = Callable[[np.random.Generator, Shifts], SimulatedTable]


class TableSource(Protocol):
    """A model from which one phase's tables are drawn."""

    origin: str
    """What the model is, in a few words for the user."""
    conditions: list[TypedLabels]
    units: list[str]
    """The cluster columns, outermost first. It is empty when the rows themselves are the units."""
    rollouts: int
    """How many real rows one unit has in one condition."""

    def starting_values(self, leaf: Estimate, arms: Sequence[list[int]]) -> list[float]:
        """Return a number for each arm, whose contrast is the estimate before any condition is shifted."""

    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        """Return a typical layout with so many units a condition at each level, and a way to draw a table."""


class GroupArms(NamedTuple):
    """One group of an estimate."""

    labels: TypedLabels
    arms: list[list[int]]
    """The conditions in each arm, as indexes. An estimate that compares nothing has one arm."""


def groups_of(
    leaf: Estimate, conditions: Sequence[TypedLabels], listed: list[TypedLabels] | None
) -> list[GroupArms]:
    """Return an estimate's groups: those that the plan lists, or else those that the conditions have.

    Raises UsageError if some arm has no condition.
    """
    groups = []
    for labels in listed or _groups_present(leaf, conditions) or [{}]:
        in_group = {column: [label] for column, label in labels.items()}
        arms = [_conditions_matching(leaf, conditions, {**arm, **in_group}) for arm in leaf.arms()]
        groups.append(GroupArms(labels, arms))
    return groups


def _groups_present(leaf: Estimate, conditions: Sequence[TypedLabels]) -> list[TypedLabels]:
    groups: dict[tuple[Label, ...], TypedLabels] = {}
    for condition in conditions:
        if leaf.admits(condition):
            labels = {column: condition[column] for column in leaf.by}
            groups.setdefault(tuple(labels.values()), labels)
    return list(groups.values())


def _conditions_matching(leaf: Estimate, conditions: Sequence[TypedLabels], arm: Filter) -> list[int]:
    indexes = []
    for index, condition in enumerate(conditions):
        if all(condition[column] in labels for column, labels in arm.items()):
            indexes.append(index)
    if not indexes:
        wanted = ", ".join(f"{column}={' or '.join(map(label_text, arm[column]))}" for column in arm)
        raise UsageError(f"There are no rows of {leaf.source} with {wanted} to simulate from.")
    return indexes


def grid_layout(shape: Sequence[int], units: Sequence[str], unit_sets: Sequence[Codes]) -> RowLayout:
    """Return the layout of an array shaped (conditions, *shape), flattened.

    `unit_sets` has a number for each condition at each level. Conditions with the same number share their
    units of that level, and others have units of their own.
    """
    condition_count = len(unit_sets[0])
    condition, *positions = np.indices((condition_count, *shape)).reshape(len(shape) + 1, -1)
    codes = {}
    for level, name in enumerate(units):
        codes[name] = positions[level] + unit_sets[level][condition] * shape[level]
    return RowLayout(condition, codes)


def component_shapes(shape: Sequence[int]) -> list[Sequence[int]]:
    """Return the shape of each random component: of units, or else of runs, of items and of the residual."""
    if len(shape) == 1:
        return [shape]
    runs, items = shape
    return [(runs, 1), (1, items), shape]
