"""How far a verdict can be trusted, for a whole decision or for one of its groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.audit.deviation import Deviation
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, names_of

if TYPE_CHECKING:
    from prereg.audit.lineage_audit import LineageAudit

STANDINGS = ("confirmatory", "external_data", "existing_data", "exploratory", "deviated")


def standing(lineage_audit: LineageAudit, decision: Node, group: Labels) -> str:
    if any(_reaches(lineage_audit, flag, decision, group) for flag in lineage_audit.flags):
        return "deviated"
    if is_exploratory(lineage_audit, lineage_audit.graph, decision, group):
        return "exploratory"
    phases = set(names_of(PHASES, lineage_audit.graph.reads(decision))) - lineage_audit.anchors_only
    observed = _observed(lineage_audit.graph, decision)
    files = [
        name
        for name in phases
        if (phase := lineage_audit.plan.phases[name]).kind == "file"
        and (name in observed or set(phase.types().values()) != {"text"})
    ]
    adopted = [cell for name in phases for cell in lineage_audit.graph.adopted_labels(name)]
    is_adopted = _any_enters(lineage_audit.graph, adopted, decision, group)
    tries = (
        item
        for name in phases
        if lineage_audit.plan.phases[name].writes
        for item in lineage_audit.lineage.attempts_of(name)
    )
    was_there = any(_was_there(lineage_audit, name) for name in files) or any(
        item.result and item.result.existed for item in tries
    )
    if is_adopted or decision in lineage_audit.declared_reuse or was_there:
        return "existing_data"
    return "external_data" if files else "confirmatory"


def _observed(graph: Graph, decision: Node) -> set[str]:
    """The phases that a decision reads other than as prompts or training data for a model."""
    found, queue = set(), [(leaf.source, frozenset(leaf.columns)) for leaf in graph.leaves(decision)]
    while queue:
        if (item := queue.pop()) not in found:
            found.add(item)
            phase, columns = graph.plan.phases[item[0]], item[1]
            # A table passes columns on, and an estimate of one of those is of the file's own data.
            scores = {name for name, kind in phase.types().items() if kind in ("number", "boolean")}
            is_made = phase.outline and phase.elicits and (columns or scores) <= set(phase.outline.made)
            passed = columns if phase.kind == "uses" else frozenset()
            queue += [] if is_made else [(name, passed) for name in phase.reads]
    return {name for name, _ in found}


def _reaches(lineage_audit: LineageAudit, flag: Deviation, decision: Node, group: Labels) -> bool:
    if not group or decision not in flag.reached:
        return decision in flag.reached
    # If no plan at hand shows how the flag got here, it is on every group.
    graphs = [graph for graph in lineage_audit.graphs if _traces(graph, flag, decision, {})]
    return not graphs or any(_traces(graph, flag, decision, group) for graph in graphs)


def _traces(graph: Graph, flag: Deviation, decision: Node, group: Labels) -> bool:
    own = {key: group[key] for key in graph.by(decision) if key in group}
    gates = {Node(GATES, name) for name in graph.gates_above(decision)}
    below_gates = {node for gate in gates for node in graph.above(gate)} - graph.reads(decision)
    cells = [cell for node in graph.above(decision) - below_gates for cell in flag.nodes.get(node, ())]
    if _any_enters(graph, cells, decision, own):
        return True
    # Any of a gate's contrasts can let the arm that they share go on.
    asked = {gate: dict(own.items() - graph.reference_arms(gate).items()) for gate in gates}
    if any(labels_agree(cell, asked[gate]) for gate in gates for cell in flag.nodes.get(gate, ())):
        return True
    return any(_traces(graph, flag, gate, asked[gate]) for gate in gates)


def _any_enters(graph: Graph, cells: list[Labels], decision: Node, group: Labels) -> bool:
    """Whether rows with any of these labels can enter one group's verdict."""
    if not cells:
        return False
    references, apart = graph.reference_arms(decision).items(), _stands_apart(graph, decision, group)
    return any(labels_agree(dict(cell.items() - references), apart) for cell in cells)


def _stands_apart(graph: Graph, decision: Node, group: Labels) -> Labels:
    """The group's labels, unless rows from outside it can enter its verdict."""
    names = graph.estimates_read(decision) if group else []
    by = graph.by(decision)
    mixes = any(graph.plan.estimates[name].by != by or graph.pools_groups(decision, name) for name in names)
    return {} if mixes or (names and graph.picks_groups(decision)) else group


def _was_there(lineage_audit: LineageAudit, name: str) -> bool:
    phases = (
        version.plan.phases[name] for version in lineage_audit.lineage.versions if name in version.plan.phases
    )
    files = (phase for phase in phases if phase.kind == "file")
    return any(phase.pins_its_file(label, cell) for phase in files for label, cell in phase.cells().items())


def is_exploratory(lineage_audit: LineageAudit, graph: Graph, node: Node, group: Labels) -> bool:
    """`graph` is the version of the story's plan that has the node."""
    amendments = lineage_audit.amendments
    # A later hypothesis that steps round a shut gate is the old question asked again without it.
    avoided = amendments.gates_left_out.get(node, ())
    above = graph.gates_above(node)
    adopted = (cell for other in graph.above(node) for cell in lineage_audit.explored.get(other, ()))
    return (
        node in amendments.on_existing_results
        or tuple(group.values()) in amendments.late_groups.get(node, ())
        or any(lineage_audit.verdicts(Node(GATES, gate))[0].verdict != "passed" for gate in avoided)
        or any(
            lineage_audit.current.goes_on_exploratory(gate, group)
            for gate in above
            if gate in lineage_audit.plan.gates
        )
        or any(Node(GATES, gate) in amendments.on_existing_results for gate in above)
        or any(labels_agree(cell, group) for cell in adopted)
    )
