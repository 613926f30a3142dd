"""How far each condition's mean is moved, so that the estimates have their assumed true values.

A pilot's conditions start at their observed means. Those of a stated source start at 0, so there
the shift is the mean itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from prereg.analyses import contrasts
from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import Floats
from prereg.analyses.statistics import statistic_of
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, Scenario, estimates_named, key_for
from prereg.power.sources.constraints import Constraint, contrast_weights, solve_shifts
from prereg.power.sources.layout import GroupArms, Shifts, TableSource
from prereg.power.sources.leaves import Leaves, leaves_on, measured_columns, shifted_column
from prereg.power.sources.pilot import PilotSource
from prereg.power.sources.resampled import ResampledPilot
from prereg.power.sources.score_ranges import stated_ranges
from prereg.words import figure

_RANGE_TOLERANCE = 1e-6


def can_be_set(leaf: Estimate) -> bool:
    """Return whether a statistic moves with its arms' shifts, so that they can give it any value."""
    statistic = statistic_of(leaf)
    return statistic.is_location or statistic.is_slope


class ConditionShifts:
    """One phase's shifts, for each measured column, with and without the effect.

    Creating one raises UsageError if the assumed values contradict each other, or put a mean out of range.
    """

    def __init__(
        self,
        source: TableSource,
        leaves: Leaves,
        groups: Mapping[str, list[GroupArms]],
        tested: Collection[str],
        assumptions: Assumptions,
    ) -> None:
        self._source = source
        self._leaves = leaves
        self._groups = groups
        self._assumptions = assumptions
        self._ranges = stated_ranges(leaves)
        self.slopes = {}
        """Each slope's copy of its outcome, with the outcome and the predictor that it is made from."""
        for leaf in leaves.values():
            if statistic_of(leaf).is_slope:
                self.slopes[str(shifted_column(leaf))] = leaf.columns[:2]
        columns = [*measured_columns(leaves), *self.slopes]
        effect = {column: self._with_effect(column) for column in columns}
        null = {column: self._without_effect(column, effect[column], tested) for column in columns}
        self._shifts = {Scenario.EFFECT: effect, Scenario.NULL: null}
        self.exchangeable = {column: self._exchangeable_sets(column) for column in columns}
        """For each column, the sets of conditions among which the null deals a unit's values at random."""
        for name, leaf in leaves.items():
            if statistic_of(leaf).is_mean and leaf.columns[0] in self._ranges:
                self._require_means_in_range(name, leaf)

    def for_drawing(self, scenario: Scenario) -> Shifts:
        """Return the shifts to draw tables with. Conditions that will be exchanged move together."""
        if scenario is Scenario.EFFECT:
            return self._shifts[scenario]
        pooled = {column: shifts.copy() for column, shifts in self._shifts[scenario].items()}
        for column, condition_sets in self.exchangeable.items():
            for conditions in condition_sets:
                pooled[column][conditions] = pooled[column][conditions].mean()
        return pooled

    def true_value(self, name: str, group: GroupArms, scenario: Scenario) -> float | None:
        """Return one group's estimate with endless data, or None if the conditions' means do not fix it."""
        leaf = self._leaves[name]
        column = shifted_column(leaf)
        if column is None or not can_be_set(leaf):
            return None
        shifts = self._shifts[scenario][column]
        starts = self._source.starting_values(leaf, group.arms)
        means = [start + shifts[arm].mean() for start, arm in zip(starts, group.arms, strict=True)]
        with np.errstate(all="ignore"):
            value = float(contrasts.contrast(leaf, means))
        # Solving for the shifts leaves errors far above those that a rule forgives, so they are rounded off.
        largest_shift = np.abs(self._shifts[Scenario.EFFECT][column]).max()
        if leaf.contrast != "ratio" and abs(value) < 1e-7 * largest_shift:
            return 0.0
        return float(f"{value:.7g}") if np.isfinite(value) else None

    def is_removed_by_null(self, leaf: Estimate) -> bool:
        """Return whether the tables without the effect have none in this estimate."""
        return can_be_set(leaf) or self._default_null(leaf, is_tested=True) is not None

    def _groups_on(self, column: str) -> Iterator[tuple[str, Estimate, GroupArms]]:
        """Yield each group of each estimate that measures only this column, after its name and estimate."""
        for name, leaf in leaves_on(self._leaves, column).items():
            for group in self._groups[name]:
                yield name, leaf, group

    def _with_effect(self, column: str) -> Floats:
        effects = self._assumptions.effect
        baselines = self._assumptions.baseline
        constraints = []
        stated_levels = []
        for name, leaf, group in self._groups_on(column):
            if key := key_for(effects, name, group.labels):
                constraints.append(self._value_constraint(f"--effect {key}", leaf, group, effects[key]))
                if not leaf.compare:
                    stated_levels.append(effects[key])
            if key := key_for(baselines, name, group.labels):
                constraints.append(
                    self._baseline_constraint(f"--baseline {key}", leaf, group, baselines[key])
                )
                stated_levels.append(baselines[key])
        start = np.full(len(self._source.conditions), self._common_start(column, stated_levels))
        return self._solve(column, start, constraints)

    def _common_start(self, column: str, stated_levels: list[float]) -> float:
        """Return the shift of a condition that no assumption speaks of."""
        if isinstance(self._source, PilotSource):
            return 0.0
        if stated_levels:
            return float(np.mean(stated_levels))
        for name, leaf in leaves_on(self._leaves, column).items():
            if column in self._ranges or leaf.contrast == "ratio":
                option = "baseline" if leaf.compare else "effect"
                raise UsageError(f"{name} depends on the level of {column}. Give --{option} {name}=NUMBER.")
        return 0.0

    def _without_effect(self, column: str, with_effect: Floats, tested: Collection[str]) -> Floats:
        nulls = self._assumptions.null
        constraints: list[Constraint] = []
        defaults: list[Constraint] = []
        for name, leaf, group in self._groups_on(column):
            key = key_for(nulls, name, group.labels)
            value = nulls[key] if key else self._default_null(leaf, is_tested=name in tested)
            if value is not None:
                constraint = self._value_constraint(f"--null {key or name}={value:g}", leaf, group, value)
                (constraints if key else defaults).append(constraint)
        # No shift takes both a pilot's mean and its median to 0, so only the first on the same arms holds.
        for default in defaults:
            if not any(np.array_equal(default.weights, other.weights) for other in constraints):
                constraints.append(default)
        return self._solve(column, with_effect, constraints)

    def _default_null(self, leaf: Estimate, *, is_tested: bool) -> float | None:
        """Return an estimate's value without the effect, if the user states none.

        None leaves it as it is: a drop rate or a correlation has no value that means "no effect".
        """
        statistic = statistic_of(leaf)
        if leaf.compare:
            # Equal means leave no effect in a comparison of scores, such as Cohen's d. Labels have no shift.
            if not can_be_set(leaf) and not (statistic.compares_arms and statistic.allows_averaging):
                return None
            return 1.0 if leaf.contrast == "ratio" else 0.0
        if not is_tested or not can_be_set(leaf):
            return None
        bounds = self._ranges.get(str(shifted_column(leaf)))
        if bounds and not bounds.least < statistic.null() < bounds.most:
            return None
        return statistic.null()

    def _value_constraint(self, option: str, leaf: Estimate, group: GroupArms, value: float) -> Constraint:
        """Return the constraint that a group's true estimate is `value`."""
        coefficients: tuple[float, ...]
        if leaf.contrast == "ratio":
            # A ratio is r when its first arm less r times its second is 0.
            coefficients = (1.0, -value)
            total = 0.0
        else:
            coefficients = leaf.signs()
            total = value
        starts = self._source.starting_values(leaf, group.arms)
        weights = contrast_weights(len(self._source.conditions), group.arms, coefficients)
        return Constraint(option, weights, total - float(np.dot(coefficients, starts)))

    def _baseline_constraint(self, option: str, leaf: Estimate, group: GroupArms, level: float) -> Constraint:
        """Return the constraint that a group's last arm has the true value `level`."""
        reference = group.arms[-1]
        weights = contrast_weights(len(self._source.conditions), [reference], [1])
        return Constraint(option, weights, level - self._source.starting_values(leaf, group.arms)[-1])

    def _solve(self, column: str, start: Floats, constraints: list[Constraint]) -> Floats:
        reference_conditions = []
        for _, leaf, group in self._groups_on(column):
            if leaf.compare:
                reference_conditions += group.arms[-1]
        return solve_shifts(start, constraints, reference_conditions)

    def _exchangeable_sets(self, column: str) -> list[list[int]]:
        """Return the sets of conditions that `improved` compares, joined wherever they overlap.

        Equal means do not make gains as likely as losses if a pilot is skewed, and a shift breaks its ties.
        Dealing each unit's values at random among these conditions does the one and avoids the other.
        """
        has_stated_null = not estimates_named(self._assumptions.null).isdisjoint(
            leaves_on(self._leaves, column)
        )
        if has_stated_null or not isinstance(self._source, ResampledPilot):
            return []
        condition_sets: list[set[int]] = []
        for _, leaf, group in self._groups_on(column):
            if statistic_of(leaf).needs_pairs and not can_be_set(leaf):
                for pair in zip(*group.arms, strict=False):
                    condition_sets = _merge_into(condition_sets, set(pair))
        return list(map(sorted, condition_sets))

    def _require_means_in_range(self, name: str, leaf: Estimate) -> None:
        bounds = self._ranges[leaf.columns[0]]
        for scenario in Scenario:
            for condition, shift in enumerate(self._shifts[scenario][leaf.columns[0]]):
                mean = self._source.starting_values(leaf, [[condition]])[0] + shift
                if not -_RANGE_TOLERANCE <= bounds.share_of(mean) <= 1 + _RANGE_TOLERANCE:
                    fault = f"{figure(mean)}, outside {bounds.least:g} to {bounds.most:g}"
                    raise UsageError(f"These effects give an arm of {name} a {leaf.statistic} of {fault}.")


def _merge_into(disjoint_sets: list[set[int]], new: set[int]) -> list[set[int]]:
    """Return the sets with one more, which absorbs each that it overlaps."""
    untouched = []
    merged = set(new)
    for members in disjoint_sets:
        if members.isdisjoint(new):
            untouched.append(members)
        else:
            merged |= members
    return [*untouched, merged]
