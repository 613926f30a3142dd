"""The difference between two plans, field by field. It says what changed, not what that means."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.direction import direction_of_rule, direction_of_threshold
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node
from prereg.registry.format.phase import Phase

PLAN = Node("plan", "")
_SECTIONS = (THRESHOLDS, PHASES, ESTIMATES, GATES, HYPOTHESES)
_COMPARED_APART = (
    "pins",
    "cell_pins",
    "job_pins",
    "options",
    "cell_options",
    "incidental",
    "cell_inputs",
    "revisions",
    "elicits",
    "outline",
)
"""These are compared cell by cell, or only follow from what is."""
_WRITTEN_AS = {
    "rule": "pass",
    "reads": "requires",
    "gates": "requires",
    "phases": "requires",
    "waits": "waits on",
    "listed": "cells",
    "versus": "compare",
    "options": "with",
    "tuning": "with",
}


class Change(Struct, frozen=True):
    node: Node
    field: str
    """Empty if the whole item was added or removed."""
    before: Any
    after: Any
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
        field = _WRITTEN_AS.get(self.field, self.field)
        return ".".join(filter(None, (*(() if self.node == PLAN else self.node), field, self.detail)))


def changes_between(old: Graph, new: Graph) -> list[Change]:
    changes = [
        Change(PLAN, field, before, after)
        for field in ("title", "reuses", "replicates", "cross_checks")
        if (before := getattr(old.plan, field)) != (after := getattr(new.plan, field))
    ]
    for section in _SECTIONS:
        for name, before, after in _differing(getattr(old.plan, section), getattr(new.plan, section)):
            node = Node(section, name)
            if before is None or after is None:
                changes.append(Change(node, "", before, after))
            else:
                changes += _field_changes(node, before, after, new)
    for name in old.plan.estimates.keys() & new.plan.estimates.keys():
        pins = old.plan.function_pins.get(name, {}), new.plan.function_pins.get(name, {})
        changes += [Change(Node(ESTIMATES, name), "pins", a, b, path) for path, a, b in _differing(*pins)]
    # A gate can be dropped from above a decision without any `requires` changing, by repointing an estimate.
    repointed = [
        change.node
        for change in changes
        if change.node.section == ESTIMATES and change.field in ("source", "parts")
    ]
    for node in (*old.decisions, *repointed):
        if node in new and old.gates_above(node) != new.gates_above(node):
            changes.append(Change(node, "waits", old.gates_above(node), new.gates_above(node)))
    return changes


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)


def _field_changes(node: Node, old: Struct, new: Struct, graph: Graph) -> Iterator[Change]:
    fields = msgspec.structs.asdict(old), msgspec.structs.asdict(new)
    for field, before, after in _differing(*fields):
        if field in _COMPARED_APART or _follows_versus(field, old, new):
            continue
        if field in ("settings", "adopted", "listed") and isinstance(old, Phase) and isinstance(new, Phase):
            yield from _cell_changes(node, field, old, new)
            continue
        if field in ("expect", "resources"):
            before, after = msgspec.structs.asdict(before), msgspec.structs.asdict(after)
        if field in ("columns", "matrix", "expect", "resources") and node.section == PHASES:
            yield from (Change(node, field, a, b, key) for key, a, b in _differing(before, after))
        elif field == "outcomes" and [name for name, _ in before] == [name for name, _ in after]:
            for outcome, a, b in _differing(dict(before), dict(after)):
                yield Change(node, field, a, b, outcome, direction_of_rule(a, b))
        elif field == "rule":
            yield Change(node, field, before, after, direction=direction_of_rule(before, after))
        elif field in ("value", "fraction") and None not in (before, after):
            yield Change(node, field, before, after, direction=_direction(node, after - before, graph))
        else:
            yield Change(node, field, before, after)
    if isinstance(old, Phase) and isinstance(new, Phase):
        if (old.pins, old.cell_pins) != (new.pins, new.cell_pins):
            yield from _pin_changes(node, old, new)
        if old.kind == new.kind == "uses":
            for change in _by_cell(node, "options", old, new, Phase.options_of):
                is_incidental = change.detail in old.incidental and change.detail in new.incidental
                yield replace(change, field="tuning") if is_incidental else change


def _follows_versus(field: str, old: Struct, new: Struct) -> bool:
    """With several contrasts, `compare` repeats the first of them."""
    if not (field == "compare" and isinstance(old, Estimate) and isinstance(new, Estimate)):
        return False
    before, after = ([(key, labels[1]) for key, labels in item.compare.items()] for item in (old, new))
    return bool(old.versus and new.versus) and before == after


def _cell_changes(node: Node, field: str, old: Phase, new: Phase) -> Iterator[Change]:
    before, after = old.cells(), new.cells()
    both = sorted(before.keys() & after.keys())
    if field == "listed":
        yield Change(node, field, sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys()))
    elif field == "adopted":
        for label, first, second in _differing(old.adopted, new.adopted):
            yield Change(node, field, first and first[:12], second and second[:12], label, cells=[label])
    else:
        cells: dict[tuple[str, str | None, str | None], list[str]] = {}
        for label in both:
            for setting in _differing(before[label], after[label]):
                cells.setdefault(setting, []).append(label)
        yield from (Change(node, field, a, b, name, cells=labels) for (name, a, b), labels in cells.items())


def _pin_changes(node: Node, old: Phase, new: Phase) -> Iterator[Change]:
    if old.cells().keys() & new.cells().keys():
        yield from _by_cell(node, "pins", old, new, Phase.pins_of)
    else:
        for path, before, after in _differing(old.all_pins(), new.all_pins()):
            yield Change(node, "pins", before, after, path)


def _by_cell(
    node: Node, field: str, old: Phase, new: Phase, items: Callable[[Phase, str], Mapping[str, Any]]
) -> Iterator[Change]:
    """So that the files and settings of an added arm are no change to the arms that were there."""
    found: dict[str, tuple[Change, list[str]]] = {}
    shared = sorted(old.cells().keys() & new.cells().keys())
    for label in shared or [""]:
        for key, before, after in _differing(items(old, label), items(new, label)):
            change = Change(node, field, before, after, key)
            found.setdefault(repr((key, before, after)), (change, []))[1].append(label)
    return (replace(change, cells=cells) if shared else change for change, cells in found.values())


def _direction(threshold: Node, rise: float, graph: Graph) -> str:
    """Going by the gates that read it or, if none does, by each hypothesis's first outcome that does."""
    for section in (GATES, HYPOTHESES):
        found = set()
        for node in graph.decisions:
            directions = (direction_of_threshold(rule, threshold.name, rise) for rule in graph.rules(node))
            if node.section == section and threshold in graph.reads(node):
                found.add(next((direction for direction in directions if direction is not None), ""))
        if found:
            return found.pop() if len(found) == 1 else ""
    return ""
