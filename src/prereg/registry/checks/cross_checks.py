"""A measure that was declared a cross-check can take a gate's pass away, and can never give one.

Guarantees: the mark is on the measured column for good, so no new name, amendment or adoption sheds it.
It does not follow the column into another phase's table.
"""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from prereg.analyses.rules.syntax import names_under, parse
from prereg.registry.format.graph import GATES
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document
from prereg.words import listing, suggestion


class _MeasuredColumn(NamedTuple):
    phase: str
    column: str


def check_cross_checks(
    plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan], document: Document
) -> None:
    """Report to `document` each gate that a cross-check could make pass.

    `earlier` are this plan's own previous versions, and `donors` are the plans that it adopts phases from.
    """
    for name in set(plan.cross_checks) - plan.estimates.keys():
        document.problem(("cross_checks",), f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
    cross_checks = _estimates_of_marked_columns(plan, earlier, donors)
    for name, gate in plan.gates.items():
        rule = parse(gate.rule)
        used = cross_checks.intersection(names_under(rule))
        if used and not _has_binding_condition(rule, plan, cross_checks):
            document.problem(
                (GATES, name, "pass"),
                f"{listing(sorted(used))} is a cross-check, so it cannot make a gate pass. "
                "Write the gate as `BINDING RULE and CROSS-CHECK`.",
            )


def _has_binding_condition(rule: ast.expr, plan: Plan, cross_checks: set[str]) -> bool:
    """Return whether the rule requires some condition that reads estimates, and no cross-check among them."""
    required = rule.values if isinstance(rule, ast.BoolOp) and isinstance(rule.op, ast.And) else [rule]
    for condition in required:
        estimates = plan.estimates.keys() & names_under(condition)
        if estimates and cross_checks.isdisjoint(estimates):
            return True
    return False


def _estimates_of_marked_columns(plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan]) -> set[str]:
    marked = _marked_columns([*earlier, plan])
    adopted_phases = {name for name, phase in plan.phases.items() if phase.adopted}
    for measured in _marked_columns(donors):
        if measured.phase in adopted_phases:
            marked.add(measured)
    return {name for name in plan.estimates if marked & _measured_columns(plan, name)}


def _marked_columns(plans: Iterable[Plan]) -> set[_MeasuredColumn]:
    marked = set()
    for plan in plans:
        for name in plan.estimates.keys() & plan.cross_checks:
            marked |= _measured_columns(plan, name)
    return marked


def _measured_columns(plan: Plan, estimate: str) -> set[_MeasuredColumn]:
    measured = set()
    for leaf in plan.estimates[estimate].leaves():
        for column in leaf.columns:
            measured.add(_MeasuredColumn(leaf.source, column))
    return measured
