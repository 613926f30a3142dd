"""The verdicts of a plan's gates, and the work that they keep back or leave out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.ruling import Ruling, decide
from prereg.analyses.rules.syntax import Group
from prereg.artifacts.columns import label_text
from prereg.audit.lineage import Lineage
from prereg.audit.plans.renames import Renames
from prereg.audit.verdicts.evidence import Evidence
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.audit.verdicts.stages import Inputs
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node
from prereg.registry.format.stages import narrowed
from prereg.words import listing

_GATE_VERDICTS = {True: "passed", False: "failed", None: "undecidable"}
Steps = list[tuple[str, str, Ruling]]
Late = Callable[[Node], Collection[Group]]
"""A decision's groups that were added after its results. They have verdicts, but no say in its own."""


class Verdict(Struct, frozen=True):
    """How a gate or a hypothesis came out, as a whole and in each of its groups."""

    verdict: str
    steps: Steps = []
    """The outcomes that were tried, each with its rule and how that came out."""
    groups: dict[Group, str] = {}
    behind: list[str] = []
    """What keeps it untested or pending."""

    @property
    def working(self) -> str | None:
        """Return a gate's rule with its values filled in, once it has been decided."""
        return self.steps[0][2].working if self.steps else None


class _GateGroup(NamedTuple):
    """One group of a gate, or the whole of a gate that has none."""

    labels: Labels
    verdict: str
    is_late: bool = False


def _worst(verdicts: Collection[str]) -> str:
    for verdict in ("failed", "undecidable", "pending"):
        if verdict in verdicts:
            return verdict
    return "passed"


class GateEvaluator(Evidence):
    """Decides gates, and says what work the gates keep back. It keeps its answers."""

    def __init__(
        self, lineage: Lineage, graph: Graph, outputs: LatestOutputs | FirstOutputs, late: Late = lambda _: ()
    ) -> None:
        super().__init__(lineage, graph, outputs)
        self._late = late
        self._rulings: dict[str, tuple[Inputs, Ruling]] = {}
        """How each rule last came out, and on what. The two verdicts of a decision are usually the same."""

    def _forget(self) -> None:
        super()._forget()
        self._verdicts: dict[Node, Verdict] = {}
        self._held: dict[tuple[str, str], bool] = {}

    def verdict(self, decision: Node) -> Verdict:
        raise NotImplementedError

    def _decide(self, rule: str, evidence: Inputs) -> Ruling:
        if rule not in self._rulings or self._rulings[rule][0] != evidence:
            self._rulings[rule] = evidence, decide(rule, evidence)
        return self._rulings[rule][1]

    def _verdicts_with_a_say(self, decision: Node, groups: Mapping[Group, str]) -> set[str]:
        """Return the verdicts of the groups that were registered in good time, or of all if none was."""
        late = self._late(decision) if groups else ()
        return {verdict for group, verdict in groups.items() if group not in late} or set(groups.values())

    def gate(self, name: str) -> str:
        return self.verdict(Node(GATES, name)).verdict

    def _gate(self, gate: Node) -> Verdict:
        evidence = self.evidence(gate)
        if evidence is None:
            return self._without_dropped_cells(gate) or Verdict("pending")
        rule = self.plan.gates[gate.name].rule
        ruling = self._decide(rule, evidence)
        groups = {}
        for group, truth in ruling.groups.items():
            groups[group] = "pending" if self._is_awaited(gate, group) else _GATE_VERDICTS[truth]
        verdict = _worst(self._verdicts_with_a_say(gate, groups)) if groups else _GATE_VERDICTS[ruling.truth]
        return Verdict(verdict, [("pass", rule, ruling)], groups)

    def not_passed(self, name: str, labels: Labels) -> list[tuple[Labels, str]]:
        """Return those of a gate's groups that bear on these labels and did not pass, with their verdicts."""
        gate = Node(GATES, name)
        verdict = self.verdict(gate)
        # The arm that others are compared with is needed as long as one of them goes on.
        shared_arms = self.graph.reference_arms(gate).items() & labels.items() if verdict.groups else set()
        asked = dict(labels.items() - shared_arms)
        bearing = []
        for group, found in verdict.groups.items():
            own_labels = dict(zip(self.graph.by(gate), group, strict=False))
            if labels_agree(own_labels, asked):
                bearing.append(_GateGroup(own_labels, found, is_late=group in self._late(gate)))
        if shared_arms and any(group.verdict == "passed" for group in bearing):
            return []
        deciding = (
            [group for group in bearing if not group.is_late] or bearing or [_GateGroup({}, verdict.verdict)]
        )
        return [(group.labels, group.verdict) for group in deciding if group.verdict != "passed"]

    def overrides(self, gate: str) -> list[Labels]:
        """Return the labels of the cells for which each override of a gate, under any name, opens it."""
        if not self.lineage.overrides:
            return []
        names = Renames.of(self.lineage.original or self.lineage).all_names(GATES, gate)
        return [override.cell for _, override in self.lineage.overrides if override.gate in names]

    def goes_on_exploratory(self, gate: str, labels: Labels) -> bool:
        """Return whether work with these labels goes on past a gate that was decided against it."""
        if self.plan.gates[gate].if_failed != "exploratory":
            return False
        return any(verdict != "pending" for _, verdict in self.not_passed(gate, labels))

    def blocking_verdict(self, gate: str, labels: Labels) -> str | None:
        """Return the verdict with which one gate keeps back the work that has these labels, if it does."""
        if self.goes_on_exploratory(gate, labels):
            return None
        verdicts = set()
        for group, verdict in self.not_passed(gate, labels):
            work = {**group, **labels}
            if not any(opened.items() <= work.items() for opened in self.overrides(gate)):
                verdicts.add(verdict)
        return _worst(verdicts) if verdicts else None

    def is_open(self, gate: str) -> bool:
        """Return whether all work may go past this one gate."""
        return self.blocking_verdict(gate, {}) is None

    def gates_above(self, node: Node) -> list[str]:
        return self.graph.gates_above(node)

    def blocking_gates(self, node: Node, labels: Labels) -> dict[str, str]:
        """Return the gates above a node that keep back its work with these labels, with their verdicts."""
        blocking = {}
        for gate in self.gates_above(node):
            if verdict := self.blocking_verdict(gate, labels):
                blocking[gate] = verdict
        return blocking

    def without_dropped_groups(self, estimate: Estimate) -> Estimate:
        """Only a group that has failed leaves, and only the estimates of work that is behind its gate."""
        for name, gate in self.plan.gates.items():
            if gate.if_failed != "drop" or not all(
                self._can_lose_groups(leaf, name) for leaf in estimate.leaves()
            ):
                continue
            [column] = gate.by
            labels = self.plan.phases[estimate.source].listed_labels()[column]
            kept = [
                label
                for label in labels
                if self.blocking_verdict(name, {column: label_text(label)}) != "failed"
            ]
            remainder = narrowed(estimate, column, kept)
            if len(kept) < len(labels) and all(leaf.where[column] for leaf in remainder.leaves()):
                estimate = remainder
        return estimate

    def _can_lose_groups(self, leaf: Estimate, gate: str) -> bool:
        """Return whether a gate's groups are cells behind it which an estimate reads, and not as its arms."""
        columns = self.plan.gates[gate].by
        if len(columns) != 1 or gate not in self.graph.gates_above(Node(PHASES, leaf.source)):
            return False
        return columns[0] in self.plan.phases[leaf.source].matrix and columns[0] not in leaf.compare

    def is_held(self, phase: str, label: str) -> bool:
        if (phase, label) not in self._held:
            self._held[phase, label] = self._is_held(phase, label)
        return self._held[phase, label]

    def _is_held(self, phase: str, label: str) -> bool:
        if self.is_in_later_stage(phase, label) and self.stage.is_last:
            return True
        blocking = self.blocking_gates(Node(PHASES, phase), self.graph.labels(phase)[label])
        if set(blocking.values()) - {"pending"} or self.outputs.is_void(phase, label):
            return True
        if not self.lineage.voids:  # The gates above its inputs are above it too, so only a void is left.
            return False
        for other in self.plan.phases.keys() & self.plan.phases[phase].reads:
            for source in self.graph.matching_cells(phase, label, other):
                if source not in self.outputs.finished(other) and self.is_held(other, source):
                    return True
        return False

    def _without_dropped_cells(self, decision: Node) -> Verdict | None:
        """Return `untested` if every group of some estimate needs cells that will never run."""
        dropped = self._never_run(decision) if {} in self.withheld(decision) else []
        if not dropped:
            return None
        return Verdict("untested", behind=[f"cells that were dropped and never ran: {listing(dropped, 5)}"])

    # Only a registered plan can have been left behind, so its evaluator overrides these two.

    def _never_run(self, decision: Node) -> list[str]:
        """Return the cells that a decision needs, and that an amendment dropped before they had run."""
        return []

    def _is_awaited(self, decision: Node, group: Group) -> bool:
        """Return whether this group has no data yet, though the others have their verdicts."""
        return False
