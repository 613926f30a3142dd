"""The whole account of one lineage: both verdicts, every deviation, and each claim's standing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

from prereg.audit import conduct
from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.inherited import AdoptionSource, inherited_exploration, inherited_flags
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.replay import Replay
from prereg.audit.revisions import Revision, Revisions
from prereg.audit.standing import STANDINGS, enters, standing
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import ESTIMATES, Node, Reach
from prereg.registry.format.records import Result


class LineageAudit(LineageVerdicts):
    """A lineage's verdicts, with the deviations that say how far each can be trusted."""

    def __init__(
        self,
        replay: Replay,
        lineage: Lineage,
        is_running: Callable[[Attempt], bool] = lambda _: False,
        is_here: Callable[[Result, bool], bool] = lambda *_: True,
        adopters: frozenset[str] = frozenset(),
    ) -> None:
        """`is_here` says whether this machine has a result's output or, if that is enough, its table.

        `adopters` are the lineages whose audits wait for this one. Two lineages may adopt from each
        other, and their audits would otherwise never end.
        """
        super().__init__(replay, lineage)
        self.is_running = is_running
        self._is_here = is_here
        self._adopters = adopters | {lineage.id}
        self._revisions = Revisions(self)
        self._absent: dict[tuple[str, bool], set[str]] = {}

    @cached_property
    def original(self) -> LineageAudit:
        """Return the audit of the lineage that these smoke runs try out, or this audit if they are none."""
        return LineageAudit(self.replay, self.lineage.original) if self.lineage.original else self

    def has_output(self, result: Result) -> bool:
        """Return whether a result's output folder is on this machine."""
        return self._is_here(result, False)

    def absent(self, phase: str, tables_only: bool) -> set[str]:
        """Return the finished cells of a phase whose output is not on this machine."""
        key = (phase, tables_only)
        if key not in self._absent:
            results = self.latest.finished(phase).items()
            self._absent[key] = {label for label, result in results if not self._is_here(result, tables_only)}
        return self._absent[key]

    @cached_property
    def _adoption_sources(self) -> list[AdoptionSource]:
        """Return each thing that the lineage has adopted, with what was known of it where it came from."""
        audits: dict[str, LineageAudit] = {}
        sources = []
        for version in self.lineage.versions:
            for adoption in version.plan.adoptions:
                lineage = self.replay.lineage_of(adoption.version)
                if lineage is None or lineage.id in self._adopters:
                    continue
                if lineage.id not in audits:
                    audits[lineage.id] = LineageAudit(self.replay, lineage, adopters=self._adopters)
                donor = audits[lineage.id]
                graph = self.replay.version(adoption.version).graph
                sources.append(AdoptionSource(version, adoption, graph, donor, donor.flags, donor.explored))
        return sources

    @cached_property
    def amendments_and_deviations(self) -> list[Deviation]:
        """Return every change and deviation, in the ledger's order."""
        changes = self.amendments.found
        methods = [change for change in changes if change.kind == "method"]
        found = [
            *changes,
            *conduct.overrides(self.lineage),
            *conduct.reruns(self.replay, self.lineage, methods, self.is_early_anchor),
            *conduct.shortfalls(self.replay, self.lineage),
            *conduct.reported(self.lineage, set(self.decisions())),
            *conduct.voids(self.replay, self.lineage),
            *self.undeclared_reuse,
            *inherited_flags(self._adoption_sources),
        ]
        for deviation in found:
            deviation.reached |= decisions_below(deviation.nodes, self.graphs)
        position = self.replay.order.position
        return sorted(found, key=lambda deviation: (position(deviation.record.hash), not deviation.flagged))

    @property
    def deviations(self) -> list[Deviation]:
        """Return the deviations, leaving out changes that were made before any results."""
        return [item for item in self.amendments_and_deviations if item.kind != "amendment"]

    @cached_property
    def flags(self) -> list[Deviation]:
        """Return the deviations that could have changed a verdict."""
        return [deviation for deviation in self.amendments_and_deviations if deviation.flagged]

    @cached_property
    def explored(self) -> Reach:
        """Return what was adopted, and was exploratory where it came from."""
        return inherited_exploration(self._adoption_sources)

    def standing(self, decision: Node, group: Labels | None = None) -> str:
        """Return how far a decision's verdict, or that of one of its groups, can be trusted."""
        word = standing(self, self.flags, self.explored, decision, group or {})
        return "revised" if word == "confirmatory" and self.revisions(decision, group) else word

    def revisions(self, decision: Node, group: Labels | None = None) -> list[Revision]:
        """Return what differed between the attempts behind a decision's verdict, or that of one group."""
        # Cells that enter the verdicts of different groups are behind no one verdict.
        is_one_group = group or decision.section == ESTIMATES
        groups = [group or {}] if is_one_group else self.graph.group_labels(decision) or [{}]
        revisions: dict[tuple[str, str], Revision] = {}
        for labels in groups:
            for revision in self._revisions.behind(decision, partial(enters, self.graph, decision, labels)):
                revisions.setdefault((revision.kind, revision.name), revision)
        return list(revisions.values())

    def all_revisions(self) -> dict[Node, list[Revision]]:
        """Return the revisions of each decision that has any or, in a plan without one, of each estimate."""
        nodes = self.decisions() or [Node(ESTIMATES, name) for name in self.plan.estimates]
        revisions = {node: self.revisions(node) for node in nodes}
        return {node: items for node, items in revisions.items() if items}

    @cached_property
    def entry_standing(self) -> str:
        """Return the worst standing of what was registered. Exploring on the side does not lower it."""
        late = self.amendments.on_existing_results
        decisions = [node for node in self.decisions() if node not in late] or self.decisions()
        decisions = decisions or [Node(ESTIMATES, name) for name in self.plan.estimates]
        if any(not flag.reached for flag in self.flags):
            return "deviated"
        return max(map(self.standing, decisions), key=STANDINGS.index, default="confirmatory")
