"""Changes to the work: its code, inputs, settings, seed or cells.

Guarantee: such a change is flagged if the scores that it replaces had been seen, and do not come out the
same again. Before that it makes a claim `revised`, and before any attempt it is free.
"""

from msgspec.structs import replace

from prereg.audit.agreement import Agreement, agreement
from prereg.audit.claims import CellId, Claim
from prereg.audit.deviation import Cost, Judgement, Kind
from prereg.audit.lineage import Attempt
from prereg.audit.plans.changes import Change
from prereg.audit.proofs import proof_remark
from prereg.audit.smoke import did_the_real_work
from prereg.audit.table.renamed_arms import cells_awaited_after_renaming
from prereg.audit.table.step import Step
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import ESTIMATES
from prereg.words import plural


def judge_work_change(step: Step, change: Change) -> dict[Claim, Judgement]:
    """Return what a change to the work costs each claim that it reaches."""
    judgements = {}
    for claim in step.claims:
        changed = _cells_changed(step, change, claim)
        if changed:
            judgements[claim] = _judge(step, change, claim, changed)
    return judgements


def _cells_changed(step: Step, change: Change, claim: Claim) -> set[CellId]:
    """Return those of the cells behind a claim that a change makes differently, adds or removes."""
    if change.node.section == ESTIMATES:  # Its seed has changed, so its cells are resampled differently.
        is_read = claim.node in step.old.graph and change.node in step.old.graph.reads(claim.node)
        return set(step.old.source_cells(claim)) if is_read else set()
    cells = {cell for cell in step.cells(claim) if cell.phase == change.node.name}
    if change.changes_the_cells:
        return {cell for cell in cells if step.old.has_cell(cell) != step.new.has_cell(cell)}
    if change.field == "columns" and not _is_column_read(step, change, claim):
        return set()
    if change.cells is not None:
        cells &= {CellId(change.node.name, label) for label in change.cells}
    return {cell for cell in cells if step.old.has_cell(cell)}


def _is_column_read(step: Step, change: Change, claim: Claim) -> bool:
    """Return whether a claim read a column before it changed. Commands are given whole files either way."""
    if not change.before:
        return False
    phase = change.node.name
    for claims in step.plans_with(claim):
        for leaf in claims.graph.leaves(claim.node):
            if leaf.source == phase and change.detail in leaf.columns_read():
                return True
        if any(claims.plan.phases[name].kind == "sql" for name in claims.graph.phases_reading(phase)):
            return True
    return False


def _judge(step: Step, change: Change, claim: Claim, changed: set[CellId]) -> Judgement:
    """Apply the second row of the table of deviations, with its waivers, to one claim."""
    glimpses = step.glimpses(claim)
    if all(attempt.is_silent for attempt in glimpses.attempts):
        is_waived = glimpses.waived or bool(glimpses.attempts)
        return Judgement("amendment", waiver=Waiver.NOTHING_EXPOSED if is_waived else None)

    kept_in_phase = {cell for cell in step.history.cells_kept(step.version) if cell.phase == change.node.name}
    kept = set() if change.changes_the_cells else changed & kept_in_phase
    remark = ""
    if kept:
        remark = f"{change.node.name} keeps {plural(len(kept_in_phase), 'cell')} from before the change"
    if kept and all(map(step.history.is_ruled_out, changed - kept)):
        return Judgement("method", waiver=Waiver.KEPT, remark=remark)

    scores = _Scores(step, change, claim, changed, keeps_cells=bool(kept))
    proof = proof_remark(step.history, step.version, change)
    known = frozenset(glimpses.names)

    def judgement(kind: Kind, cost: Cost, waiver: Waiver | None = None) -> Judgement:
        awaited = frozenset(scores.awaited if cost is Cost.AWAITING else ())
        return Judgement(kind, cost, waiver, known, awaited, frozenset(scores.replaced), proof or remark)

    if scores.are_all_reproduced:
        return judgement("method", Cost.FREE, Waiver.REPRODUCED)
    if scores.differ or scores.cannot_be_checked:
        outputs = {later for _, later in scores.replaced}
        if not kept and step.history.has_same_numbers(claim, step.old_version, step.version, outputs):
            return judgement("method", Cost.FREE, Waiver.REPRODUCED)
        if proof and not scores.differ:
            return judgement("method", Cost.REVISED, Waiver.KEPT)
        may_be_renamed = change.changes_the_cells and not scores.differ
        if may_be_renamed and (awaited := cells_awaited_after_renaming(step, claim)):
            return replace(judgement("method", Cost.AWAITING), awaited=awaited)
        return judgement("method", Cost.FLAGGED)
    if scores.awaited:
        return judgement("method", Cost.AWAITING)
    if step.history.repeats_known_scores(claim, scores.phases, step.exposure):
        return judgement("method", Cost.FLAGGED)
    return judgement("repair", Cost.REVISED, Waiver.REPRODUCED if scores.reproduced else None)


def _picks_from_finished_output(step: Step, change: Change, changed: set[CellId]) -> bool:
    """Return whether a change takes values of its own choice from a table that was whole, but unreadable."""
    if change.field != "columns" or (change.after and change.before.field == change.after.field):
        return False
    before = step.old.plan.phases[change.node.name].columns
    after = step.new.plan.phases[change.node.name].columns
    # A column that leaves may have been renamed to any that arrives.
    names = [change.detail] if change.after else after.keys() - before.keys()
    picked = {after[name].field or name for name in names}
    for attempt in step.exposure.glimpses(changed).attempts:
        result = attempt.result
        is_unreadable = result and result.output and result.wrote_rows and not attempt.rows
        if result and is_unreadable and not picked <= set(result.guessed.values()):
            return True
    return False


def _are_the_same(earlier: Attempt, later: Attempt) -> bool:
    return agreement(earlier, later) is Agreement.SAME


class _Scores:
    """What has become of the scores that one change reaches, among those that one claim reads."""

    def __init__(
        self, step: Step, change: Change, claim: Claim, changed: set[CellId], *, keeps_cells: bool
    ) -> None:
        self._step = step
        self._keeps_cells = keeps_cells
        self.differ = False
        """Whether a cell that had been seen has run again, and gave other rows."""
        self.cannot_be_checked = False
        """Whether scores had been seen that will never be made again under the change."""
        self.awaited: set[CellId] = set()
        self.reproduced: set[CellId] = set()
        self.replaced: set[tuple[str, str]] = set()

        reached: set[CellId] = set()
        score_cells: set[CellId] = set()
        source_cells: set[CellId] = set()
        for claims in step.plans_with(claim):
            reached |= claims.cells_below(changed)
            score_cells |= claims.score_cells(claim)
            source_cells |= claims.source_cells(claim)
        self.phases = {cell.phase for cell in reached}
        self._cells = reached & score_cells
        for cell in self._cells:
            self._follow(cell)

        # These changes put known scores to another use, without making them again.
        reused: set[CellId] = set()
        is_resized = change.changes_the_cells and self._resizes(reached & source_cells)
        is_chosen_anew = self._alters_a_choice(change, reached)
        if is_resized or is_chosen_anew or change.node.section == ESTIMATES:
            reused = {cell for cell in score_cells if cell.phase in self.phases}
        for cell in changed & score_cells:
            if not change.changes_the_cells and not step.exposure.shown(cell):
                reused |= step.old.scores_handed_on(cell) | step.new.scores_handed_on(cell)
        if any(map(step.exposure.shown, reused)) or _picks_from_finished_output(step, change, changed):
            self.cannot_be_checked = True

    def _alters_a_choice(self, change: Change, reached: set[CellId]) -> bool:
        """Return whether a change gives a choice other candidates, or another way to pick among them.

        Even if the winner stays, whoever had seen the scores has had a second chance at them.
        """
        phases = self._step.old.plan.phases
        choices = {cell.phase for cell in reached if cell.phase in phases and phases[cell.phase].choice}
        if change.field == "choice" and change.before and change.after:
            # Skipping can only make a choice where there was none.
            return bool(choices) and replace(change.before, if_incomplete="skip") != change.after
        return bool(choices) and change.changes_the_cells

    def _resizes(self, cells: set[CellId]) -> bool:
        return any(self._step.old.has_cell(cell) != self._step.new.has_cell(cell) for cell in cells)

    def _follow(self, cell: CellId) -> None:
        """Hold the rows that a cell had shown against those that it gave next."""
        history = self._step.history
        shown = self._step.exposure.shown(cell)
        later = self._step.exposure.next_output(cell)
        # A smoke run may do other work than a real one, so another smoke run can speak for its rows.
        again = self._step.exposure.next_smoke_output(cell) if any(item.is_smoke for item in shown) else None
        repeated = [item for item in shown if again and item.is_smoke and _are_the_same(item, again)]
        if later:
            self.replaced.update((earlier.record.hash, later.record.hash) for earlier in repeated)
        shown = [item for item in shown if item not in repeated or (later and _are_the_same(item, later))]
        if not shown:
            return
        if later is None:
            # A cell need not run again if the change was undone, or if what it reads came out the same.
            later = history.standing_attempt(cell, self._step.version)
            if not history.current.has_cell(cell) or (later and self._keeps_cells):
                self.cannot_be_checked = True
                return
        if later is None:
            self.awaited.add(cell)
            return
        self._compare(cell, shown, later)

    def _compare(self, cell: CellId, shown: list[Attempt], later: Attempt) -> None:
        agreements = {agreement(earlier, later) for earlier in shown}
        self.replaced.update((earlier.record.hash, later.record.hash) for earlier in shown)
        if Agreement.DIFFERENT in agreements:
            self.differ = True
        elif Agreement.UNKNOWN not in agreements:
            lineage = self._step.history.as_recorded
            if any(_are_the_same(item, later) and did_the_real_work(item, lineage) for item in shown):
                self.reproduced.add(cell)

    @property
    def are_all_reproduced(self) -> bool:
        return bool(self._cells) and self.reproduced == self._cells and not self.cannot_be_checked
