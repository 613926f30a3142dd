"""What the phase graph shows: phases, gates and hypotheses in the order of the work, and what each needs."""

from msgspec import Struct

from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, Graph, Node, in_order
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.outcomes import describe_turn, turn_of
from prereg.report.wording.phases import describe_cells_done
from prereg.words import join_present

# A gate comes as soon as it can be decided, and hypotheses come last.
_PRIORITY = {GATES: 0, PHASES: 1, HYPOTHESES: 2}


class Step(Struct):
    """A phase, a gate or a hypothesis, as one row of the graph."""

    section: str
    name: str
    state: str
    text: str
    needs: list[int]
    """The positions of the earlier steps that it needs."""
    is_blocking: bool = False
    """Whether it is a gate that has kept work back."""


class Flow(Struct):
    """The steps of a plan, each after all that it needs."""

    steps: list[Step]


def build_flow(lineage_audit: LineageAudit, audit: AuditSummary) -> Flow:
    """Return the graph of a lineage's latest plan."""
    graph = lineage_audit.graph
    nodes = [Node(PHASES, name) for name in graph.phase_order] + list(graph.decisions)
    needs = {node: _direct_needs(graph, node) for node in nodes}
    order = in_order(needs, lambda node: (_PRIORITY[node.section],))
    positions = {node: position for position, node in enumerate(order)}
    steps = []
    for node in positions:
        needed_positions = sorted(positions[other] for other in needs[node])
        if node.section == PHASES:
            steps.append(_phase_step(audit, node, needed_positions))
        else:
            steps.append(_decision_step(lineage_audit, audit, node, needed_positions))
    return Flow(steps)


def _direct_needs(graph: Graph, node: Node) -> set[Node]:
    """Return what a node needs, less the gates that it inherits, whose lines would only repeat others."""
    if node.section == PHASES:
        gate_names = graph.plan.phases[node.name].gates
        phase_names = graph.plan.phases[node.name].reads
    else:
        gate_names = []
        phase_names = [leaf.source for leaf in graph.leaves(node)]
    if node.section == HYPOTHESES:
        gate_names = graph.plan.hypotheses[node.name].gates
        phase_names = [*phase_names, *graph.plan.hypotheses[node.name].phases]
    phases = {Node(PHASES, name) for name in phase_names}
    gates = {Node(GATES, name) for name in gate_names}
    for phase in phases:
        gates.difference_update(graph.above(phase))
    return phases | gates


def _phase_step(audit: AuditSummary, node: Node, needs: list[int]) -> Step:
    phase = audit.phases[node.name]
    why = phase.why if phase.state == "blocked" else ""
    text = join_present(phase.state, describe_cells_done(phase), why)
    return Step(node.section, node.name, phase.state, text, needs)


def _decision_step(lineage_audit: LineageAudit, audit: AuditSummary, node: Node, needs: list[int]) -> Step:
    is_gate = node.section == GATES
    decision = audit.gates[node.name] if is_gate else audit.hypotheses[node.name]
    text = describe_turn(turn_of(decision))
    if decision.overridden is True:
        text += ", overridden"
    is_blocking = is_gate and lineage_audit.current.blocking_verdict(node.name, {}) not in (None, "pending")
    return Step(node.section, node.name, decision.registered, text, needs, is_blocking)
