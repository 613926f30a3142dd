"""What happened to one plan, in the ledger's order. Clocks only label it."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.wording import entry_kind, entry_text
from prereg.ledger.record import Record
from prereg.registry.format.records import Note
from prereg.words import join_present, listing, plural


class Event(Struct):
    """One line of a timeline."""

    time: str
    title: str
    text: str
    state: str
    """This is `flagged`, `entry`, or a word such as `done` or `failed`."""
    kinds: list[str] = []
    """The kinds of entry and of deviation that the title names."""


def entries_by_lineage(replay: Replay) -> dict[str | None, list[Record]]:
    """Return the entries of each lineage by its id. Notes that are about no plan are under None."""
    entries: dict[str | None, list[Record]] = {}
    lineage_of_entry: dict[str | None, str | None] = {}
    for record, body in replay.entries.values():
        if isinstance(body, Note):
            lineage_id = lineage_of_entry.get(body.about)
        else:
            lineage = replay.lineage_of(record.hash)
            lineage_id = lineage.id if lineage else None
        # After a merge, an entry's name may differ from the number by which an earlier note knew it.
        lineage_of_entry[replay.name(record)] = lineage_id
        lineage_of_entry[record.entry] = lineage_id
        entries.setdefault(lineage_id, []).append(record)
    return entries


def entry_event(replay: Replay, record: Record) -> Event:
    """Return the event of adding an entry."""
    _, body = replay.entries[record.hash]
    kind = entry_kind(record, body)
    text = entry_text(body)
    if body.attachments:
        text += f" Attached: {listing(body.attachments)}."
    return Event(record.time, f"Entry {replay.name(record)}: {kind}", text, "entry", [kind])


def build_timeline(lineage_audit: LineageAudit, entries: Iterable[Record]) -> list[Event]:
    """Return a lineage's entries, runs, gate verdicts and flags as events."""
    replay = lineage_audit.replay
    lineage = lineage_audit.lineage
    events = {record.hash: entry_event(replay, record) for record in entries}
    events.update(_run_events(replay, lineage))
    if lineage.smoke:
        events.update(_run_events(replay, lineage.smoke))
    events.update(_gate_events(lineage))
    for flag in lineage_audit.flags:
        event = events.setdefault(flag.record.hash, Event(flag.record.time, "", flag.done, ""))
        event.state = "flagged"
        if flag.kind not in event.kinds:
            event.kinds.append(flag.kind)
            event.title = join_present(event.title, flag.kind)
    return [events[digest] for digest in sorted(events, key=replay.order.position)]


def _gate_events(lineage: Lineage) -> dict[str, Event]:
    """Return an event for each time that a gate came out differently from before, by its record's hash."""
    events = {}
    for gate, verdicts in lineage.decided.items():
        previous = None
        for record, body in verdicts:
            if (body.verdict, body.working) != previous:
                title = f"Gate {gate} {body.verdict}"
                events[record.hash] = Event(record.time, title, body.working, body.verdict)
            previous = (body.verdict, body.working)
    return events


def _run_events(replay: Replay, lineage: Lineage) -> dict[str, Event]:
    """Return an event for each phase of each run, by the hash of its first attempt."""
    attempts = [attempt for attempt in lineage.all_attempts() if not attempt.body.rereads]
    attempts.sort(key=lambda attempt: (_run_and_phase(attempt), replay.order.position(attempt.record.hash)))
    kind = "Smoke run" if lineage.is_smoke else "Run"
    events = {}
    for (_, phase), group in groupby(attempts, _run_and_phase):
        of_phase = list(group)
        first = of_phase[0].record
        state = "done" if all(attempt.status == "done" for attempt in of_phase) else "waiting"
        events[first.hash] = Event(first.time, f"{kind} of {phase}", _describe_statuses(of_phase), state)
    return events


def _run_and_phase(attempt: Attempt) -> tuple[str, str]:
    """Return the file of the run that made an attempt, and the attempt's phase."""
    return attempt.record.path, attempt.body.phase


def _describe_statuses(attempts: list[Attempt]) -> str:
    has_matrix = bool(attempts[0].label)
    parts = []
    for status, count in Counter(attempt.status for attempt in attempts).items():
        words = "not closed" if status == "open" else status.replace("_", " ")
        parts.append(f"{plural(count, 'cell')} {words}" if has_matrix else words)
    return listing(parts)
