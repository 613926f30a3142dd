"""Parts of a plan that are allowed, but look unfinished. Each is a warning."""

from collections.abc import Iterator

from prereg.analyses.rules.syntax import OTHERWISE, attributes_in, names_in, parse
from prereg.registry.checks.findings import Finding, warning
from prereg.registry.checks.plan_rules import placed_rules
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node, names_of
from prereg.registry.format.plan import Plan


def check_loose_ends(plan: Plan) -> Iterator[Finding]:
    """Warn of thresholds without a basis, gates that guard nothing, and hypotheses without `otherwise`."""
    for name, threshold in plan.thresholds.items():
        if not threshold.basis and not threshold.anchor:
            advice = "this has no basis. Say where the number comes from, or give it an anchor."
            yield warning((THRESHOLDS, name), advice)
    for name in _idle_gates(plan):
        advice = "this gate guards nothing. Add it to the `requires` of a phase or hypothesis."
        yield warning((GATES, name), advice)
    for name, hypothesis in plan.hypotheses.items():
        _, last_rule = hypothesis.outcomes[-1]
        if last_rule != OTHERWISE:
            advice = "if none of these holds, the outcome is undecidable. End with `NAME: otherwise`."
            yield warning((HYPOTHESES, name, "outcomes"), advice)
    yield from _check_staged_rules(plan)


def _check_staged_rules(plan: Plan) -> Iterator[Finding]:
    """Stages correct intervals and p-values. A rule on the value alone would get a chance at each stage."""
    staged_estimates = {name for name, estimate in plan.estimates.items() if plan.is_staged(estimate)}
    for place, rule in placed_rules(plan):
        if place[0] not in (GATES, HYPOTHESES):
            continue
        staged = [name for name in names_in(rule) if name in staged_estimates]
        corrected = [name for name, attribute in attributes_in(parse(rule)) if attribute != "n"]
        if staged and staged_estimates.isdisjoint(corrected):
            advice = f"stopping early biases the value of {staged[0]}. Decide on its .low, .high or .p too."
            yield warning(place, advice)


def _idle_gates(plan: Plan) -> list[str]:
    """Return the gates that nothing waits for, although the plan has work that could."""
    graph = Graph(plan)
    awaited = set()
    for name in plan.phases:
        awaited.update(graph.gates_above(Node(PHASES, name)))
    for name in plan.hypotheses:
        awaited.update(graph.gates_above(Node(HYPOTHESES, name)))
    idle = []
    for name in plan.gates:
        # A gate that reads every phase has no work left to guard. It is there for `prereg gate` to ask.
        reads_every_phase = len(names_of(PHASES, graph.reads(Node(GATES, name)))) == len(plan.phases)
        if name not in awaited and not reads_every_phase:
            idle.append(name)
    return idle
