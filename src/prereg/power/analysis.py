"""How often a plan's gates pass and its outcomes are reached, by simulation."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from prereg.audit.verdicts.stages import StageReached
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, Scenario, check_assumptions
from prereg.power.results import Chance, Chances, PhaseSize, Power, TrueValue
from prereg.power.sample_size import needed_sizes
from prereg.power.simulation import Simulation, estimates_read_by_decisions
from prereg.power.stages import stage_power
from prereg.power.trials import Trials
from prereg.power.verdicts import SimulatedEvaluator
from prereg.registry.format.graph import GATES, HYPOTHESES, THRESHOLDS, Graph, Node
from prereg.registry.registration import read_plan

_VerdictCounts = dict[Node, Counter[str]]


class _Tally(NamedTuple):
    """What came of the simulated studies of one scenario."""

    verdicts: _VerdictCounts
    ends: list[StageReached]


def power(plan: str | os.PathLike[str], assumptions: Assumptions) -> Power:
    """Simulate the plan in a file. It needs no study, no scripts and no registered entry.

    Raises UsageError for assumptions that do not fit the plan, PlanError for a faulty plan,
    and TableError for a faulty pilot.
    """
    simulation = _set_up(plan, assumptions)
    trials = Trials(simulation, simulation.shapes, list(simulation.estimates))
    with_effect = _tally(simulation, trials, Scenario.EFFECT)
    without_effect = _tally(simulation, trials, Scenario.NULL)
    chances = _chances_by_section(simulation, with_effect.verdicts, without_effect.verdicts)
    return Power(
        title=simulation.graph.plan.title,
        simulations=assumptions.simulations,
        seed=assumptions.seed,
        target=assumptions.target,
        phases=_phase_sizes(simulation),
        not_simulated=simulation.skipped_phases,
        estimates=_true_values(simulation, trials),
        anchors=chances[THRESHOLDS],
        gates=chances[GATES],
        hypotheses=chances[HYPOTHESES],
        stages=stage_power(simulation.graph, with_effect.ends, without_effect.ends),
        notes=simulation.notes,
    )


def _set_up(file: str | os.PathLike[str], assumptions: Assumptions) -> Simulation:
    plan, _ = read_plan(Path(file), str(file))
    graph = Graph(plan)
    if not graph.decisions:
        raise UsageError(f"{file} has no gate or hypothesis, so there is nothing to simulate.")
    check_assumptions(plan, assumptions)
    simulation = Simulation(graph, assumptions)
    if not any(map(simulation.can_decide, graph.decisions)):
        raise UsageError(_advice_on_skipped_phase(simulation))
    return simulation


def _advice_on_skipped_phase(simulation: Simulation) -> str:
    """Return the options that would describe the first phase which a decision needs and nobody described."""
    estimates = simulation.graph.plan.estimates
    settable = []
    for name, estimate in estimates_read_by_decisions(simulation.decision_graph).items():
        settable += estimate.columns if estimate.parts else [name]
    name = next(name for name in settable if estimates[name].source in simulation.skipped_phases)
    phase = estimates[name].source
    return (
        f"Say what {phase} will be like: give a pilot with --pilot {phase}=FILE, or state it with "
        f"--effect {name}=NUMBER and --sd {name}=NUMBER (for a rate, --baseline {name}=NUMBER)."
    )


def _chances_by_section(
    simulation: Simulation, with_effect: _VerdictCounts, without_effect: _VerdictCounts
) -> dict[str, dict[str, Chances]]:
    """Return the chances of each anchored threshold, gate and hypothesis, by its section and name."""
    sections: dict[str, dict[str, Chances]] = {THRESHOLDS: {}, GATES: {}, HYPOTHESES: {}}
    for node in with_effect:
        that_came = sorted(with_effect[node] + without_effect[node])
        verdicts = list(dict.fromkeys(_usual_verdicts(simulation.graph, node) + that_came))
        chances = Chances(_shares(with_effect[node], verdicts), _shares(without_effect[node], verdicts))
        if node.section != THRESHOLDS and simulation.can_decide(node):
            chances.needed = needed_sizes(simulation, node)
        sections[node.section][node.name] = chances
    return sections


def _tally(simulation: Simulation, trials: Trials, scenario: Scenario) -> _Tally:
    counts: _VerdictCounts = defaultdict(Counter)
    ends = []
    for number in range(simulation.assumptions.simulations):
        end, values = trials.study(scenario, number)
        ends.append(end)
        for anchoring in SimulatedEvaluator(simulation.graph, values).anchorings:
            counts[Node(THRESHOLDS, anchoring.threshold)][anchoring.verdict] += 1
        evaluator = SimulatedEvaluator(simulation.decision_graph, values)
        for decision in simulation.graph.decisions:
            counts[decision][evaluator.verdict(decision).verdict] += 1
    return _Tally(counts, ends)


def _usual_verdicts(graph: Graph, node: Node) -> list[str]:
    """Return the verdicts that are listed even if they never came."""
    if node.section == HYPOTHESES:
        return [outcome for outcome, _ in graph.plan.hypotheses[node.name].outcomes]
    if node.section == GATES:
        return ["passed", "failed"]
    return ["within", "beyond"]


def _shares(counts: Counter[str], verdicts: list[str]) -> dict[str, Chance]:
    return {verdict: Chance.from_counts(counts[verdict], counts.total()) for verdict in verdicts}


def _phase_sizes(simulation: Simulation) -> dict[str, PhaseSize]:
    sizes = {}
    for name, phase in simulation.phases.items():
        units_an_arm = dict(zip(phase.levels, phase.shape, strict=True))
        sizes[name] = PhaseSize(phase.source.origin, units_an_arm, phase.source.rollouts)
    return sizes


def _true_values(simulation: Simulation, trials: Trials) -> dict[str, list[TrueValue]]:
    with_effect = simulation.true_values(Scenario.EFFECT)
    without_effect = simulation.true_values(Scenario.NULL)
    true_values: dict[str, list[TrueValue]] = {}
    # Only the real inference describes a design, so that is taken from one simulated study.
    for name, samples in trials.values(Scenario.EFFECT, 0).items():
        true_values[name] = []
        for sample, effect, null in zip(samples, with_effect[name], without_effect[name], strict=True):
            true_values[name].append(TrueValue(sample.group, effect.value, null.value, sample.design))
    return true_values
