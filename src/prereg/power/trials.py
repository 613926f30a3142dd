"""Simulated studies: tables go through the real inference, and their estimates through the real verdicts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.from_tables import compute_across
from prereg.analyses.rules.claims import term_of
from prereg.analyses.rules.syntax import comparisons, parse
from prereg.audit.view import View
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, cannot_simulate, needed_estimates, split_key
from prereg.power.phase import SimulatedPhase
from prereg.power.sources.layout import Columns, Reader, rows_by_unit
from prereg.registry.checks.findings import facts_of, placed_rules
from prereg.registry.checks.resolution import attributes_in
from prereg.registry.graph import Graph, Node
from prereg.registry.plan import Cell, Plan

Values = dict[str, list[Value]]
Shapes = Mapping[str, tuple[int, ...]]

_IN_A_TAIL = 25
_MOST_ROWS = 5_000_000


class Imagined(View):
    """The verdicts of a study that gave these estimates, and in which nobody overrode anything."""

    def __init__(self, graph: Graph, values: Values, past_gates: bool = False) -> None:
        super().__init__(cast(Any, None), graph, cast(Any, None))  # each use of the ledger is replaced below
        self._values, self._past_gates = values, past_gates

    def overrides(self, gate: str) -> list[Cell]:
        return [{}] if self._past_gates else []

    def withheld(self, decision: Node) -> list[Cell]:
        return []

    def _has_finished(self, phase: str) -> bool:
        return True

    def is_stopped(self) -> bool:
        return False

    def _measured(self, name: str) -> list[Value] | None:
        return self._values.get(name)


class Simulation:
    def __init__(self, graph: Graph, given: Assumptions) -> None:
        self.graph, self.given = graph, given
        self.notes: list[str] = []
        # An anchor decides whether a run starts. It enters a verdict only through a fraction of it.
        thresholds = {
            name: replace(item, anchor=None) if item.fraction is None else item
            for name, item in graph.plan.thresholds.items()
        }
        self.deciding = Graph(replace(graph.plan, thresholds=thresholds))
        needed, read = needed_estimates(graph), _attributes_read(graph)
        named = [split_key(key)[0] for _, key in given.keyed()]
        described = {*given.pilot, *(graph.plan.estimates[name].source for name in named)}
        sources = {leaf.source: None for estimate in needed.values() for leaf in estimate.leaves()}
        self.skipped = [source for source in sources if source not in described]
        self.estimates = {
            name: self._lightened(name, estimate, read.get(name, set()))
            for name, estimate in needed.items()
            if all(leaf.source in described for leaf in estimate.leaves())
        }
        self.phases = {
            phase: SimulatedPhase(graph.plan, phase, leaves, read, given, self.notes)
            for phase, leaves in self._leaves(named).items()
        }
        self.shapes: Shapes = {name: phase.shape for name, phase in self.phases.items()}

    def _leaves(self, named: Sequence[str]) -> dict[str, dict[str, Estimate]]:
        """By phase: what rules read, what that is computed from, and what an option names."""
        parts = [part for estimate in self.estimates.values() if estimate.parts for part in estimate.columns]
        found: dict[str, dict[str, Estimate]] = {}
        for name, estimate in self.graph.plan.estimates.items():
            if not estimate.parts and name in (*self.estimates, *parts, *named):
                leaf = self.estimates.get(name) or self._lightened(name, estimate, set())
                found.setdefault(estimate.source, {})[name] = leaf
        return found

    def _lightened(self, name: str, estimate: Estimate, attributes: set[str]) -> Estimate:
        """The same estimate, less the work that no rule would see."""
        if estimate.versus:
            advice = "Give a copy of the plan one estimate for each"
            raise cannot_simulate(name, f"it has several contrasts. {advice}")
        if estimate.parts and estimate.function:
            raise cannot_simulate(name, "it is a custom statistic. Leave it out of a copy of the plan")
        if not attributes:
            return replace(estimate, interval="none", seed=None)
        if not attributes & {"p", "p_adjusted"}:
            estimate = replace(estimate, test=None)
        resamples = _enough_resamples(self.graph.plan, name)
        if estimate.seed is not None and resamples < estimate.resamples:
            fewer = f"{resamples:,} of its {estimate.resamples:,} resamples"
            self.notes.append(f"{name} is simulated with {fewer}.")
        return replace(estimate, resamples=resamples)

    def reads(self, node: Node) -> list[str]:
        return self.deciding.estimates_read(node)

    def can_decide(self, node: Node) -> bool:
        return all(name in self.estimates for name in self.reads(node))

    def phases_read(self, names: Sequence[str]) -> list[str]:
        sources = {leaf.source for name in names for leaf in self.estimates[name].leaves()}
        return [name for name in self.phases if name in sources]

    def truths(self, scenario: str) -> Values:
        """What each estimate would be with endless data, where its cells' means fix that."""
        values: Values = {}
        for phase in self.phases.values():
            moved = phase.effect if scenario == "effect" else phase.null
            for name, groups in phase.arms.items():
                values[name] = [_exact(group, phase.true_value(name, arms, moved)) for group, arms in groups]
        # An estimate across groups gains no groups as the study grows, so its interval does not close.
        return values | {
            name: [compute_across(estimate, [values[part] for part in estimate.columns])]
            for name, estimate in self.estimates.items()
            if estimate.parts
        }


def _attributes_read(graph: Graph) -> dict[str, set[str]]:
    """The bounds and p-values that rules read of each estimate, directly or through a correction."""
    read: dict[str, set[str]] = {}
    for _, rule in placed_rules(graph.plan):
        for name, attribute in attributes_in(parse(rule)):
            family = graph.plan.estimates[name].family if attribute == "p_adjusted" else []
            for member in (name, *family):
                read.setdefault(member, set()).add(attribute)
    return read


def _enough_resamples(plan: Plan, name: str) -> int:
    """Enough that a tail which a rule turns on holds `_IN_A_TAIL` of them, and no more than the plan's."""
    estimate, facts = plan.estimates[name], facts_of(plan)
    family = estimate.family or [name]
    tests = sum(
        facts.group_counts.get(member, math.inf) if plan.estimates[member].by else 1 for member in family
    )
    divisors = {(name, "p"): 1, **{(member, "p_adjusted"): tests for member in family}}
    levels = [1 - estimate.level]
    for node in (node for _, rule in placed_rules(plan) for node in comparisons(rule)):
        for divisor in (divisors[read] for read in attributes_in(node) if read in divisors):
            sides = [term_of(side, facts) for side in (node.left, *node.comparators)]
            levels.append(min((side for side in sides if isinstance(side, float)), default=0.0) / divisor)
    return round(min(estimate.resamples, 2 * _IN_A_TAIL / max(min(levels), 1e-12)))


def _exact(group: dict[str, Any], value: float | None) -> Value:
    """Its p-value is left unknown: only a simulation tells how a test behaves."""
    return Value(group=group, value=value, low=value, high=value, n=10**9)


class Trials:
    """Studies of one size. Trial number k has the same random numbers with and without the effect."""

    def __init__(self, simulation: Simulation, shapes: Shapes, names: Sequence[str]) -> None:
        self.simulation = simulation
        self.across = {name: simulation.estimates[name] for name in names if simulation.estimates[name].parts}
        wanted = {*names, *(part for estimate in self.across.values() for part in estimate.columns)}
        self.draws, self.readers, self.exchanged, self.rows = {}, {}, {}, 0
        for source in simulation.phases_read(names):
            phase = simulation.phases[source]
            if (rows := len(phase.source.cells) * np.prod(shapes[source], dtype=float)) > _MOST_ROWS:
                size = f"{rows:,.0f} units in all its arms"
                raise UsageError(f"{source} would have {size}; {_MOST_ROWS:,} is the most.")
            layout, self.draws[source] = phase.source.sampler(shapes[source])
            self.rows += len(layout.cell)
            self.exchanged[source] = [
                (column, rows_by_unit(layout, cells))
                for column, sets in phase.exchanged.items()
                for cells in sets
            ]
            for name in (name for name in phase.leaves if name in wanted):
                leaf = phase.leaves[name]
                self.readers[name] = [Reader(leaf, group, arms, layout) for group, arms in phase.arms[name]]

    def values(self, scenario: str, trial: int) -> Values:
        simulation = self.simulation
        tables: dict[str, Columns] = {}
        for source, draw in self.draws.items():
            rng = np.random.default_rng([simulation.given.seed, trial, *source.encode()])
            tables[source] = draw(rng, simulation.phases[source].moved(scenario))
            for column, rows in self.exchanged[source] if scenario == "null" else ():
                tables[source][column][rows] = rng.permuted(tables[source][column][rows], axis=0)
        values = {
            name: [reader.value(tables[reader.leaf.source], trial) for reader in readers]
            for name, readers in self.readers.items()
        }
        for name, estimate in self.across.items():
            parts = [values[part] for part in estimate.columns]
            values[name] = [compute_across(replace(estimate, seed=trial), parts)]
        return values
