"""How far a verdict can be trusted, for a whole decision or for one of its groups."""

from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, Reach, names_of

STANDINGS = ("confirmatory", "revised", "external_data", "existing_data", "exploratory", "deviated")


def standing(
    verdicts: LineageVerdicts, flags: list[Deviation], explored: Reach, decision: Node, group: Labels
) -> str:
    if any(_reaches(verdicts, flag, decision, group) for flag in flags):
        return "deviated"
    if is_exploratory(verdicts, explored, verdicts.graph, decision, group):
        return "exploratory"
    phases = set(names_of(PHASES, verdicts.graph.reads(decision))) - verdicts.anchors_only
    observed = _observed(verdicts.graph, decision)
    files = [
        name
        for name in phases
        if (phase := verdicts.plan.phases[name]).kind == "file"
        and (name in observed or set(phase.types().values()) != {"text"})
    ]
    adopted = [cell for name in phases for cell in verdicts.graph.adopted_labels(name)]
    is_adopted = _any_enters(verdicts.graph, adopted, decision, group)
    attempts = (
        item
        for name in phases
        if verdicts.plan.phases[name].writes
        for item in verdicts.lineage.attempts_of(name)
    )
    was_there = any(_was_there(verdicts, name) for name in files) or any(
        item.result and item.result.existed for item in attempts
    )
    if is_adopted or decision in verdicts.declared_reuse or was_there:
        return "existing_data"
    return "external_data" if files else "confirmatory"


def enters(graph: Graph, decision: Node, group: Labels, attempt: Attempt) -> bool:
    """Return whether an attempt's output can enter a decision's verdict, or that of one of its groups."""
    labels = graph.labels(attempt.body.phase)[attempt.label]
    reach = graph.reach(attempt.body.phase, [labels])
    cells = [cell for node in graph.reads(decision) for cell in reach.get(node, ())]
    return _any_enters(graph, cells, decision, group)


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


def _reaches(verdicts: LineageVerdicts, flag: Deviation, decision: Node, group: Labels) -> bool:
    if not group or decision not in flag.reached:
        return decision in flag.reached
    # If no plan at hand shows how the flag got here, it is on every group.
    graphs = [graph for graph in verdicts.graphs if _traces(graph, flag, decision, {})]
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


def _was_there(verdicts: LineageVerdicts, name: str) -> bool:
    phases = (
        version.plan.phases[name] for version in verdicts.lineage.versions if name in version.plan.phases
    )
    files = (phase for phase in phases if phase.kind == "file")
    return any(phase.pins_its_file(label, cell) for phase in files for label, cell in phase.cells().items())


def is_exploratory(
    verdicts: LineageVerdicts, explored: Reach, graph: Graph, node: Node, group: Labels
) -> bool:
    """`graph` is the version of the lineage's plan that has the node."""
    amendments = verdicts.amendments
    # A later hypothesis that steps round a shut gate is the old question asked again without it.
    avoided = amendments.gates_left_out.get(node, ())
    above = graph.gates_above(node)
    adopted = (cell for other in graph.above(node) for cell in explored.get(other, ()))
    return (
        node in amendments.on_existing_results
        or tuple(group.values()) in amendments.late_groups.get(node, ())
        or any(verdicts.verdicts(Node(GATES, gate))[0].verdict != "passed" for gate in avoided)
        or any(
            verdicts.current.goes_on_exploratory(gate, group) for gate in above if gate in verdicts.plan.gates
        )
        or any(Node(GATES, gate) in amendments.on_existing_results for gate in above)
        or any(labels_agree(cell, group) for cell in adopted)
    )
