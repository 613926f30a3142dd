"""The table of deviations, applied to each change in each of a lineage's amendments.

| What changed | unseen      | glimpsed                | seen                    |
|--------------|-------------|-------------------------|-------------------------|
| A decision   | `amendment` | flagged `recalibration` | flagged `recalibration` |
| Work         | `amendment` | `repair`; `revised`     | flagged `method`        |
| A figure     | `amendment` | `shortfall` if dropped  | `shortfall` if dropped  |
| Wording      | `amendment` | free `wording`          | free `wording`          |

A change that alters no claim is free: an `extension` once work has begun, and an `amendment` before.
"""

from collections import defaultdict
from itertools import pairwise

from prereg.audit.claims import CellId, Claim
from prereg.audit.deviation import Cost, Deviation, Judgement
from prereg.audit.history import History
from prereg.audit.lineage import Attempt, Version
from prereg.audit.plans.changes import PLAN, Change, changes_between
from prereg.audit.plans.file_changes import AmendedFiles, with_files_read
from prereg.audit.plans.moves import moves_among
from prereg.audit.plans.roles import Role
from prereg.audit.table.additions import Additions
from prereg.audit.table.decision_changes import (
    THE_PLAN,
    judge_added_phase,
    judge_changed_groups,
    judge_decision_change,
    judge_wording,
)
from prereg.audit.table.figure_changes import judge_figure_change
from prereg.audit.table.step import Step
from prereg.audit.table.work_changes import judge_work_change
from prereg.audit.verdicts.registered_plan import RegisteredPlan
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import ESTIMATES, PHASES, Node

_LEAVE_SETTLED = (Waiver.REPRODUCED, Waiver.KEPT)
"""A change under one of these waivers leaves a claim as it was registered."""
_FIELDS_THAT_LIST_GROUPS = ("matrix", "listed", "versus", "expect", "where")


class Amendments:
    """Goes through a lineage's amendments in order, and keeps what it finds in its public attributes."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._amended_files: dict[str, str | None] = {}
        """The last pin that an amendment gave each file."""
        first = history.versions[0]

        self.found: list[Deviation] = []
        self.plans = [RegisteredPlan(first)]
        """A decision that is added after a flagged change is registered with it, in a further plan."""
        self.plan_of = dict.fromkeys(first.graph.decisions, self.plans[0])
        """The registered plan of every gate and hypothesis that there has ever been."""
        self.additions = Additions()
        self.waivers: dict[Node, set[Waiver]] = defaultdict(set)
        self.settled: dict[Node, list[Version]] = defaultdict(list)
        """The entries that registered each decision, or changed what it depends on."""
        self.registrations = {decision: [first] for decision in first.graph.decisions}
        """Those entries for each decision, leaving out repairs to work that had begun."""
        self.replaced: dict[tuple[str, str], Cost] = {}
        """Each attempt whose rows a change replaced, with its successor, and the most that this cost."""
        self._replaced_together: set[frozenset[tuple[str, str]]] = set()
        self.awaiting: list[tuple[Version, set[CellId]]] = []
        """Each amendment that awaits reproduction, with the cells behind the claims that wait."""

        for decision in first.graph.decisions:
            self.settled[decision].append(first)
        for old, new in pairwise(history.versions):
            registered = [history.claims_of(plan.graph) for plan in self.plans]
            self._take(Step(history, old, new, registered))

    def replaced_freely(self) -> set[tuple[str, str]]:
        """Return the replacements that cost nothing, and that no claim reads beside one that did."""
        pairs = set(self.replaced)
        for together in self._replaced_together:
            if any(self.replaced[pair] is not Cost.FREE for pair in together):
                pairs -= together
        return pairs

    def _take(self, step: Step) -> None:
        changes = self._changes_in(step)
        moves = moves_among(changes)
        deviations: dict[tuple[str, Cost], Deviation] = {}
        held_back = []
        for change in changes:
            if change in moves:
                judgements = {THE_PLAN: Judgement("amendment", waiver=Waiver.SAME_PROGRAM)}
            else:
                judgements = self._judge(step, _as_work(step, change, changes))
            if not judgements:
                judgements = {THE_PLAN: _judge_unread(step, change)}
            worst = max(judgements.values(), key=lambda item: (item.cost, item.kind != "amendment"))
            first = Deviation(kind=worst.kind, record=step.version.record, reason=step.version.body.reason)
            self._add(deviations.setdefault((worst.kind, worst.cost), first), step, change, judgements)
            if worst.cost >= Cost.AWAITING or worst.kind == "wording":
                held_back.append(change)

        plain = Deviation(kind="amendment", record=step.version.record, reason=step.version.body.reason)
        self.found += deviations.values() or [plain]
        self._register(step, changes, held_back)

    def _changes_in(self, step: Step) -> list[Change]:
        history, version = self._history, step.version
        changes = [*history.renames.changes_in(version), *changes_between(step.old.graph, step.new.graph)]
        if version.body.snapshot is None:
            return changes
        # An amendment that settles a merge finds the other branch's files changed, which were judged there.
        changed = {}
        for path, file in version.body.changed_files.items():
            if self._amended_files.get(path, file.before) != file.after:
                changed[path] = file
            self._amended_files[path] = file.after

        def is_later(attempt: Attempt) -> bool:
            return not step.exposure.is_earlier(attempt)

        amended = AmendedFiles(history.lineage, changed, is_later)
        return with_files_read(amended, step.old.plan, step.new.plan, changes)

    def _judge(self, step: Step, change: Change) -> dict[Claim, Judgement]:
        """Return what a change costs each claim that it bears on."""
        if change.adds_an_item and change.node.section == PHASES:
            return judge_added_phase(step, change.node)
        if self._is_new(change):
            return {}
        if change.role is Role.WORDING:
            return judge_wording(step, change)
        if change.role is Role.PROMISE:
            return judge_figure_change(step, change)
        if change.role is Role.INCIDENTAL:
            waiver = Waiver.NOTHING_EXPOSED if step.has_begun else None
            return {THE_PLAN: Judgement("amendment", waiver=waiver)}
        judge = judge_decision_change if change.role is Role.DECISION else judge_work_change
        judgements = judge(step, change)
        if change.field in _FIELDS_THAT_LIST_GROUPS:
            for claim, judgement in judge_changed_groups(step, change).items():
                if claim not in judgements or judgements[claim].cost < judgement.cost:
                    judgements[claim] = judgement
        if change.role is Role.DECISION:
            # An estimate that was added after its results had promised nothing that a change could break.
            late = self.additions.late_estimates
            return {claim: judgement for claim, judgement in judgements.items() if claim.node not in late}
        return judgements

    def _is_new(self, change: Change) -> bool:
        """Return whether a change adds an item. One that comes back after its removal is changed instead."""
        return change.adds_an_item and not any(change.node in plan.graph for plan in self.plans)

    def _add(
        self, deviation: Deviation, step: Step, change: Change, judgements: dict[Claim, Judgement]
    ) -> None:
        """Put a change into the deviation of its kind, and note what follows from its judgements."""
        deviation.changes.append(change)
        for claim, judgement in judgements.items():
            deviation.charge(claim, judgement.cost)
            deviation.known |= judgement.known
            if judgement.known and claim != THE_PLAN and not deviation.follows_results:
                deviation.follows_results = step.had_results(claim)
            deviation.awaited |= judgement.awaited
            if judgement.remark and judgement.remark not in deviation.remarks:
                deviation.remarks.append(judgement.remark)
            if judgement.waiver:
                deviation.waivers.add(judgement.waiver)
                self.waivers[claim.node].add(judgement.waiver)
            if judgement.awaited:
                self.awaiting.append((step.version, step.cells(claim)))
            self._replaced_together.add(judgement.replaced)
            for pair in judgement.replaced:
                self.replaced[pair] = max(judgement.cost, self.replaced.get(pair, Cost.FREE))
            if change.role in (Role.DECISION, Role.WORK) and judgement.waiver not in _LEAVE_SETTLED:
                self.settled[claim.node].append(step.version)
                if change.role is Role.DECISION or judgement.kind == "amendment":
                    self.registrations.setdefault(claim.node, []).append(step.version)
        if deviation.flagged and change.node.section == PHASES:
            labels = step.old.graph.labels(change.node.name) if change.cells else {}
            deviation.origins += [(change.node.name, labels.get(cell, {})) for cell in change.cells or [""]]

    def _register(self, step: Step, changes: list[Change], held_back: list[Change]) -> None:
        """Apply an amendment to the registered plans, and register the decisions that it adds."""
        added = [change.node for change in changes if self._is_new(change)]
        self.additions.note(step, added)
        decisions = [node for node in added if node in step.new.graph.decisions]
        for plan in self.plans:
            plan.follow(step.version, changes, held_back)
        if decisions and self.plans[-1].is_held_back:
            self.plans.append(RegisteredPlan(step.version))
        for decision in decisions:
            self.plan_of[decision] = self.plans[-1]
            self.settled[decision].append(step.version)
            self.registrations.setdefault(decision, []).append(step.version)


def _as_work(step: Step, change: Change, changes: list[Change]) -> Change:
    """Return the change to a table's columns, if an estimate only follows that. Otherwise return `change`.

    Whether a column was renamed or replaced is a question about the work, and its rows answer it.
    """
    if change.node.section != ESTIMATES or change.field not in ("columns", "cluster"):
        return change
    source = Node(PHASES, step.old.plan.estimates[change.node.name].source)
    of_columns = [other for other in changes if other.node == source and other.field == "columns"]
    left = [other for other in of_columns if other.after is None]
    arrived = [other for other in of_columns if other.before is None]
    for old, new in zip(left, arrived, strict=False):
        renamed = [new.detail if name == old.detail else name for name in change.before or ()]
        if old.before.type == new.after.type and renamed == change.after:
            return old
    return change


def _judge_unread(step: Step, change: Change) -> Judgement:
    """Name a change that alters no claim, and so is free."""
    if change.node == PLAN or not step.has_begun:
        return Judgement("amendment")
    if change.role is not Role.WORK or change.changes_the_cells or change.field == "columns":
        return Judgement("extension")
    attempts = step.history.lineage.attempts_of(change.node.name)
    return Judgement("method" if any(map(step.exposure.is_earlier, attempts)) else "amendment")
