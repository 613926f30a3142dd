"""What happened to one plan, in the ledger's order. Clocks only label it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct

from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.wording import entry_kind, entry_text
from prereg.ledger.record import Record
from prereg.registry.format.records import Note
from prereg.words import listing, plural


class Event(Struct):
    time: str
    title: str
    text: str
    state: str
    """`flagged`, `entry`, or a word such as `done` or `failed`."""


def entries_by_lineage(replay: Replay) -> dict[str | None, list[Record]]:
    """Notes that are about no plan are under None."""
    found: dict[str | None, list[Record]] = {}
    owners: dict[str | None, str | None] = {}
    for record, body in replay.entries.values():
        lineage = replay.lineage_of(record.hash)
        owner = owners.get(body.about) if isinstance(body, Note) else lineage.id if lineage else None
        owners[replay.name(record)] = owners[record.entry] = owner
        found.setdefault(owner, []).append(record)
    return found


def entry_event(replay: Replay, record: Record) -> Event:
    body = replay.entries[record.hash][1]
    attached = f" Attached: {listing(body.attachments)}." if body.attachments else ""
    return Event(
        record.time,
        f"Entry {replay.name(record)}: {entry_kind(record, body)}",
        entry_text(body) + attached,
        "entry",
    )


def timeline(lineage_audit: LineageAudit, entries: Iterable[Record]) -> list[Event]:
    replay, lineage = lineage_audit.replay, lineage_audit.lineage
    events = {record.hash: entry_event(replay, record) for record in entries}
    for each in filter(None, (lineage, lineage.smoke)):
        events.update(_work(replay, each))
    for gate, decided in lineage.decided.items():
        for _, same in groupby(decided, lambda pair: (pair[1].verdict, pair[1].working)):
            record, body = next(same)
            events[record.hash] = Event(
                record.time, f"Gate {gate} {body.verdict}", body.working, body.verdict
            )
    for flag in lineage_audit.flags:
        event = events.setdefault(flag.record.hash, Event(flag.record.time, "", flag.done, ""))
        if flag.kind not in event.title:
            event.title = ", ".join(filter(None, (event.title, flag.kind)))
        event.state = "flagged"
    return [events[digest] for digest in sorted(events, key=replay.order.position)]


def _work(replay: Replay, lineage: Lineage) -> Iterator[tuple[str, Event]]:
    """An event for each phase of each run."""
    tries = [item for item in lineage.all_attempts() if not item.body.rereads]
    tries.sort(key=lambda item: (item.record.path, item.body.phase, replay.order.position(item.record.hash)))
    for (_, phase), same in groupby(tries, lambda item: (item.record.path, item.body.phase)):
        items = list(same)
        counts = Counter(item.status.replace("_", " ").replace("open", "not closed") for item in items)
        text = listing(
            f"{plural(count, 'cell')} {status}" if items[0].label else status
            for status, count in counts.items()
        )
        title = f"{'Smoke run' if lineage.original else 'Run'} of {phase}"
        yield (
            items[0].record.hash,
            Event(items[0].record.time, title, text, "done" if counts.keys() == {"done"} else "waiting"),
        )
