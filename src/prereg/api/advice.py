"""What an entry would cost, and the cheaper honest ways to the same end. Nothing here writes.

Guarantee: `--keep` is offered only after the ledger has been replayed with it, and that cost no more.
"""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from prereg.audit.deviation import Deviation
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.roles import Role
from prereg.errors import UsageError
from prereg.registry.format.graph import ESTIMATES, PHASES, Node, names_of
from prereg.registry.format.records import PlanEntry
from prereg.words import listing, plural
from prereg.workspace.entries.amendments import audit_if_added, with_kept_cells
from prereg.workspace.workspace import Workspace

_NAMING_ROWS = ("source", "columns", "compare", "where", "cluster", "fixed", "row_key")
"""The fields in which an estimate names its table, and that table's columns and labels."""


class Alternative(Struct):
    """A command that makes a change cost less, and when it is the right one."""

    command: str
    effect: str


class _Price(NamedTuple):
    """What one entry costs. Two prices compare by their gravest difference."""

    flags: int
    deviated: int
    awaiting: int
    revised: int

    def describe(self) -> str:
        if self.flags:
            return "it is still flagged"
        if self.awaiting:
            return "the other cells must still give the same rows again"
        return "there is no flag, but a verdict is revised" if self.revised else "it costs nothing"


def latest_changes(lineage_audit: LineageAudit) -> list[Deviation]:
    """Return how the changes of a lineage's latest plan entry are classed."""
    record = lineage_audit.lineage.current.record
    return [item for item in lineage_audit.amendments_and_deviations if item.record is record]


def _price(lineage_audit: LineageAudit) -> _Price:
    changes = latest_changes(lineage_audit)
    return _Price(
        flags=sum(change.flagged for change in changes),
        deviated=sum(len(change.marks) for change in changes),
        awaiting=sum(len(change.awaited) for change in changes),
        revised=sum(len(change.revises) for change in changes),
    )


def amendment_alternatives(
    workspace: Workspace, old: LineageAudit, new: LineageAudit, amendment: PlanEntry, plan_file: str
) -> Iterator[Alternative]:
    """Yield the ways to make an amendment cost less. `new` is the audit as it would be with it."""
    price = _price(new)
    if not amendment.kept and not amendment.proof:
        yield from _ways_to_keep(workspace, old, new, amendment, plan_file)
    if price.awaiting and not price.flags:
        effect = (
            "Record this, and run those cells again. There is no flag if each gives the same rows, "
            "or had stopped before a tenth of them."
        )
        yield Alternative(f"prereg run --entry {old.name}", effect)
    if _may_only_rename(new):
        effect = (
            "If this only renames arms or columns, record it and run the cells again. "
            "The flag is lifted if the estimates give the very same numbers."
        )
        yield Alternative(f"prereg run --entry {old.name}", effect)
    only_files_changed = amendment.text == old.lineage.current.body.text
    has_work_left = not all(map(old.latest.is_done, old.plan.phases))
    if any(price) and only_files_changed and has_work_left:
        effect = "If the edits are not meant for this entry, record nothing and go on with its own files."
        yield Alternative(f"prereg run --entry {old.name} --as-registered", effect)
    if price.flags:
        yield _fresh_try(old.name, plan_file, amendment.reason)


def _may_only_rename(new: LineageAudit) -> bool:
    """Return whether an amendment's flags may all come from giving other names to the rows of a table."""
    changes_work = False
    only_names_rows = []
    for deviation in latest_changes(new):
        for change in deviation.changes:
            if change.node.section == PHASES and change.role is Role.WORK:
                changes_work = True
            elif deviation.flagged:
                only_names_rows.append(change.node.section == ESTIMATES and change.field in _NAMING_ROWS)
    return changes_work and bool(only_names_rows) and all(only_names_rows)


def retry_alternatives(retries: list[Deviation], plan_file: str) -> Iterator[Alternative]:
    """Yield the two ways to declare what a new plan has to do with each try that it repeats."""
    for entry in dict.fromkeys(retry.earlier_try for retry in retries if retry.flagged):
        effect = f"If this is a change to entry {entry}, amend that. Its preview says what the change costs."
        yield Alternative(_add_entry(plan_file, "--amends", entry, "--reason", "..."), effect)
        yield _fresh_try(entry, plan_file, "...")


def _fresh_try(entry: str, plan_file: str, reason: str) -> Alternative:
    effect = (
        f"To ask again on fresh data with no flag, first put `follows: {entry}` in the plan. "
        "Each try is then shown beside the other."
    )
    return Alternative(_add_entry(plan_file, "--reason", reason), effect)


def _ways_to_keep(
    workspace: Workspace, old: LineageAudit, new: LineageAudit, amendment: PlanEntry, plan_file: str
) -> Iterator[Alternative]:
    for phases in _sets_to_keep(old, new):
        try:
            keeping = with_kept_cells(workspace, old, amendment, phases, None)
        except UsageError:  # The user would be refused in the same way.
            continue
        price = _price(audit_if_added(workspace, keeping))
        if price > _price(new):
            continue
        options = ["--amends", old.name, "--reason", amendment.reason]
        for phase in phases:
            options += ["--keep", phase]
        effect = (
            f"If the change does not concern {listing(phases)}, "
            f"keep {plural(len(keeping.kept), 'finished cell')}. Then {price.describe()}."
        )
        yield Alternative(_add_entry(plan_file, *options), effect)


def _sets_to_keep(old: LineageAudit, new: LineageAudit) -> list[tuple[str, ...]]:
    """Return each changed phase that has finished cells, with those of them that it reads, and then all."""
    changed = set()
    for deviation in latest_changes(new):
        for change in deviation.changes:
            if change.node.section == PHASES and change.role is Role.WORK:
                changed.add(new.history.renames.latest(PHASES, change.node.name))
    changed &= old.plan.phases.keys()
    phases = [name for name in new.graph.phase_order if name in changed and old.latest.finished(name)]
    sets = []
    for name in phases:
        needed = {name, *names_of(PHASES, new.graph.reads(Node(PHASES, name)))}
        sets.append(tuple(phase for phase in phases if phase in needed))
    if phases and tuple(phases) not in sets:
        sets.append(tuple(phases))
    return sets


def _add_entry(*arguments: str) -> str:
    return shlex.join(["prereg", "add", "entry", *arguments])
