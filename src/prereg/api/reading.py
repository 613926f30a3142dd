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
from prereg.registry.pins import line_diff, shown_text
from prereg.registry.records import PlanEntry
from prereg.report.summarising import summarise, summarise_deviation
from prereg.report.summary import Audit, DeviationSummary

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
    return list(entry_rows(study.books.replay(), study.books.stories()))


def show(study: Study, entry: Entry) -> Shown:
    """One entry in full. A plan comes with its pins and attempts."""
    books = study.books
    replay = books.replay()
    record = replay.entry(entry_name(entry))
    body, lineage = replay.entries[record.hash][1], replay.lineage_of(record.hash)
    stories = books.stories([lineage.id] if lineage else [])
    row = next(row for row in entry_rows(replay, stories) if row["hash"] == record.hash)
    shown = Shown(row, record.parents, record.path, msgspec.json.decode(record.body), None, [], [], {})
    for story in stories.values():
        shown.changes = [
            summarise_deviation(story, item) for item in story.departures if item.record is record
        ]
        if isinstance(body, PlanEntry):
            shown.pins = body.all_pins()
            shown.attempts = [{**row, **_places(study, str(row["hash"]))} for row in run_rows(story)]
    if isinstance(body, PlanEntry) and (text := shown_text(books.store, body.path, body.text)):
        shown.plan_text = text.removeprefix("\ufeff")
    return shown


def _places(study: Study, attempt: str) -> dict[str, str | None]:
    """Where an attempt's log and output are, if on this machine."""
    store, result = study.books.store, study.books.replay().tries[attempt].result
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
    books = study.books
    replay = books.replay()
    old = _version(study, before)
    new = study.lineage(before).current if after is None else _version(study, after)
    changes = [
        Difference(
            change.subject,
            *sides(change),
            change.direction,
            change_line(change),
            line_diff(books.store, change.detail, change.before, change.after)
            if change.field == "pins" and change.before and change.after
            else None,
        )
        for change in changes_between(old.graph, new.graph)
    ]
    names = replay.name(old.record), replay.name(new.record)
    stories = list(books.stories(replay.lineage(name).id for name in names).values())
    first, last = sorted(replay.order.position(version.record.hash) for version in (old, new))
    between = [
        summarise_deviation(stories[0], item)
        for item in (stories[0].departures if len(stories) == 1 else ())
        if item.changes and first < replay.order.position(item.record.hash) <= last
    ]
    return Diff(*names, changes, between, [summarise(story, study.exists) for story in stories])


def _version(study: Study, entry: Entry) -> Version:
    replay, name = study.books.replay(), entry_name(entry)
    record = replay.entry(name)
    if not isinstance(replay.entries[record.hash][1], PlanEntry):
        raise UsageError(f"Entry {name} is not a plan or an amendment. `prereg log` lists the entries.")
    return replay.version(record.hash)
