"""The difference between two plans, field by field. It says what changed, and not what that costs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.direction import direction_of_rule, direction_of_threshold
from prereg.audit.plans.figures import is_missing_from
from prereg.audit.plans.roles import Role, role_of
from prereg.registry.format.figure import FIGURES
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, SECTIONS, Graph, Node
from prereg.registry.format.phase import Phase

PLAN = Node("plan", "")
"""This stands for the plan as a whole, in a change to its title for example."""

_WRITTEN_AS = {
    "rule": "pass",
    "reads": "requires",
    "gates": "requires",
    "phases": "requires",
    "waits": "waits on",
    "listed": "cells",
    "versus": "compare",
    "options": "with",
}


class Change(Struct, frozen=True):
    """One difference between two versions of a plan."""

    node: Node
    field: str
    """The stored field, or `waits` for the gates above the node. It is empty for a whole item."""
    before: Any
    after: Any
    role: Role
    detail: str = ""
    """The key within the field, such as a pinned path or an outcome."""
    direction: str = ""
    """`loosened` or `tightened`, where a number moved one way for every rule that reads it."""
    cells: list[str] | None = None
    """The cells whose pins or settings changed, if not all."""

    @property
    def subject(self) -> str:
        """Where the change is, in the words of the plan file."""
        if self.field == "pins":
            return f"{self.detail} (pinned by {self.node.name})"
        place = [] if self.node == PLAN else list(self.node)
        place += [_WRITTEN_AS.get(self.field, self.field), self.detail]
        return ".".join(filter(None, place))

    @property
    def adds_an_item(self) -> bool:
        return not self.field and self.before is None

    @property
    def changes_the_cells(self) -> bool:
        """Whether it alters which cells a phase has, and not how each is made."""
        return self.field in ("matrix", "listed")


def changes_between(old: Graph, new: Graph) -> list[Change]:
    """Return every difference between two versions of a plan."""
    changes = []
    for field, before, after in _differing(asdict(old.plan), asdict(new.plan)):
        role = role_of(old.plan, field)
        if role not in (Role.PARTS, Role.DERIVED):
            changes.append(Change(PLAN, field, before, after, role))
    for section in SECTIONS:
        for name, before, after in _differing(getattr(old.plan, section), getattr(new.plan, section)):
            node = Node(section, name)
            if before is None or after is None:
                changes.append(Change(node, "", before, after, Role.DECISION))
            elif isinstance(before, Phase):
                changes += _phase_changes(node, before, after)
            else:
                changes += _item_changes(node, before, after, new)
    changes += _function_changes(old, new)
    changes += _figure_changes(old, new)
    changes += _wait_changes(old, new, changes)
    return changes


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield each key whose value differs, with both values. A missing value is None."""
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)


def _item_changes(node: Node, old: Struct, new: Struct, graph: Graph) -> Iterator[Change]:
    """Yield the changes to a threshold, an estimate, a gate or a hypothesis."""
    for field, before, after in _differing(asdict(old), asdict(new)):
        change = Change(node, field, before, after, role_of(old, field))
        if field == "outcomes" and list(dict(before)) == list(dict(after)):
            for outcome, old_rule, new_rule in _differing(dict(before), dict(after)):
                direction = direction_of_rule(old_rule, new_rule)
                yield replace(change, before=old_rule, after=new_rule, detail=outcome, direction=direction)
        elif field == "rule":
            yield replace(change, direction=direction_of_rule(before, after))
        elif field in ("value", "fraction") and None not in (before, after):
            yield replace(change, direction=_direction(node, after - before, graph))
        elif field != "compare" or not _only_follows_versus(old, new):
            yield change


def _only_follows_versus(old: Struct, new: Struct) -> bool:
    """With several contrasts, `compare` repeats the first of them, so only its reference arm is its own."""
    if not (isinstance(old, Estimate) and isinstance(new, Estimate) and old.versus and new.versus):
        return False
    old_reference = [(key, labels[1]) for key, labels in old.compare.items()]
    new_reference = [(key, labels[1]) for key, labels in new.compare.items()]
    return old_reference == new_reference


def _direction(threshold: Node, rise: float, graph: Graph) -> str:
    """Return which way a threshold moved for the gates that read it or, if none does, for the hypotheses."""
    for section in (GATES, HYPOTHESES):
        directions = set()
        for decision in graph.decisions:
            if decision.section == section and threshold in graph.reads(decision):
                directions.add(_direction_in_first_rule(graph.rules(decision), threshold.name, rise))
        if directions:
            return directions.pop() if len(directions) == 1 else ""
    return ""


def _direction_in_first_rule(rules: list[str], threshold: str, rise: float) -> str:
    for rule in rules:
        direction = direction_of_threshold(rule, threshold, rise)
        if direction is not None:
            return direction
    return ""


def _phase_changes(node: Node, old: Phase, new: Phase) -> Iterator[Change]:
    for field, before, after in _differing(asdict(old), asdict(new)):
        role = role_of(old, field)
        change = Change(node, field, before, after, role)
        if role is Role.DERIVED or field in ("pins", "options"):
            continue
        if field in ("listed", "adopted", "settings"):
            yield from _cell_changes(change, old, new)
        elif field in ("matrix", "columns", "expect", "resources"):
            yield from _keyed_changes(change)
        else:
            yield change
    if (old.pins, old.cell_pins) != (new.pins, new.cell_pins):
        yield from _changes_by_cell(node, "pins", old, new, Phase.pins_of)
    if old.kind == new.kind == "uses":
        for change in _changes_by_cell(node, "options", old, new, Phase.options_of):
            is_incidental = change.detail in old.incidental and change.detail in new.incidental
            yield replace(change, role=Role.INCIDENTAL) if is_incidental else change


def _keyed_changes(whole: Change) -> Iterator[Change]:
    """Split the change to a mapping or a struct into one change for each of its keys."""
    old, new = whole.before, whole.after
    if isinstance(old, Struct):
        old, new = asdict(old), asdict(new)
    for key, before, after in _differing(old, new):
        role = whole.role
        if whole.field == "expect":
            role = role_of(whole.before, key)
        elif whole.field == "columns":
            role = _role_of_column_change(before, after)
        yield replace(whole, before=before, after=after, role=role, detail=key)


def _role_of_column_change(before: Struct | None, after: Struct | None) -> Role:
    if before is None or after is None:
        return Role.WORK
    roles = {role_of(before, field) for field, _, _ in _differing(asdict(before), asdict(after))}
    return Role.WORDING if roles == {Role.WORDING} else Role.WORK


def _cell_changes(whole: Change, old: Phase, new: Phase) -> Iterator[Change]:
    """Yield the changes to which cells are listed, which are adopted, or what their settings are."""
    old_cells, new_cells = old.cells(), new.cells()
    if whole.field == "listed":
        removed = sorted(old_cells.keys() - new_cells.keys())
        added = sorted(new_cells.keys() - old_cells.keys())
        yield replace(whole, before=removed, after=added)
    elif whole.field == "adopted":
        for label, before, after in _differing(old.adopted, new.adopted):
            before, after = before and before[:12], after and after[:12]
            yield replace(whole, before=before, after=after, detail=label, cells=[label])
    else:
        labels_by_setting: dict[tuple[str, str | None, str | None], list[str]] = {}
        for label in sorted(old_cells.keys() & new_cells.keys()):
            for setting in _differing(old_cells[label], new_cells[label]):
                labels_by_setting.setdefault(setting, []).append(label)
        for (name, before, after), labels in labels_by_setting.items():
            yield replace(whole, before=before, after=after, detail=name, cells=labels)


def _changes_by_cell(
    node: Node, field: str, old: Phase, new: Phase, items_of: Callable[[Phase, str], Mapping[str, Any]]
) -> list[Change]:
    """Compare the cells that both versions have, so that an added arm's files are no change to the others."""
    shared = sorted(old.cells().keys() & new.cells().keys())
    changes: dict[str, Change] = {}
    for label in shared or [""]:
        for key, before, after in _differing(items_of(old, label), items_of(new, label)):
            first = Change(node, field, before, after, Role.WORK, key, cells=[] if shared else None)
            change = changes.setdefault(repr((key, before, after)), first)
            if change.cells is not None:
                change.cells.append(label)
    return list(changes.values())


def _function_changes(old: Graph, new: Graph) -> Iterator[Change]:
    """Yield the changes to the code of custom statistics, which is part of an estimate."""
    for name in sorted(old.plan.estimates.keys() & new.plan.estimates.keys()):
        old_pins = old.plan.function_pins.get(name, {})
        new_pins = new.plan.function_pins.get(name, {})
        for path, before, after in _differing(old_pins, new_pins):
            yield Change(Node(ESTIMATES, name), "pins", before, after, Role.DECISION, path)


def _figure_changes(old: Graph, new: Graph) -> Iterator[Change]:
    """Yield the changes to figures. One after which the same numbers are shown is only wording."""
    for name, before, after in _differing(old.plan.figures, new.plan.figures):
        shows_others = is_missing_from(new.plan, before) or is_missing_from(old.plan, after)
        yield Change(PLAN, FIGURES, before, after, Role.PROMISE if shows_others else Role.WORDING, name)


def _wait_changes(old: Graph, new: Graph, changes: list[Change]) -> Iterator[Change]:
    """Yield the changes to the gates above a node. Pointing an estimate at another phase can drop one."""
    nodes = list(old.decisions)
    for change in changes:
        if change.node.section == ESTIMATES and change.field in ("source", "parts"):
            nodes.append(change.node)
    for node in nodes:
        if node in new and old.gates_above(node) != new.gates_above(node):
            yield Change(node, "waits", old.gates_above(node), new.gates_above(node), Role.DECISION)
