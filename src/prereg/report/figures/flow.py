"""What the phase graph shows: phases, gates and hypotheses in the order of the work, and what each needs."""

from msgspec import Struct

from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, Graph, Node, in_order
from prereg.report.summary.structs import AuditSummary


class Stage(Struct):
    section: str
    name: str
    state: str
    text: str
    needs: list[int]
    """The places of earlier stages."""
    is_shut: bool = False
    """Of a gate: whether it has kept work back."""


class Flow(Struct):
    stages: list[Stage]


def flow(lineage_audit: LineageAudit, audit: AuditSummary) -> Flow:
    graph = lineage_audit.graph
    nodes = [*(Node(PHASES, name) for name in graph.phase_order), *graph.decisions]
    needs = {node: _needs(graph, node) for node in nodes}
    # A gate comes as soon as it can be decided, and hypotheses last.
    order = in_order(needs, lambda node: ((GATES, PHASES, HYPOTHESES).index(node.section),))
    places = {node: at for at, node in enumerate(order)}
    return Flow(
        [
            _stage(lineage_audit, audit, node, sorted(places[other] for other in needs[node]))
            for node in places
        ]
    )


def _needs(graph: Graph, node: Node) -> set[Node]:
    """Less the gates that it inherits, whose lines would only repeat the others."""
    plan = graph.plan
    if node.section == PHASES:
        gates, phases = plan.phases[node.name].gates, plan.phases[node.name].reads
    else:
        hypothesis = plan.hypotheses[node.name] if node.section == HYPOTHESES else None
        gates = hypothesis.gates if hypothesis else []
        phases = [*(leaf.source for leaf in graph.leaves(node)), *(hypothesis.phases if hypothesis else ())]
    read = {Node(PHASES, name) for name in phases}
    return read | {Node(GATES, name) for name in gates}.difference(*map(graph.above, read))


def _stage(lineage_audit: LineageAudit, audit: AuditSummary, node: Node, needs: list[int]) -> Stage:
    if node.section == PHASES:
        phase = audit.phases[node.name]
        why = phase.why if phase.state == "blocked" else ""
        cells = f"{phase.cells_done:,} of {phase.cells:,} cells" if phase.cells > 1 else ""
        return Stage(*node, phase.state, ", ".join(filter(None, (phase.state, cells, why))), needs)
    decision = (audit.gates if node.section == GATES else audit.hypotheses)[node.name]
    text = decision.registered + (f" → {decision.current}" if decision.current != decision.registered else "")
    text += ", overridden" if decision.overridden is True else ""
    is_shut = node.section == GATES and lineage_audit.current.blocking_verdict(node.name, {}) not in (
        None,
        "pending",
    )
    return Stage(*node, decision.registered, text, needs, is_shut)
