"""Cells that ran again and gave other scores, although nothing in the plan had changed.

| The earlier attempt                                      | Costs                  |
|----------------------------------------------------------|------------------------|
| Gave under a tenth of the rows, or the same rows         | nothing; it is counted |
| Was preempted, or gave rows that only a command reads on | `revised`              |
| Gave other scores                                        | flagged `rerun`        |
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from prereg.audit.agreement import Agreement, agreement, rows_on_show
from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.deviation import Cost, Deviation
from prereg.audit.exposure import Exposure, anchors_only, smoke_before
from prereg.audit.history import History
from prereg.audit.lineage import Attempt
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import Node
from prereg.words import listing, plural


class Reruns:
    """Finds a lineage's reruns, and keeps them in its public attributes."""

    def __init__(self, history: History, plans: list[Claims], explained: set[tuple[str, str]]) -> None:
        """`explained` pairs each attempt that an amendment replaced with the attempt that replaced it."""
        self._history = history
        self._plans = plans
        self._anchors = anchors_only([claims.graph for claims in plans])
        self.waivers: dict[Node, set[Waiver]] = defaultdict(set)
        self.early_anchors: set[str] = set()
        """The attempts at anchors that were measured again before anything was measured against them."""

        by_run: dict[tuple[str, str, Cost], tuple[Deviation, list[Attempt]]] = {}
        for cell, earlier, later in self._replacements():
            if self._is_early_anchor(cell, later):
                self.early_anchors.add(earlier.record.hash)
            elif (earlier.record.hash, later.record.hash) not in explained:
                costs = self._costs(cell, earlier, later)
                if costs is not None:
                    key = (cell.phase, later.record.path, max(costs.values(), default=Cost.FREE))
                    first = Deviation(kind="rerun", record=later.record, reason=later.body.reason)
                    _add(*by_run.setdefault(key, (first, [])), cell, later, costs)
        self.found = [deviation for deviation, _ in by_run.values()]

    def _replacements(self) -> Iterator[tuple[CellId, Attempt, Attempt]]:
        """Yield each attempt that had rows on show, with the next attempt that finished at its cell."""
        lineage = self._history.lineage
        for phase, cells in lineage.attempts.items():
            for label in cells:
                # A command may draw other samples than in its smoke run, but a file has no such excuse.
                for earlier, later in smoke_before(lineage, self._history.order, CellId(phase, label)):
                    if later.planned.kind == "file":
                        yield CellId(phase, label), earlier, later
                attempts = lineage.own_attempts(phase, label) if len(cells[label]) > 1 else []
                given: set[str] = set()
                for position, later in enumerate(attempts):
                    # Rows that the cell has delivered before are no new try, as when two clones both ran it.
                    if later.status != "done" or (later.table and later.table.digest in given):
                        continue
                    given.add(later.table.digest if later.table else "")
                    for earlier in rows_on_show(attempts[:position]):
                        yield CellId(phase, label), earlier, later

    def _is_early_anchor(self, cell: CellId, later: Attempt) -> bool:
        if cell.phase not in self._anchors:
            return False
        history = self._history
        exposure = Exposure(history.lineage, history.order, self._anchors, later.since)
        for claims in self._plans:
            for claim in claims.all:
                if cell in claims.cells(claim) and exposure.glimpses(claims.cells(claim)).attempts:
                    return False
        return True

    def _costs(self, cell: CellId, earlier: Attempt, later: Attempt) -> dict[Claim, Cost] | None:
        """Return what replacing an attempt's rows costs each claim, or None if it is no deviation."""
        found = agreement(earlier, later)
        readers = self._readers[cell]
        if earlier.body.job != later.body.job and earlier.version is not later.version:
            # An amendment came between. That speaks for the cell, unless it overlooked some claim's scores.
            claims = self._history.claims_of(self._history.graph_at(earlier))
            readers = {claim: True for claim in claims.all if cell in claims.score_cells(claim)}
            if not readers:
                return None
        if found is Agreement.TOO_FEW:
            return None
        if found in (Agreement.SAME, Agreement.CONTINUED):
            for claim in readers:
                self.waivers[claim.node].add(Waiver.REPRODUCED)
            return None
        is_excused = found is Agreement.UNKNOWN or earlier.status == "preempted"
        costs = {}
        for claim, reads_its_scores in readers.items():
            costs[claim] = Cost.FLAGGED if reads_its_scores and not is_excused else Cost.REVISED
        return costs

    @cached_property
    def _readers(self) -> dict[CellId, dict[Claim, bool]]:
        """The claims that read each cell, each with whether the cell's rows are the claim's scores."""
        readers: dict[CellId, dict[Claim, bool]] = defaultdict(dict)
        for claims in self._plans:
            for claim in claims.all:
                scores = claims.score_cells(claim)
                for cell in claims.cells(claim):
                    readers[cell][claim] = cell in scores or readers[cell].get(claim, False)
        return readers


def _add(
    deviation: Deviation, attempts: list[Attempt], cell: CellId, later: Attempt, costs: dict[Claim, Cost]
) -> None:
    """Put one cell's replacement into a deviation. `attempts` are those that the deviation names so far."""
    for claim, cost in costs.items():
        deviation.charge(claim, cost)
    if attempts and attempts[-1] is later:
        return
    attempts.append(later)
    deviation.origins.append((cell.phase, later.labels))
    deviation.planned = f"{later.body.phase} runs once"
    deviation.done = f"{name_cells(attempts)} ran again after giving results, and gave other output"


def name_cells(attempts: list[Attempt]) -> str:
    """Name some attempts at one phase, as in `scores (2 cells: arm=base and arm=warm)`."""
    if not attempts:
        return ""
    phase = attempts[0].body.phase
    if not attempts[0].label:
        return phase
    labels = listing((attempt.label for attempt in attempts), 3)
    return f"{phase} ({plural(len(attempts), 'cell')}: {labels})"
