"""Walking a lineage's versions: classing each change, and keeping each decision's plan as registered."""

from itertools import pairwise

from prereg.analyses.rules.syntax import Group
from prereg.audit.changes import Change, changes_between
from prereg.audit.classifier import ChangeClassifier
from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.exposure import Exposure
from prereg.audit.file_changes import AmendedFiles, with_files_read
from prereg.audit.joining import in_line
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.verdicts.registered_plan import Registered
from prereg.ledger.order import CausalOrder
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, Graph, Node


class Amendments:
    def __init__(self, lineage: Lineage, order: CausalOrder) -> None:
        first = lineage.versions[0]
        self.lineage, self.order = lineage, order
        self.plans = [Registered(first)]
        """A decision added after a flagged change was registered with that change, so it starts another."""
        self.plan_of = dict.fromkeys(first.graph.decisions, self.plans[0])
        """For every decision that there has ever been."""
        self.found: list[Deviation] = []
        self.on_existing_results: set[Node] = set()
        self.gates_left_out: dict[Node, list[str]] = {}
        """For a hypothesis added later, the gates with results that it does not wait on."""
        self.late_groups: dict[Node, set[Group]] = {}
        """The groups that a decision gained after it had results."""
        self._touched = {node: [first] for node in first.graph.decisions}
        self._amended_files: dict[str, str | None] = {}
        """The last pin that an amendment gave each file."""
        self._line = in_line(lineage.versions, order)
        for old, new in pairwise(self._line):
            self._amend(old, new)

    @property
    def graphs(self) -> list[Graph]:
        return [plan.graph for plan in self.plans]

    def settled_by(self, decision: Node, version: Version) -> Version:
        """The last entry up to `version` that changed the decision or anything that it reads."""
        position, last = self.order.position, version.record.hash
        return [item for item in self._touched[decision] if position(item.record.hash) <= position(last)][-1]

    def _amend(self, old: Version, new: Version) -> None:
        graphs = (old.graph, new.graph, *self.graphs)
        exposure = Exposure(self.lineage, self.order, graphs, new.record)
        classifier = ChangeClassifier(old.graph, new, self.graphs, exposure)
        changes = self._changes(old, new)
        groups = self._classed(classifier, changes, new)
        for deviation in groups:
            deviation.reached = decisions_below(deviation.nodes, graphs)
        plain = Deviation(kind="amendment", flagged=False, record=new.record, reason=new.body.reason)
        self.found += groups or [plain]
        self._note_late_groups(new, exposure)
        changed = {change.node for change in changes}
        for node in new.graph.decisions:
            if not changed.isdisjoint(new.graph.reads(node)):
                self._touched.setdefault(node, []).append(new)
        additions = (change.node for change in changes if classifier.is_addition(change))
        added = [node for node in additions if node in new.graph.decisions]
        flagged = [change for deviation in groups if deviation.flagged for change in deviation.changes]
        for plan in self.plans:
            plan.follow(changes, flagged, new)
        if added and self.plans[-1].frozen:
            self.plans.append(Registered(new))
        for node in added:
            self._introduce(node, new.graph, exposure)

    def _changes(self, old: Version, new: Version) -> list[Change]:
        changes = changes_between(old.graph, new.graph)
        if new.body.snapshot is None:
            return changes
        # An amendment that settles a merge finds the other branch's files changed, which were classed there.
        changed = {}
        for path, change in new.body.changed_files.items():
            if self._amended_files.get(path, change.before) != change.after:
                changed[path] = change
            self._amended_files[path] = change.after

        def is_later(attempt: Attempt) -> bool:
            return self.order.precedes(new.record.hash, attempt.record.hash)

        return with_files_read(AmendedFiles(self.lineage, changed, is_later), old.plan, new.plan, changes)

    def _note_late_groups(self, new: Version, exposure: Exposure) -> None:
        earlier = [version.graph for version in self._line[: self._line.index(new)]]
        for node in new.graph.decisions:
            if (by := new.graph.by(node)) and by == earlier[-1].by(node):
                gained = set(new.graph.groups(node)).difference(earlier[-1].groups(node))
                if gained and exposure.results(node):
                    gained.difference_update(*(graph.groups(node) for graph in earlier))
                    self.late_groups.setdefault(node, set()).update(gained)

    def _classed(self, classifier: ChangeClassifier, changes: list[Change], new: Version) -> list[Deviation]:
        groups: dict[tuple[str, bool], Deviation] = {}
        for change in changes:
            kind, flagged, nodes, known, remark = classifier.classify(change)
            fresh = Deviation(kind=kind, flagged=flagged, record=new.record, reason=new.body.reason)
            deviation = groups.setdefault((kind, flagged), fresh)
            deviation.changes.append(change)
            deviation.nodes.add(nodes)
            if change.node.section == PHASES and flagged:
                deviation.origins.append((change.node.name, {}))
            if remark and remark not in deviation.remarks:
                deviation.remarks.append(remark)
            deviation.known |= known
        return list(groups.values())

    def _introduce(self, decision: Node, new: Graph, exposure: Exposure) -> None:
        self.plan_of[decision] = self.plans[-1]
        if exposure.results(decision):
            self.on_existing_results.add(decision)
        if decision.section == HYPOTHESES:
            gates = {gate for graph in exposure.graphs for gate in graph.plan.gates}
            gates.difference_update(new.gates_above(decision))
            self.gates_left_out[decision] = [gate for gate in gates if exposure.results(Node(GATES, gate))]
