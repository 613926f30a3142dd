"""One phase as it is simulated: its source, its size, and its cells' means with and without the effect."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from prereg.analyses import contrasts as points
from prereg.analyses.estimate import MEANS, Estimate
from prereg.analyses.estimation.observations import CATEGORICAL
from prereg.analyses.inference.design import Floats
from prereg.analyses.options import QUANTILES
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, cannot_simulate, key_for, split_key
from prereg.power.sources import effects as power_effects
from prereg.power.sources import pilot as power_pilot
from prereg.power.sources.choice import (
    Leaves,
    label_columns,
    leaves_on,
    measured_columns,
    read_pilot,
    stated_source,
)
from prereg.power.sources.effects import Demand
from prereg.power.sources.layout import Source, arms_of
from prereg.registry.checks.sizes import listed_labels, planned_rows
from prereg.registry.plan import Plan
from prereg.words import figure, listing

_SMALL_PILOT = 20
_LOCATIONS = (*MEANS, *QUANTILES)
"""Statistics that move with their arms' means, so that they can be set to a value."""


class SimulatedPhase:
    def __init__(
        self,
        plan: Plan,
        name: str,
        leaves: Leaves,
        tested: Collection[str],
        given: Assumptions,
        notes: list[str],
    ) -> None:
        """`tested` are the estimates whose interval or p-value some rule reads."""
        self.plan, self.name, self.leaves, self.given = plan, name, leaves, given
        self.units = _units(plan, name, leaves)
        self.rollouts, self.piloted = given.rollouts, [0, 0]
        if name in given.pilot:
            self.source = self._pilot(notes)
        else:
            self.source = stated_source(plan, name, leaves, self.units, given)
        cells = self.source.cells
        self.arms = {key: list(arms_of(leaf, cells, plan.groups(leaf))) for key, leaf in leaves.items()}
        self._check_fit()
        self.shape = tuple(self._size(level) for level in range(len(self.units) or 1))
        columns = measured_columns(leaves)
        self.effect = {column: self._with_effect(column) for column in columns}
        self.null = {column: self._without_effect(column, tested) for column in columns}
        self.exchanged = {column: self._exchanged(column) for column in columns}
        self._check_rates()
        rates = [key for key, leaf in leaves.items() if leaf.statistic == "rate"]
        has_spread = name in given.pilot or any(split_key(key)[0] in rates for key in given.sd)
        if rates and not has_spread and (self.rollouts > 1 or len(self.units) > 1):
            assumed = "every unit has the same true rate, which flatters power"
            notes.append(f"Without --sd {rates[0]}=..., {assumed}.")

    def counts(self) -> dict[str, int]:
        """The units in one cell, by the name of each level."""
        return dict(zip(self.units or ["rows"], self.shape, strict=True))

    def _pilot(self, notes: list[str]) -> Source:
        phase, shown = self.plan.phases[self.name], self.given.pilot[self.name]
        rows = read_pilot(phase, self.leaves, self.units, shown, notes)
        answers = [column for column in rows.columns if phase.types()[column] == "boolean"]
        ranked = measured_columns(self.leaves, "improved", "spearman", *CATEGORICAL, *QUANTILES)
        ranked += [leaf.columns[0] for leaf in self.leaves.values() if leaf.test == "wilcoxon"]
        rates = [*measured_columns(self.leaves, "rate"), *answers]
        pilot = power_pilot.source_of(rows, rates, answers, ranked)
        for name, leaf in self.leaves.items():
            if isinstance(pilot, power_pilot.Fitted) and leaf.statistic in CATEGORICAL:
                raise cannot_simulate(name, "categories over crossed units have no normal fit")
            is_of_runs = leaf.statistic in MEANS and (leaf.cluster or pilot.units)[:1] == pilot.units
            if pilot.units != self.units and not is_of_runs:
                raise cannot_simulate(name, "of nested units, only means by the outer one can be")
        self.units, self.piloted, self.rollouts = pilot.units, pilot.shape, pilot.rollouts
        if (units := pilot.shape[0]) < _SMALL_PILOT:
            notes.append(f"{shown} has only {units} units an arm, so its spread is itself uncertain.")
        return pilot

    def _check_fit(self) -> None:
        for name, leaf in self.leaves.items():
            reads_rows = leaf.cluster == [] or (leaf.cluster is None and leaf.statistic not in MEANS)
            if self.rollouts > 1 and self.units and (reads_rows or leaf.statistic in CATEGORICAL):
                raise cannot_simulate(name, "it reads single rows, and a unit here has several")
        for option, key in self.given.keyed():
            name, labels = split_key(key)
            if name not in self.leaves:
                continue
            if labels and not any(key_for([key], name, group) for group, _ in self.arms[name]):
                fault = f"{name} has no such group."
            elif option == "sd" and self.name in self.given.pilot:
                fault = f"the pilot of {self.name} gives the spread. Drop one of the two."
            elif self.leaves[name].statistic not in _LOCATIONS:
                fault = "only a mean, rate or quantile can be set. Set one on its column."
            else:
                continue
            raise UsageError(f"--{option} {key}: {fault}")

    def _size(self, level: int) -> int:
        """Units in one cell: as asked, or as planned, or as in the pilot."""
        unit = (self.units or ["rows"])[level]
        asked = [self.given.n.get(key) for key in ((unit, self.name, "") if level == 0 else (unit,))]
        if size := next(filter(None, asked), None) or self._planned(level) or self.piloted[level]:
            return size
        advice = f"Give --n {unit}=NUMBER."
        raise UsageError(f"The plan does not say how many {unit} units {self.name} has. {advice}")

    def _planned(self, level: int) -> int | None:
        phase = self.plan.phases[self.name]
        listed = listed_labels(phase)
        if self.units and self.units[level] in listed:
            return len(listed[self.units[level]])
        others = [unit for at, unit in enumerate(self.units) if at != level]
        rows = planned_rows(phase, {}, [*label_columns(self.leaves), *others])
        if rows is None or any(unit not in listed for unit in others):
            return None
        # Those rows are shared out among the labels that they were not counted by.
        counted = (phase.expect.cells or listed) if phase.expect.rows_per_cell else {}
        ways = len({tuple(cell[key] for key in cell if key not in counted) for cell in self.source.cells})
        for unit in others:
            ways *= 1 if unit in counted else len(listed[unit])
        return rows // (ways * self.rollouts)

    def _on(self, column: str) -> dict[str, Estimate]:
        return leaves_on(self.leaves, column)

    def _demand(self, option: str, leaf: Estimate, arms: list[list[int]], effect: float) -> Demand:
        starts = [self.source.start(leaf, arm) for arm in arms]
        return power_effects.effect_demand(option, leaf, len(self.source.cells), arms, starts, effect)

    def _moves(self, column: str, start: Floats, demands: list[Demand]) -> Floats:
        compared = [name for name, leaf in self._on(column).items() if leaf.compare]
        references = [cell for name in compared for _, arms in self.arms[name] for cell in arms[-1]]
        return power_effects.moves(start, demands, references)

    def _with_effect(self, column: str) -> Floats:
        cells, demands, levels = len(self.source.cells), [], []
        for name, leaf in self._on(column).items():
            for group, arms in self.arms[name]:
                if key := key_for(self.given.effect, name, group):
                    demands.append(self._demand(f"--effect {key}", leaf, arms, self.given.effect[key]))
                    levels += [] if leaf.compare else [self.given.effect[key]]
                if key := key_for(self.given.baseline, name, group):
                    amount = self.given.baseline[key] - self.source.start(leaf, arms[-1])
                    weights = power_effects.weights(cells, arms[-1:], [1])
                    demands.append(Demand(f"--baseline {key}", weights, amount))
                    levels.append(self.given.baseline[key])
        if self.name in self.given.pilot:
            return self._moves(column, np.zeros(cells), demands)
        for name, leaf in self._on(column).items():
            if not levels and (leaf.statistic == "rate" or leaf.contrast == "ratio"):
                option = "baseline" if leaf.compare else "effect"
                raise UsageError(f"{name} depends on the level of {column}. Give --{option} {name}=NUMBER.")
        return self._moves(column, np.full(cells, np.mean(levels or [0.0])), demands)

    def _without_effect(self, column: str, tested: Collection[str]) -> Floats:
        demands = []
        for name, leaf in self._on(column).items():
            for group, arms in self.arms[name]:
                key = key_for(self.given.null, name, group)
                if (value := self.given.null[key] if key else _no_effect(leaf, name in tested)) is not None:
                    demands.append(self._demand(f"--null {key or name}={value:g}", leaf, arms, value))
        return self._moves(column, self.effect[column], demands)

    def _exchanged(self, column: str) -> list[list[int]]:
        """The sets of cells among which each unit's values are dealt at random, without the effect.

        Equal means do not make gains as likely as losses if a pilot is skewed, and a shift breaks its ties.
        """
        leaves, sets = self._on(column), list[set[int]]()
        is_stated = any(split_key(key)[0] in leaves for key in self.given.null)
        if is_stated or not isinstance(self.source, power_pilot.Resampled):
            return []
        for name in (name for name, leaf in leaves.items() if leaf.statistic == "improved"):
            for pair in (pair for _, arms in self.arms[name] for pair in zip(*arms, strict=False)):
                linked = set(pair).union(*(cells for cells in sets if cells & set(pair)))
                sets = [*(cells for cells in sets if not cells & linked), linked]
        return [sorted(cells) for cells in sets]

    def moved(self, scenario: str) -> dict[str, Floats]:
        """How far to move each cell as it is drawn. Cells that will be exchanged move together."""
        if scenario == "effect":
            return self.effect
        found = {column: moves.copy() for column, moves in self.null.items()}
        for column, sets in self.exchanged.items():
            for cells in sets:
                found[column][cells] = found[column][cells].mean()
        return found

    def _check_rates(self) -> None:
        for name, leaf in self.leaves.items():
            for moved in (self.effect, self.null) if leaf.statistic == "rate" else ():
                for cell, move in enumerate(moved[leaf.columns[0]]):
                    if not -1e-6 <= (rate := self.source.start(leaf, [cell]) + move) <= 1 + 1e-6:
                        fault = f"a rate of {figure(rate)}, outside 0 to 1"
                        raise UsageError(f"These effects give an arm of {name} {fault}.")

    def true_value(self, name: str, arms: list[list[int]], moved: Mapping[str, Floats]) -> float | None:
        """None for a statistic that the cells' means do not fix."""
        leaf = self.leaves[name]
        if leaf.statistic not in _LOCATIONS:
            return None
        means = [self.source.start(leaf, arm) + moved[leaf.columns[0]][arm].mean() for arm in arms]
        with np.errstate(all="ignore"):
            value = float(points.contrast(leaf, means))
        # Solving for the means leaves errors far above those that a rule forgives.
        if leaf.contrast != "ratio" and abs(value) < 1e-7 * np.abs(self.effect[leaf.columns[0]]).max():
            return 0.0
        return float(f"{value:.7g}") if np.isfinite(value) else None


def _no_effect(leaf: Estimate, is_tested: bool) -> float | None:
    """None leaves it as it is: a drop rate or a correlation has no value that means no effect."""
    if leaf.compare:
        is_moved = leaf.statistic in (*_LOCATIONS, "cohens_d", "improved")
        return float(leaf.contrast == "ratio") if is_moved else None
    has_null = leaf.statistic in _LOCATIONS and (leaf.statistic != "rate" or leaf.margin is not None)
    return leaf.null() if is_tested and has_null else None


def _units(plan: Plan, phase: str, leaves: Leaves) -> list[str]:
    """The cluster columns of all the phase's estimates, outermost first."""
    types = plan.phases[phase].types()
    for name, leaf in leaves.items():
        is_odd = leaf.statistic in ("count", "custom")
        if is_odd or any(types[column] == "text" for column in leaf.columns):
            what = f"a {leaf.statistic} statistic" if is_odd else "read from text"
            raise cannot_simulate(name, f"it is {what}. Leave it out of a copy of the plan")
    clusters = sorted((leaf.cluster or [] for leaf in leaves.values()), key=len, reverse=True)
    units = list(dict.fromkeys(unit for cluster in clusters for unit in cluster))
    if len(units) > 2:
        raise cannot_simulate(phase, f"its estimates have over two kinds of unit: {listing(units)}")
    if both := [unit for unit in units if unit in label_columns(leaves)]:
        raise cannot_simulate(phase, f"{both[0]} is a cluster, and also picks an estimate's rows")
    return units
