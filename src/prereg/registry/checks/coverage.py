"""Cells that their gate never measures, or that have nothing to read."""

from collections.abc import Iterator

from prereg.registry.checks.findings import Finding
from prereg.registry.graph import GATES, HYPOTHESES, PHASES, Graph, Node
from prereg.registry.plan import Cell, Plan, agree, cell_label
from prereg.words import listing


def check_coverage(plan: Plan) -> Iterator[Finding]:
    graph = Graph(plan)
    for name in plan.phases:
        yield from _unmeasured(graph, Node(PHASES, name), list(graph.labels(name).values()))
        yield from _unfed(graph, name)
    for node in (Node(HYPOTHESES, name) for name in plan.hypotheses):
        yield from _unmeasured(graph, node, graph.group_labels(node))


def _unmeasured(graph: Graph, node: Node, cells: list[Cell]) -> Iterator[Finding]:
    """Such a cell would go on because other groups passed."""
    for gate in (Node(GATES, name) for name in graph.gates_above(node)):
        groups, keys, shared = graph.group_labels(gate), graph.by(gate), graph.references(gate).items()
        asked = {
            cell_label(own): own for cell in cells if (own := {key: cell[key] for key in keys if key in cell})
        }
        missing = [
            label
            for label, own in asked.items()
            if not any(agree(group, dict(own.items() - shared)) for group in groups)
        ]
        if groups and missing:
            yield Finding(
                (node.section, node.name),
                f"{gate.name} is decided by group, and does not measure {listing(missing, 3)}. Measure or "
                "exclude "
                "it, or put the gate's rule in all(...) to let its groups decide for every cell.",
            )


def _unfed(graph: Graph, name: str) -> Iterator[Finding]:
    """A command may make do with an empty folder, but a query needs its tables.

    A phase type knows which of its cells need nothing, and refuses the others itself.
    """
    phase = graph.plan.phases[name]
    for other in phase.reads if phase.kind != "uses" else ():
        if unfed := [label for label in graph.cells(name) if not graph.chained(name, label, other)]:
            is_query = phase.kind == "sql"
            advice = (
                "Exclude it: there is nothing to query." if is_query else "Exclude it, unless that is meant."
            )
            yield Finding(
                (PHASES, name), f"{other} has no cell for {listing(unfed, 3)} to read. {advice}", is_query
            )
