"""Dividing one lineage's openings of a set into looks.

Until a look has given scores, every opening belongs to it. From then on:

| The cell                        | Begins another look if                                            |
|---------------------------------|-------------------------------------------------------------------|
| Has given no scores in the look | It was added since, or was changed other than in a repair         |
| Has given scores, and then more | The rows differ. A crash's rows count only if the work changed    |
| Has given scores, and no more   | It had finished, and is run again other than for a repair         |

A *repair* is an amendment to the work of a cell whose last attempt had not finished. A repair is always let
through, and is judged by the rows that it gives. Rows that have only been given other names, such as an
arm's or a column's, are no new scores.
"""

from __future__ import annotations

from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from prereg.audit.agreement import Agreement, agreement, rows_on_show
from prereg.audit.claims import CellId
from prereg.audit.exposure import Exposure
from prereg.audit.held_out.sets import Holders
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.plans.changes import Change
from prereg.audit.plans.moves import moves_among
from prereg.audit.plans.roles import Role
from prereg.ledger.record import Record
from prereg.registry.format.graph import PHASES


class Look:
    """The openings of one set that one lineage made under one method."""

    def __init__(self, lineage: Lineage, first: Attempt, *, was_declared: bool = True) -> None:
        self.lineage = lineage
        self.first = first
        self.was_declared = was_declared
        """False for the phases that read the set without opening it, as they could before it was sealed."""
        self.attempts: dict[CellId, list[Attempt]] = {}
        self.first_scores: Attempt | None = None

    def has_any(self, attempts: list[Attempt]) -> bool:
        """Return whether any of these attempts is one of its openings, or read the output of one again."""
        digests = {attempt.record.hash for attempt in attempts}
        reread = {attempt.result.output for attempt in attempts if attempt.result and attempt.body.rereads}
        for opening in chain.from_iterable(self.attempts.values()):
            output = opening.result.output if opening.result and opening.result.wrote_rows else None
            if opening.record.hash in digests or (output and output in reread):
                return True
        return False


class _Amendment(NamedTuple):
    """What one amendment did to the work."""

    old: Version
    new: Version
    exposure: Exposure
    added: set[CellId]
    reached: set[CellId]
    """The cells that it adds or makes differently, and all that read those."""
    is_repair: bool


class LineageLooks:
    """The looks of one lineage at one set. Cells go by their one name, as in `History`."""

    def __init__(self, verdicts: LineageVerdicts, holders: Holders, readers: list[Attempt]) -> None:
        """`readers` are the lineage's attempts that are known to have read one of the set's files."""
        self._verdicts = verdicts
        self._history = verdicts.history
        self._holders = holders
        self.looks: list[Look] = []

        self._openings, strays = self._sort_attempts(readers)
        for attempt in self._openings:
            cell = self._history.cell_of(attempt)
            if self._begins_a_look(cell, attempt):
                self.looks.append(Look(verdicts.lineage, attempt))
            look = self.looks[-1]
            look.attempts.setdefault(cell, []).append(attempt)
            if look.first_scores is None and self._gave_scores(attempt):
                look.first_scores = attempt

        self.undeclared = Look(verdicts.lineage, strays[0], was_declared=False) if strays else None
        for attempt in strays:
            assert self.undeclared
            self.undeclared.attempts.setdefault(self._history.cell_of(attempt), []).append(attempt)

    def would_begin_a_look(self, phase: str, label: str) -> bool:
        """Return whether an attempt at a cell that has the set would begin a look, if it were made now."""
        return self._begins_a_look(CellId(self._history.renames.name(PHASES, phase), label), None)

    def has_lapsed(self, override: Record, attempt: Attempt | None) -> bool:
        """Return whether an override had served another method before an attempt or, with None, by now.

        It had if an opening finished after it, and the work was then changed other than in a repair.
        """
        for opening in self._openings:
            if opening.status != "done" or not self._history.order.precedes(
                override.hash, opening.record.hash
            ):
                continue
            for amendment in self._between(opening, attempt):
                phases = {cell.phase for cell in amendment.reached}
                if not amendment.is_repair and phases & self._holding_phases:
                    return True
        return False

    def _sort_attempts(self, readers: list[Attempt]) -> tuple[list[Attempt], list[Attempt]]:
        """Return the openings, and the reads by phases that never had the set, in the ledger's order."""
        history = self._history
        openings = {}
        for attempt in history.lineage.all_attempts():
            # An attempt that only stands for another does no work, and a query only hands rows on.
            if attempt.body.rereads or attempt.is_silent or attempt.planned.kind == "sql":
                continue
            if attempt.body.phase in self._holders.of(attempt.version.graph):
                openings[attempt.record.hash] = attempt
        strays = []
        for attempt in readers:
            if history.cell_of(attempt).phase in self._holding_phases and not attempt.is_smoke:
                openings[attempt.record.hash] = attempt
            else:
                strays.append(attempt)
        return [openings[digest] for digest in sorted(openings, key=history.order.position)], strays

    @cached_property
    def _holding_phases(self) -> set[str]:
        return set().union(*(self._holders.of(version.graph) for version in self._history.versions))

    def _gave_scores(self, attempt: Attempt) -> bool:
        """A phase without a table may have printed its scores, so it has given them once it finishes."""
        if self._holders.only_prepares(attempt.version.graph, attempt.body.phase):
            return False
        return bool(attempt.rows) or (attempt.status == "done" and not attempt.planned.table)

    def _begins_a_look(self, cell: CellId, attempt: Attempt | None) -> bool:
        """Apply the table above to an attempt, or with None to the one that would be made next."""
        if not self.looks:
            return True
        look = self.looks[-1]
        if look.first_scores is None:
            return False
        earlier = look.attempts.get(cell, [])
        later = self._next_output(cell, attempt) if attempt else None
        if later and self._only_renames_scores(look, cell, later):
            return False
        finished = [item for item in earlier if item.status == "done" and (item.rows or not item.table)]
        if not (finished or rows_on_show(earlier)):
            amendments = self._reaching(cell, look.first_scores, attempt)
            return any(cell in item.added or not item.is_repair for item in amendments)

        if later and self._holders.only_prepares(later.version.graph, later.body.phase):
            return False  # The cells that score its output will tell.
        if later and later.table:
            return any(_is_replaced(shown, later) for shown in rows_on_show(earlier))
        if not finished:
            return False
        amendments = self._reaching(cell, finished[-1], attempt)
        return not (amendments and all(item.is_repair for item in amendments))

    def _only_renames_scores(self, look: Look, cell: CellId, later: Attempt) -> bool:
        """Return whether a cell's output has the scores that a look had given, perhaps under other names.

        Such tables cannot be compared row by row. So the output must be as long as the one that it replaces,
        and every claim that reads it must name its rows anew, and give the same numbers from as many cells.
        """
        shown = rows_on_show(look.attempts.get(cell, []))
        if any(item.status != "done" for item in shown):
            return False
        assert look.first_scores
        amendments = self._reaching(cell, shown[-1] if shown else look.first_scores, later)
        if not amendments:
            return False
        old, new = amendments[0].old, amendments[0].new
        for dropped in () if shown else _cells_of(old) - _cells_of(new):
            shown += rows_on_show(look.attempts.get(dropped, []))
        if all(item.rows != later.rows for item in shown):
            return False

        before = self._history.claims_of(old.graph)
        after = self._history.claims_of(self._history.graph_at(later))
        readers = [claim for claim in after.all if cell in after.source_cells(claim)]
        for claim in readers:
            if claim not in before.all or len(before.source_cells(claim)) != len(after.source_cells(claim)):
                return False
            if before.leaves(claim) == after.leaves(claim):
                return False
            if not self._history.has_same_numbers(claim, old, new, {later.record.hash}):
                return False
        return bool(readers)

    def _next_output(self, cell: CellId, attempt: Attempt) -> Attempt | None:
        """Return the first attempt at a cell that finished, from this one on."""
        position = self._history.order.position
        for other in self._history.lineage.own_attempts(*cell):
            if other.status == "done" and position(other.since) >= position(attempt.since):
                return other
        return None

    def _reaching(self, cell: CellId, known: Attempt, attempt: Attempt | None) -> list[_Amendment]:
        """Return the amendments to a cell's work that came after `known`, and before `attempt`."""
        return [amendment for amendment in self._between(known, attempt) if cell in amendment.reached]

    def _between(self, known: Attempt, attempt: Attempt | None) -> list[_Amendment]:
        """Return the amendments that came after `known` and, if there is one, before `attempt`."""
        found = []
        for digest, amendment in self._amendments.items():
            if attempt and not self._history.order.precedes(digest, attempt.record.hash):
                continue
            if amendment.exposure.is_earlier(known):
                found.append(amendment)
        return found

    @cached_property
    def _amendments(self) -> dict[str, _Amendment]:
        """Return each amendment by its hash, with the changes that the table of deviations found in it."""
        changes: dict[str, list[Change]] = {}
        for deviation in self._verdicts.amendments.found:
            changes.setdefault(deviation.record.hash, []).extend(deviation.changes)
        amendments = {}
        for old, new in pairwise(self._history.versions):
            digest = new.record.hash
            exposure = Exposure(self._history.lineage, self._history.order, set(), digest)
            added = _cells_of(new) - _cells_of(old)
            changed = added | _cells_changed(new, changes.get(digest, []))
            reached = self._history.claims_of(new.graph).cells_below(changed)
            is_repair = any(self._was_cut_short(cell, exposure) for cell in reached)
            amendments[digest] = _Amendment(old, new, exposure, added, reached, is_repair)
        return amendments

    def _was_cut_short(self, cell: CellId, exposure: Exposure) -> bool:
        attempts = list(filter(exposure.is_earlier, self._history.lineage.own_attempts(*cell)))
        return bool(attempts) and attempts[-1].status != "done"


def _is_replaced(earlier: Attempt, later: Attempt) -> bool:
    """Return whether scores that were on show gave way to others, and not only because of a crash."""
    is_same_work_resumed = earlier.status != "done" and earlier.body.job == later.body.job
    return not is_same_work_resumed and agreement(earlier, later) is Agreement.DIFFERENT


def _cells_of(version: Version) -> set[CellId]:
    cells: set[CellId] = set()
    for phase in version.plan.phases:
        cells.update(CellId(phase, label) for label in version.graph.cells(phase))
    return cells


def _cells_changed(version: Version, changes: list[Change]) -> set[CellId]:
    """Return the cells of a version that these changes make differently. Reading a table makes nothing."""
    moves = moves_among(changes)
    cells: set[CellId] = set()
    for change in changes:
        if change.node.section != PHASES or change.node not in version.graph or change.role is not Role.WORK:
            continue
        if not (change.changes_the_cells or change.field in ("columns", "table") or change in moves):
            labels = version.graph.cells(change.node.name) if change.cells is None else change.cells
            cells.update(CellId(change.node.name, label) for label in labels)
    return cells
