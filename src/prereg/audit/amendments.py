"""Walking a lineage's versions: classing each change, and keeping the plan as registered.

The registered plan is the first one with every unflagged change applied. Once a change to a field has
been flagged, that field stays as it was for good.
"""

from typing import Any

from msgspec.structs import replace

from prereg.audit.changes import PLAN, Change, changes_between
from prereg.audit.classing import Classifier
from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.knowledge import Knowledge
from prereg.audit.lineage import Lineage, Version
from prereg.ledger.order import Order
from prereg.registry.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node
from prereg.registry.plan import Plan

_MAPPINGS = (THRESHOLDS, PHASES, ESTIMATES, GATES, HYPOTHESES, "function_pins")


class Amendments:
    def __init__(self, lineage: Lineage, order: Order) -> None:
        first = lineage.versions[0]
        self.lineage, self.order = lineage, order
        self.registered = first.graph
        self.found: list[Deviation] = []
        self.waits = {node: first.graph.gates_above(node) for node in first.graph.decisions}
        """The gates above each decision as registered, for every decision there has ever been."""
        self.on_existing_results: set[Node] = set()
        self.gates_left_out: dict[Node, list[str]] = {}
        """For a hypothesis added later, the gates with results that it does not wait on."""
        self._touched = {node: [first] for node in first.graph.decisions}
        self._frozen: set[tuple[Node, str]] = set()
        for old, new in zip(lineage.versions, lineage.versions[1:], strict=False):
            self._amend(old, new)

    def settled_by(self, decision: Node, version: Version) -> Version:
        """The last entry up to `version` that changed the decision or anything that it reads."""
        position = self.lineage.versions.index
        return [item for item in self._touched[decision] if position(item) <= position(version)][-1]

    def _amend(self, old: Version, new: Version) -> None:
        graphs = (old.graph, new.graph, self.registered)
        knowledge = Knowledge(self.lineage, self.order, graphs, new.record)
        classifier = Classifier(*graphs, knowledge)
        changes = changes_between(old.graph, new.graph)
        groups: dict[tuple[str, bool], Deviation] = {}
        for change in changes:
            kind, flagged, nodes = classifier.classify(change)
            fresh = Deviation(kind=kind, flagged=flagged, record=new.record, reason=new.body.reason)
            deviation = groups.setdefault((kind, flagged), fresh)
            deviation.changes.append(change)
            deviation.nodes |= nodes
            if flagged:
                self._frozen.add((change.node, _unit_of(change)))
            if classifier.is_addition(change) and change.node.section in (GATES, HYPOTHESES):
                self._introduce(change.node, old.graph, new.graph, knowledge)
        for deviation in groups.values():
            deviation.reached = decisions_below(deviation.nodes, graphs)
        self.found += groups.values() or [
            Deviation(kind="amendment", flagged=False, record=new.record, reason=new.body.reason)
        ]
        changed = {change.node for change in changes}
        for node in new.graph.decisions:
            if not changed.isdisjoint(new.graph.reads(node)):
                self._touched.setdefault(node, []).append(new)
        self._register(changes, new.graph)

    def _introduce(self, decision: Node, old: Graph, new: Graph, knowledge: Knowledge) -> None:
        self.waits[decision] = new.gates_above(decision)
        if knowledge.has_results(decision):
            self.on_existing_results.add(decision)
        if decision.section == HYPOTHESES:
            gates = {*old.plan.gates, *self.registered.plan.gates}.difference(self.waits[decision])
            self.gates_left_out[decision] = [
                gate for gate in gates if knowledge.has_results(Node(GATES, gate))
            ]

    def _register(self, changes: list[Change], new: Graph) -> None:
        before = self.registered.plan
        plan = replace(before, **{name: dict(getattr(before, name)) for name in _MAPPINGS})
        for change in changes:
            node = change.node
            if node == PLAN:
                continue
            if self._frozen.isdisjoint({(node, ""), (node, _unit_of(change))}):
                if change.field == "waits" or (not change.field and node in self.waits and node in new):
                    self.waits[node] = new.gates_above(node)
                if change.field != "waits":
                    _apply(plan, change, new.plan)
            elif change.field == "columns" and change.before is None:
                columns = {change.detail: change.after, **plan.phases[node.name].columns}
                plan.phases[node.name] = replace(plan.phases[node.name], columns=columns)
        self.registered = Graph(plan)


def _unit_of(change: Change) -> str:
    """The part of an item that a flag freezes. An estimate or a threshold only makes sense whole."""
    return "" if change.node.section in (ESTIMATES, THRESHOLDS) else change.field


def _apply(plan: Plan, change: Change, new: Plan) -> None:
    section, name = change.node
    items: dict[str, Any] = getattr(plan, section)
    item = getattr(new, section).get(name)
    if item is None:
        # A registered rule may still read a threshold, an estimate or a phase that the latest plan dropped.
        if section in (GATES, HYPOTHESES):
            items.pop(name, None)
    elif not _unit_of(change) or name not in items:
        items[name] = item
        if section == ESTIMATES:
            plan.function_pins[name] = new.function_pins.get(name, {})
    else:
        items[name] = replace(items[name], **{change.field: getattr(item, change.field)})
