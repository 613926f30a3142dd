"""The verdicts of one plan on one choice of outputs. It is the registered or the current one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from copy import copy
from itertools import chain

from msgspec import Struct

from prereg.analyses.estimate import Value
from prereg.analyses.rules.ruling import Ruling, decide
from prereg.analyses.rules.syntax import Group
from prereg.audit.lineage import Lineage
from prereg.audit.verdicts.evidence import Evidence
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node
from prereg.words import listing

_GATE_VERDICTS = {True: "passed", False: "failed", None: "undecidable"}
Steps = list[tuple[str, str, Ruling]]
Late = Callable[[Node], Collection[Group]]
"""A decision's groups that were added after its results. They have verdicts, but no say in its own."""


class Verdict(Struct, frozen=True):
    verdict: str
    steps: Steps = []
    """The outcomes that were tried, each with its rule and how that came out."""
    groups: dict[Group, str] = {}
    behind: list[str] = []
    """What keeps it untested or pending."""

    @property
    def working(self) -> str | None:
        """A gate's rule with its values filled in, once it has been decided."""
        return self.steps[0][2].working if self.steps else None


def _worst(verdicts: Collection[str]) -> str:
    return next((bad for bad in ("failed", "undecidable", "pending") if bad in verdicts), "passed")


class Evaluator(Evidence):
    def __init__(
        self, lineage: Lineage, graph: Graph, outputs: LatestOutputs | FirstOutputs, late: Late = lambda _: ()
    ) -> None:
        super().__init__(lineage, graph, outputs)
        self._late = late
        self._verdicts: dict[Node, Verdict] = {}
        self._held: dict[tuple[str, str], bool] = {}

    @staticmethod
    def latest(lineage: Lineage, graph: Graph, late: Late = lambda _: ()) -> Evaluator:
        """Of one version of a plan, on the latest outputs of its jobs."""
        return Evaluator(lineage, graph, LatestOutputs(lineage, graph), late)

    def with_values(self, recomputed: Mapping[str, list[Value]]) -> Evaluator:
        """The same evaluator, with these values in place of the recorded ones of the same key."""
        evaluator = copy(self)
        evaluator._recomputed, evaluator._verdicts = recomputed, {}
        vars(evaluator).pop("anchorings", None)
        return evaluator

    def citing(self, keys: Mapping[str, str]) -> Evaluator:
        """The same evaluator, with each estimate taken from the record of this key."""
        evaluator = self.with_values({})
        evaluator._cited = keys
        return evaluator

    def verdict(self, decision: Node) -> Verdict:
        if decision not in self._verdicts:
            decider = self._gate if decision.section == GATES else self._hypothesis
            self._verdicts[decision] = decider(decision) if decision in self.graph else Verdict("removed")
        return self._verdicts[decision]

    def gate(self, name: str) -> str:
        return self.verdict(Node(GATES, name)).verdict

    def _original(self, decision: Node, groups: Mapping[Group, str]) -> set[str]:
        late = self._late(decision) if groups else ()
        return {verdict for group, verdict in groups.items() if group not in late} or set(groups.values())

    def _gate(self, gate: Node) -> Verdict:
        if (evidence := self.evidence(gate)) is None:
            return self._without_dropped_cells(gate) or Verdict("pending")
        rule = self.plan.gates[gate.name].rule
        ruling = decide(rule, evidence)
        groups = {
            group: "pending" if self._is_awaited(gate, group) else _GATE_VERDICTS[truth]
            for group, truth in ruling.groups.items()
        }
        verdict = _worst(self._original(gate, groups)) if groups else _GATE_VERDICTS[ruling.truth]
        return Verdict(verdict, [("pass", rule, ruling)], groups)

    def not_passed(self, name: str, labels: Labels) -> list[tuple[Labels, str]]:
        """A gate's groups that bear on these labels and did not pass. An ungrouped gate has one, `{}`."""
        node = Node(GATES, name)
        verdict, late = self.verdict(node), self._late(node) if self.graph.by(node) else ()
        groups = [
            (dict(zip(self.graph.by(node), group, strict=False)), found, group in late)
            for group, found in verdict.groups.items()
        ]
        # The arm that others are compared with is needed as long as one of them goes on.
        references = self.graph.reference_arms(node).items() & labels.items() if groups else set()
        asked = dict(labels.items() - references)
        bearing = [item for item in groups if labels_agree(item[0], asked)]
        if references and any(found == "passed" for _, found, _ in bearing):
            return []
        bearing = [item for item in bearing if not item[2]] or bearing or [({}, verdict.verdict, False)]
        return [(group, found) for group, found, _ in bearing if found != "passed"]

    def overrides(self, gate: str) -> list[Labels]:
        return [override.cell for _, override in self.lineage.overrides if override.gate == gate]

    def goes_on_exploratory(self, gate: str, labels: Labels) -> bool:
        return self.plan.gates[gate].if_failed == "exploratory" and any(
            found != "pending" for _, found in self.not_passed(gate, labels)
        )

    def blocking_verdict(self, gate: str, labels: Labels) -> str | None:
        """The verdict with which one gate keeps back the work that has these labels, if it does."""
        if self.goes_on_exploratory(gate, labels):
            return None
        left = {
            found
            for group, found in self.not_passed(gate, labels)
            if not any(cell.items() <= {**group, **labels}.items() for cell in self.overrides(gate))
        }
        return min(left, key=lambda found: found != "failed", default=None)

    def is_open(self, gate: str) -> bool:
        """Whether all work may go past this one gate."""
        return self.blocking_verdict(gate, {}) is None

    def gates_above(self, node: Node) -> list[str]:
        return self.graph.gates_above(node)

    def blocking_gates(self, node: Node, labels: Labels) -> dict[str, str]:
        return {
            gate: found for gate in self.gates_above(node) if (found := self.blocking_verdict(gate, labels))
        }

    def is_held(self, phase: str, label: str) -> bool:
        if (phase, label) not in self._held:
            self._held[phase, label] = self._is_held(phase, label)
        return self._held[phase, label]

    def _is_held(self, phase: str, label: str) -> bool:
        shut = self.blocking_gates(Node(PHASES, phase), self.graph.labels(phase)[label])
        sources = (
            (other, source)
            for other in self.plan.phases[phase].reads
            if self.lineage.voids and other in self.plan.phases
            for source in self.graph.matching_cells(phase, label, other)
            if source not in self.outputs.finished(other)
        )
        return (
            bool(set(shut.values()) - {"pending"})
            or self.outputs.is_void(phase, label)
            or any(self.is_held(*cell) for cell in sources)
        )

    def _hypothesis(self, node: Node) -> Verdict:
        hypothesis, evidence = self.plan.hypotheses[node.name], self.evidence(node)
        steps: Steps = []
        if evidence is not None:
            steps = [(name, rule, decide(rule, evidence)) for name, rule in hypothesis.outcomes]
        if not hypothesis.by:
            return self._outcome(node, steps, {})
        each = {
            tuple(group.values()): self._outcome(node, steps, group)
            for group in self.graph.group_labels(node)
        }
        groups = {group: found.verdict for group, found in each.items()}
        outcomes = self._original(node, groups) or {"undecidable"}
        overall = "pending" if "pending" in outcomes else "mixed" if len(outcomes) > 1 else outcomes.pop()
        waiting = each.values() if overall in ("pending", "untested") else ()
        behind = sorted({gate for found in waiting for gate in found.behind})
        return Verdict(overall, steps if any(found.steps for found in each.values()) else [], groups, behind)

    def _outcome(self, node: Node, steps: Steps, group: Labels) -> Verdict:
        shut = {
            gate: found
            for gate, found in self.blocking_gates(node, group).items()
            if self._shuts_out(gate, node, group)
        }
        stopped = [
            gate for gate in shut if shut[gate] != "pending" or (steps and self._was_skipped(node, gate))
        ]
        if stopped:
            return Verdict("untested", behind=stopped)
        withheld = [cell for cell in self.withheld(node) if labels_agree(cell, group)]
        is_ready = steps and all(map(self._has_finished, self.plan.hypotheses[node.name].phases))
        if shut or not is_ready or self._is_awaited(node, tuple(group.values())):
            if {} in withheld and self.lineage.voids:
                return Verdict("untested", behind=["a void"])
            if self.is_stopped():
                return Verdict("untested", behind=["the study's stop"])
            return self._without_dropped_cells(node) or Verdict("pending", behind=list(shut))
        for tried, (outcome, _, ruling) in enumerate(steps, 1):
            truth = ruling.groups.get(tuple(group.values())) if ruling.groups else ruling.truth
            if truth:
                return Verdict(outcome, steps[:tried])
            if truth is None and withheld:
                return Verdict("untested", behind=["cells that are blocked or void"])
            if truth is None:
                return Verdict("undecidable", steps[:tried])
        return Verdict("undecidable", steps)

    def _shuts_out(self, gate: str, decision: Node, group: Labels) -> bool:
        """Whether a gate that is not wholly open is shut for any of the rows that this group reads."""
        graph, leaves = self.graph, self.graph.leaves(decision)
        cells = (
            cell
            for leaf in leaves
            if gate in graph.gates_above(Node(PHASES, leaf.source))
            for cell in graph.labels(leaf.source).values()
            if leaf.admits(cell) and labels_agree(cell, group)
        )
        return not leaves or any(
            self.blocking_verdict(gate, labels) for labels in chain(graph.labels_read(decision, group), cells)
        )

    def _without_dropped_cells(self, decision: Node) -> Verdict | None:
        """Return `untested` if every group of some estimate needs cells that will never run."""
        dropped = self._never_run(decision) if {} in self.withheld(decision) else []
        if not dropped:
            return None
        return Verdict("untested", behind=[f"cells that were dropped and never ran: {listing(dropped, 5)}"])

    def _never_run(self, decision: Node) -> list[str]:
        """Return the cells that a decision needs, and that an amendment dropped before they had run."""
        return []

    def _has_finished(self, phase: str) -> bool:
        return phase not in self.plan.phases or self.is_settled(phase)

    def _is_awaited(self, decision: Node, group: Group) -> bool:
        """Whether this group has no data yet, though the others have their verdicts."""
        return False

    def _was_skipped(self, hypothesis: Node, gate: str) -> bool:
        return False
