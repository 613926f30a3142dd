"""Hypotheses that are decided on the very scores by which a choice picked its winner."""

from collections.abc import Iterator

from prereg.registry.checks.findings import Finding, warning
from prereg.registry.format.graph import HYPOTHESES, Graph, Node
from prereg.registry.format.plan import Plan


def check_winners(plan: Plan) -> Iterator[Finding]:
    """Warn of such a hypothesis, since the best of many candidates looks good even if none is.

    It is no error, because a query may keep other rows of the same column than those that the choice ranked.
    """
    graph = Graph(plan)
    for name in plan.hypotheses:
        hypothesis = Node(HYPOTHESES, name)
        for leaf in graph.leaves(hypothesis):
            for choice in _choices_picking_rows_of(plan, leaf.source):
                ranking = plan.phases[choice].choice
                if ranking and ranking.score in leaf.columns:
                    advice = "That flatters the winner. Score it again, on data that the choice did not see."
                    yield warning(
                        hypothesis, f"this reads the {ranking.score} that {choice} chose by. {advice}"
                    )


def _choices_picking_rows_of(plan: Plan, source: str) -> list[str]:
    """Return the choices whose winner's scores a phase hands on: itself, or those that its query uses."""
    phase = plan.phases[source]
    if phase.choice:
        return [source]
    if phase.kind != "sql":
        return []
    choices = []
    for name in phase.reads:
        ranked = plan.phases[name].row_sources() if plan.phases[name].choice else []
        if not set(ranked).isdisjoint(phase.row_sources()):
            choices.append(name)
    return choices
