"""A deviation in words: what was planned, and what was done."""

from typing import Any

import msgspec

from prereg.analyses.choices import Choice
from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Column, Layout, label_text
from prereg.audit.deviation import Deviation
from prereg.audit.plans.changes import Change
from prereg.audit.plans.prose import changed_passages
from prereg.audit.replay import Replay
from prereg.audit.revisions import Revision
from prereg.ledger.record import Record
from prereg.registry.format import records as kinds
from prereg.registry.format.figure import Figure
from prereg.registry.format.held_out import HeldOut
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Gate, Hypothesis, Precursor, Replication, Threshold
from prereg.registry.format.records import Body
from prereg.registry.format.stages import Stages
from prereg.words import listing, plural


def describe_value(value: Any) -> str:
    """Return a part of a plan, much as it would be written in the file."""
    match value:
        case None | [] | "":
            return "none"
        case Phase(choice=Choice() as choice):
            return f"{choice.describe()}, from {value.source}"
        case Choice():
            return value.describe()
        case Stages():
            labels = " | ".join(describe_value(labels) for labels in value.labels)
            return f"{value.describe()}; {value.key}: {labels}; split: {describe_value(value.shares)}"
        case Phase():
            return f"{value.kind}: {value.source}"
        case Estimate():
            return describe_estimate(value)
        case Figure():
            keys = ("where", "log", "color", "labels", "caption")
            settings = [
                f"{key} ({describe_value(getattr(value, key))})" for key in keys if getattr(value, key)
            ]
            return ", ".join([value.describe(), *settings])
        case Gate():
            return value.rule
        case Hypothesis():
            return describe_value(value.outcomes)
        case Threshold(value=None):
            return f"{describe_value(value.fraction)} × {value.anchor}"
        case Threshold():
            return (
                f"{describe_value(value.value)} {value.unit}" if value.unit else describe_value(value.value)
            )
        case Replication():
            return f"{value.paper}, departing in: {describe_value(value.departures)}"
        case HeldOut():
            budget = f", for {plural(value.looks, 'look')}" if value.looks else ""
            return f"{listing(value.patterns)} ({key_of(sorted(value.contents()))[:12]}){budget}"
        case Precursor():
            return f"entry {value.entry}"
        case Column():
            kind = f"{value.type} ({value.unit})" if value.unit else value.type
            layout = value.layout or Layout()
            details = {"from": value.field, "at": layout.rows_at, "in": layout.encoding}
            return " ".join([kind, *(f"{word} {detail}" for word, detail in details.items() if detail)])
        case tuple((name, rule)):
            return f"{name}: {rule}"
        case list():
            return ", ".join(map(describe_value, value))
        case dict():
            return "; ".join(f"{key}: {describe_value(item)}" for key, item in value.items()) or "none"
        case float():
            return repr(value).removesuffix(".0")
    return label_text(msgspec.to_builtins(value))


def sides(change: Change) -> tuple[str, str]:
    """Return what a change replaced, and what it put there."""
    if change.field == "prose":
        return changed_passages(change.before, change.after)
    if change.field == "pins":
        return (change.before or "no pin")[:12], (change.after or "no pin")[:12]
    if not change.field and change.after is None:
        return describe_value(change.before), "removed"
    return describe_value(change.before), describe_value(change.after)


def change_line(change: Change) -> str:
    """Return a change as one line, such as `thresholds.min_lift.value: 0.15 → 0.01 (loosened)`."""
    before, after = sides(change)
    if change.field == "listed":
        return f"{change.subject}: removed {before}; added {after}"
    if not change.field and change.before is None:
        return f"{change.subject} added: {after}"
    return f"{change.subject}: {before} → {after}{_direction(change)}"


def _direction(change: Change) -> str:
    return f" ({change.direction})" if change.direction else ""


def planned_and_done(deviation: Deviation) -> tuple[str, str]:
    """Return what the plan had said, and what was done instead."""
    if not deviation.changes:
        return deviation.planned, deviation.done or "no change"
    planned = (f"{change.subject}: {sides(change)[0]}" for change in deviation.changes)
    done = (f"{change.subject}: {sides(change)[1]}{_direction(change)}" for change in deviation.changes)
    return "; ".join(planned), "; ".join((*done, *deviation.remarks))


def describe_revision(revision: Revision) -> str:
    """Return what differed between the attempts behind a verdict, and between which."""
    sides = [listing(cells, 3) for cells in revision.sides]
    if revision.kind == "noise":
        first, last = revision.versions
        return f"its verdict went from {first} to {last} on rows that differ only by noise"
    if revision.kind == "amended_file":
        return f"{revision.name} was amended after {sides[0]} ran, and then read by {sides[1]}"
    if revision.versions:
        sides = [f"{version} for {side}" for version, side in zip(revision.versions, sides, strict=True)]
        return f"the package {revision.name} was {listing(sides, 4)}"
    cells = [cell for side in revision.sides for cell in side]
    distinct = list(dict.fromkeys(cells))
    if len(distinct) < len(cells):  # A cell that ran twice is on two sides.
        return f"the {revision.kind} {revision.name} differed between attempts at {listing(distinct, 3)}"
    return f"the {revision.kind} {revision.name} differed between {' and '.join(sides[:4])}"


def entry_kind(record: Record, body: Body) -> str:
    """Return an entry's kind as readers see it, for whom an amendment is a kind of its own."""
    return "amendment" if isinstance(body, kinds.PlanEntry) and body.amends else record.kind


def entry_text(body: Body) -> str:
    """Return what an entry's author wrote to explain it: a title, a reason or a note."""
    match body:
        case kinds.PlanEntry():
            return body.reason if body.amends else body.plan.title
        case kinds.Override():
            return f"{body.gate or body.held_out}: {body.reason}"
        case kinds.ReportedDeviation() | kinds.Void() | kinds.Stop():
            return body.reason
    return body.text if isinstance(body, kinds.Note) else ""


def made_in(replay: Replay, deviation: Deviation) -> str | None:
    """Return the entry that made a deviation, or None if a run made it."""
    return replay.name(deviation.record) if deviation.record.entry else None
