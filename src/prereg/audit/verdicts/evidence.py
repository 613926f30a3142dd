"""The estimates and thresholds of one plan, on one choice of outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Self

from msgspec import Struct

from prereg.analyses.corrections import adjusted
from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.values import compare
from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Lineage
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.audit.verdicts.stages import Inputs, StageReached, stage_reached
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import Graph, Node
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.stages import Stages, narrowed

Digests = Mapping[str, Mapping[str, str]]
"""The digest of each table that an estimate reads, by phase and then by cell."""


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
    stages: Stages | None = None
    stage: int = 1
    """The stage that it is computed at, if its table comes in `stages`."""

    def can_run_under(self, plan: Plan) -> bool:
        """An earlier form of a custom statistic can be run only while its code is still in place."""
        return not self.pins or self.pins.items() <= plan.all_pins().items()


class Anchoring(Struct, frozen=True):
    """How a threshold compares with the span of its meter."""

    threshold: str
    anchor: str
    verdict: str
    """`pending`, `within`, `beyond`, `backwards` or `undecidable`."""
    value: float | None = None
    span: Value | None = None


def partition(graph: Graph, leaf: Estimate) -> dict[tuple[tuple[str, str], ...], list[str]]:
    """Return a leaf's cells, by their group. If none can enter it, all do, and it comes out unknown."""
    cells = graph.labels(leaf.source)
    parts: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for label in [label for label, cell in cells.items() if leaf.admits(cell)] or cells:
        group = tuple((key, cells[label][key]) for key in leaf.by if key in cells[label])
        parts.setdefault(group, []).append(label)
    return parts


class Evidence:
    """Finds the recorded estimates that belong to one plan and one choice of outputs."""

    def __init__(self, lineage: Lineage, graph: Graph, outputs: LatestOutputs | FirstOutputs) -> None:
        self.lineage = lineage
        self.graph = graph
        self.plan = graph.plan
        self.outputs = outputs
        self._stages = self.plan.stages()
        self._recomputed: Mapping[str, list[Value]] = {}
        self._cited: Mapping[str, str] | None = None
        self._forget()

    def _forget(self) -> None:
        """Start afresh with the answers that are kept. A copy that is to differ needs its own."""
        self._computations: dict[str, Computation | None] = {}
        self._stage: StageReached | None = None
        vars(self).pop("anchorings", None)

    def at_stage(self, number: int) -> Self:
        """Return the evidence as it would be if a staged design had ended with this stage."""
        evidence = copy(self)
        evidence._forget()
        evidence._cited = None
        evidence._stage = StageReached(number, is_last=True)
        return evidence

    @property
    def stage(self) -> StageReached:
        """The stage that the study has reached. A plan without stages has just one."""
        if self._stage is None:
            self._stage = StageReached(1, is_last=True)
            if stages := self._stages:
                self._stage = stage_reached(
                    stages, lambda number: self.at_stage(number).inputs(stages.names())
                )
        return self._stage

    def is_in_later_stage(self, phase: str, label: str) -> bool:
        """Return whether a cell belongs to a stage that the study has not reached."""
        stages = self.plan.phases[phase].stages
        if stages is None:
            return False
        return stages.stage_of(self.graph.labels(phase)[label].get(stages.key, "")) > self.stage.number

    def is_held(self, phase: str, label: str) -> bool:
        """Return whether a gate, a void or an early stop keeps a cell from giving output."""
        raise NotImplementedError

    def without_dropped_groups(self, estimate: Estimate) -> Estimate:
        """Return an estimate less the groups that have failed a gate which drops them."""
        raise NotImplementedError

    def is_stopped(self) -> bool:
        return bool(self.lineage.stops)

    def _is_given_up(self, phase: str, label: str) -> bool:
        return self.is_stopped() or self.is_held(phase, label)

    def is_settled(self, phase: str) -> bool:
        """Return whether a phase has some output, and will get no more in the stage that has been reached."""
        finished = self.outputs.finished(phase)
        return bool(finished) and all(
            label in finished or self.is_in_later_stage(phase, label) or self._is_given_up(phase, label)
            for label in self.graph.cells(phase)
        )

    def computation(self, name: str) -> Computation | None:
        """Return what decides an estimate, or None until each cell that it reads has a table or is held."""
        if name not in self._computations and name in self.plan.estimates:
            self._computations[name] = self._computation_on(name, self.graph, self.outputs, self._is_given_up)
        return self._computations.get(name)

    def _basis(self, name: str) -> Computation | None:
        """Return the computation whose record gives an estimate's values."""
        return self.computation(name)

    def _computation_on(
        self,
        name: str,
        graph: Graph,
        outputs: LatestOutputs | FirstOutputs,
        is_held: Callable[[str, str], bool],
    ) -> Computation | None:
        plan = graph.plan
        estimate = self.without_dropped_groups(plan.estimates[name])
        stages = self._stages if plan.is_staged(estimate) else None
        stage = self.stage.number if stages else 1
        if stages:
            estimate = stages.at_level_of(narrowed(estimate, stages.key, stages.labels_through(stage)), stage)
        tables: dict[str, dict[str, Table]] = {}
        withheld: list[Labels] = []
        for leaf in estimate.leaves():
            if leaf.source not in self.lineage.attempts or leaf.source not in plan.phases:
                return None
            for group, labels in partition(graph, leaf).items():
                present = {}
                for label in labels:
                    if table := outputs.table(leaf.source, label, leaf.columns_read()):
                        present[label] = table
                if len(present) == len(labels):
                    tables.setdefault(leaf.source, {}).update(present)
                elif any(is_held(leaf.source, label) for label in labels if label not in present):
                    contrast = {estimate.by[-1]: label_text(leaf.sides()[0][0])} if estimate.versus else {}
                    withheld.append({**dict(group), **contrast})
                else:
                    return None

        groups = [plan.groups(leaf) for leaf in estimate.leaves()]
        pins = plan.function_pins.get(name, {})
        digests = {}
        for phase, cells in tables.items():
            digests[phase] = {label: table.digest for label, table in cells.items()}
        key = self._key(name, estimate, digests, groups, pins, withheld)
        if any(leaf.source not in tables for leaf in estimate.leaves()):
            return Computation(key, name, estimate, {}, groups, pins, withheld=[{}])
        stacks = {phase: list(cells.values()) for phase, cells in tables.items()}
        return Computation(key, name, estimate, stacks, groups, pins, withheld, stages, stage)

    def _key(self, name: str, estimate: Estimate, digests: Digests, *other_inputs: object) -> str:
        """Return the key that the record of a computation has."""
        return key_of(name, estimate, list(estimate.compare), digests, *other_inputs)

    def withheld(self, decision: Node) -> list[Labels]:
        """Return the groups of a decision's estimates that are left out, because a cell of theirs is held."""
        groups = []
        for name in self.graph.estimates_read(decision):
            if computation := self._basis(name):
                groups += computation.withheld
        return groups

    def _measured(self, name: str) -> list[Value] | None:
        """Return an estimate's values as they are on record, before any correction for its family."""
        if self._cited is None:
            computation = self._basis(name)
            is_interim = computation and computation.stages and not self.stage.is_last
            key = computation.key if computation and not is_interim else ""
        else:
            key = self._cited.get(name, "")
        if key not in self.lineage.measured:
            return None
        _, recorded = self.lineage.measured[key]
        return self._recomputed.get(key, recorded.values)

    def values(self, name: str) -> list[Value] | None:
        """Return an estimate's values, or None until they have been computed."""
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
        """How each threshold that has an anchor compares with it."""
        thresholds = self.plan.thresholds.items()
        return [self._anchoring(name, threshold.anchor) for name, threshold in thresholds if threshold.anchor]

    def _anchoring(self, name: str, anchor: str) -> Anchoring:
        value = self.threshold(name)
        values = self._measured(anchor)
        if values is None:
            return Anchoring(name, anchor, "pending", value)
        span = values[0]
        if not span.value:
            verdict = "undecidable"
        elif value is None or span.value < 0 <= value:
            verdict = "backwards"
        else:
            verdict = "beyond" if compare((1,), abs(value), abs(span.value)) else "within"
        return Anchoring(name, anchor, verdict, value, span)

    def anchors_out_of_scale(self) -> dict[str, str]:
        """Return the anchors that have not been shown to span their thresholds, each with its verdict."""
        return {
            f"the anchor of {item.threshold}": item.verdict
            for item in self.anchorings
            if item.verdict != "within"
        }

    def evidence(self, decision: Node) -> Inputs | None:
        """Return what a decision's rules read, or None while any of it is still to be computed."""
        return self.inputs(self.graph.names_in_rules(decision))

    def inputs(self, names: Iterable[str]) -> Inputs | None:
        """Return these thresholds and estimates, or None while any that they rest on is still to come."""
        inputs: Inputs = {}
        for name in names:
            node = self.graph.node_named(name)
            if any(self._measured(estimate) is None for estimate in self.graph.estimates_read(node)):
                return None
            inputs[name] = self.threshold(name) if name in self.plan.thresholds else self.values(name)
        return inputs
