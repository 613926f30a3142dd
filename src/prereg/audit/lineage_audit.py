"""The whole account of one lineage: both verdicts, every deviation, and each claim's standing."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property

from prereg.analyses.rules.syntax import Group
from prereg.audit import conduct
from prereg.audit.amendments import Amendments
from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.evaluator import Evaluator, Verdict
from prereg.audit.exposure import Exposure, anchors_only
from prereg.audit.inherited import explored, inherited
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.outputs import FirstOutputs, LatestOutputs
from prereg.audit.prior import prior_results
from prereg.audit.registered import Registered
from prereg.audit.registered_evaluator import RegisteredEvaluator
from prereg.audit.replay import Replay
from prereg.audit.standing import STANDINGS, standing
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node, Reach, names_of
from prereg.registry.format.records import Result


class LineageAudit:
    """A snapshot: make a new one after the lineage gains records."""

    def __init__(
        self,
        replay: Replay,
        lineage: Lineage,
        is_running: Callable[[Attempt], bool] = lambda _: False,
        is_here: Callable[[Result, bool], bool] = lambda *_: True,
        askers: frozenset[str] = frozenset(),
    ) -> None:
        """`is_here` says whether this machine has a result's output or, if that is enough, its table."""
        self.replay, self.lineage, self.is_running, self._is_here = replay, lineage, is_running, is_here
        self.graph, self.plan = lineage.current.graph, lineage.current.plan
        self.latest = LatestOutputs(lineage, self.graph)
        self.current = Evaluator(lineage, self.graph, self.latest, self.late_groups)
        self._askers = askers | {lineage.id}
        """The lineages that are waiting for this story's answers: two may adopt from each other."""
        self._donors: dict[str, LineageAudit] = {}
        self._absent: dict[tuple[str, bool], set[str]] = {}

    @cached_property
    def original(self) -> LineageAudit:
        """Of smoke runs, the story of the lineage that they try out. Otherwise itself."""
        return LineageAudit(self.replay, self.lineage.original) if self.lineage.original else self

    def has_output(self, result: Result) -> bool:
        return self._is_here(result, False)

    def absent(self, phase: str, tables_only: bool) -> set[str]:
        """The finished cells of a phase whose output is not on this machine."""
        if (key := (phase, tables_only)) not in self._absent:
            results = self.latest.finished(phase).items()
            self._absent[key] = {label for label, found in results if not self._is_here(found, tables_only)}
        return self._absent[key]

    def adopted_from(self, version: str) -> LineageAudit | None:
        """The story of an entry that was adopted from."""
        lineage = self.replay.lineage_of(version)
        if lineage is None or lineage.id in self._askers:
            return None
        if lineage.id not in self._donors:
            self._donors[lineage.id] = LineageAudit(self.replay, lineage, askers=self._askers)
        return self._donors[lineage.id]

    def late_groups(self, decision: Node) -> Collection[Group]:
        return self.amendments.late_groups.get(decision, ())

    @property
    def name(self) -> str:
        return self.replay.lineage_name(self.lineage)

    @property
    def current_name(self) -> str:
        return self.replay.name(self.lineage.current.record)

    @cached_property
    def amendments(self) -> Amendments:
        return Amendments(self.lineage, self.replay.order)

    @cached_property
    def registered_evaluators(self) -> dict[Registered, Evaluator]:
        """One for nearly every lineage. The first is of the plan that began it."""
        return {plan: self._evaluator_for(plan) for plan in self.amendments.plans}

    def _evaluator_for(self, plan: Registered) -> Evaluator:
        outputs = FirstOutputs(self.lineage, plan.graph, self._is_free)
        return RegisteredEvaluator(plan, outputs, self.current, self.registered, self.replay.order)

    def registered(self, decision: Node) -> Evaluator:
        """The view in which a decision has its registered verdict."""
        return self.registered_evaluators[self.amendments.plan_of[decision]]

    def verdicts(self, decision: Node) -> tuple[Verdict, Verdict]:
        """As registered, and current."""
        return self.registered(decision).verdict(decision), self.current.verdict(decision)

    @cached_property
    def graphs(self) -> list[Graph]:
        return list(dict.fromkeys([self.graph, *self.amendments.graphs]))

    @cached_property
    def anchors_only(self) -> set[str]:
        return anchors_only(self.graphs)

    def _is_free(self, item: Attempt) -> bool:
        """Whether an attempt measured an anchor before anything was measured against it."""
        if item.body.phase not in self.anchors_only:
            return False
        exposure = Exposure(self.lineage, self.replay.order, self.graphs, item.record)
        return not exposure.results(Node(PHASES, item.body.phase))

    def decisions(self, section: str | None = None) -> list[Node]:
        """Gates, then hypotheses, with those that have been removed."""
        nodes = (node for node in self.amendments.plan_of if section in (None, node.section))
        return sorted(nodes, key=lambda node: node.section != GATES)

    @cached_property
    def _prior(self) -> tuple[list[Deviation], set[Node]]:
        return prior_results(self.replay, self.lineage, self.amendments)

    @property
    def declared_reuse(self) -> set[Node]:
        return self._prior[1]

    @cached_property
    def amendments_and_deviations(self) -> list[Deviation]:
        """Amendments and deviations, in the ledger's order."""
        replay, lineage, changes = self.replay, self.lineage, self.amendments.found
        methods = [change for change in changes if change.kind == "method"]
        found = [
            *changes,
            *conduct.overrides(lineage),
            *conduct.reruns(replay, lineage, methods, self._is_free),
            *conduct.shortfalls(replay, lineage),
            *conduct.reported(lineage, set(self.decisions())),
            *conduct.voids(replay, lineage),
            *self._prior[0],
            *inherited(self),
        ]
        for deviation in found:
            deviation.reached |= decisions_below(deviation.nodes, self.graphs)
        return sorted(found, key=lambda item: (replay.order.position(item.record.hash), not item.flagged))

    @property
    def deviations(self) -> list[Deviation]:
        return [departure for departure in self.amendments_and_deviations if departure.kind != "amendment"]

    @cached_property
    def flags(self) -> list[Deviation]:
        return [deviation for deviation in self.amendments_and_deviations if deviation.flagged]

    @cached_property
    def explored(self) -> Reach:
        return explored(self)

    def standing(self, decision: Node, group: Labels | None = None) -> str:
        return standing(self, decision, group or {})

    @cached_property
    def entry_standing(self) -> str:
        """Exploring on the side does not lower the standing of what was registered."""
        late = self.amendments.on_existing_results
        decisions = [node for node in self.decisions() if node not in late] or self.decisions()
        decisions = decisions or [Node(ESTIMATES, name) for name in self.plan.estimates]
        if any(not flag.reached for flag in self.flags):
            return "deviated"
        return max(map(self.standing, decisions), key=STANDINGS.index, default="confirmatory")

    def attempts(self, node: Node) -> int:
        """The most attempts that any one cell behind a node has had."""
        phases = {phase for graph in self.graphs for phase in names_of(PHASES, graph.reads(node))}
        cells = (tries for phase in phases for tries in self.lineage.attempts.get(phase, {}).values())
        return max((sum(not item.body.rereads for item in tries) for tries in cells), default=0)
