"""The whole account of one lineage: both verdicts, every deviation, and each claim's standing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from prereg.audit import conduct
from prereg.audit.amendments import Amendments
from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.knowledge import Knowledge, anchors_only
from prereg.audit.lineage import Lineage, Try
from prereg.audit.outputs import First, Latest
from prereg.audit.prior import prior_results
from prereg.audit.registered import Registered
from prereg.audit.replay import Replay
from prereg.audit.view import RegisteredView, Verdict, View
from prereg.registry.graph import GATES, PHASES, Graph, Node, names_of
from prereg.registry.templates import fill

STANDINGS = ("confirmatory", "external_data", "existing_data", "exploratory", "deviated")


class Story:
    """A snapshot: make a new one after the lineage gains records."""

    def __init__(
        self, replay: Replay, lineage: Lineage, is_running: Callable[[Try], bool] = lambda _: False
    ) -> None:
        self.replay, self.lineage, self.is_running = replay, lineage, is_running
        self.graph, self.plan = lineage.current.graph, lineage.current.plan
        self.latest = Latest(lineage, self.graph)
        self.current = View(lineage, self.graph, self.latest)

    @property
    def name(self) -> str:
        return self.replay.lineage_name(self.lineage)

    @property
    def current_name(self) -> str:
        return self.replay.name(self.lineage.current.record)

    @cached_property
    def _amendments(self) -> Amendments:
        return Amendments(self.lineage, self.replay.order)

    @cached_property
    def registered_views(self) -> dict[Registered, View]:
        """One for nearly every lineage. The first is of the plan that began it."""
        return {
            plan: RegisteredView(
                self.lineage, plan, First(self.lineage, plan.graph, self._is_free), self.registered
            )
            for plan in self._amendments.plans
        }

    def registered(self, decision: Node) -> View:
        """The view in which a decision has its registered verdict."""
        return self.registered_views[self._amendments.plan_of[decision]]

    def verdicts(self, decision: Node) -> tuple[Verdict, Verdict]:
        """As registered, and current."""
        return self.registered(decision).verdict(decision), self.current.verdict(decision)

    @cached_property
    def _graphs(self) -> list[Graph]:
        return list(dict.fromkeys([self.graph, *self._amendments.graphs]))

    @cached_property
    def _anchors_only(self) -> set[str]:
        return anchors_only(self._graphs)

    def _is_free(self, item: Try) -> bool:
        """Whether an attempt measured an anchor before anything was measured against it."""
        if item.attempt.phase not in self._anchors_only:
            return False
        knowledge = Knowledge(self.lineage, self.replay.order, self._graphs, item.record)
        return not knowledge.results(Node(PHASES, item.attempt.phase))

    def decisions(self, section: str | None = None) -> list[Node]:
        """Gates, then hypotheses, with those that have been removed."""
        nodes = (node for node in self._amendments.plan_of if section in (None, node.section))
        return sorted(nodes, key=lambda node: node.section != GATES)

    @cached_property
    def _prior(self) -> tuple[list[Deviation], set[Node]]:
        return prior_results(self.replay, self.lineage, self._amendments)

    @cached_property
    def departures(self) -> list[Deviation]:
        """Amendments and deviations, in the ledger's order."""
        replay, lineage, changes = self.replay, self.lineage, self._amendments.found
        methods = [change for change in changes if change.kind == "method"]
        found = [
            *changes,
            *conduct.overrides(lineage),
            *conduct.reruns(replay, lineage, methods, self._is_free),
            *conduct.shortfalls(replay, lineage),
            *conduct.reported(lineage, set(self.decisions())),
            *self._prior[0],
        ]
        for deviation in found:
            deviation.reached |= decisions_below(deviation.nodes, self._graphs)
        return sorted(
            found, key=lambda deviation: (replay.order.position(deviation.record.hash), not deviation.flagged)
        )

    @property
    def deviations(self) -> list[Deviation]:
        return [departure for departure in self.departures if departure.kind != "amendment"]

    @cached_property
    def flags(self) -> list[Deviation]:
        return [deviation for deviation in self.departures if deviation.flagged]

    def standing(self, decision: Node) -> str:
        if any(decision in flag.reached for flag in self.flags):
            return "deviated"
        if self._is_exploratory(decision):
            return "exploratory"
        if decision in self._prior[1]:
            return "existing_data"
        files = [phase for phase in self._phases_read(decision) if self.plan.phases[phase].kind == "file"]
        if any(map(self._was_there, files)):
            return "existing_data"
        return "external_data" if files else "confirmatory"

    def _phases_read(self, decision: Node) -> list[str]:
        return [
            phase for phase in names_of(PHASES, self.graph.reads(decision)) if phase not in self._anchors_only
        ]

    def _was_there(self, name: str) -> bool:
        phases = (
            version.plan.phases[name] for version in self.lineage.versions if name in version.plan.phases
        )
        files = (phase for phase in phases if phase.kind == "file")
        return any(
            fill(phase.source, cell) in phase.pins_of(label)
            for phase in files
            for label, cell in phase.cells().items()
        )

    def _is_exploratory(self, decision: Node) -> bool:
        amendments = self._amendments
        # A later hypothesis that steps round a shut gate is the old question asked again without it.
        avoided = amendments.gates_left_out.get(decision, ())
        above = [Node(GATES, gate) for gate in self.graph.gates_above(decision)]
        return (
            decision in amendments.on_existing_results
            or any(self.verdicts(Node(GATES, gate))[0].verdict != "passed" for gate in avoided)
            or any(self.current.goes_on_exploratory(gate.name) for gate in above)
            or not amendments.on_existing_results.isdisjoint(above)
        )

    @cached_property
    def entry_standing(self) -> str:
        """Exploring on the side does not lower the standing of what was registered."""
        late = self._amendments.on_existing_results
        decisions = [node for node in self.decisions() if node not in late] or self.decisions()
        if any(not flag.reached for flag in self.flags):
            return "deviated"
        return max(map(self.standing, decisions), key=STANDINGS.index, default="confirmatory")

    def attempts(self, node: Node) -> int:
        """The most attempts that any one cell behind a node has had."""
        phases = {phase for graph in self._graphs for phase in names_of(PHASES, graph.reads(node))}
        cells = (tries for phase in phases for tries in self.lineage.tries.get(phase, {}).values())
        return max((sum(not item.attempt.rereads for item in tries) for tries in cells), default=0)
