"""The wording that the views share. It is plain text; each view escapes it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from prereg.analyses.estimate import Value
from prereg.analyses.rules.syntax import OTHERWISE
from prereg.artifacts.columns import Label, label_text
from prereg.audit.evidence import Anchoring
from prereg.registry.format.cells import common_and_own
from prereg.registry.format.phase import Phase
from prereg.report.summary.structs import (
    AuditSummary,
    Decision,
    DeviationSummary,
    Effect,
    GroupVerdicts,
    PhaseSummary,
    Step,
)
from prereg.words import figure, listing, plural

MEANINGS = {
    "confirmatory": "The plan came first, and was followed.",
    "external_data": "It rests on a table that was made elsewhere, whose age the ledger cannot know.",
    "existing_data": "Its data were already there when the plan was registered.",
    "exploratory": "It was added on existing results, or went on past a gate that failed.",
    "deviated": "Something that could change the verdict was changed after results, or fell short.",
    "untested": "A gate did not pass, or its data were withdrawn or never made. This is not a null result.",
    "undecidable": "A number that the rule needs is unknown.",
}
DEVIATION_COLUMNS = ("Kind", "Planned", "Done", "When", "Why", "Verdicts, registered → current")
_TONES = {
    "good": ("passed", "done", "confirmatory"),
    "bad": ("failed", "undecidable", "deviated", "flagged"),
    "held": ("blocked", "untested", "running", "waiting", "exploratory", "existing_data", "external_data"),
    "idle": ("pending", "removed"),
}


def tone(word: str) -> str:
    """A hypothesis's own outcomes are all `plain`: none is better than another."""
    return next((name for name, words in _TONES.items() if word in words), "plain")


def entries(names: Sequence[str]) -> str:
    return f"{'entries' if names[1:] else 'entry'} {listing(names)}"


def when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def value_name(estimate: str, value: Value) -> str:
    return f"{estimate}: {group_name(value.group)}" if value.group else estimate


def group_name(group: Mapping[str, Label]) -> str:
    return ", ".join(map(label_text, group.values()))


def verdict(word: str, steps: list[Step], behind: list[str]) -> str:
    """Such as `0 of 6, artifact`, or `untested, behind warmth_implanted`."""
    remark = grounds(steps, behind)
    if not remark:
        return word
    return f"{word}, {remark}" if behind else f"{remark}, {word}"


def grounds(steps: list[Step], behind: list[str]) -> str:
    """Return what is said beside a verdict: the gates that it is behind, or the one tally that decided it."""
    if behind:
        return f"behind {listing(behind)}"
    deciding = steps if steps and steps[-1].rule == OTHERWISE else steps[-1:]
    tallies = {tally for step in deciding for tally in step.tallies}
    if len(tallies) != 1:
        return ""
    holding, groups = tallies.pop()
    return f"{holding} of {groups}"


def verdicts(decision: Decision) -> tuple[str, str]:
    current = verdict(decision.current, decision.current_steps, decision.current_behind)
    if decision.current != "passed" and decision.overridden is True:
        current += ", overridden"
    elif decision.current in ("failed", "undecidable") and decision.if_failed == "exploratory":
        current += "; what follows is exploratory"
    return verdict(decision.registered, decision.registered_steps, decision.registered_behind), current


def promise(phase: Phase) -> str:
    """What a phase was planned to deliver."""
    expect, count = phase.expect, len(phase.cells())
    parts = [plural(count, "cell")] if phase.matrix else []
    parts += [f"{key}: {listing(map(label_text, labels), 12)}" for key, labels in expect.cells.items()]
    parts += [f"{plural(expect.rows_per_cell, 'row')} a cell"] if expect.rows_per_cell else []
    parts += [plural(expect.rows, "row")] if expect.rows else []
    parts += [f"the rows of {expect.rows_from}"] if expect.rows_from else []
    parts += [f"a loss of at most {expect.max_loss * 100:g}%"] if expect.max_loss else []
    if phase.table and not (expect.rows_per_cell or expect.rows or expect.rows_from):
        parts.append("a table of no stated size")
    return "; ".join([*parts, *expect.files]) or "one job"


def effects(found: list[Effect]) -> str:
    return "; ".join(
        f"{effect.name} {effect.registered}"
        + ("" if effect.current == effect.registered else f" → {effect.current}")
        for effect in found
    )


def delivery(phase: PhaseSummary) -> str:
    parts = [phase.why] if phase.why else []
    if phase.cells > 1:
        parts.append(f"{phase.cells_done:,} of {phase.cells:,} cells")
    if phase.rows is not None:
        parts.append(
            plural(phase.rows, "row")
            + (f" from {phase.rows_read:,}" if phase.rows_read not in (None, phase.rows) else "")
        )
    for entry, count in Counter(phase.made_by.values()).items():
        parts.append(f"{plural(count, 'cell') + ' ' if phase.cells > 1 else ''}made by entry {entry}'s code")
    if phase.attempts not in (0, phase.cells_done):  # one for each cell is nothing to remark on
        parts.append(plural(phase.attempts, "attempt"))
    return ", ".join(parts)


def number(value: Value, unit: str | None) -> str:
    return figure(value.value) + (f" {unit}" if unit and value.value is not None else "")


def interval(value: Value) -> str:
    return "" if value.low is None and value.high is None else f"{figure(value.low)} to {figure(value.high)}"


def details(value: Value) -> str:
    parts = [f"p = {figure(value.p)}"] if value.p is not None else []
    parts += [f"adjusted {figure(value.p_adjusted)}"] if value.p_adjusted is not None else []
    parts.append(f"n = {value.n:,}")
    parts += [f"{value.missing:,} missing"] if value.missing else []
    return ", ".join(filter(None, (*parts, value.design, value.method, value.note)))


def anchoring(item: Anchoring) -> str:
    if item.span is None:
        return f"{item.threshold} waits for its anchor, {item.anchor}"
    span = f"{item.anchor} = {figure(item.span.value)}" + (
        f" ({interval(item.span)})" if interval(item.span) else ""
    )
    if item.verdict == "backwards":
        return f"{item.threshold} has an anchor that runs the other way: {span}"
    if item.value is None or not item.span.value:
        return f"{item.threshold} has an anchor that shows no span: {span}"
    low, high = item.span.low, item.span.high
    if low is not None and high is not None and low <= 0 <= high:
        span += ", whose interval includes no span at all"
    ratio = figure(abs(item.value / item.span.value), 2)
    beyond = ", which is beyond the meter's span" if item.verdict == "beyond" else ""
    return f"{item.threshold} = {figure(item.value)} is {ratio}× its anchor, {span}{beyond}"


def origin(deviation: DeviationSummary) -> str:
    known = f"after results of {listing(deviation.known)}" if deviation.known else ""
    return ", ".join(
        filter(None, (deviation.entry and f"entry {deviation.entry}", when(deviation.time), known))
    )


def kind(deviation: DeviationSummary) -> str:
    flag = "flagged" if deviation.flagged else "not flagged"
    return deviation.kind if deviation.kind == "amendment" else f"{deviation.kind}, {flag}"


def particulars(deviation: DeviationSummary) -> dict[str, str]:
    """All that is said of it below its changes."""
    lines = {
        "planned": "" if deviation.changes else deviation.planned,
        "done": "" if deviation.changes else deviation.done,
        "but": "; ".join(deviation.remarks),
        "why": deviation.reason,
        "marks": effects(deviation.effects),
    }
    return {label: text for label, text in lines.items() if text}


def deviation_row(item: DeviationSummary) -> list[str]:
    """Under DEVIATION_COLUMNS."""
    return [kind(item), item.planned, item.done, origin(item), item.reason, effects(item.effects) or "none"]


def side_notes(audit: AuditSummary) -> list[str]:
    notes = list(audit.warnings)
    if audit.changed_files:
        notes.append(
            f"Not pinned, and changed between registration and a run: {listing(audit.changed_files)}."
        )
    if audit.lost_attempts:
        notes.append(
            "Started, never closed and then run again, with output unknown: "
            f"{plural(audit.lost_attempts, 'attempt')}."
        )
    if audit.touched_pins:
        notes.append(f"Written to while a cell ran, and unchanged at its end: {listing(audit.touched_pins)}.")
    return notes


def group_verdicts(item: GroupVerdicts, standing: str) -> str:
    """Its standing is left out where it is that of the whole decision."""
    current = "" if item.current == item.registered else f", current: {item.current}"
    return f"{item.registered}{current}" + ("" if item.standing == standing else f" ({item.standing})")


def background(audit: AuditSummary) -> list[str]:
    lines = [f"Stopped: {audit.stopped}"] if audit.stopped else []
    if paper := audit.replicates:
        lines += [f"Replicates {paper.paper}", *(f"Departs from it: {text}" for text in paper.departures)]
    if audit.cross_checks:
        lines.append(f"Cross-checks, which cannot make a gate pass: {listing(audit.cross_checks)}")
    if smoke := audit.smoke:
        states = listing((f"{name} {state}" for name, state in smoke.phases.items()), 20)
        lines.append(f"Smoke runs, {plural(smoke.attempts, 'attempt')}: {states}")
        for name, values in smoke.estimates.items():
            lines.append(f"Smoke value of {name}: {listing(figure(value.value) for value in values)}")
        if smoke.counted:
            lines.append(f"Computed on the real inputs, so they count as results: {listing(smoke.counted)}")
    return lines


def facts(phase: PhaseSummary) -> list[str]:
    """A line for what all its cells recorded alike, and one for each fact in which they differ."""
    if not phase.facts:
        return []
    common, own = common_and_own(phase.facts)
    lines = ["; ".join(f"{key}: {text}" for key, text in common.items())] if common else []
    for key in dict.fromkeys(key for found in own.values() for key in found):
        cells = [f"{found[key]} for {label}" for label, found in own.items() if key in found]
        lines.append(f"{key}: {listing(cells, 6)}")
    return [re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}", r"\1", line) for line in lines]
