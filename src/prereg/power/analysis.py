"""How often a plan's gates pass and its outcomes are reached, by simulation. Nothing here writes."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.columns import Label
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, check_assumptions, needed_estimates
from prereg.power.sample_size import Needed, needed_sizes, standard_error
from prereg.power.trials import Imagined, Simulation, Trials
from prereg.registry.graph import GATES, HYPOTHESES, THRESHOLDS, Graph, Node
from prereg.registry.registration import read_plan


class Chance(Struct):
    share: float
    error: float
    """The Monte Carlo standard error."""


class Chances(Struct):
    """How often each verdict came."""

    effect: dict[str, Chance]
    null: dict[str, Chance]
    needed: list[Needed] = []


class Truth(Struct):
    """What one group's estimate was simulated around. None where the arms' means do not fix it."""

    group: dict[str, Label]
    effect: float | None
    null: float | None
    design: str


class PhaseSize(Struct):
    origin: str
    n: dict[str, int]
    rollouts: int


class Power(Struct, kw_only=True):
    title: str
    simulations: int
    seed: int
    target: float
    phases: dict[str, PhaseSize]
    not_simulated: list[str]
    """Phases with neither a pilot nor stated values. What reads them stays `pending`."""
    estimates: dict[str, list[Truth]]
    anchors: dict[str, Chances]
    gates: dict[str, Chances]
    hypotheses: dict[str, Chances]
    notes: list[str]


def power(plan: str | os.PathLike[str], given: Assumptions) -> Power:
    """Needs no study, no scripts and no registered entry. Raises UsageError, PlanError or TableError."""
    graph = Graph(read_plan(Path(plan), str(plan))[0])
    if not graph.decisions:
        raise UsageError(f"{plan} has no gate or hypothesis, so there is nothing to simulate.")
    check_assumptions(graph.plan, given)
    simulation = Simulation(graph, given)
    if not any(map(simulation.can_decide, graph.decisions)):
        raise UsageError(_what_to_give(simulation))
    trials = Trials(simulation, simulation.shapes, list(simulation.estimates))
    effect, null = (_tally(trials, scenario) for scenario in ("effect", "null"))
    found: dict[str, dict[str, Chances]] = {THRESHOLDS: {}, GATES: {}, HYPOTHESES: {}}
    for node in effect:
        verdicts = list(dict.fromkeys([*_verdicts(graph, node), *sorted(effect[node] + null[node])]))
        is_sized = node.section != THRESHOLDS and simulation.can_decide(node)
        found[node.section][node.name] = Chances(
            _chances(effect[node], verdicts),
            _chances(null[node], verdicts),
            needed_sizes(simulation, node) if is_sized else [],
        )
    phases = simulation.phases.items()
    return Power(
        title=graph.plan.title,
        simulations=given.simulations,
        seed=given.seed,
        target=given.target,
        phases={
            name: PhaseSize(phase.source.origin, phase.counts(), phase.rollouts) for name, phase in phases
        },
        not_simulated=simulation.skipped,
        estimates=_truths(trials),
        anchors=found[THRESHOLDS],
        gates=found[GATES],
        hypotheses=found[HYPOTHESES],
        notes=simulation.notes,
    )


def _what_to_give(simulation: Simulation) -> str:
    estimates = simulation.graph.plan.estimates
    name = next(
        name
        for key, estimate in needed_estimates(simulation.deciding).items()
        for name in (estimate.columns if estimate.parts else [key])
        if estimates[name].source in simulation.skipped
    )
    phase = estimates[name].source
    return (
        f"Say what {phase} will be like: give a pilot with --pilot {phase}=FILE, or state it with "
        f"--effect {name}=NUMBER and --sd {name}=NUMBER (for a rate, --baseline {name}=NUMBER)."
    )


def _tally(trials: Trials, scenario: str) -> dict[Node, Counter[str]]:
    graph = trials.simulation.graph
    tallies: dict[Node, Counter[str]] = {}
    for trial in range(trials.simulation.given.simulations):
        values = trials.values(scenario, trial)
        view = Imagined(trials.simulation.deciding, values)
        anchorings = Imagined(graph, values).anchorings
        verdicts = {Node(THRESHOLDS, item.threshold): item.verdict for item in anchorings}
        verdicts |= {node: view.verdict(node).verdict for node in graph.decisions}
        for node, verdict in verdicts.items():
            tallies.setdefault(node, Counter())[verdict] += 1
    return tallies


def _verdicts(graph: Graph, node: Node) -> list[str]:
    """Those that are listed even if they never came."""
    if node.section == HYPOTHESES:
        return [outcome for outcome, _ in graph.plan.hypotheses[node.name].outcomes]
    return ["passed", "failed"] if node.section == GATES else ["within", "beyond"]


def _chances(tally: Counter[str], verdicts: list[str]) -> dict[str, Chance]:
    total = tally.total()
    return {name: Chance(tally[name] / total, standard_error(tally[name], total)) for name in verdicts}


def _truths(trials: Trials) -> dict[str, list[Truth]]:
    effect, null = (trials.simulation.truths(scenario) for scenario in ("effect", "null"))
    return {
        name: [
            Truth(drawn.group, on.value, off.value, drawn.design)
            for drawn, on, off in zip(values, effect[name], null[name], strict=True)
        ]
        for name, values in trials.values("effect", 0).items()
    }
