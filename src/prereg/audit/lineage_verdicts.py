"""The two verdicts of each gate and hypothesis in one lineage: as registered, and current.

| Verdict    | Plan                                               | Output of each cell |
|------------|----------------------------------------------------|---------------------|
| registered | The first, with each change that cost it no flag   | The first whole one |
| current    | The latest                                         | The latest          |
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from prereg.analyses.rules.syntax import Group
from prereg.audit.agreement import Agreement, agreement
from prereg.audit.claims import Claims
from prereg.audit.exposure import anchors_only
from prereg.audit.history import History
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.replay import Replay
from prereg.audit.table.amendments import Amendments
from prereg.audit.table.reruns import Reruns
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.gates import Verdict
from prereg.audit.verdicts.outputs import FirstOutputs, LatestOutputs
from prereg.audit.verdicts.registered_evaluator import RegisteredEvaluator
from prereg.audit.verdicts.registered_plan import RegisteredPlan
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import GATES, PHASES, Node, names_of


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
        self._verdicts: dict[Node, tuple[Verdict, Verdict]] = {}

    @property
    def name(self) -> str:
        """Return the number of the lineage's first entry."""
        return self.replay.lineage_name(self.lineage)

    @property
    def current_name(self) -> str:
        """Return the number of the lineage's latest plan entry."""
        return self.replay.name(self.lineage.current.record)

    @cached_property
    def history(self) -> History:
        return History(self.replay, self.lineage)

    @cached_property
    def amendments(self) -> Amendments:
        """Return the changes between the lineage's versions, each with what it costs."""
        return Amendments(self.history)

    @cached_property
    def reruns(self) -> Reruns:
        """Return the cells that gave other scores when nothing had changed."""
        return Reruns(self.history, self.plans, set(self.amendments.replaced))

    @cached_property
    def plans(self) -> list[Claims]:
        """Return the claims of the current plan, and of each plan as registered."""
        registered = [self.history.claims_of(plan.graph) for plan in self.amendments.plans]
        return list(dict.fromkeys([self.history.current, *registered]))

    @cached_property
    def anchors_only(self) -> set[str]:
        """Return the phases whose tables serve only as anchors."""
        return anchors_only([claims.graph for claims in self.plans])

    def waivers_used(self, decision: Node) -> set[Waiver]:
        """Return the waivers that spared a gate or a hypothesis in an amendment or a rerun."""
        return self.amendments.waivers.get(decision, set()) | self.reruns.waivers.get(decision, set())

    def late_groups(self, decision: Node) -> Collection[Group]:
        """Return the groups that a gate or hypothesis gained after it was exposed."""
        return self.amendments.additions.late_groups.get(decision, ())

    def decisions(self, section: str | None = None) -> list[Node]:
        """Return the gates and then the hypotheses, including any that an amendment removed."""
        nodes = (node for node in self.amendments.plan_of if section in (None, node.section))
        return sorted(nodes, key=lambda node: node.section != GATES)

    def verdicts(self, decision: Node) -> tuple[Verdict, Verdict]:
        """Return a decision's verdict as registered, and its current one."""
        if decision not in self._verdicts:
            self._verdicts[decision] = (
                self.registered(decision).verdict(decision),
                self.current.verdict(decision),
            )
        return self._verdicts[decision]

    def registered(self, decision: Node) -> Evaluator:
        """Return the evaluator that gives a decision its registered verdict."""
        return self.registered_evaluators[self.amendments.plan_of[decision]]

    @cached_property
    def registered_evaluators(self) -> dict[RegisteredPlan, Evaluator]:
        """Return an evaluator for each registered plan, the original first. Most lineages have only that."""
        evaluators: dict[RegisteredPlan, Evaluator] = {}
        for plan in self.amendments.plans:
            outputs = FirstOutputs(self.history.lineage, plan.graph, self._may_be_registered)
            evaluators[plan] = RegisteredEvaluator(
                plan, outputs, self.current, self.registered, self.replay.order, self.history.renames
            )
        return evaluators

    def _may_be_registered(self, attempt: Attempt) -> bool:
        return attempt.record.hash not in self._set_aside

    @cached_property
    def _set_aside(self) -> set[str]:
        """Return the attempts whose output no registered verdict reads, although it came first."""
        set_aside = set(self.reruns.early_anchors)
        # A table that has only gained rows for other claims gives way, so that those claims find them.
        attempts = self.replay.attempts
        for earlier, later in self.amendments.replaced_freely():
            if agreement(attempts[earlier], attempts[later]) is Agreement.DIFFERENT:
                set_aside.add(earlier)
        # Until a change has been shown to be harmless, what it makes is not mixed with what came before.
        for version, cells in self.amendments.awaiting:
            for cell in cells:
                for attempt in self.history.lineage.own_attempts(*cell):
                    if self.replay.order.precedes(version.record.hash, attempt.since):
                        set_aside.add(attempt.record.hash)
        return set_aside

    def attempts(self, node: Node) -> int:
        """Return the most attempts that any one cell behind a node has had."""
        most = 0
        for claims in self.plans:
            for phase in names_of(PHASES, claims.graph.reads(node)):
                for attempts in self.history.lineage.attempts.get(phase, {}).values():
                    most = max(most, sum(not attempt.body.rereads for attempt in attempts))
        return most
