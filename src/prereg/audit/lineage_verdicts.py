"""The two verdicts of each gate and hypothesis in one lineage: as registered, and current."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from prereg.analyses.rules.syntax import Group
from prereg.audit.amendments import Amendments
from prereg.audit.deviation import Deviation
from prereg.audit.exposure import Exposure, anchors_only
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.prior import prior_results
from prereg.audit.replay import Replay
from prereg.audit.verdicts.evaluator import Evaluator, Verdict
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.audit.verdicts.registered_evaluator import RegisteredEvaluator
from prereg.audit.verdicts.registered_plan import Registered
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, names_of


class LineageVerdicts:
    """A lineage's verdicts at one moment. Make a new one after the lineage gains records."""

    def __init__(self, replay: Replay, lineage: Lineage) -> None:
        self.replay = replay
        self.lineage = lineage
        self.graph = lineage.current.graph
        self.plan = lineage.current.plan
        self.latest = LatestOutputs(lineage, self.graph)
        self.current = Evaluator(lineage, self.graph, self.latest, self.late_groups)
        """It decides the latest plan on the latest outputs. The runner goes by it."""

    @property
    def name(self) -> str:
        """Return the number of the lineage's first entry."""
        return self.replay.lineage_name(self.lineage)

    @property
    def current_name(self) -> str:
        """Return the number of the lineage's latest plan entry."""
        return self.replay.name(self.lineage.current.record)

    @cached_property
    def amendments(self) -> Amendments:
        """Return the changes between the lineage's versions, each with its kind."""
        return Amendments(self.lineage, self.replay.order)

    def late_groups(self, decision: Node) -> Collection[Group]:
        """Return the groups that a gate or hypothesis gained after it had results."""
        return self.amendments.late_groups.get(decision, ())

    def decisions(self, section: str | None = None) -> list[Node]:
        """Return the gates and then the hypotheses, including any that an amendment removed."""
        nodes = (node for node in self.amendments.plan_of if section in (None, node.section))
        return sorted(nodes, key=lambda node: node.section != GATES)

    def verdicts(self, decision: Node) -> tuple[Verdict, Verdict]:
        """Return a decision's verdict as registered, and its current one."""
        return self.registered(decision).verdict(decision), self.current.verdict(decision)

    def registered(self, decision: Node) -> Evaluator:
        """Return the evaluator that gives a decision its registered verdict."""
        return self.registered_evaluators[self.amendments.plan_of[decision]]

    @cached_property
    def registered_evaluators(self) -> dict[Registered, Evaluator]:
        """Return an evaluator for each registered plan, the original first. Most lineages have only that."""
        return {plan: self._evaluator_for(plan) for plan in self.amendments.plans}

    def _evaluator_for(self, plan: Registered) -> Evaluator:
        outputs = FirstOutputs(self.lineage, plan.graph, self.is_early_anchor)
        return RegisteredEvaluator(plan, outputs, self.current, self.registered, self.replay.order)

    @cached_property
    def graphs(self) -> list[Graph]:
        """Return the graphs of the current plan and of each registered one."""
        return list(dict.fromkeys([self.graph, *self.amendments.graphs]))

    @cached_property
    def anchors_only(self) -> set[str]:
        """Return the phases whose tables serve only as anchors."""
        return anchors_only(self.graphs)

    def is_early_anchor(self, attempt: Attempt) -> bool:
        """Return whether an attempt measured an anchor before anything was measured against it."""
        if attempt.body.phase not in self.anchors_only:
            return False
        exposure = Exposure(self.lineage, self.replay.order, self.graphs, attempt.record)
        return not exposure.results(Node(PHASES, attempt.body.phase))

    @cached_property
    def _prior_results(self) -> tuple[list[Deviation], set[Node]]:
        return prior_results(self.replay, self.lineage, self.amendments)

    @property
    def undeclared_reuse(self) -> list[Deviation]:
        """Return the deviations for deciding on known scores without saying so."""
        return self._prior_results[0]

    @property
    def declared_reuse(self) -> set[Node]:
        """Return the decisions that rest on known scores, as their plan said that they would."""
        return self._prior_results[1]

    def attempts(self, node: Node) -> int:
        """Return the most attempts that any one cell behind a node has had."""
        phases = {phase for graph in self.graphs for phase in names_of(PHASES, graph.reads(node))}
        most = 0
        for phase in phases:
            for attempts in self.lineage.attempts.get(phase, {}).values():
                most = max(most, sum(not attempt.body.rereads for attempt in attempts))
        return most
