"""Gates that the data cannot move, and outcomes that it cannot reach."""

import ast
import math
from collections.abc import Iterator

from prereg.analyses.rules.claims import Claim, Facts, claim_of, opposite, term_of
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.syntax import OTHERWISE, comparisons, parse
from prereg.registry.checks.findings import Finding
from prereg.registry.graph import GATES, HYPOTHESES, Graph, Node
from prereg.registry.plan import Hypothesis, Plan
from prereg.words import figure, listing


def check_reach(plan: Plan, facts: Facts) -> Iterator[Finding]:
    claims = {name: claim_of(parse(gate.rule), facts) for name, gate in plan.gates.items()}
    for name, gate in plan.gates.items():
        prover, claim, place = Prover(facts), claims[name], (GATES, name, "pass")
        if not prover.may_hold(claim):
            cause = _cause(gate.rule, facts, "its conditions contradict each other")
            yield Finding(place, f"this gate can never pass: {cause}. Check its numbers and signs.")
        elif not prover.may_hold(opposite(claim)):
            cause = _cause(gate.rule, facts, "its conditions cover every value")
            yield Finding(place, f"this gate can never fail: {cause}. Set a bar that the data could miss.")
    graph = Graph(plan)
    for name, hypothesis in plan.hypotheses.items():
        above = graph.gates_above(Node(HYPOTHESES, name))
        passed = {gate: claims[gate] for gate in above if plan.gates[gate].if_failed == "stop"}
        yield from _outcomes(name, hypothesis, facts, passed)


def _outcomes(name: str, hypothesis: Hypothesis, facts: Facts, gates: dict[str, Claim]) -> Iterator[Finding]:
    prover, passes = Prover(facts), gates.values()
    passed_over: dict[str, Claim] = {}
    for outcome, rule in hypothesis.outcomes:
        place = (HYPOTHESES, name, "outcomes", outcome)
        if rule == OTHERWISE:
            if not prover.may_hold(*passed_over.values()):
                advice = "the outcomes before this cover every value, so it is never reached. Remove it."
                yield Finding(place, advice, is_error=False)
            return
        claim = claim_of(parse(rule), facts)
        if not prover.may_hold(claim):
            cause = _cause(rule, facts, "its conditions contradict each other")
            yield Finding(place, f"this outcome can never be reached: {cause}. Check its numbers and signs.")
        elif not prover.may_hold(claim, *passed_over.values()):
            alone = [other for other, failed in passed_over.items() if not prover.may_hold(claim, failed)]
            earlier = alone[0] if alone else f"one of {listing(passed_over)}"
            yield Finding(
                place,
                f"this outcome can never be reached: whenever it holds, so does {earlier}, which is tried "
                "first. Put the stricter outcome first.",
            )
        elif prover.may_hold(*passes) and not prover.may_hold(claim, *passed_over.values(), *passes):
            alone = [gate for gate, passed in gates.items() if not prover.may_hold(claim, passed)]
            yield Finding(
                place,
                f"this outcome cannot be reached once {listing(alone[:1] or gates)} has passed, and until "
                f"then {name} is untested. Gate on another estimate, or give {name} its own `requires`.",
                is_error=False,
            )
        passed_over[outcome] = opposite(claim)


def _cause(rule: str, facts: Facts, otherwise: str) -> str:
    """The innermost comparison that always comes out the same way, if there is one."""
    prover = Prover(facts)
    for node in reversed(list(comparisons(rule))):
        claim = claim_of(node, facts)
        if not (may_hold := prover.may_hold(claim)) or not prover.may_hold(opposite(claim)):
            spans = [text for side in (node.left, *node.comparators) if (text := _span(side, prover))]
            reason = f", as {' and '.join(spans)}" if spans else ""
            return f"`{ast.unparse(node)}` {'always' if may_hold else 'never'} holds{reason}"
    return otherwise


def _span(side: ast.expr, prover: Prover) -> str:
    least, most = prover.range_of(term_of(side, prover.facts))[:2]
    text = ast.unparse(side)
    if least == most:
        return "" if text.lstrip("-")[0].isdigit() else f"{text} is {figure(least, 6)}"
    if math.isfinite(least) and math.isfinite(most):
        return f"{text} lies from {figure(least)} to {figure(most)}"
    return f"{text} is at least {figure(least)}" if math.isfinite(least) else ""
