"""Looking at entries: the list of them, one in full, and the difference between two."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from prereg.api.given import Entry, entry_name
from prereg.audit.changes import changes_between
from prereg.audit.lineage import Version
from prereg.audit.rows import entry_rows, run_rows
from prereg.audit.wording import change_line, sides
from prereg.errors import UsageError
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.files import line_diff, shown_text
from prereg.report.audits import Audit, build_audit
from prereg.report.summary.builder import summarise_deviation
from prereg.report.summary.structs import DeviationSummary

if TYPE_CHECKING:
    from prereg.api.study import Study

Row = dict[str, Any]


class Shown(Struct):
    entry: Row
    parents: list[str]
    path: str
    body: Row
    plan_text: str | None
    changes: list[DeviationSummary]
    attempts: list[Row]
    pins: dict[str, str]


class Difference(Struct):
    subject: str
    before: str
    after: str
    direction: str
    text: str
    lines: list[str] | None
    """A unified diff of a pinned file, if both versions are on this machine."""


class Diff(Struct):
    before: str
    after: str
    changes: list[Difference]
    deviations: list[DeviationSummary]
    """How the amendments between the two were classed, if they are of one lineage."""
    audits: list[Audit]


def log(study: Study) -> list[Row]:
    """The entries, oldest first."""
    return list(entry_rows(study.workspace.replay(), study.workspace.lineage_audits()))


def show(study: Study, entry: Entry) -> Shown:
    """One entry in full. A plan comes with its pins and attempts."""
    workspace = study.workspace
    replay = workspace.replay()
    record = replay.entry(entry_name(entry))
    body, lineage = replay.entries[record.hash][1], replay.lineage_of(record.hash)
    lineage_audits = workspace.lineage_audits([lineage.id] if lineage else [])
    row = next(row for row in entry_rows(replay, lineage_audits) if row["hash"] == record.hash)
    shown = Shown(row, record.parents, record.path, msgspec.json.decode(record.body), None, [], [], {})
    for lineage_audit in lineage_audits.values():
        shown.changes = [
            summarise_deviation(lineage_audit, item)
            for item in lineage_audit.amendments_and_deviations
            if item.record is record
        ]
        if isinstance(body, PlanEntry):
            shown.pins = body.all_pins()
            shown.attempts = [{**row, **_places(study, str(row["hash"]))} for row in run_rows(lineage_audit)]
    if isinstance(body, PlanEntry) and (text := shown_text(workspace.store, body.path, body.text)):
        shown.plan_text = text.removeprefix("\ufeff")
    return shown


def _places(study: Study, attempt: str) -> dict[str, str | None]:
    """Where an attempt's log and output are, if on this machine."""
    store, result = study.workspace.store, study.workspace.replay().attempts[attempt].result
    paths = {
        "log": store.attempt(attempt) / "log.txt",
        "folder": store.output(result.output) if result and result.output else None,
    }
    return {
        key: str(path.relative_to(study.root)) if path and path.exists() else None
        for key, path in paths.items()
    }


def diff(study: Study, before: Entry, after: Entry | None = None) -> Diff:
    """Between two plan entries, or between one and the latest version of its lineage."""
    workspace = study.workspace
    replay = workspace.replay()
    old = _version(study, before)
    new = study.lineage(before).current if after is None else _version(study, after)
    changes = [
        Difference(
            change.subject,
            *sides(change),
            change.direction,
            change_line(change),
            line_diff(workspace.store, change.detail, change.before, change.after)
            if change.field == "pins" and change.before and change.after
            else None,
        )
        for change in changes_between(old.graph, new.graph)
    ]
    names = replay.name(old.record), replay.name(new.record)
    lineage_audits = list(workspace.lineage_audits(replay.lineage(name).id for name in names).values())
    first, last = sorted(replay.order.position(version.record.hash) for version in (old, new))
    between = [
        summarise_deviation(lineage_audits[0], item)
        for item in (lineage_audits[0].amendments_and_deviations if len(lineage_audits) == 1 else ())
        if item.changes and first < replay.order.position(item.record.hash) <= last
    ]
    return Diff(
        *names,
        changes,
        between,
        [build_audit(lineage_audit, study.exists) for lineage_audit in lineage_audits],
    )


def _version(study: Study, entry: Entry) -> Version:
    replay, name = study.workspace.replay(), entry_name(entry)
    record = replay.entry(name)
    if not isinstance(replay.entries[record.hash][1], PlanEntry):
        raise UsageError(f"Entry {name} is not a plan or an amendment. `prereg log` lists the entries.")
    return replay.version(record.hash)
