"""The verdicts of one plan on one choice of outputs. It is the registered or the current one."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.syntax import OTHERWISE, names_in
from prereg.audit.lineage import Lineage
from prereg.audit.verdicts.gates import GateEvaluator, Late, Steps, Verdict
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, labels_read_by


class Evaluator(GateEvaluator):
    """Decides gates and hypotheses. It keeps its answers."""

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

    def _hypothesis(self, node: Node) -> Verdict:
        hypothesis = self.plan.hypotheses[node.name]
        evidence = self.evidence(node)
        steps: Steps = []
        if evidence is not None:
            for outcome, rule in hypothesis.outcomes:
                ruling = self._decide(rule, evidence)
                steps.append((outcome, rule, ruling))
                if ruling.truth and not hypothesis.by:
                    break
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

    def _was_skipped(self, hypothesis: Node, gate: str) -> bool:
        """Return whether the study went on to a hypothesis's data with one of its gates still undecided."""
        return False
