"""One amendment, with all that is needed to judge its changes."""

from collections.abc import Iterable
from functools import cached_property

from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.exposure import Exposure, Glimpses, anchors_only
from prereg.audit.history import History
from prereg.audit.lineage import Version
from prereg.audit.table.openings import Openings
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import Node


class Step:
    """The step from one version of a plan to the next."""

    def __init__(self, history: History, old: Version, new: Version, registered: Iterable[Claims]) -> None:
        """`registered` are the plans behind the registered verdicts, as they stand before this step."""
        self.history = history
        self.old_version = old
        self.version = new
        self.old = history.claims_of(old.graph)
        self.new = history.claims_of(new.graph)
        self.earlier = list(dict.fromkeys([self.old, *registered]))
        """A registered rule may still read what the last version has dropped, so all of these are asked."""
        self.anchors = anchors_only([claims.graph for claims in (*self.earlier, self.new)])
        self.exposure = Exposure(history.lineage, history.order, self.anchors, new.record.hash)
        self._openings = Openings(history)
        self._glimpses: dict[Claim, Glimpses] = {}
        self._unplanned: dict[Claims, dict[CellId, Labels]] = {}

    @cached_property
    def claims(self) -> list[Claim]:
        """Every claim that there was before this step."""
        found: dict[Claim, None] = {}
        for claims in self.earlier:
            found.update(dict.fromkeys(claims.all))
        return list(found)

    def plans_with(self, claim: Claim) -> list[Claims]:
        """Return those of the earlier plans and the new one that have a claim's node."""
        return [claims for claims in (*self.earlier, self.new) if claim.node in claims.graph]

    def cells(self, claim: Claim) -> set[CellId]:
        """Return the cells that a claim reads, either before this step or after it."""
        cells: set[CellId] = set()
        for claims in self.plans_with(claim):
            cells |= claims.cells(claim)
        return cells

    def glimpses(self, claim: Claim) -> Glimpses:
        """Return the attempts that had been made at anything that a claim reads, or at its held-out sets."""
        if claim not in self._glimpses:
            cells = self.cells(claim) | self._former_cells(claim)
            for claims in (self.old, self.new):
                cells |= self._openings.beside(claims.graph, claim.node)
            self._glimpses[claim] = self.exposure.glimpses(cells)
        return self._glimpses[claim]

    def had_results(self, claim: Claim) -> bool:
        """Return whether a real attempt had finished with some of a claim's scores."""
        for claims in self.plans_with(claim):
            for cell in claims.score_cells(claim):
                if any(item.status == "done" and not item.is_smoke for item in self.exposure.shown(cell)):
                    return True
        return False

    def _former_cells(self, claim: Claim) -> set[CellId]:
        """Return the attempted cells that are no longer planned, but whose rows the claim would read."""
        cells = set()
        for claims in self.plans_with(claim):
            for cell, labels in self._unplanned_cells(claims).items():
                if claims.is_entered(claim, claims.graph.reach(cell.phase, [labels])):
                    cells.add(cell)
        return cells

    def _unplanned_cells(self, claims: Claims) -> dict[CellId, Labels]:
        if claims not in self._unplanned:
            self._unplanned[claims] = {}
            for phase in claims.plan.phases:
                for label, attempts in self.history.lineage.attempts.get(phase, {}).items():
                    if label not in claims.graph.cells(phase):
                        self._unplanned[claims][CellId(phase, label)] = attempts[0].labels
        return self._unplanned[claims]

    def known_of(self, nodes: Iterable[Node]) -> frozenset[str]:
        """Return what had run of all that these nodes read, in any of their groups."""
        names: set[str] = set()
        for node in nodes:
            names |= self.glimpses(Claim(node)).names
        return frozenset(names)

    @cached_property
    def has_begun(self) -> bool:
        """Whether anything at all had been glimpsed."""
        return self.exposure.of_anything()
