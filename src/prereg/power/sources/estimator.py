"""One group's estimate on a simulated table, from the same inference as a real table's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Codes, Design, Floats, joint_codes, shared_by, sums_by
from prereg.analyses.statistics import statistic_of
from prereg.power.sources.layout import GroupArms, RowLayout, SimulatedTable


class Portion(NamedTuple):
    """The first units of each condition, which are all that an early stage has."""

    level: str | None
    """The cluster column whose units are counted, or None for the rows."""
    share: float

    def rows_of(self, layout: RowLayout) -> NDArray[np.bool_]:
        """Return whether each row of a table is within it."""
        units = layout.units[self.level] if self.level else np.arange(len(layout.condition))
        is_within = np.zeros(len(units), dtype=bool)
        for condition in np.unique(layout.condition):
            own_rows = layout.condition == condition
            labels, ranks = np.unique(units[own_rows], return_inverse=True)
            is_within[own_rows] = ranks < round(self.share * len(labels))
        return is_within


class GroupEstimator:
    """Computes one group of one estimate. Its design is kept for as long as the tables have the same rows."""

    def __init__(self, leaf: Estimate, group: GroupArms, portion: Portion | None = None) -> None:
        self._portion = portion
        self.leaf = leaf
        self._group = group
        self._statistic = statistic_of(leaf)
        self._observations: _Observations | None = None

    def value(self, table: SimulatedTable, seed: int) -> Value:
        """Return the group's value in one table. `seed` is for an estimate that resamples."""
        if self._observations is None or self._observations.layout is not table.layout:
            rows_by_arm = self._usable_rows(table)
            if not all(map(len, rows_by_arm)):
                return Value(group=self._group.labels, note="an arm has no rows")
            self._observations = _Observations(self.leaf, table, rows_by_arm)
        columns = [self._observations.of(table.columns[column]) for column in self.leaf.columns]
        leaf = self.leaf if self.leaf.seed is None else replace(self.leaf, seed=seed)
        return replace(infer(leaf, self._observations.design, columns), group=self._group.labels)

    def _usable_rows(self, table: SimulatedTable) -> list[Codes]:
        """Return each arm's rows. A table with empty values has a layout of its own, so this is redone."""
        is_filled = {column: ~np.isnan(table.columns[column]) for column in self.leaf.columns}
        is_usable = np.sum(list(is_filled.values()), axis=0) >= self._statistic.fewest_values
        for column in is_filled.keys() - self._statistic.optional_columns():
            is_usable &= is_filled[column]
        if self._portion:
            is_usable &= self._portion.rows_of(table.layout)
        conditions = table.layout.condition
        return [np.flatnonzero(np.isin(conditions, arm) & is_usable) for arm in self._group.arms]


class _Observations:
    """Which of a table's rows make each observation: one row, or all that a unit has in an arm."""

    def __init__(self, leaf: Estimate, table: SimulatedTable, rows_by_arm: list[Codes]) -> None:
        self.layout = layout = table.layout
        self._rows = np.concatenate(rows_by_arm)
        arm: Codes = np.repeat(np.arange(len(rows_by_arm)), list(map(len, rows_by_arm)))
        each_row = np.arange(len(arm))
        levels = [layout.units[name][self._rows] for name in leaf.cluster or () if name in layout.units]
        statistic = statistic_of(leaf)
        self._observation = joint_codes(arm, *levels) if levels and statistic.averages_rows else each_row
        self._sizes = np.bincount(self._observation)
        units = [shared_by(self._observation, codes) for codes in levels or [each_row]]
        real_rows = self._sizes * table.rollouts
        self.design = Design(shared_by(self._observation, arm), units, real_rows, statistic.weighs_rows)

    def of(self, column: Floats) -> Floats:
        """Return each observation's value in a column."""
        return sums_by(self._observation, column[self._rows]) / self._sizes
