"""Simulated studies of one size: tables are drawn, and go through the real inference.

Guarantees: a trial's tables depend only on the seed, the trial's number, and each phase's name and size.
Trial number k therefore has the same random numbers with and without the effect.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from prereg.analyses.corrections import at_family_level
from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_tables import compute_across
from prereg.analyses.inference.design import Codes
from prereg.analyses.statistics import statistic_of
from prereg.audit.verdicts.stages import StageReached
from prereg.errors import UsageError
from prereg.power.assumptions import Scenario
from prereg.power.phase import SimulatedPhase
from prereg.power.simulation import Shapes, Simulation
from prereg.power.sources.estimator import GroupEstimator, Portion
from prereg.power.sources.layout import GroupArms, SimulatedTable
from prereg.power.sources.leaves import shifted_column
from prereg.power.stages import portion_at, run_in_stages
from prereg.power.verdicts import EstimateValues
from prereg.registry.format.stages import Stages

_MAX_ROWS = 5_000_000


class Trials:
    """Draws studies with the given shapes, and computes the named estimates of each."""

    def __init__(self, simulation: Simulation, shapes: Shapes, names: Sequence[str]) -> None:
        self._seed = simulation.assumptions.seed
        self._samplers: dict[str, _TableSampler] = {}
        self._graph = simulation.decision_graph
        self._stages = self._graph.plan.stages()
        stages = range(1, self._stages.count + 1) if self._stages else [1]
        self._estimators: dict[int, dict[str, list[GroupEstimator]]] = {stage: {} for stage in stages}
        """The estimators by stage, and then by estimate."""
        self._across_groups = {
            name: simulation.estimates[name] for name in names if simulation.estimates[name].parts
        }
        wanted = simulation.with_their_parts(names)
        for phase in simulation.phases_read(names):
            sampler = _TableSampler(phase, shapes[phase.name])
            self._samplers[phase.name] = sampler
            own_estimates = [name for name in phase.leaves if name in wanted]
            for stage, estimators in self._estimators.items():
                for name in own_estimates:
                    estimators[name] = self._estimators_at(stage, phase, name)

    def _stages_of(self, estimate: Estimate) -> Stages | None:
        return self._stages if self._graph.plan.is_staged(estimate) else None

    def _estimators_at(self, stage: int, phase: SimulatedPhase, name: str) -> list[GroupEstimator]:
        leaf = phase.leaves[name]
        portion = None
        if stages := self._stages_of(leaf):
            portion = portion_at(stages, stage, name, leaf, phase.source.units)
            leaf = stages.at_level_of(leaf, stage)
        return _estimators(leaf, phase.groups[name], portion)

    @property
    def rows(self) -> int:
        """The number of rows in all the tables of one study."""
        return sum(len(sampler.layout.condition) for sampler in self._samplers.values())

    def values(self, scenario: Scenario, number: int) -> EstimateValues:
        """Return the final estimates of the study that has this number."""
        _, values = self.study(scenario, number)
        return values

    def study(self, scenario: Scenario, number: int) -> tuple[StageReached, EstimateValues]:
        """Return the stage at which the study that has this number ends, and its estimates there."""
        tables = {}
        for phase, sampler in self._samplers.items():
            rng = np.random.default_rng([self._seed, number, *phase.encode()])
            tables[phase] = sampler.draw(rng, scenario)
        return run_in_stages(self._graph, lambda stage: self._values_at(stage, tables, number))

    def _values_at(self, stage: int, tables: dict[str, SimulatedTable], number: int) -> EstimateValues:
        values = {}
        for name, estimators in self._estimators[stage].items():
            values[name] = [
                estimator.value(tables[estimator.leaf.source], number) for estimator in estimators
            ]
        for name, estimate in self._across_groups.items():
            if stages := self._stages_of(estimate):
                estimate = stages.at_level_of(estimate, stage)
            parts = [values[part] for part in estimate.columns]
            values[name] = [compute_across(replace(at_family_level(estimate, 1), seed=number), parts)]
        for name in values:
            if stages := self._stages_of(self._graph.plan.estimates[name]):
                values[name] = [stages.corrected(value, stage) for value in values[name]]
        return values


def _estimators(leaf: Estimate, groups: list[GroupArms], portion: Portion | None) -> list[GroupEstimator]:
    as_computed = at_family_level(leaf, len(groups))
    if statistic_of(leaf).is_slope:
        as_computed = replace(as_computed, columns=[str(shifted_column(leaf)), *leaf.columns[1:]])
    return [GroupEstimator(as_computed, group, portion) for group in groups]


class _TableSampler:
    """Draws one phase's tables at one size."""

    def __init__(self, phase: SimulatedPhase, shape: tuple[int, ...]) -> None:
        rows = len(phase.source.conditions) * np.prod(shape, dtype=float)
        if rows > _MAX_ROWS:
            size = f"{rows:,.0f} units in all its arms"
            raise UsageError(f"{phase.name} would have {size}; {_MAX_ROWS:,} is the most.")
        self.layout, self._draw_table = phase.source.sampler(shape)
        self._shifts = {scenario: phase.shifts.for_drawing(scenario) for scenario in Scenario}
        self._slopes = phase.shifts.slopes
        self._rows_to_shuffle: list[tuple[str, Codes]] = []
        for column, condition_sets in phase.shifts.exchangeable.items():
            for conditions in condition_sets:
                self._rows_to_shuffle.append((column, self.layout.rows_by_unit(conditions)))

    def draw(self, rng: np.random.Generator, scenario: Scenario) -> SimulatedTable:
        table = self._draw_table(rng, self._shifts[scenario])
        if scenario is Scenario.NULL:
            for column, rows in self._rows_to_shuffle:
                table.columns[column][rows] = rng.permuted(table.columns[column][rows], axis=0)
        for copy, (outcome, predictor) in self._slopes.items():
            steps = table.columns[predictor] - table.columns[predictor].mean()
            rises = self._shifts[scenario][copy][table.layout.condition]
            table.columns[copy] = table.columns[outcome] + rises * steps
        return table
