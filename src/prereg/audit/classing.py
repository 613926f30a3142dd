"""What kind of departure one change to a plan is. This is the table of deviations, as code."""

from prereg.analyses.spec import Estimate
from prereg.artifacts.columns import Label
from prereg.audit.changes import PLAN, Change
from prereg.audit.deviation import Kind, bears_on_a_number, decisions_below
from prereg.audit.knowledge import Knowledge
from prereg.audit.lineage import Try
from prereg.registry.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node

Class = tuple[Kind, bool, set[Node]]
"""The kind, whether it is flagged, and the nodes where the flag starts."""

_AMENDMENT: Class = ("amendment", False, set())


class Classifier:
    def __init__(self, old: Graph, new: Graph, registered: Graph, knowledge: Knowledge) -> None:
        self.old, self.new, self.registered, self.knowledge = old, new, registered, knowledge

    def classify(self, change: Change) -> Class:
        node = change.node
        if node == PLAN or change.field in ("private", "unpinned", "inputs"):
            return _AMENDMENT  # what these do to the pins is a change of its own
        if self.is_addition(change):
            return self._extension(self.knowledge.has_any_results())
        if change.field in ("gates", "waits"):
            concerned = [Node(GATES, name) for name in {*change.before} ^ {*change.after}]
            own = [] if node.section == PHASES else [node]
            return self._recalibration({node}, *concerned, *own)
        if node.section == PHASES:
            return self._of_phase(change)
        if node.section == THRESHOLDS:
            graphs = self.knowledge.graphs
            users = {user for graph in graphs for user in graph.decisions if node in graph.reads(user)}
            return self._recalibration({node}, *users)
        if node.section == HYPOTHESES and not change.field:
            # Dropping a hypothesis drops its `requires` too.
            return self._recalibration(
                {node}, node, *(Node(GATES, name) for name in self.old.gates_above(node))
            )
        return self._recalibration({node}, node)

    def is_addition(self, change: Change) -> bool:
        """An item that comes back after a removal is changed, not new."""
        return not change.field and change.before is None and change.node not in self.registered

    def _extension(self, after_results: bool) -> Class:
        return ("extension", False, set()) if after_results else _AMENDMENT

    def _recalibration(self, nodes: set[Node], *bears_on: Node) -> Class:
        if not self.knowledge.has_results(*bears_on):
            return _AMENDMENT
        if decisions_below(nodes, (self.old, self.registered)):
            return "recalibration", True, nodes
        return self._extension(True)

    def _of_phase(self, change: Change) -> Class:
        node = change.node
        if change.field == "expect":
            return self._recalibration(self._expecting(change), node)
        if change.field == "matrix" and change.before and change.after:
            old, new = self.old.cells(node.name), self.new.cells(node.name)
            cells = [self.old.plan.phases[node.name].labels(old[label]) for label in old.keys() - new.keys()]
            cells += [self.new.plan.phases[node.name].labels(new[label]) for label in new.keys() - old.keys()]
            return self._method(change, self._readers(node, cells))
        if change.field == "columns":
            return self._method(change, self._reading_column(change))
        if change.field == "pins" and self._is_arrival(change):
            return _AMENDMENT
        return self._method(change, {node})

    def _method(self, change: Change, nodes: set[Node]) -> Class:
        knowledge, phase = self.knowledge, change.node.name
        results = knowledge.results(change.node, change.cells)
        first = next(results, None)
        if not nodes:
            return self._extension(first is not None)
        own = [item for item in knowledge.lineage.tries_of(phase) if knowledge.is_earlier(item)]
        if any(not item.gave_results for item in own) and (
            first is None
            or not any(item.attempt.phase == phase or _has_scores(item) for item in (first, *results))
        ):
            return "repair", False, set()
        if first is None:
            return _AMENDMENT
        return "method", bears_on_a_number(nodes, (self.old, self.registered)), nodes

    def _is_arrival(self, change: Change) -> bool:
        """An amendment pins a `file` that has turned up and not been read. That changes no method."""
        name = change.node.name
        is_file = self.new.plan.phases[name].kind == "file" == self.old.plan.phases[name].kind
        read = (
            item for item in self.knowledge.results(change.node, change.cells) if item.attempt.phase == name
        )
        return is_file and change.before is None and not any(read)

    def _readers(self, phase: Node, cells: list[dict[str, Label]]) -> set[Node]:
        """Of what the plan already had, all that these cells enter."""
        graphs = (self.old, self.registered) if cells else ()
        return {node for graph in graphs for node in graph.readers(phase.name, cells)}

    def _reading_column(self, change: Change) -> set[Node]:
        if change.before is None or (change.after and change.after.type == change.before.type):
            return set()  # a new unit shows as a change to each estimate that has it
        return {
            node
            for node in self._readers(change.node, [{}])
            if self._may_query(node, change.detail)
            or any(change.detail in leaf.columns_read() for leaf in self._leaves(node))
        }

    def _may_query(self, node: Node, column: str) -> bool:
        """Commands are given whole files, so only a query can notice what is declared."""
        phases = (
            graph.plan.phases[node.name]
            for graph in self.knowledge.graphs
            if node in graph and node.section == PHASES
        )
        signs = (column.lower(), "*", "columns", "natural")
        queries = (phase.source.lower() for phase in phases if phase.kind == "sql")
        return any("select" not in query or any(sign in query for sign in signs) for query in queries)

    def _expecting(self, change: Change) -> set[Node]:
        """The nodes whose share of the expected cells is not what it was."""
        if change.detail == "files":
            return set()

        def share(leaf: Estimate, cells: dict[str, list[Label]]) -> dict[str, set[Label]]:
            return {
                key: {label for label in labels if leaf.admits({key: label})} for key, labels in cells.items()
            }

        return {
            node
            for node in self._readers(change.node, [{}])
            if node.section == PHASES
            or change.detail != "cells"
            or any(share(leaf, change.before) != share(leaf, change.after) for leaf in self._leaves(node))
        }

    def _leaves(self, node: Node) -> list[Estimate]:
        graphs = (
            graph for graph in (self.old, self.registered) if node in graph and node.section == ESTIMATES
        )
        return [leaf for graph in graphs for leaf in graph.plan.estimates[node.name].leaves()]


def _has_scores(item: Try) -> bool:
    """With scores upstream, a deliberate crash would be a free way to rewrite the step that filters them."""
    return any(kind != "text" for kind in item.version.plan.phases[item.attempt.phase].types().values())
