"""A plan made ready to simulate: which of its estimates and phases take part, and their true values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.from_tables import compute_across
from prereg.artifacts.columns import TypedLabels
from prereg.power.assumptions import Assumptions, Scenario, cannot_simulate, estimate_options
from prereg.power.phase import SimulatedPhase
from prereg.power.shortcuts import attributes_read, without_unseen_work
from prereg.power.verdicts import EstimateValues
from prereg.registry.format.graph import Graph, Node
from prereg.registry.format.plan import Plan

Shapes = Mapping[str, tuple[int, ...]]
"""For each phase, the number of units an arm at each level."""

_ENDLESS_UNITS = 10**9


class Simulation:
    """All that stays the same from one simulated study to the next, whatever its size.

    Creating one raises UsageError if the assumptions do not give a model for a phase that they describe.
    """

    def __init__(self, graph: Graph, assumptions: Assumptions) -> None:
        self.graph = graph
        self.assumptions = assumptions
        self.decision_graph = Graph(_without_checking_anchors(graph.plan))
        """The plan as gates and hypotheses see it."""
        self.notes: list[str] = []
        self.estimates: dict[str, Estimate] = {}
        """The estimates that rules read and that can be simulated, in the form in which they are."""
        self.skipped_phases: list[str] = []
        """The phases that rules read, but that no assumption describes."""
        self.phases: dict[str, SimulatedPhase] = {}

        attributes = attributes_read(graph.plan)
        named_in_options = {use.estimate for use in estimate_options(assumptions)}
        self._choose_estimates(named_in_options, attributes)
        for name, leaves in self._leaves_by_phase(named_in_options).items():
            self.phases[name] = SimulatedPhase(graph.plan, name, leaves, attributes.keys(), assumptions)
            self.notes += self.phases[name].notes
        for name, gate in graph.plan.gates.items():
            if gate.if_failed == "drop":
                self.notes.append(
                    f"A group that fails {name} is not dropped here, so pooled claims are untested."
                )
        self.shapes: Shapes = {name: phase.shape for name, phase in self.phases.items()}

    def _choose_estimates(self, named_in_options: set[str], attributes: Mapping[str, set[str]]) -> None:
        plan = self.graph.plan
        described_phases = {plan.estimates[name].source for name in named_in_options}
        described_phases.update(self.assumptions.pilot)
        for name, estimate in estimates_read_by_decisions(self.graph).items():
            undescribed = [leaf.source for leaf in estimate.leaves() if leaf.source not in described_phases]
            if undescribed:
                self.skipped_phases = list(dict.fromkeys(self.skipped_phases + undescribed))
            else:
                self.estimates[name] = self._as_simulated(name, attributes.get(name, ()))

    def _leaves_by_phase(self, named_in_options: set[str]) -> dict[str, dict[str, Estimate]]:
        """Return the estimates that shape each phase's tables.

        They are those that rules read, those that such estimates are computed from, and those that an
        option names.
        """
        wanted = named_in_options | self.with_their_parts(self.estimates)
        by_phase: dict[str, dict[str, Estimate]] = {}
        for name, estimate in self.graph.plan.estimates.items():
            if name in wanted and not estimate.parts:
                leaf = self.estimates.get(name) or self._as_simulated(name, ())
                by_phase.setdefault(estimate.source, {})[name] = leaf
        return by_phase

    def _as_simulated(self, name: str, attributes: Collection[str]) -> Estimate:
        """Return an estimate without the work that no rule would see, and note any resamples that it lost."""
        planned = self.graph.plan.estimates[name]
        if planned.versus:
            advice = "Give a copy of the plan one estimate for each"
            raise cannot_simulate(name, f"it has several contrasts. {advice}")
        if planned.parts and planned.function:
            raise cannot_simulate(name, "it is a custom statistic. Leave it out of a copy of the plan")
        simulated = without_unseen_work(self.graph.plan, name, attributes)
        if simulated.seed is not None and simulated.resamples < planned.resamples:
            fewer = f"{simulated.resamples:,} of its {planned.resamples:,} resamples"
            self.notes.append(f"{name} is simulated with {fewer}.")
        return simulated

    def with_their_parts(self, names: Collection[str]) -> set[str]:
        """Return these estimates, and those whose groups any of them is computed across."""
        with_parts = set(names)
        for name in names:
            if self.estimates[name].parts:
                with_parts.update(self.estimates[name].columns)
        return with_parts

    def estimates_read(self, decision: Node) -> list[str]:
        """Return the estimates that a gate's or hypothesis's verdict depends on."""
        return self.decision_graph.estimates_read(decision)

    def can_decide(self, decision: Node) -> bool:
        """Return whether every estimate that a gate or hypothesis reads is simulated."""
        return all(name in self.estimates for name in self.estimates_read(decision))

    def phases_read(self, names: Sequence[str]) -> list[SimulatedPhase]:
        """Return the phases whose tables these estimates read."""
        sources = set()
        for name in names:
            for leaf in self.estimates[name].leaves():
                sources.add(leaf.source)
        return [phase for phase in self.phases.values() if phase.name in sources]

    def true_values(self, scenario: Scenario) -> EstimateValues:
        """Return what each estimate would be with endless data. It is unknown unless the means fix it."""
        values: EstimateValues = {}
        for phase in self.phases.values():
            for name, groups in phase.groups.items():
                values[name] = [
                    _exact_value(group.labels, phase.shifts.true_value(name, group, scenario))
                    for group in groups
                ]
        # An estimate across groups gains no groups as the study grows, so its interval does not close.
        for name, estimate in self.estimates.items():
            if estimate.parts:
                values[name] = [compute_across(estimate, [values[part] for part in estimate.columns])]
        return values


def estimates_read_by_decisions(graph: Graph) -> dict[str, Estimate]:
    """Return the estimates that some gate or hypothesis reads, in the plan's order."""
    read = set()
    for decision in graph.decisions:
        read.update(graph.estimates_read(decision))
    return {name: estimate for name, estimate in graph.plan.estimates.items() if name in read}


def _without_checking_anchors(plan: Plan) -> Plan:
    """Drop the anchors that only decide whether a run starts. One enters a verdict only by a `fraction`."""
    thresholds = {}
    for name, threshold in plan.thresholds.items():
        thresholds[name] = replace(threshold, anchor=None) if threshold.fraction is None else threshold
    return replace(plan, thresholds=thresholds)


def _exact_value(group: TypedLabels, value: float | None) -> Value:
    """The p-value is left unknown, because only a simulation tells how a test behaves."""
    return Value(group=group, value=value, low=value, high=value, n=_ENDLESS_UNITS)
