"""What had been exposed when a record was written. Order comes from records' parents, and never from clocks.

An attempt counts as earlier unless the record precedes it. So one from another branch counts once the
branches meet, since nothing shows that it was unknown.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prereg.audit.agreement import Agreement, agreement, rows_on_show
from prereg.audit.claims import CellId
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.smoke import is_on_real_inputs, smoke_results
from prereg.ledger.order import CausalOrder
from prereg.registry.format.graph import Graph


class Glimpses(NamedTuple):
    """The attempts that had been made at some cells."""

    attempts: list[Attempt]
    """Those that count. With none, the cells were unseen."""
    waived: bool
    """Whether there were others, on anchors or stand-ins, which expose nothing."""

    @property
    def names(self) -> set[str]:
        """What had run, for messages."""
        names = set()
        for attempt in self.attempts:
            names.add(f"a smoke run of {attempt.body.phase}" if attempt.is_smoke else attempt.body.phase)
        return names


class Exposure:
    """What one lineage had exposed at the moment of one record."""

    def __init__(self, lineage: Lineage, order: CausalOrder, anchors: set[str], moment: str) -> None:
        """`anchors` are the phases that serve only as anchors, and `moment` is the record's hash."""
        self._lineage = lineage
        self._order = order
        self._anchors = anchors
        self._moment = moment

    def is_earlier(self, attempt: Attempt) -> bool:
        """Return whether an attempt could have been known. One that this very record adopts was not yet."""
        return attempt.since != self._moment and not self._order.precedes(self._moment, attempt.since)

    def glimpses(self, cells: Iterable[CellId]) -> Glimpses:
        """Return the earlier attempts at these cells, on the real inputs."""
        attempts: list[Attempt] = []
        waived = False
        for cell in cells:
            attempts += filter(self.is_earlier, self._lineage.attempts_at(*cell))
            for attempt in self._smoke_attempts(cell):
                if is_on_real_inputs(attempt, self._lineage):
                    attempts.append(attempt)
                else:
                    waived = True
        # An anchor shows only the meter's span. It counts from when something is measured against it.
        if attempts and all(attempt.body.phase in self._anchors for attempt in attempts):
            return Glimpses([], waived=True)
        return Glimpses(attempts, waived)

    def of_anything(self) -> bool:
        """Return whether any cell of the lineage had been glimpsed."""
        for lineage in filter(None, (self._lineage, self._lineage.smoke)):
            for phase, cells in lineage.attempts.items():
                if any(self.glimpses([CellId(phase, label)]).attempts for label in cells):
                    return True
        return False

    def shown(self, cell: CellId) -> list[Attempt]:
        """Return the earlier attempts whose rows a cell had on show.

        A smoke run's rows count only if it computed an estimate from them, and no real run has finished.
        """
        shown = rows_on_show([item for item in self._lineage.own_attempts(*cell) if self.is_earlier(item)])
        if not any(attempt.status == "done" for attempt in shown):
            shown += self._smoke_scores(cell)
        return shown

    def next_output(self, cell: CellId) -> Attempt | None:
        """Return the first attempt at a cell that finished after the moment, if any has."""
        for attempt in self._lineage.own_attempts(*cell):
            if attempt.status == "done" and not self.is_earlier(attempt):
                return attempt
        return None

    def next_smoke_output(self, cell: CellId) -> Attempt | None:
        """Return the first smoke attempt after the moment that finished some changed work at a cell.

        It may follow the next real output, but not a later amendment, which could have undone the change.
        """
        attempts = self._lineage.smoke.attempts_at(*cell) if self._lineage.smoke else []
        finished = [attempt for attempt in attempts if attempt.status == "done"]
        last_jobs = [attempt.body.job for attempt in finished if self.is_earlier(attempt)][-1:]
        real = self.next_output(cell)
        for attempt in finished:
            if not self.is_earlier(attempt) and attempt.body.job not in last_jobs:
                is_too_late = real and self._order.precedes(real.record.hash, attempt.version.record.hash)
                return None if is_too_late else attempt
        return None

    def _smoke_attempts(self, cell: CellId) -> list[Attempt]:
        smoke = self._lineage.smoke
        return list(filter(self.is_earlier, smoke.attempts_at(*cell))) if smoke else []

    def _smoke_scores(self, cell: CellId) -> list[Attempt]:
        attempts = [item for item in self._smoke_attempts(cell) if is_on_real_inputs(item, self._lineage)]
        finished = [item for item in rows_on_show(attempts) if item.status == "done"]
        if not finished:
            return []
        for record, _, phases in smoke_results(self._lineage):
            if finished[0].body.phase in phases and not self._order.precedes(self._moment, record.hash):
                return finished
        return []


def smoke_before(lineage: Lineage, order: CausalOrder, cell: CellId) -> list[tuple[Attempt, Attempt]]:
    """Pair a cell's first real output with the smoke attempt that had shown other scores for it, if any."""
    if lineage.smoke is None:
        return []
    first = next((attempt for attempt in lineage.own_attempts(*cell) if attempt.status == "done"), None)
    if first is None:
        return []
    pairs = []
    for earlier in Exposure(lineage, order, set(), first.since).shown(cell):
        if earlier.is_smoke and agreement(earlier, first) in (Agreement.DIFFERENT, Agreement.UNKNOWN):
            pairs.append((earlier, first))
    return pairs


def anchors_only(graphs: Sequence[Graph]) -> set[str]:
    """Return the phases whose tables serve only as anchors, in all these versions of a plan."""
    phases: set[str] = set()
    for graph in graphs:
        phases |= graph.anchor_phases
    if not phases:
        return phases
    for graph in graphs:
        phases -= graph.evidence_phases
    return phases
