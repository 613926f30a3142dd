"""The estimates and thresholds of one plan, on one choice of outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property

from msgspec import Struct

from prereg.analyses.corrections import adjusted
from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.values import compare
from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Lineage
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import Graph, Node
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Pins
from prereg.registry.format.plan import Plan


class Computation(Struct):
    """All that decides an estimate's numbers."""

    key: str
    name: str
    estimate: Estimate
    tables: dict[str, list[Table]]
    groups: list[list[dict[str, Label]] | None]
    pins: Pins
    withheld: list[Labels]
    """The groups that are left out whole, because some cell of theirs is blocked or void."""

    def can_run_under(self, plan: Plan) -> bool:
        """An earlier form of a custom statistic can be run only while its code is still in place."""
        return not self.pins or self.pins.items() <= plan.all_pins().items()


class Anchoring(Struct, frozen=True):
    threshold: str
    anchor: str
    verdict: str
    """`pending`, `within`, `beyond`, `backwards` or `undecidable`."""
    value: float | None = None
    span: Value | None = None


def partition(graph: Graph, leaf: Estimate) -> dict[tuple[tuple[str, str], ...], list[str]]:
    """A leaf's cells, by their group. If none can enter it, all do, and it comes out unknown."""
    cells = graph.labels(leaf.source)
    parts: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for label in [label for label, cell in cells.items() if leaf.admits(cell)] or cells:
        group = tuple((key, cells[label][key]) for key in leaf.by if key in cells[label])
        parts.setdefault(group, []).append(label)
    return parts


class Evidence:
    def __init__(self, lineage: Lineage, graph: Graph, outputs: LatestOutputs | FirstOutputs) -> None:
        self.lineage, self.graph, self.plan, self.outputs = lineage, graph, graph.plan, outputs
        self._tasks: dict[str, Computation | None] = {}
        self._recomputed: Mapping[str, list[Value]] = {}
        self._cited: Mapping[str, str] | None = None

    def is_held(self, phase: str, label: str) -> bool:
        """Whether a gate or a void keeps a cell from giving output."""
        raise NotImplementedError

    def is_stopped(self) -> bool:
        return bool(self.lineage.stops)

    def _is_given_up(self, phase: str, label: str) -> bool:
        return self.is_stopped() or self.is_held(phase, label)

    def is_settled(self, phase: str) -> bool:
        finished = self.outputs.finished(phase)
        return bool(finished) and all(
            label in finished or self._is_given_up(phase, label) for label in self.graph.cells(phase)
        )

    def computation(self, name: str) -> Computation | None:
        """None until each cell that the estimate reads has a table, or is held."""
        if name not in self._tasks and name in self.plan.estimates:
            self._tasks[name] = self._task(name, self.graph, self.outputs, self._is_given_up)
        return self._tasks.get(name)

    def _basis(self, name: str) -> Computation | None:
        """The task whose record gives the estimate's values."""
        return self.computation(name)

    def _task(
        self,
        name: str,
        graph: Graph,
        outputs: LatestOutputs | FirstOutputs,
        is_held: Callable[[str, str], bool],
    ) -> Computation | None:
        plan, estimate = graph.plan, graph.plan.estimates[name]
        tables: dict[str, dict[str, Table]] = {}
        withheld: list[Labels] = []
        for leaf in estimate.leaves():
            if leaf.source not in self.lineage.attempts or leaf.source not in plan.phases:
                return None
            for group, labels in partition(graph, leaf).items():
                found = {label: outputs.table(leaf.source, label, leaf.columns_read()) for label in labels}
                absent = [label for label, table in found.items() if table is None]
                if any(is_held(leaf.source, label) for label in absent):
                    contrast = {estimate.by[-1]: label_text(leaf.sides()[0][0])} if estimate.versus else {}
                    withheld.append({**dict(group), **contrast})
                elif absent:
                    return None
                else:
                    present = {label: table for label, table in found.items() if table}
                    tables.setdefault(leaf.source, {}).update(present)
        groups = [plan.groups(leaf) for leaf in estimate.leaves()]
        pins = plan.function_pins.get(name, {})
        digests = {
            phase: {label: table.digest for label, table in cells.items()} for phase, cells in tables.items()
        }
        key = key_of(name, estimate, list(estimate.compare), digests, groups, pins, withheld)
        if any(leaf.source not in tables for leaf in estimate.leaves()):
            tables, withheld = {}, [{}]
        stacks = {phase: list(cells.values()) for phase, cells in tables.items()}
        return Computation(key, name, estimate, stacks, groups, pins, withheld)

    def withheld(self, decision: Node) -> list[Labels]:
        tasks = map(self._basis, self.graph.estimates_read(decision))
        return [group for task in tasks if task for group in task.withheld]

    def _measured(self, name: str) -> list[Value] | None:
        if self._cited is None:
            task = self._basis(name)
            found = task and self.lineage.measured.get(task.key)
        else:
            found = self.lineage.measured.get(self._cited.get(name, ""))
        return self._recomputed.get(found[1].key, found[1].values) if found else None

    def values(self, name: str) -> list[Value] | None:
        """None until they have been computed."""
        if (own := self._measured(name)) is None or not self.plan.estimates[name].family:
            return own
        family = {member: self._measured(member) for member in self.plan.estimates[name].family}
        return adjusted(name, self.plan.estimates, family)

    def reported_values(self, name: str) -> list[Value]:
        """Return an estimate's values for a reader, or none if they have not been computed.

        One that was computed and found no group has a single unknown value, so that every view shows it.
        """
        values = self.values(name)
        if values is None:
            return []
        groups = " and ".join(self.plan.estimates[name].by)
        return values or [Value(group={}, note=f"no groups: no row that it reads has a value for {groups}")]

    def threshold(self, name: str) -> float | None:
        threshold = self.plan.thresholds[name]
        if threshold.fraction is None or threshold.anchor is None:
            return threshold.value
        span = self._measured(threshold.anchor)
        return threshold.fraction * span[0].value if span and span[0].value and span[0].value > 0 else None

    @cached_property
    def anchorings(self) -> list[Anchoring]:
        found = []
        for name, threshold in self.plan.thresholds.items():
            if threshold.anchor:
                value, span = self.threshold(name), self._measured(threshold.anchor)
                if span is None:
                    verdict = "pending"
                elif not span[0].value:
                    verdict = "undecidable"
                elif value is None or span[0].value < 0 <= value:
                    verdict = "backwards"
                else:
                    verdict = "beyond" if compare((1,), abs(value), abs(span[0].value)) else "within"
                found.append(Anchoring(name, threshold.anchor, verdict, value, span[0] if span else None))
        return found

    def anchors_out_of_scale(self) -> dict[str, str]:
        """Those that have not been shown to span their thresholds, each with its verdict."""
        return {
            f"the anchor of {item.threshold}": item.verdict
            for item in self.anchorings
            if item.verdict != "within"
        }

    def evidence(self, decision: Node) -> dict[str, float | list[Value] | None] | None:
        """What a decision's rules read, or None while any of it is still to be computed."""
        if any(self._measured(name) is None for name in self.graph.estimates_read(decision)):
            return None
        return {
            name: self.threshold(name) if name in self.plan.thresholds else self.values(name)
            for name in self.graph.names_in_rules(decision)
        }
