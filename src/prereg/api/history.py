"""Looking at entries: the list of them, one in full, and the difference between two."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prereg.api.arguments import Entry, entry_name, find_lineage
from prereg.artifacts.store import LOG
from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Version
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.changes import Change, changes_between
from prereg.audit.plans.prose import prose_diff
from prereg.audit.replay import Replay
from prereg.audit.revisions import Revision
from prereg.audit.views.rows import entry_rows, run_rows
from prereg.audit.wording import change_line, sides
from prereg.errors import UsageError
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.differences import line_diff, shown_text
from prereg.report.audits import Audit, build_audit
from prereg.report.summary.builder import summarise_deviations
from prereg.report.summary.structs import DeviationSummary
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace

JsonFields = dict[str, Any]
"""An entry, a record's body or an attempt, with the fields that `--json` prints for it."""


class EntryDetails(Struct):
    """One entry in full. Only a plan or an amendment has a text, attempts and pins."""

    entry: JsonFields
    parents: list[str]
    path: str
    body: JsonFields
    plan_text: str | None = None
    changes: list[DeviationSummary] = []
    attempts: list[JsonFields] = []
    pins: dict[str, str] = {}
    revisions: dict[str, list[Revision]] = {}
    """What differed between the attempts behind each gate and hypothesis, where anything did."""


class Difference(Struct):
    """One thing that differs between two plans."""

    subject: str
    before: str
    after: str
    direction: str
    text: str
    lines: list[str] | None
    """A unified diff of a pinned file, if both versions are on this machine."""


class Diff(Struct):
    """All that differs between two plan entries."""

    before: str
    after: str
    changes: list[Difference]
    deviations: list[DeviationSummary]
    """How the amendments between the two were classed, if they are of one lineage."""
    audits: list[Audit]


def log(workspace: Workspace) -> list[JsonFields]:
    """Return a row for each entry, oldest first."""
    return list(entry_rows(workspace.replay(), workspace.lineage_audits()))


def show(workspace: Workspace, entry: Entry) -> EntryDetails:
    """Return one entry in full."""
    replay = workspace.replay()
    record = replay.entry(entry_name(entry))
    _, body = replay.entries[record.hash]
    lineage = replay.lineage_of(record.hash)
    lineage_audits = workspace.lineage_audits([lineage.id] if lineage else [])
    row = next(row for row in entry_rows(replay, lineage_audits) if row["hash"] == record.hash)
    details = EntryDetails(row, record.parents, record.path, msgspec.json.decode(record.body))
    if lineage is None:
        return details

    lineage_audit = lineage_audits[lineage.id]
    own = [deviation for deviation in lineage_audit.amendments_and_deviations if deviation.record is record]
    details.changes += summarise_deviations(lineage_audit, own)
    if isinstance(body, PlanEntry):
        details.pins = body.all_pins()
        details.attempts = [_with_local_paths(workspace, row) for row in run_rows(lineage_audit)]
        details.revisions = {node.name: found for node, found in lineage_audit.all_revisions().items()}
        text = shown_text(workspace.store, body.path, body.text)
        details.plan_text = text.removeprefix("\ufeff") if text else body.plan.prose or None
    return details


def _with_local_paths(workspace: Workspace, row: JsonFields) -> JsonFields:
    """Add to an attempt's row where its log and its output are. Each is None unless it is on this machine."""

    def path_if_here(path: Path) -> str | None:
        return str(path.relative_to(workspace.root)) if path.exists() else None

    result = workspace.replay().attempts[row["hash"]].result
    log_path = path_if_here(workspace.store.attempt(row["hash"]) / LOG)
    folder = path_if_here(workspace.store.output(result.output)) if result and result.output else None
    return {**row, "log": log_path, "folder": folder}


def diff(workspace: Workspace, before: Entry, after: Entry | None) -> Diff:
    """Compare two plan entries. If `after` is None, the second is the latest version of the first."""
    replay = workspace.replay()
    old = _version(replay, before)
    new = find_lineage(workspace, before).current if after is None else _version(replay, after)
    names = [replay.name(old.record), replay.name(new.record)]
    lineage_audits = list(workspace.lineage_audits(replay.lineage(name).id for name in names).values())
    is_one_lineage = len(lineage_audits) == 1
    changes = changes_between(old.graph, new.graph)
    if is_one_lineage:
        changes += _changes_to_unpinned(lineage_audits[0], old, new, changes)
    return Diff(
        before=names[0],
        after=names[1],
        changes=[_difference(workspace, change) for change in changes],
        deviations=_amendments_between(lineage_audits[0], old, new) if is_one_lineage else [],
        audits=[build_audit(lineage_audit, partial(has_file, workspace)) for lineage_audit in lineage_audits],
    )


def _version(replay: Replay, entry: Entry) -> Version:
    name = entry_name(entry)
    record = replay.entry(name)
    _, body = replay.entries[record.hash]
    if not isinstance(body, PlanEntry):
        raise UsageError(f"Entry {name} is not a plan or an amendment. `prereg log` lists the entries.")
    return replay.version(record.hash)


def _changes_to_unpinned(
    lineage_audit: LineageAudit, old: Version, new: Version, listed: list[Change]
) -> list[Change]:
    """Return the changes between two versions to files that cells read, and that the scan had not found."""
    position = lineage_audit.replay.order.position
    is_backwards = position(old.record.hash) > position(new.record.hash)
    net_changes: dict[str, Change] = {}
    for deviation in _deviations_between(lineage_audit, old, new):
        for change in deviation.changes:
            if change.field == "pins":
                first = net_changes.get(change.subject, change)
                net_changes[change.subject] = replace(change, before=first.before)
    subjects = {change.subject for change in listed}
    changes = []
    for subject, change in net_changes.items():
        if subject not in subjects and change.before != change.after:
            changes.append(
                replace(change, before=change.after, after=change.before) if is_backwards else change
            )
    return changes


def _difference(workspace: Workspace, change: Change) -> Difference:
    lines = None
    if change.field == "pins" and change.before and change.after:
        lines = line_diff(workspace.store, change.detail, change.before, change.after)
    elif change.field == "prose":
        lines = prose_diff(change.before, change.after)
    before, after = sides(change)
    return Difference(change.subject, before, after, change.direction, change_line(change), lines)


def _amendments_between(lineage_audit: LineageAudit, one: Version, other: Version) -> list[DeviationSummary]:
    return summarise_deviations(lineage_audit, _deviations_between(lineage_audit, one, other))


def _deviations_between(lineage_audit: LineageAudit, one: Version, other: Version) -> list[Deviation]:
    """Return the amendments that lead from the earlier of two versions to the later."""
    position = lineage_audit.replay.order.position
    first, last = sorted([position(one.record.hash), position(other.record.hash)])
    deviations = []
    for deviation in lineage_audit.amendments_and_deviations:
        if deviation.changes and first < position(deviation.record.hash) <= last:
            deviations.append(deviation)
    return deviations
