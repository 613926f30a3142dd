"""A plan as registered: one version of it, with every later unflagged change applied.

Once a change to a field has been flagged, that field stays as it was for good.
"""

from typing import Any

from msgspec.structs import replace

from prereg.audit.changes import PLAN, Change
from prereg.audit.lineage import Version
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node
from prereg.registry.format.plan import Plan

_MAPPINGS = (THRESHOLDS, PHASES, ESTIMATES, GATES, HYPOTHESES, "function_pins")
_CELLS, _RULES = ("matrix", "listed"), ("rule", "outcomes", "by")


class Registered:
    def __init__(self, version: Version) -> None:
        self.graph = graph = version.graph
        self.history = {version.record.hash: graph}
        """What it was under each entry."""
        self.waits = {node: graph.gates_above(node) for node in graph.decisions}
        """The gates above each decision as registered."""
        self.frozen: set[tuple[Node, str]] = set()

    def follow(self, changes: list[Change], flagged: list[Change], version: Version) -> None:
        new = version.graph
        self.frozen.update((change.node, _unit_of(change)) for change in flagged)
        before = self.graph.plan
        plan = replace(before, **{name: dict(getattr(before, name)) for name in _MAPPINGS})
        for change in changes:
            node = change.node
            if node == PLAN:
                continue
            is_missing = not change.field and node not in self.graph
            if is_missing or self.frozen.isdisjoint({(node, ""), (node, _unit_of(change))}):
                if change.field in ("", "waits") and node in new.decisions:
                    self.waits[node] = new.gates_above(node)
                if change.field != "waits":
                    _apply(plan, change, new.plan)
            elif change.field == "columns" and change.before is None:
                columns = {change.detail: change.after, **plan.phases[node.name].columns}
                plan.phases[node.name] = replace(plan.phases[node.name], columns=columns)
        self.graph = self.history[version.record.hash] = Graph(plan)


def _unit_of(change: Change) -> str:
    """The part of an item that a flag freezes. An estimate or a threshold only makes sense whole."""
    if change.node.section in (ESTIMATES, THRESHOLDS):
        return ""
    return "matrix" if change.field in _CELLS else "rules" if change.field in _RULES else change.field


def _apply(plan: Plan, change: Change, new: Plan) -> None:
    section, name = change.node
    items: dict[str, Any] = getattr(plan, section)
    item = getattr(new, section).get(name)
    if item is None:
        # A registered rule may still read a threshold, an estimate or a phase that the latest plan dropped.
        if section in (GATES, HYPOTHESES):
            items.pop(name, None)
    elif section == THRESHOLDS and name in plan.estimates:
        return  # it would hide the estimate from old rules; `add entry` refuses to write such a plan
    elif not _unit_of(change) or name not in items:
        items[name] = item
        if section == ESTIMATES:
            plan.function_pins[name] = new.function_pins.get(name, {})
    else:
        fields = next((unit for unit in (_CELLS, _RULES) if change.field in unit), (change.field,))
        values = {field: getattr(item, field) for field in fields if hasattr(item, field)}
        items[name] = replace(items[name], **values)
