"""The whole account of one lineage: both verdicts, every deviation, and each claim's standing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from prereg.audit.claims import Claim
from prereg.audit.deviation import Deviation
from prereg.audit.deviations.inherited import Donation, claims_reading, inherited_flags
from prereg.audit.deviations.looks import extra_looks, possible_copies, possible_reads
from prereg.audit.deviations.overrides import overrides
from prereg.audit.deviations.prior_results import PriorResults
from prereg.audit.deviations.reported import reports, voids
from prereg.audit.deviations.retries import retries
from prereg.audit.deviations.shortfalls import shortfalls
from prereg.audit.held_out.budget import HeldSet, HeldSets
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.other_studies import retries_of_other_studies
from prereg.audit.replay import Replay
from prereg.audit.revisions import Revision, Revisions
from prereg.audit.standing import PROSE_ONLY, STANDINGS, Marks, is_exploratory, standing_of_sources
from prereg.audit.tries import Tries
from prereg.audit.unscored_work import UnscoredWork
from prereg.audit.waivers import Waiver
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, PHASES, Node
from prereg.registry.format.records import Result


class LineageAudit(LineageVerdicts):
    """A lineage's verdicts, with the deviations that say how far each can be trusted."""

    def __init__(
        self,
        replay: Replay,
        lineage: Lineage,
        is_running: Callable[[Attempt], bool] = lambda _: False,
        is_here: Callable[[Result, bool], bool] = lambda *_: True,
        *,
        tries: Tries | None = None,
        adopters: frozenset[str] = frozenset(),
    ) -> None:
        """`is_here` says whether this machine has a result's output or, if that is enough, its table.

        The audits of one replay may share their `tries`. `adopters` are the lineages whose audits wait for
        this one. Two lineages may adopt from each other, and their audits would otherwise never end.
        """
        super().__init__(replay, lineage)
        self.is_running = is_running
        self._is_here = is_here
        self._adopters = adopters | {lineage.id}
        self._tries = tries
        self._absent: dict[tuple[str, bool], set[str]] = {}
        self._standings: dict[Claim, str] = {}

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
    def tries(self) -> Tries:
        return self._tries or Tries(self.replay)

    @cached_property
    def study_sets(self) -> HeldSets:
        """Return the held-out sets of every plan in the study."""
        return self.replay.derived(HeldSets)

    @cached_property
    def held_sets(self) -> list[HeldSet]:
        """Return the held-out sets that this lineage has. Smoke runs and reproductions take no looks."""
        return [] if self.lineage.original else self.study_sets.of_lineage(self.lineage)

    @cached_property
    def amendments_and_deviations(self) -> list[Deviation]:
        """Return every change and deviation, in the ledger's order."""
        history = self.history
        found = [
            *self.amendments.found,
            *overrides(history),
            *extra_looks(self, self.held_sets),
            *possible_copies(self, self.study_sets, self.held_sets),
            *possible_reads(self),
            *self.reruns.found,
            *shortfalls(history),
            *reports(history, self.decisions()),
            *voids(history, self.plans),
            *self._prior_results.found,
            *retries(self, self.tries, self._prior_results.declared),
            *self.unscored_work.retries(self._prior_results.declared),
            *retries_of_other_studies(self),
            *inherited_flags(history, [donation for donation, _ in self._donations]),
        ]
        for deviation in found:
            marks = Marks(deviation.marks)
            deviation.reached = {node for node in self.decisions() if marks.reach(Claim(node), self.plans)}
        position = self.replay.order.position
        return sorted(found, key=lambda deviation: (position(deviation.record.hash), not deviation.flagged))

    @property
    def deviations(self) -> list[Deviation]:
        """Return the deviations, leaving out changes that were made before anything was exposed."""
        return [item for item in self.amendments_and_deviations if item.kind != "amendment"]

    @cached_property
    def flags(self) -> list[Deviation]:
        """Return the deviations that could have changed a verdict."""
        return [deviation for deviation in self.amendments_and_deviations if deviation.flagged]

    @cached_property
    def _prior_results(self) -> PriorResults:
        return PriorResults(self, self.tries, self.unscored_work)

    @cached_property
    def unscored_work(self) -> UnscoredWork:
        return UnscoredWork(self)

    def waivers(self, decision: Node) -> list[Waiver]:
        """Return the waivers that a gate or a hypothesis owes its standing to."""
        used = self.waivers_used(decision)
        if decision in self._prior_results.under_earlier_rule:
            used.add(Waiver.EARLIER_RULE)
        return [waiver for waiver in Waiver if waiver in used]

    def standing(self, decision: Node, group: Labels | None = None) -> str:
        """Return how far a decision's verdict, or that of one of its groups, can be trusted."""
        claim = Claim.of(decision, group or {})
        if claim not in self._standings:
            self._standings[claim] = self._standing_of(claim)
        return self._standings[claim]

    def _standing_of(self, claim: Claim) -> str:
        if self._is_flagged(claim):
            return "deviated"
        if self._is_exploratory(claim):
            return "exploratory"
        standing = self.standing_of_data(claim)
        if standing != "confirmatory":
            return standing
        if self._revised.are_on(claim) or self.revisions(claim.node, claim.labels):
            return "revised"
        return "revised" if self._revisions.turn_of(claim) else "confirmatory"

    def _is_flagged(self, claim: Claim) -> bool:
        return self._flagged.reach(claim, self.plans)

    def standing_of_data(self, claim: Claim) -> str:
        """Return the standing that a claim would have if only the origin of its data counted."""
        prior = self._prior_results
        if claim.node in prior.declared | prior.under_earlier_rule | prior.described:
            return "existing_data"
        return standing_of_sources(self, claim)

    @cached_property
    def entry_standing(self) -> str:
        """Return the worst standing of what was registered. Exploring on the side does not lower it."""
        if any(not flag.reached for flag in self.flags):
            return "deviated"
        if not any(version.plan.phases for version in self.lineage.versions):
            return PROSE_ONLY
        late = self.amendments.additions.on_existing_results
        nodes = [node for node in self._claimed if node not in late] or self._claimed
        return max(map(self.standing, nodes), key=STANDINGS.index, default="confirmatory")

    @cached_property
    def _claimed(self) -> list[Node]:
        """Return the gates and hypotheses or, in a plan that has none, the estimates."""
        return self.decisions() or self.history.current.graph.claimed

    @cached_property
    def _flagged(self) -> Marks:
        return Marks(claim for flag in self.flags for claim in flag.marks)

    @cached_property
    def _revised(self) -> Marks:
        return Marks(claim for deviation in self.amendments_and_deviations for claim in deviation.revises)

    @cached_property
    def _revisions(self) -> Revisions:
        return Revisions(self, self._is_flagged)

    def revisions(self, decision: Node, group: Labels | None = None) -> list[Revision]:
        """Return what differed between the attempts behind a decision's verdict, or that of one group."""
        # Cells that enter the verdicts of different groups are behind no one verdict.
        return self._revisions.behind(
            [Claim.of(decision, group)] if group else self.history.current.of(decision)
        )

    def all_revisions(self) -> dict[Node, list[Revision]]:
        """Return the revisions of each decision that has any or, in a plan without one, of each estimate."""
        revisions = {node: self.revisions(node) for node in self._claimed}
        return {node: items for node, items in revisions.items() if items}

    def _is_exploratory(self, claim: Claim) -> bool:
        if is_exploratory(self, self.history.current.graph, claim):
            return True
        return self._explored.reach(claim, self.plans)

    @cached_property
    def _explored(self) -> Marks:
        """Return the claims that read adopted work which was exploratory where it came from."""
        claims: set[Claim] = set()
        for donation, donor in self._donations:
            claims |= claims_reading(self.history, donation, donor._exploratory_rows(donation))
        return Marks(claims)

    def _exploratory_rows(self, donation: Donation) -> list[Labels]:
        """Return the labels of the cells or groups of an item that are exploratory in this lineage."""
        node, graph = donation.node_there, donation.graph_there
        if node.section == PHASES:
            parts = list(graph.labels(node.name).values())
        else:
            parts = (graph.group_labels(node) if node.section == GATES else []) or [{}]
        rows = [labels for labels in parts if is_exploratory(self, graph, Claim.of(node, labels))]
        for own, donor in self._donations:
            if own.node in graph.above(node):
                rows += donor._exploratory_rows(own)
        return rows

    @cached_property
    def _donations(self) -> list[tuple[Donation, LineageAudit]]:
        """Return each thing that the lineage has adopted, with the audit of the lineage that it came from."""
        donors: dict[str, LineageAudit] = {}
        donations = []
        for version in self.history.lineage.versions:
            for adoption in version.plan.adoptions:
                lineage = self.replay.lineage_of(adoption.version)
                if lineage is None or lineage.id in self._adopters:
                    continue
                if lineage.id not in donors:
                    donors[lineage.id] = LineageAudit(
                        self.replay, lineage, tries=self.tries, adopters=self._adopters
                    )
                donor = donors[lineage.id]
                section, name = adoption.section, adoption.name
                donation = Donation(
                    version=version,
                    node=self.history.renames.node(section, name),
                    donor=donor.name,
                    node_there=donor.history.renames.node(section, name),
                    graph_there=donor.history.graph_of(adoption.version),
                    flags=donor.flags,
                )
                donations.append((donation, donor))
        return donations
