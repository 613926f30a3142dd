"""Simulated studies of one size: tables are drawn, and go through the real inference.

Guarantees: a trial's tables depend only on the seed, the trial's number, and each phase's name and size.
Trial number k therefore has the same random numbers with and without the effect.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.estimation.from_tables import compute_across
from prereg.analyses.inference.design import Codes, Design, joint_codes, shared_by, sums_by
from prereg.errors import UsageError
from prereg.power.assumptions import Scenario
from prereg.power.phase import SimulatedPhase
from prereg.power.simulation import Shapes, Simulation
from prereg.power.sources.layout import GroupArms, RowLayout, SimulatedColumns
from prereg.power.verdicts import EstimateValues

_MAX_ROWS = 5_000_000


class Trials:
    """Draws studies with the given shapes, and computes the named estimates of each."""

    def __init__(self, simulation: Simulation, shapes: Shapes, names: Sequence[str]) -> None:
        self._seed = simulation.assumptions.seed
        self._samplers: dict[str, _TableSampler] = {}
        self._estimators: dict[str, list[_GroupEstimator]] = {}
        self._across_groups = {
            name: simulation.estimates[name] for name in names if simulation.estimates[name].parts
        }
        wanted = simulation.with_their_parts(names)
        for phase in simulation.phases_read(names):
            sampler = _TableSampler(phase, shapes[phase.name])
            self._samplers[phase.name] = sampler
            for name, leaf in phase.leaves.items():
                if name in wanted:
                    groups = phase.groups[name]
                    self._estimators[name] = [
                        _GroupEstimator(leaf, group, sampler.layout) for group in groups
                    ]

    @property
    def rows(self) -> int:
        """The number of rows in all the tables of one study."""
        return sum(len(sampler.layout.condition) for sampler in self._samplers.values())

    def values(self, scenario: Scenario, number: int) -> EstimateValues:
        """Return the estimates of the study that has this number."""
        tables = {}
        for phase, sampler in self._samplers.items():
            rng = np.random.default_rng([self._seed, number, *phase.encode()])
            tables[phase] = sampler.draw(rng, scenario)
        values = {}
        for name, estimators in self._estimators.items():
            values[name] = [
                estimator.value(tables[estimator.leaf.source], number) for estimator in estimators
            ]
        for name, estimate in self._across_groups.items():
            parts = [values[part] for part in estimate.columns]
            values[name] = [compute_across(replace(estimate, seed=number), parts)]
        return values


class _TableSampler:
    """Draws one phase's tables at one size."""

    def __init__(self, phase: SimulatedPhase, shape: tuple[int, ...]) -> None:
        rows = len(phase.source.conditions) * np.prod(shape, dtype=float)
        if rows > _MAX_ROWS:
            size = f"{rows:,.0f} units in all its arms"
            raise UsageError(f"{phase.name} would have {size}; {_MAX_ROWS:,} is the most.")
        self.layout, self._draw_columns = phase.source.sampler(shape)
        self._shifts = {scenario: phase.shifts.for_drawing(scenario) for scenario in Scenario}
        self._rows_to_shuffle: list[tuple[str, Codes]] = []
        for column, condition_sets in phase.shifts.exchangeable.items():
            for conditions in condition_sets:
                self._rows_to_shuffle.append((column, self.layout.rows_by_unit(conditions)))

    def draw(self, rng: np.random.Generator, scenario: Scenario) -> SimulatedColumns:
        table = self._draw_columns(rng, self._shifts[scenario])
        if scenario is Scenario.NULL:
            for column, rows in self._rows_to_shuffle:
                table[column][rows] = rng.permuted(table[column][rows], axis=0)
        return table


class _GroupEstimator:
    """Computes one group of one estimate. Its design is found once, and serves every table of a layout."""

    def __init__(self, leaf: Estimate, group: GroupArms, layout: RowLayout) -> None:
        self.leaf = leaf
        self._labels = group.labels
        rows_by_arm = [np.flatnonzero(np.isin(layout.condition, conditions)) for conditions in group.arms]
        self._rows = np.concatenate(rows_by_arm)
        arm: Codes = np.repeat(np.arange(len(rows_by_arm)), list(map(len, rows_by_arm)))
        levels = [layout.units[name][self._rows] for name in leaf.cluster or () if name in layout.units]
        if not levels:
            levels = [np.arange(len(arm))]
        # An observation is one unit in one arm. It averages that unit's rows in all of the arm's conditions.
        self._observation = joint_codes(arm, *levels)
        self._rows_per_observation = np.bincount(self._observation)
        units = [shared_by(self._observation, codes) for codes in levels]
        self._design = Design(shared_by(self._observation, arm), units)

    def value(self, table: SimulatedColumns, seed: int) -> Value:
        """Return the group's value in one table. `seed` is for an estimate that resamples."""
        means = []
        for column in self.leaf.columns:
            means.append(sums_by(self._observation, table[column][self._rows]) / self._rows_per_observation)
        leaf = self.leaf if self.leaf.seed is None else replace(self.leaf, seed=seed)
        return replace(infer(leaf, self._design, means), group=self._labels)
