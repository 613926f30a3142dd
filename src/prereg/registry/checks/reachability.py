"""Gates that the data cannot move, and outcomes that it cannot reach."""

import ast
import math
from collections.abc import Iterator, Mapping

from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.statements import Facts, Statement, opposite, statement_of, term_of
from prereg.analyses.rules.syntax import OTHERWISE, comparisons, parse, sides_of
from prereg.registry.checks.findings import Finding, error, warning
from prereg.registry.format.graph import GATES, HYPOTHESES, Graph
from prereg.registry.format.plan import Plan
from prereg.words import figure, listing

_CONTRADICTION = "its conditions contradict each other"


def check_reachability(plan: Plan, facts: Facts) -> Iterator[Finding]:
    """Check that each gate can both pass and fail, and that each outcome can be reached."""
    for name, gate in plan.gates.items():
        yield from _check_gate(name, gate.rule, facts)
    graph = Graph(plan)
    for name, hypothesis in plan.hypotheses.items():
        outcomes = _OutcomeChecker(name, facts)
        for (outcome, rule), gates in zip(hypothesis.outcomes, graph.gates_by_outcome(name), strict=True):
            # Behind a gate that stops, an outcome is tried only if that gate's rule held.
            stopping = [gate for gate in sorted(gates) if plan.gates[gate].if_failed == "stop"]
            passed_gates = {gate: statement_of(parse(plan.gates[gate].rule), facts) for gate in stopping}
            yield from outcomes.check_next(outcome, rule, passed_gates)


def _check_gate(name: str, rule: str, facts: Facts) -> Iterator[Finding]:
    prover = Prover(facts)
    statement = statement_of(parse(rule), facts)
    place = (GATES, name, "pass")
    if not prover.may_hold(statement):
        cause = _describe_fixed_comparison(rule, facts) or _CONTRADICTION
        yield error(place, f"this gate can never pass: {cause}. Check its numbers and signs.")
    elif not prover.may_hold(opposite(statement)):
        cause = _describe_fixed_comparison(rule, facts) or "its conditions cover every value"
        yield error(place, f"this gate can never fail: {cause}. Set a bar that the data could miss.")


class _OutcomeChecker:
    """Checks one hypothesis's outcomes in order. An outcome is reached only if all before it failed."""

    def __init__(self, hypothesis: str, facts: Facts) -> None:
        self._hypothesis = hypothesis
        self._prover = Prover(facts)
        self._failed_outcomes: dict[str, Statement] = {}
        """For each outcome so far, the statement that its rule did not hold."""

    def check_next(self, outcome: str, rule: str, passed_gates: Mapping[str, Statement]) -> list[Finding]:
        prover = self._prover
        place = (HYPOTHESES, self._hypothesis, "outcomes", outcome)
        earlier_failed = list(self._failed_outcomes.values())
        gates_passed = list(passed_gates.values())
        if rule == OTHERWISE:
            if prover.may_hold(*earlier_failed):
                return []
            advice = "the outcomes before this cover every value, so it is never reached. Remove it."
            return [warning(place, advice)]

        statement = statement_of(parse(rule), prover.facts)
        findings = []
        if not prover.may_hold(statement):
            cause = _describe_fixed_comparison(rule, prover.facts) or _CONTRADICTION
            message = f"this outcome can never be reached: {cause}. Check its numbers and signs."
            findings.append(error(place, message))
        elif not prover.may_hold(statement, *earlier_failed):
            findings.append(error(place, self._describe_hidden_outcome(statement)))
        elif prover.may_hold(*gates_passed) and not prover.may_hold(
            statement, *earlier_failed, *gates_passed
        ):
            findings.append(warning(place, self._describe_gated_outcome(statement, passed_gates)))
        self._failed_outcomes[outcome] = opposite(statement)
        return findings

    def _describe_hidden_outcome(self, statement: Statement) -> str:
        culprits = self._ruling_out_alone(statement, self._failed_outcomes)
        earlier = culprits[0] if culprits else f"one of {listing(self._failed_outcomes)}"
        return (
            f"this outcome can never be reached: whenever it holds, so does {earlier}, which is tried "
            "first. Put the stricter outcome first."
        )

    def _describe_gated_outcome(self, statement: Statement, passed_gates: Mapping[str, Statement]) -> str:
        culprits = self._ruling_out_alone(statement, passed_gates)
        gates = culprits[0] if culprits else listing(passed_gates)
        name = self._hypothesis
        return (
            f"this outcome cannot be reached once {gates} has passed, and until "
            f"then {name} is untested. Gate on another estimate, or give {name} its own `requires`."
        )

    def _ruling_out_alone(self, statement: Statement, others: Mapping[str, Statement]) -> list[str]:
        """Return the names of those other statements that each contradict this one without help."""
        return [name for name, other in others.items() if not self._prover.may_hold(statement, other)]


def _describe_fixed_comparison(rule: str, facts: Facts) -> str | None:
    """Describe the innermost comparison that always comes out the same way. Return None if none does."""
    prover = Prover(facts)
    for comparison in reversed(comparisons(rule)):
        statement = statement_of(comparison, facts)
        may_hold = prover.may_hold(statement)
        if may_hold and prover.may_hold(opposite(statement)):
            continue
        description = f"`{ast.unparse(comparison)}` {'always' if may_hold else 'never'} holds"
        reasons = []
        for side in sides_of(comparison):
            if reason := _describe_range(side, prover):
                reasons.append(reason)
        return f"{description}, as {' and '.join(reasons)}" if reasons else description
    return None


def _describe_range(side: ast.expr, prover: Prover) -> str | None:
    """Say which values one side of a comparison can take. Return None if that would tell nothing."""
    possible = prover.range_of(term_of(side, prover.facts))
    text = ast.unparse(side)
    if possible.least == possible.most:
        starts_with_number = text.lstrip("-")[0].isdigit()
        return None if starts_with_number else f"{text} is {figure(possible.least, 6)}"
    if not math.isfinite(possible.least):
        return None
    if math.isfinite(possible.most):
        return f"{text} lies from {figure(possible.least)} to {figure(possible.most)}"
    return f"{text} is at least {figure(possible.least)}"
