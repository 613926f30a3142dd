"""What is said of an entry as a whole: its time, its background and its warnings."""

from collections.abc import Sequence

from prereg.report.summary.structs import AuditSummary, SmokeSummary
from prereg.report.wording.held_out import held_out_lines
from prereg.report.wording.prose import prose_lines
from prereg.report.wording.reads import blind_spot_lines
from prereg.report.wording.reproductions import describe_reproduction
from prereg.report.wording.stages import stage_lines
from prereg.words import figure, listing, plural


def name_entries(names: Sequence[str]) -> str:
    """Return `entry 1`, or `entries 1, 2`."""
    noun = "entries" if len(names) > 1 else "entry"
    return f"{noun} {listing(names)}"


def entry_title(audit: AuditSummary) -> str:
    """Return the heading of a plan, such as `Entry 1: Warmth`."""
    return f"Entry {audit.entry}: {audit.title}"


def describe_time(time: str) -> str:
    """Return a record's ISO 8601 time to the minute, such as `2025-01-31 09:30 UTC`."""
    return f"{time[:10]} {time[11:16]} UTC"


def background_lines(audit: AuditSummary) -> list[str]:
    """Return what a reader should know of the whole plan, such as a stop or smoke runs."""
    lines = prose_lines(audit)
    if audit.current_title != audit.title:
        lines.append(f"Retitled after work had begun: {audit.current_title}")
    if audit.stopped:
        lines.append(f"Stopped: {audit.stopped}")
    lines.extend(replication_lines(audit))
    if audit.cross_checks:
        lines.append(f"Cross-checks, which cannot make a gate pass: {listing(audit.cross_checks)}")
    lines.extend(stage_lines(audit.stages))
    lines.extend(held_out_lines(audit))
    if audit.smoke:
        lines.extend(_smoke_lines(audit.smoke))
    lines.extend(map(describe_reproduction, audit.reproductions))
    return [*lines, *blind_spot_lines(audit)]


def replication_lines(audit: AuditSummary) -> list[str]:
    """Return what a plan replicates, and how it departs from that."""
    if not audit.replicates:
        return []
    departures = [f"Departs from it: {departure}" for departure in audit.replicates.departures]
    return [f"Replicates {audit.replicates.paper}", *departures]


def _smoke_lines(smoke: SmokeSummary) -> list[str]:
    states = [f"{name} {state}" for name, state in smoke.phases.items()]
    lines = [f"Smoke runs, {plural(smoke.attempts, 'attempt')}: {listing(states, 20)}"]
    for name, values in smoke.estimates.items():
        lines.append(f"Smoke value of {name}: {listing(figure(value.value) for value in values)}")
    if smoke.counted:
        lines.append(f"Computed on the real inputs, so they count as results: {listing(smoke.counted)}")
    return lines


def warning_lines(audit: AuditSummary) -> list[str]:
    """Return the warnings from registration, and those about what happened during runs."""
    lines = list(audit.warnings)
    if audit.changed_files:
        files = listing(audit.changed_files)
        lines.append(f"Not pinned, and changed between registration and a run: {files}.")
    if audit.lost_attempts:
        attempts = plural(audit.lost_attempts, "attempt")
        lines.append(f"Started, never closed and then run again, with output unknown: {attempts}.")
    if audit.touched_pins:
        lines.append(f"Written to while a cell ran, and unchanged at its end: {listing(audit.touched_pins)}.")
    return lines
