"""A measure that was declared a cross-check can take a gate's pass away, and can never give one."""

import ast
from collections.abc import Iterable

from prereg.analyses.rules.syntax import names_under, parse
from prereg.registry.document import Document
from prereg.registry.graph import GATES
from prereg.registry.plan import Plan
from prereg.words import listing, suggestion


def check_cross_checks(
    plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan], document: Document
) -> None:
    """The mark is on the measured column for good, so no new name, amendment or adoption sheds it."""
    for name in set(plan.cross_checks) - plan.estimates.keys():
        document.problem(("cross_checks",), f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
    adopted = {name for name, phase in plan.phases.items() if phase.adopted}
    marked = _marked([*earlier, plan]) | {measure for measure in _marked(donors) if measure[0] in adopted}
    checks = {name for name in plan.estimates if not marked.isdisjoint(_measures(plan, name))}
    for name, gate in plan.gates.items():
        rule = parse(gate.rule)
        parts = rule.values if isinstance(rule, ast.BoolOp) and isinstance(rule.op, ast.And) else [rule]
        reads = [plan.estimates.keys() & names_under(part) for part in parts]
        has_a_binding_part = any(read and checks.isdisjoint(read) for read in reads)
        if (used := checks.intersection(names_under(rule))) and not has_a_binding_part:
            document.problem(
                (GATES, name, "pass"),
                f"{listing(sorted(used))} is a cross-check, so it cannot make a gate pass. "
                "Write the gate as `BINDING RULE and CROSS-CHECK`.",
            )


def _marked(plans: Iterable[Plan]) -> set[tuple[str, str]]:
    return {
        measure
        for plan in plans
        for name in plan.estimates.keys() & plan.cross_checks
        for measure in _measures(plan, name)
    }


def _measures(plan: Plan, name: str) -> set[tuple[str, str]]:
    return {(leaf.source, column) for leaf in plan.estimates[name].leaves() for column in leaf.columns}
