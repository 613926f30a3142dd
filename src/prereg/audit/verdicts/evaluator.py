"""The verdicts of one plan on one choice of outputs. It is the registered or the current one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import NamedTuple

from msgspec import Struct

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.ruling import Ruling, decide
from prereg.analyses.rules.syntax import OTHERWISE, Group, names_in
from prereg.artifacts.columns import label_text
from prereg.audit.lineage import Lineage
from prereg.audit.verdicts.evidence import Evidence
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.audit.verdicts.stages import Inputs
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, labels_read_by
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


class Evaluator(Evidence):
    """Decides gates and hypotheses, and says what work the gates keep back. It keeps its answers."""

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

    @staticmethod
    def latest(lineage: Lineage, graph: Graph, late: Late = lambda _: ()) -> Evaluator:
        """Return an evaluator of one version of a plan, on the latest outputs of its jobs."""
        return Evaluator(lineage, graph, LatestOutputs(lineage, graph), late)

    def with_values(self, recomputed: Mapping[str, list[Value]]) -> Evaluator:
        """Return the same evaluator, with these values in place of the recorded ones of the same key."""
        evaluator = copy(self)
        evaluator._recomputed = recomputed
        evaluator._forget()
        return evaluator

    def for_other_rules(self) -> Evaluator:
        """Return a copy whose rules and thresholds may be replaced. It keeps the rows that were read."""
        evaluator = copy(self)
        evaluator._verdicts = {}
        vars(evaluator).pop("anchorings", None)
        return evaluator

    def citing(self, keys: Mapping[str, str]) -> Evaluator:
        """Return the same evaluator, with each estimate taken from the record of this key."""
        evaluator = self.with_values({})
        evaluator._cited = keys
        return evaluator

    def verdict(self, decision: Node) -> Verdict:
        if decision not in self._verdicts:
            if decision not in self.graph:
                self._verdicts[decision] = Verdict("removed")
            elif decision.section == GATES:
                self._verdicts[decision] = self._gate(decision)
            else:
                self._verdicts[decision] = self._hypothesis(decision)
        return self._verdicts[decision]

    def _decide(self, rule: str, evidence: Inputs) -> Ruling:
        if rule not in self._rulings or self._rulings[rule][0] != evidence:
            self._rulings[rule] = evidence, decide(rule, evidence)
        return self._rulings[rule][1]

    def _verdicts_with_a_say(self, decision: Node, groups: Mapping[Group, str]) -> set[str]:
        """Return the verdicts of the groups that were registered in good time, or of all if none was."""
        late = self._late(decision) if groups else ()
        return {verdict for group, verdict in groups.items() if group not in late} or set(groups.values())

    # Gates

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
        """Return the labels of the cells for which each override of a gate opens it."""
        return [override.cell for _, override in self.lineage.overrides if override.gate == gate]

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

    # Hypotheses

    def _hypothesis(self, node: Node) -> Verdict:
        hypothesis = self.plan.hypotheses[node.name]
        evidence = self.evidence(node)
        steps: Steps = []
        if evidence is not None:
            steps = [(name, rule, self._decide(rule, evidence)) for name, rule in hypothesis.outcomes]
        if not hypothesis.by:
            return self._outcome(node, steps, {})

        by_group = {}
        for labels in self.graph.group_labels(node):
            by_group[tuple(labels.values())] = self._outcome(node, steps, labels)
        groups = {group: found.verdict for group, found in by_group.items()}
        outcomes = self._verdicts_with_a_say(node, groups) or {"undecidable"}
        if "pending" in outcomes:
            overall = "pending"
        elif len(outcomes) > 1:
            overall = "mixed"
        else:
            overall = outcomes.pop()
        behind: set[str] = set()
        if overall in ("pending", "untested"):
            for found in by_group.values():
                behind.update(found.behind)
        was_tried = any(found.steps for found in by_group.values())
        return Verdict(overall, steps if was_tried else [], groups, sorted(behind))

    def _outcome(self, node: Node, steps: Steps, group: Labels) -> Verdict:
        """Return the verdict of one group of a hypothesis, given how each of its rules came out."""
        awaited_gates: list[str] = []
        stopping_gates: list[str] = []
        for gate, verdict in self.blocking_gates(node, group).items():
            if self._shuts_out(gate, node, group):
                is_final = verdict != "pending" or (steps and self._was_skipped(node, gate))
                (stopping_gates if is_final else awaited_gates).append(gate)
        if stopping_gates:
            early = self._early_outcome(node, group, {*stopping_gates, *awaited_gates})
            return early or Verdict("untested", behind=stopping_gates)

        withheld = [labels for labels in self.withheld(node) if labels_agree(labels, group)]
        is_ready = steps and all(map(self._has_finished, self.plan.hypotheses[node.name].phases))
        if awaited_gates or not is_ready or self._is_awaited(node, tuple(group.values())):
            if {} in withheld and self.lineage.voids:
                return Verdict("untested", behind=["a void"])
            if self.is_stopped():
                return Verdict("untested", behind=["the study's stop"])
            return self._without_dropped_cells(node) or Verdict("pending", behind=awaited_gates)

        for tried, (outcome, _, ruling) in enumerate(steps, 1):
            truth = ruling.groups.get(tuple(group.values())) if ruling.groups else ruling.truth
            if truth:
                return Verdict(outcome, steps[:tried])
            if truth is None and withheld:
                return Verdict("untested", behind=["cells that are blocked or void"])
            if truth is None:
                return Verdict("undecidable", steps[:tried])
        return Verdict("undecidable", steps)

    def _early_outcome(self, node: Node, group: Labels, shut_gates: set[str]) -> Verdict | None:
        """Return an outcome that holds, if the shut gates keep back only the data of those after it."""
        hypothesis = self.plan.hypotheses[node.name]
        gates_by_outcome = self.graph.gates_by_outcome(node.name)
        if self._needs_every_outcomes_data() or not shut_gates <= gates_by_outcome[-1]:
            return None
        steps: Steps = []
        for (outcome, rule), gates in zip(hypothesis.outcomes, gates_by_outcome, strict=True):
            inputs = self.inputs(names_in(rule))
            if inputs is None or rule == OTHERWISE or gates & shut_gates:
                return None
            ruling = self._decide(rule, inputs)
            steps.append((outcome, rule, ruling))
            truth = ruling.groups.get(tuple(group.values())) if ruling.groups else ruling.truth
            if truth is not False:
                is_ready = truth and all(map(self._has_finished, hypothesis.phases))
                return Verdict(outcome, steps) if is_ready else None
        return None

    def _needs_every_outcomes_data(self) -> bool:
        """A plan of format 1 was registered on that understanding, and keeps its verdicts."""
        return self.lineage.versions[0].record.format == 1

    def _shuts_out(self, gate: str, decision: Node, group: Labels) -> bool:
        """Return whether a gate that is not wholly open is shut for any of the rows that a group reads."""
        graph = self.graph
        leaves: list[Estimate] = []
        for name in graph.estimates_read(decision):
            leaves += self.without_dropped_groups(self.plan.estimates[name]).leaves()
        rows = labels_read_by(leaves, group)
        for leaf in leaves:
            if gate in graph.gates_above(Node(PHASES, leaf.source)):
                cells = [graph.labels(leaf.source)[label] for label in graph.cells_admitted(leaf)]
                rows += [labels for labels in cells if labels_agree(labels, group)]
        return not leaves or any(self.blocking_verdict(gate, labels) for labels in rows)

    def _has_finished(self, phase: str) -> bool:
        return phase not in self.plan.phases or self.is_settled(phase)

    def _without_dropped_cells(self, decision: Node) -> Verdict | None:
        """Return `untested` if every group of some estimate needs cells that will never run."""
        dropped = self._never_run(decision) if {} in self.withheld(decision) else []
        if not dropped:
            return None
        return Verdict("untested", behind=[f"cells that were dropped and never ran: {listing(dropped, 5)}"])

    # Only a registered plan can have been left behind, so its evaluator overrides these three.

    def _never_run(self, decision: Node) -> list[str]:
        """Return the cells that a decision needs, and that an amendment dropped before they had run."""
        return []

    def _is_awaited(self, decision: Node, group: Group) -> bool:
        """Return whether this group has no data yet, though the others have their verdicts."""
        return False

    def _was_skipped(self, hypothesis: Node, gate: str) -> bool:
        """Return whether the study went on to a hypothesis's data with one of its gates still undecided."""
        return False
