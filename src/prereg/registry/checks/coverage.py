"""Cells that their gate never measures, or that have nothing to read."""

from collections.abc import Iterator

from prereg.registry.checks.findings import Finding, error, warning
from prereg.registry.format.cells import Cell, cell_label
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, Graph, Node
from prereg.registry.format.plan import Plan
from prereg.words import listing


def check_coverage(plan: Plan) -> Iterator[Finding]:
    """Check each phase's cells, and each hypothesis's groups, against what they wait for."""
    graph = Graph(plan)
    for name in plan.phases:
        yield from _check_gates_measure(graph, Node(PHASES, name), list(graph.labels(name).values()))
        yield from _check_cells_have_input(graph, name)
    for name in plan.hypotheses:
        hypothesis = Node(HYPOTHESES, name)
        yield from _check_gates_measure(graph, hypothesis, graph.group_labels(hypothesis))


def _check_gates_measure(graph: Graph, node: Node, cells: list[Cell]) -> Iterator[Finding]:
    """A cell for which a gate by group has no group would go on because other groups passed."""
    for gate in graph.gates_above(node):
        unmeasured = graph.unmeasured_labels(Node(GATES, gate), cells)
        if unmeasured:
            groups = map(cell_label, graph.group_labels(Node(GATES, gate)))
            yield error(
                (node.section, node.name),
                f"{gate} is decided by group, and does not measure {listing(unmeasured, 3)}. Measure or "
                "exclude it, or put the gate's rule in all(...) to let its groups decide for every cell. "
                f"Its groups are spelt {listing(groups, 3)}.",
            )


def _check_cells_have_input(graph: Graph, name: str) -> Iterator[Finding]:
    """A command may make do with an empty folder, but a query needs its tables."""
    phase = graph.plan.phases[name]
    if phase.kind == "uses":
        # A phase type knows which of its cells need nothing, and refuses the others itself.
        return
    for other in phase.reads:
        without_input = [label for label in graph.cells(name) if not graph.matching_cells(name, label, other)]
        if not without_input:
            continue
        fault = f"{other} has no cell for {listing(without_input, 3)} to read."
        if phase.kind == "sql":
            yield error((PHASES, name), f"{fault} Exclude it: there is nothing to query.")
        else:
            yield warning((PHASES, name), f"{fault} Exclude it, unless that is meant.")
