"""Checking that a stored plan is one that prereg could have written, since anyone can hash a record.

Guarantees: a plan that passes names only what it holds, and is small enough that reading it ends.
"""

import math
from graphlib import CycleError, TopologicalSorter

from prereg.analyses.estimate import MOST_RESAMPLES, Estimate
from prereg.analyses.rules.syntax import OTHERWISE, RuleError, names_in
from prereg.registry.format.cells import MOST_CELLS
from prereg.registry.format.figure import Figure
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan, Threshold


def check_stored(plan: Plan, smoke: dict[str, Phase]) -> None:
    """Raise ValueError for what would make a reader hang or go astray. Every command runs this check."""
    _require(bool(plan.phases or plan.prose) and smoke.keys() <= plan.phases.keys(), "its phases are missing")
    for name, phase in (*plan.phases.items(), *smoke.items()):
        _check_phase(plan, name, phase)
    for name, estimate in plan.estimates.items():
        _check_estimate(plan, name, estimate)
    for name, threshold in plan.thresholds.items():
        _check_threshold(plan, name, threshold)
    for name, figure in plan.figures.items():
        _check_figure(plan, name, figure)
    _require(all(name.isidentifier() for name in plan.held_out), "a held-out set is malformed")
    for adoption in plan.adoptions:
        _require(adoption.section in (PHASES, ESTIMATES, GATES), "it adopts what is not there")
    try:
        _check_rules(plan)
        TopologicalSorter({name: phase.reads for name, phase in plan.phases.items()}).prepare()
    except (RuleError, CycleError) as error:
        raise ValueError(error.args[0]) from None


def _check_phase(plan: Plan, name: str, phase: Phase) -> None:
    for choices in (phase.matrix, phase.expect.cells):
        count = math.prod(map(len, choices.values()))
        _require(0 < count <= MOST_CELLS, f"{name} has too many cells, or none")
    for cell in (*phase.listed, *phase.smoke_cells):
        _require(cell.keys() == phase.matrix.keys(), f"{name} lists a stray cell")
    _require(_has_all(plan, phase.reads, phase.gates), f"{name} requires what is not there")
    _require(plan.held_out.keys() >= set(phase.opens), f"{name} opens what is not there")
    _require(phase.expect.rows_from in (None, *phase.reads), f"{name} requires what is not there")
    _require(phase.expect.cells.keys() <= phase.columns.keys(), f"{name} expects a column that it lacks")
    if stages := phase.stages:
        is_split = len(stages.shares) == stages.count > 0 and min(stages.shares) > 0
        is_shared = stages == plan.stages() and stages.key in phase.matrix
        _require(is_split and math.fsum(stages.shares) < 1 + 1e-9 and is_shared, f"{name} is malformed")
    if phase.choice:
        is_whole = phase.choice.columns and set(phase.choice.columns) <= phase.columns.keys()
        _require(phase.kind == "sql" and bool(is_whole), f"{name} is malformed")
    if phase.columns:
        phase.listed_labels()  # This raises if a value of the matrix is not of its column's type.


def _check_estimate(plan: Plan, name: str, estimate: Estimate) -> None:
    _require(estimate.resamples <= MOST_RESAMPLES, f"{name} is malformed")
    _require(set(estimate.family) <= plan.estimates.keys(), f"{name} is malformed")
    for leaf in estimate.leaves():
        _require(all(len(labels) == 2 for labels in leaf.compare.values()), f"{name} is malformed")
        _require(leaf.source in plan.phases, f"{name} reads what is not there")
        declared = plan.phases[leaf.source].columns
        _require(set(leaf.columns_read()) <= declared.keys(), f"{name} reads what is not there")


def _check_threshold(plan: Plan, name: str, threshold: Threshold) -> None:
    is_anchored = threshold.fraction is not None and threshold.anchor is not None
    _require(threshold.value is not None or is_anchored, f"{name} is malformed")
    _require(threshold.anchor in (None, *plan.estimates), f"{name} is malformed")


def _check_figure(plan: Plan, name: str, figure: Figure) -> None:
    count = {"distribution": 0, "scatter": 2}.get(figure.kind, 1)
    _require(len(figure.estimates) == count, f"{name} is malformed")
    _require(plan.estimates.keys() >= set(figure.estimates), f"{name} shows what is not there")
    for estimate in plan.estimates_shown(figure):
        _check_estimate(plan, name, estimate)
        _require(figure.color in ("", *estimate.by), f"{name} is malformed")
        _require(figure.kind != "curve" or figure.over in estimate.by, f"{name} is malformed")


def _check_rules(plan: Plan) -> None:
    rules = [(name, gate.rule) for name, gate in plan.gates.items()]
    for name, hypothesis in plan.hypotheses.items():
        _require(_has_all(plan, hypothesis.phases, hypothesis.gates), f"{name} is malformed")
        _require(bool(hypothesis.outcomes), f"{name} is malformed")
        rules += [(name, rule) for _, rule in hypothesis.outcomes if rule != OTHERWISE]
    if stages := plan.stages():
        rules += stages.stop
    defined = {*plan.thresholds, *plan.estimates}
    for name, rule in rules:
        _require(defined.issuperset(names_in(rule)), f"{name} reads what is not there")


def _has_all(plan: Plan, phases: list[str], gates: list[str]) -> bool:
    return set(phases) <= plan.phases.keys() and set(gates) <= plan.gates.keys()


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)
