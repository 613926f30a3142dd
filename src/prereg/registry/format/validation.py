"""Whether a stored plan is one that prereg could have written. Anyone can hash a record."""

import math
from graphlib import CycleError, TopologicalSorter

from prereg.analyses.estimate import MOST_RESAMPLES, Estimate
from prereg.analyses.rules.syntax import OTHERWISE, RuleError, names_in
from prereg.registry.format.cells import MOST_CELLS
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan


def check_stored(plan: Plan, smoke: dict[str, Phase]) -> None:
    """Raises ValueError. It is quick, and catches what would make a reader hang or go astray."""
    _require(bool(plan.phases) and smoke.keys() <= plan.phases.keys(), "its phases are missing")
    for name, phase in (*plan.phases.items(), *smoke.items()):
        _check_phase(plan, name, phase)
    for name, estimate in plan.estimates.items():
        _check_estimate(plan, name, estimate)
    for name, threshold in plan.thresholds.items():
        is_number = threshold.value is not None or None not in (threshold.fraction, threshold.anchor)
        _require(is_number and threshold.anchor in (None, *plan.estimates), f"{name} is malformed")
    adopted = {item.section for item in plan.adoptions}
    _require(adopted <= {PHASES, ESTIMATES, GATES}, "it adopts what is not there")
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
    is_fed = _has(plan, phase.reads, phase.gates) and phase.expect.rows_from in (None, *phase.reads)
    _require(is_fed, f"{name} requires what is not there")
    _require(phase.expect.cells.keys() <= phase.columns.keys(), f"{name} expects a column that it lacks")
    for key, texts in phase.matrix.items() if phase.columns else ():
        for text in texts:
            phase.labels({key: text})  # raises if it is not of its column's type


def _check_estimate(plan: Plan, name: str, estimate: Estimate) -> None:
    has_its_family = set(estimate.family) <= plan.estimates.keys()
    _require(estimate.resamples <= MOST_RESAMPLES and has_its_family, f"{name} is malformed")
    for leaf in estimate.leaves():
        _require(all(len(labels) == 2 for labels in leaf.compare.values()), f"{name} is malformed")
        phase = plan.phases.get(leaf.source)
        is_fed = phase is not None and set(leaf.columns_read()) <= phase.columns.keys()
        _require(is_fed, f"{name} reads what is not there")


def _check_rules(plan: Plan) -> None:
    rules = [(name, gate.rule) for name, gate in plan.gates.items()]
    for name, hypothesis in plan.hypotheses.items():
        is_fed = _has(plan, hypothesis.phases, hypothesis.gates)
        _require(is_fed and bool(hypothesis.outcomes), f"{name} is malformed")
        rules += [(name, rule) for _, rule in hypothesis.outcomes if rule != OTHERWISE]
    known = {*plan.thresholds, *plan.estimates}
    for name, rule in rules:
        _require(known.issuperset(names_in(rule)), f"{name} reads what is not there")


def _has(plan: Plan, phases: list[str], gates: list[str]) -> bool:
    return set(phases) <= plan.phases.keys() and set(gates) <= plan.gates.keys()


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)
