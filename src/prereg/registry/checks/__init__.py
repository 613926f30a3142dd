"""Pre-launch checks on a plan whose names and shapes are sound: would running it answer anything?

Guarantees: a plan is refused only for what is proved of it. What is merely likely is a warning.
"""

from collections.abc import Iterator
from pathlib import Path

from prereg.analyses.rules.syntax import OTHERWISE
from prereg.registry.checks.coverage import check_coverage
from prereg.registry.checks.files import Files
from prereg.registry.checks.findings import Finding, facts_of
from prereg.registry.checks.labels import check_labels
from prereg.registry.checks.reach import check_reach
from prereg.registry.checks.resolution import check_sizes
from prereg.registry.checks.units import check_units
from prereg.registry.document import Document
from prereg.registry.graph import GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node, names_of
from prereg.registry.plan import Plan


def check_plan(
    plan: Plan, document: Document, root: Path | None = None, previous: Plan | None = None
) -> list[str]:
    """Reports errors to `document`, and returns the warnings. `root` is where `file` tables are found.

    An error that the `previous` version has too is a warning. A late table may turn out to be small,
    and mending something else must not then force a change to a registered rule.
    """
    findings = _findings(plan, root)
    has_errors = any(finding.is_error for finding in findings)
    registered = set(_findings(previous, root)) if previous and has_errors else set()
    warnings = []
    for finding in findings:
        if finding.is_error and finding not in registered:
            document.problem(finding.place, finding.message)
        else:
            warnings.append(document.describe(finding.place, finding.message))
    return warnings


def _findings(plan: Plan, root: Path | None) -> list[Finding]:
    facts = facts_of(plan)
    with Files(plan, root) as files:
        checks = (
            _loose_ends(plan),
            check_coverage(plan),
            check_labels(plan, files),
            check_units(plan, facts),
            check_reach(plan, facts),
            check_sizes(plan, facts, files),
        )
        return list(dict.fromkeys(finding for check in checks for finding in check))


def _loose_ends(plan: Plan) -> Iterator[Finding]:
    graph = Graph(plan)
    for name, threshold in plan.thresholds.items():
        if not threshold.basis and not threshold.anchor:
            advice = "this has no basis. Say where the number comes from, or give it an anchor."
            yield Finding((THRESHOLDS, name), advice, is_error=False)
    waiting = [Node(section, name) for section in (PHASES, HYPOTHESES) for name in getattr(plan, section)]
    guarding = {gate for node in waiting for gate in graph.gates_above(node)}
    for name in plan.gates:
        # With no other work in the plan, a gate is there for `prereg gate` to ask.
        is_alone = len(names_of(PHASES, graph.reads(Node(GATES, name)))) == len(plan.phases)
        if name not in guarding and not is_alone:
            advice = "this gate guards nothing. Add it to the `requires` of a phase or hypothesis."
            yield Finding((GATES, name), advice, is_error=False)
    for name, hypothesis in plan.hypotheses.items():
        if hypothesis.outcomes[-1][1] != OTHERWISE:
            advice = "if none of these holds, the outcome is undecidable. End with `NAME: otherwise`."
            yield Finding((HYPOTHESES, name, "outcomes"), advice, is_error=False)
