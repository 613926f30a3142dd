"""What could have been known when a record was written. Order comes from parents, never from clocks."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from prereg.analyses.estimate import Estimate
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.smoke import smoke_results
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.ledger.order import CausalOrder
from prereg.ledger.record import Record
from prereg.registry.format.graph import PHASES, Graph, Node, names_of
from prereg.registry.format.records import VerdictRecord


class Exposure:
    """Asks of several versions of a plan at once, so that no change can hide from its own old form."""

    def __init__(self, lineage: Lineage, order: CausalOrder, graphs: Sequence[Graph], moment: Record) -> None:
        self.lineage, self.order, self.graphs, self.moment = lineage, order, graphs, moment
        self.anchors_only = anchors_only(graphs)
        self._known: dict[Node, set[str]] = {}
        self._smoked = [
            (estimate, sources)
            for record, estimate, sources in smoke_results(lineage)
            if not order.precedes(moment.hash, record.hash)
        ]

    def _is_earlier(self, item: Attempt) -> bool:
        """An attempt on another branch was not ruled out by the record, so it counts as earlier."""
        return not self.order.precedes(self.moment.hash, item.record.hash)

    def earlier_attempts(self, phase: str) -> list[Attempt]:
        return list(filter(self._is_earlier, self.lineage.attempts_of(phase)))

    def has_any_results(self) -> bool:
        attempts = (item for item in self.lineage.all_attempts() if item.body.phase not in self.anchors_only)
        return bool(self._smoked) or any(map(self._counts, attempts))

    def results(self, *nodes: Node) -> set[str]:
        """The phases that had results for a cell which any of these nodes reads."""
        for node in nodes:
            if node not in self._known:
                self._known[node] = self.results_in(node, None)
        return set().union(*(self._known[node] for node in nodes))

    def results_in(self, node: Node, cells: Collection[str] | None) -> set[str]:
        """`cells` narrows a phase to some of its own cells."""
        found = set()
        for graph in self.graphs:
            # An anchor's own table does not count. What is measured against the anchor does.
            anchors = {Node(PHASES, name) for name in self.anchors_only} & graph.reads(node)
            anchored = [other for other in graph.decisions if anchors & graph.reads(other)] if anchors else []
            for reader in (node, *anchored):
                for phase, attempts in self._tries_read(graph, reader):
                    if cells is not None and node == (PHASES, phase):
                        attempts = (item for item in attempts if item.label in cells)
                    if phase not in found and any(map(self._counts, attempts)):
                        found.add(phase)
            for estimate, sources in self._smoked:
                phases = {Node(PHASES, name) for name in sources - self.anchors_only}
                if any(phase in graph.reads(node) or node in graph.reads(phase) for phase in phases):
                    found.add(f"a smoke run of {estimate}")
        return found

    def ran_to_its_end(self, *nodes: Node) -> set[str]:
        """The phases behind these nodes that succeeded but left no table. They may have shown a score."""
        read = (pair for graph in self.graphs for node in nodes for pair in self._tries_read(graph, node))
        return {
            phase
            for phase, attempts in read
            for item in filter(self._is_earlier, attempts)
            if item.status == "bad_table" and item.version.plan.phases[phase].runs_code
        }

    def had_passed(self, gate: str) -> bool:
        return {found.verdict for found in self._decided(gate)} == {"passed"}

    def was_ruled_out(self, graph: Graph, phase: str, label: str) -> bool:
        """Whether a gate had blocked a cell, which has still not run."""
        if self.lineage.attempts_at(phase, label) or label not in graph.cells(phase):
            return False
        evaluator = Evaluator.latest(self.lineage, graph)
        return any(
            evaluator.citing(found.evidence).blocking_verdict(gate, graph.labels(phase)[label])
            not in (None, "pending")
            for gate in graph.gates_above(Node(PHASES, phase))
            for found in self._decided(gate)[-1:]
        )

    def _decided(self, gate: str) -> list[VerdictRecord]:
        records = self.lineage.decided.get(gate, ())
        return [found for record, found in records if self.order.precedes(record.hash, self.moment.hash)]

    def _counts(self, item: Attempt) -> bool:
        """A cell that was adopted only later was not this lineage's yet."""
        adopted_by = self.lineage.adopted_by.get(item.body.job)
        is_later = adopted_by is not None and (
            adopted_by == self.moment.hash or self.order.precedes(self.moment.hash, adopted_by)
        )
        return item.gave_results and self._is_earlier(item) and not is_later

    def _tries_read(self, graph: Graph, node: Node) -> Iterator[tuple[str, Iterator[Attempt]]]:
        plan, phases, leaves = graph.plan, names_of(PHASES, graph.reads(node)), graph.leaves(node)
        whole = {name for phase in phases for name in plan.phases[phase].reads}
        for phase in set(phases) - self.anchors_only:
            filters = [] if phase in whole else [leaf for leaf in leaves if leaf.source == phase]
            yield phase, filter(partial(_may_enter, graph, filters), self.lineage.attempts_of(phase))


def _may_enter(graph: Graph, filters: list[Estimate], item: Attempt) -> bool:
    try:
        labels = graph.plan.phases[item.body.phase].labels(item.body.cell) if filters else {}
    except ValueError:  # the column had another type then, so nothing rules the cell out
        return True
    return not filters or any(leaf.admits(labels) for leaf in filters)


def anchors_only(graphs: Sequence[Graph]) -> set[str]:
    """The phases whose tables serve only as anchors."""
    anchors = set().union(*(graph.anchor_phases for graph in graphs))
    return anchors.difference(*(graph.evidence_phases for graph in graphs)) if anchors else anchors
