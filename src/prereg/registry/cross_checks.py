"""A measure that was declared a cross-check can take a gate's pass away, and can never give one."""

import ast
from collections.abc import Iterable

from prereg.analyses.rule_syntax import names_under, parse
from prereg.registry.document import Document
from prereg.registry.graph import GATES
from prereg.registry.plan import Plan
from prereg.words import listing, suggestion


def check_cross_checks(plan: Plan, earlier: Iterable[Plan], document: Document) -> None:
    """The mark is on the measured column and holds for good, so no new name or amendment sheds it."""
    for name in set(plan.cross_checks) - plan.estimates.keys():
        document.problem(("cross_checks",), f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
    marked = {
        measure
        for version in (*earlier, plan)
        for name in version.estimates.keys() & version.cross_checks
        for measure in _measures(version, name)
    }
    checks = {name for name in plan.estimates if not marked.isdisjoint(_measures(plan, name))}
    for name, gate in plan.gates.items():
        rule = parse(gate.rule)
        parts = rule.values if isinstance(rule, ast.BoolOp) and isinstance(rule.op, ast.And) else [rule]
        reads = [plan.estimates.keys() & names_under(part) for part in parts]
        if (used := checks.intersection(names_under(rule))) and not any(
            read and not read & checks for read in reads
        ):
            document.problem(
                (GATES, name, "pass"),
                f"{listing(sorted(used))} is a cross-check, so it cannot make a gate pass. "
                "Write the gate as `BINDING RULE and CROSS-CHECK`.",
            )


def _measures(plan: Plan, name: str) -> set[tuple[str, str]]:
    return {(leaf.source, column) for leaf in plan.estimates[name].leaves() for column in leaf.columns}
