"""A plan as registered: one version of it, with each later change that cost it no flag.

Guarantee: once a change to a field has been flagged, that field stays as it was for good.
"""

from typing import Any

from msgspec.structs import replace

from prereg.audit.lineage import Version
from prereg.audit.plans.changes import PLAN, Change
from prereg.audit.plans.roles import Role
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, SECTIONS, THRESHOLDS, Graph, Node
from prereg.registry.format.plan import Plan

_FIELD_GROUPS = (("matrix", "listed"), ("rule", "outcomes", "by"), ("value", "fraction", "anchor"))
"""The fields in each of these groups make sense only together."""


class RegisteredPlan:
    """It starts as one version, and `follow` takes it through each later amendment."""

    def __init__(self, version: Version) -> None:
        self.graph = version.graph
        self.title = version.plan.title
        self.prose_version = version
        """The version whose prose stays in front. Once an edit is held back, so is every later one."""
        self.history = {version.record.hash: self.graph}
        """What it was under each entry."""
        self.waits = {node: self.graph.gates_above(node) for node in self.graph.decisions}
        """The gates above each decision, as registered."""
        self.is_held_back = False
        """Whether some change has been left out of it."""
        self._frozen: set[tuple[Node, tuple[str, ...]]] = set()

    def follow(self, version: Version, changes: list[Change], held_back: list[Change]) -> None:
        """Apply the changes of an amendment, except those that are held back and those to frozen fields."""
        for change in held_back:
            self.is_held_back = True
            if change.role is not Role.WORDING or change.field == "prose":
                self._frozen.add((change.node, _fields_moved_by(change)))
        sections = {name: dict(getattr(self.graph.plan, name)) for name in (*SECTIONS, "function_pins")}
        plan = replace(self.graph.plan, **sections)
        for change in changes:
            if change.role is Role.WORDING and (change in held_back or change.field == "name"):
                continue
            if change.node == PLAN:
                self.title = change.after if change.field == "title" else self.title
                if change.field == "prose" and self._may_apply(change):
                    self.prose_version = version
            elif self._may_apply(change):
                self._apply(plan, change, version.graph)
        self.graph = self.history[version.record.hash] = Graph(plan)

    def _may_apply(self, change: Change) -> bool:
        if change.adds_an_item and change.node not in self.graph:
            return True
        if change.field == "columns" and change.before is None:
            return True
        return self._frozen.isdisjoint({(change.node, ()), (change.node, _fields_moved_by(change))})

    def _apply(self, plan: Plan, change: Change, new: Graph) -> None:
        section, name = change.node
        if change.field in ("", "waits") and change.node in new.decisions:
            self.waits[change.node] = new.gates_above(change.node)
        if change.field == "waits":
            return
        items: dict[str, Any] = getattr(plan, section)
        item = getattr(new.plan, section).get(name)
        fields = _fields_moved_by(change)
        if item is None:
            # A registered rule may still read a threshold, an estimate or a phase that the plan has dropped.
            if section in (GATES, HYPOTHESES):
                items.pop(name, None)
        elif section == THRESHOLDS and name in plan.estimates:
            return  # It would hide the estimate from old rules. `add entry` refuses to write such a plan.
        elif not fields or name not in items:
            items[name] = item
            if section == ESTIMATES:
                plan.function_pins[name] = new.plan.function_pins.get(name, {})
        elif change.field == "columns" and (change.node, fields) in self._frozen:
            items[name] = replace(items[name], columns={change.detail: change.after, **items[name].columns})
        else:
            values = {field: getattr(item, field) for field in fields if hasattr(item, field)}
            items[name] = replace(items[name], **values)


def _fields_moved_by(change: Change) -> tuple[str, ...]:
    """Return the fields that are applied or frozen with a change. With none, that is the whole item."""
    if not change.field or (change.node.section == ESTIMATES and change.role is not Role.WORDING):
        return ()
    return next((group for group in _FIELD_GROUPS if change.field in group), (change.field,))
