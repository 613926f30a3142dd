"""The verdicts of one plan on one choice of outputs. There are two views: registered and current."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property

from msgspec import Struct

from prereg.analyses.adjust import adjusted
from prereg.analyses.rule_syntax import names_in
from prereg.analyses.rule_values import Truth, compare
from prereg.analyses.rules import Group, Ruling, decide
from prereg.analyses.spec import Estimate, Value
from prereg.artifacts.columns import Label
from prereg.artifacts.tables import Table
from prereg.audit.lineage import Lineage
from prereg.audit.outputs import First, Latest
from prereg.audit.registered import Registered
from prereg.registry.graph import ESTIMATES, GATES, HYPOTHESES, Graph, Node, names_of
from prereg.registry.plan import Pins, key_of

_GATE_VERDICTS = {True: "passed", False: "failed", None: "undecidable"}


class Task(Struct):
    """All that decides an estimate's numbers."""

    key: str
    name: str
    estimate: Estimate
    tables: dict[str, list[Table]]
    groups: list[list[dict[str, Label]] | None]
    pins: Pins


class Verdict(Struct, frozen=True):
    verdict: str
    steps: list[tuple[str, str, Ruling]] = []
    """The outcomes that were tried, each with its rule and how that came out."""
    groups: dict[Group, str] = {}
    behind: list[str] = []
    """The gates that keep it untested or pending."""


class Anchoring(Struct, frozen=True):
    threshold: str
    anchor: str
    verdict: str
    """`pending`, `within`, `beyond`, `backwards` or `undecidable`."""
    value: float | None = None
    span: Value | None = None


class View:
    def __init__(self, lineage: Lineage, graph: Graph, outputs: Latest | First) -> None:
        self.lineage, self.graph, self.plan, self.outputs = lineage, graph, graph.plan, outputs
        self._tasks: dict[str, Task | None] = {}
        self._verdicts: dict[Node, Verdict] = {}
        self._recomputed: Mapping[str, list[Value]] = {}
        self._cited: Mapping[str, str] | None = None

    def given(self, recomputed: Mapping[str, list[Value]]) -> View:
        """The same view, with these values in place of the recorded ones of the same key."""
        view = copy(self)
        view._recomputed, view._verdicts = recomputed, {}
        vars(view).pop("anchorings", None)
        return view

    def citing(self, keys: Mapping[str, str]) -> View:
        """The same view, with each estimate taken from the record of this key."""
        view = self.given({})
        view._cited = keys
        return view

    def task(self, name: str) -> Task | None:
        """None until each cell that the estimate reads has a table."""
        if name not in self._tasks:
            self._tasks[name] = self._task(name) if name in self.plan.estimates else None
        return self._tasks[name]

    def _task(self, name: str) -> Task | None:
        estimate = self.plan.estimates[name]
        tables: dict[str, dict[str, Table]] = {}
        for leaf in estimate.leaves():
            if leaf.source not in self.lineage.tries or leaf.source not in self.plan.phases:
                return None
            phase, columns = self.plan.phases[leaf.source], leaf.columns_read()
            cells = self.graph.cells(leaf.source)
            # If no cell can enter it, it is computed on all of them, and comes out unknown.
            for label in [label for label, cell in cells.items() if leaf.admits(phase.labels(cell))] or cells:
                if (table := self.outputs.table(leaf.source, label, columns)) is None:
                    return None
                tables.setdefault(leaf.source, {})[label] = table
        groups = [self.plan.groups(leaf) for leaf in estimate.leaves()]
        pins = self.plan.function_pins.get(name, {})
        digests = {
            phase: {label: table.digest for label, table in cells.items()} for phase, cells in tables.items()
        }
        key = key_of(name, estimate, list(estimate.compare), digests, groups, pins)
        return Task(
            key,
            name,
            estimate,
            {phase: list(cells.values()) for phase, cells in tables.items()},
            groups,
            pins,
        )

    def _measured(self, name: str) -> list[Value] | None:
        if self._cited is None:
            task = self.task(name)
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
        if any(self._measured(name) is None for name in names_of(ESTIMATES, self.graph.reads(decision))):
            return None
        return {
            name: self.threshold(name) if name in self.plan.thresholds else self.values(name)
            for rule in self.graph.rules(decision)
            for name in names_in(rule)
        }

    def verdict(self, decision: Node) -> Verdict:
        if decision not in self._verdicts:
            if decision not in self.graph:
                self._verdicts[decision] = Verdict("removed")
            else:
                self._verdicts[decision] = (self._gate if decision.section == GATES else self._hypothesis)(
                    decision
                )
        return self._verdicts[decision]

    def gate(self, name: str) -> str:
        return self.verdict(Node(GATES, name)).verdict

    def _gate(self, gate: Node) -> Verdict:
        if (evidence := self.evidence(gate)) is None:
            return Verdict("pending")
        rule = self.plan.gates[gate.name].rule
        ruling = decide(rule, evidence)
        groups = {group: _GATE_VERDICTS[truth] for group, truth in ruling.groups.items()}
        return Verdict(_GATE_VERDICTS[ruling.truth], [("pass", rule, ruling)], groups)

    def is_open(self, gate: str) -> bool:
        """Whether work may go past this one gate."""
        return (
            self.gate(gate) == "passed" or self.lineage.is_overridden(gate) or self.goes_on_exploratory(gate)
        )

    def goes_on_exploratory(self, gate: str) -> bool:
        return (
            self.gate(gate) in ("failed", "undecidable") and self.plan.gates[gate].if_failed == "exploratory"
        )

    def shut_gates(self, node: Node) -> list[str]:
        return [gate for gate in self.graph.gates_above(node) if not self.is_open(gate)]

    def _hypothesis(self, node: Node) -> Verdict:
        shut, evidence = self.shut_gates(node), self.evidence(node)
        if stopped := [
            gate for gate in shut if self.gate(gate) != "pending" or self._was_skipped(node, gate, evidence)
        ]:
            return Verdict("untested", behind=stopped)
        hypothesis = self.plan.hypotheses[node.name]
        awaited = [phase for phase in hypothesis.phases if phase in self.plan.phases]
        if shut or evidence is None or not all(map(self.outputs.is_done, awaited)):
            return Verdict("pending", behind=shut)
        steps = [(outcome, rule, decide(rule, evidence)) for outcome, rule in hypothesis.outcomes]
        names = {group: None for _, _, ruling in steps for group in ruling.groups}
        if not names:
            outcome, tried = _first_outcome(steps, None)
            return Verdict(outcome, steps[:tried])
        groups = {group: _first_outcome(steps, group)[0] for group in names}
        found = set(groups.values())
        return Verdict(found.pop() if len(found) == 1 else "mixed", steps, groups)

    def _was_skipped(self, hypothesis: Node, gate: str, evidence: object) -> bool:
        """Whether the study went on to this hypothesis's data with a registered gate still undecided."""
        current = self.lineage.current.graph
        bypassed = self.lineage.is_overridden(gate) or gate not in current.gates_above(hypothesis)
        return evidence is not None and hypothesis.section == HYPOTHESES and bypassed


class RegisteredView(View):
    """As registered, only a pass opens a gate, and only a pass of the gate as it was itself registered."""

    def __init__(
        self, lineage: Lineage, plan: Registered, outputs: First, view_of: Callable[[Node], View]
    ) -> None:
        super().__init__(lineage, plan.graph, outputs)
        self._waits, self._view_of = plan.waits, view_of

    def gate(self, name: str) -> str:
        node = Node(GATES, name)
        return self._view_of(node).verdict(node).verdict

    def shut_gates(self, node: Node) -> list[str]:
        return [gate for gate in self._waits[node] if self.gate(gate) != "passed"]


def _first_outcome(steps: list[tuple[str, str, Ruling]], group: Group | None) -> tuple[str, int]:
    """The first outcome that holds, unless an unknown one comes before it; and how many were tried."""
    for tried, (outcome, _, ruling) in enumerate(steps, 1):
        truth: Truth = ruling.groups.get(group) if group and ruling.groups else ruling.truth
        if truth is not False:
            return outcome if truth else "undecidable", tried
    return "undecidable", len(steps)
