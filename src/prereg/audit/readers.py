"""Which of a plan's existing estimates a change to a phase's cells, columns or expectations can affect."""

from collections.abc import Sequence

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import label_text
from prereg.audit.changes import Change
from prereg.registry.format.cells import Labels, combinations, labels_agree, labels_as_text
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node, Reach


class Readers:
    def __init__(self, old: Graph, new: Graph, registered: Sequence[Graph]) -> None:
        self.old, self.new, self._earlier = old, new, (old, *registered)

    def of_changed_cells(self, phase: str) -> Reach:
        old, new = self.old.labels(phase), self.new.labels(phase)
        removed = Reach.of(self._earlier, phase, [old[label] for label in old.keys() - new.keys()])
        return removed.add(self._of_additions(phase, [new[label] for label in new.keys() - old.keys()]))

    def _of_additions(self, phase: str, cells: list[Labels]) -> Reach:
        """Cells that only make new groups leave the old ones as they were."""
        found = Reach()
        for node, entering in Reach.of(self._earlier, phase, cells).items():
            if mixed_in := [cell for cell in entering if not self._is_new_group(node, cell)]:
                found[node] = mixed_in
        return found

    def _is_new_group(self, estimate: Node, cell: Labels) -> bool:
        for graph in (graph for graph in self._earlier if estimate in graph):
            groups = graph.plan.groups(graph.plan.estimates[estimate.name])
            if not groups or any(labels_agree(labels_as_text(group), cell) for group in groups):
                return False
        return not self._is_pooled(estimate)

    def _is_pooled(self, estimate: Node) -> bool:
        return any(
            graph.pools_groups(decision, estimate.name)
            for graph in self._earlier
            for decision in graph.decisions
            if estimate in graph.reads(decision)
        )

    def only_gains_contrasts(self, change: Change) -> bool:
        keeps_all = bool(change.before) and set(change.before) <= set(change.after)
        return keeps_all and not self._is_pooled(change.node)

    def gaining_a_say(self, changed: Node) -> Reach:
        """A gate's new contrasts, if one passing would unblock an old claim about the arm that they share."""
        found = Reach()
        for node in self.old.decisions:
            for gate in (Node(GATES, name) for name in self.old.gates_above(node)):
                shared, before = self.old.reference_arms(gate), self.old.group_labels(gate)
                if changed not in self.new.reads(gate) or not shared:
                    continue
                gained = [group for group in self.new.group_labels(gate) if group not in before]
                if gained and self._reads_only(node, shared):
                    found[gate] = gained
        return found

    def _reads_only(self, decision: Node, arm: Labels) -> bool:
        """Whether some group of a decision reads this arm and no other."""
        for group in self.old.group_labels(decision) or [{}]:
            readings = self.old.labels_read(decision, group)
            if {(key, labels[key]) for labels in readings for key in arm if key in labels} == arm.items():
                return True
        return False

    def of_column(self, change: Change) -> Reach:
        if change.before is None or (change.after and change.after.reads_as(change.before)):
            return Reach()  # a new unit shows as a change to each estimate that has it
        phase, column = change.node.name, change.detail
        estimates = (node for node, leaf in self._leaves(phase) if column in leaf.columns_read())
        return Reach.whole(*estimates, *self._queries_naming(phase, column))

    def _queries_naming(self, phase: str, column: str) -> list[Node]:
        """Commands are given whole files, so only a query can notice what is declared."""
        signs = (column.lower(), "*", "columns", "natural")
        return [
            Node(PHASES, name)
            for graph in (*self._earlier, self.new)
            for name in graph.phases_reading(phase)
            if (later := graph.plan.phases[name]).kind == "sql"
            and ("select" not in (query := later.source.lower()) or any(sign in query for sign in signs))
        ]

    def of_expectation(self, change: Change) -> Reach:
        phase = change.node.name
        if change.detail == "files" or (change.detail == "rows" and self._rows_follow_cells(change)):
            return Reach()
        if change.detail != "cells" or change.before.keys() != change.after.keys():
            return Reach.of(self._earlier, phase, [{}])
        removed, added = (
            [{key: label_text(label)} for key in first for label in first[key] if label not in second[key]]
            for first, second in ((change.before, change.after), (change.after, change.before))
        )
        return Reach.of(self._earlier, phase, removed).add(self._of_additions(phase, added))

    def _rows_follow_cells(self, change: Change) -> bool:
        phases = (graph.plan.phases[change.node.name] for graph in (self.old, self.new))
        before, after = (
            len(phase.cells() if phase.matrix else combinations(phase.expect.cells)) for phase in phases
        )
        return bool(change.before and change.after and change.before * after == change.after * before)

    def _leaves(self, phase: str) -> list[tuple[Node, Estimate]]:
        estimates = (item for graph in self._earlier for item in graph.plan.estimates.items())
        return [
            (Node(ESTIMATES, name), leaf)
            for name, estimate in estimates
            for leaf in estimate.leaves()
            if leaf.source == phase
        ]


def passes_scores_on(graph: Graph, change: Change, upstream: set[str]) -> bool:
    """Whether a changed phase could pick among, or hand on, the scores of these phases above it."""
    phases, name = graph.plan.phases, change.node.name
    phase = phases[name]
    leaves = [leaf for estimate in graph.plan.estimates.values() for leaf in estimate.leaves()]

    def scores(source: str) -> set[str]:
        return {column for column, kind in phases[source].types().items() if kind != "text"}

    if phase.kind == "uses":  # it passes every column on, so what counts is whether one is read later
        later = {other for other in phases if change.node in graph.reads(Node(PHASES, other))}
        own = {column for leaf in leaves if leaf.source in later for column in leaf.columns_read()}
        picks = change.detail == "where" or any(phases[other].kind != "uses" for other in later)
        picks &= any(map(scores, phase.reads))
    else:
        own = {column for column, kind in phase.types().items() if kind == "number"}
        own.update(column for leaf in leaves if leaf.source == name for column in leaf.columns)
        picks = phase.kind == "sql"
    return any(scores(other) if picks else scores(other) & own for other in upstream.intersection(phases))
