"""An audit for the terminal: the verdict first, then the rule with its numbers, then the detail."""

from collections.abc import Sequence

from prereg.report.summary.structs import AuditSummary, Decision, DeviationSummary, Step
from prereg.report.terminal.screen import Part, Screen
from prereg.report.wording import phrases
from prereg.report.wording.meters import show_diagnosis
from prereg.report.wording.seals import seal_lines
from prereg.verify.assurance import Assurance
from prereg.words import listing, plural

_MARKS = {
    "passed": "✓",
    "done": "✓",
    "failed": "✗",
    "undecidable": "?",
    "blocked": "■",
    "untested": "■",
    "running": "▶",
    "waiting": "…",
    "pending": "·",
    "removed": "-",
}
_STYLES = {"good": "green", "bad": "red", "held": "yellow", "idle": "dim", "plain": "bold"}
_MOST_GROUPS = 24
_MOST_CHANGES = 12
_MOST_IN_FULL = 10


def mark(state: str) -> tuple[str, str]:
    return _MARKS.get(state, "●"), _STYLES[phrases.tone(state)]


def show_audit(screen: Screen, audit: AuditSummary) -> None:
    show_title(screen, audit)
    show_background(screen, audit)
    show_decisions(screen, audit)
    show_estimates(screen, audit)
    show_phases(screen, audit)
    show_deviations(screen, audit.deviations, "Deviations")
    if not audit.deviations:
        screen.heading("Deviations: none")
    show_deviations(screen, audit.amendments, "Amendments, made before results")
    show_related(screen, audit)
    for diagnosis in audit.diagnostics or ():
        show_diagnosis(screen, diagnosis)
    if notes := phrases.side_notes(audit):
        screen.heading("Warnings")
        for note in notes:
            screen.line(note, indent=2)


def audits_text(audits: Sequence[AuditSummary]) -> str:
    screen = Screen()
    for audit in audits:
        show_audit(screen, audit)
    return screen.text() or "No plan is registered yet."


def show_title(screen: Screen, audit: AuditSummary) -> None:
    screen.gap()
    amended = f", as amended by {audit.current_entry}" if audit.current_entry != audit.entry else ""
    screen.line((f"Entry {audit.entry}{amended}: {audit.title}", "bold"))
    standing = (audit.standing, "red" if audit.standing == "deviated" else "")
    screen.line(
        "Standing: ", standing, (f". Registered {phrases.when(audit.time)} by {audit.author}.", "dim")
    )


def show_background(screen: Screen, audit: AuditSummary) -> None:
    for line in phrases.background(audit):
        screen.line(line, indent=2)


def show_decisions(screen: Screen, audit: AuditSummary) -> None:
    for heading, decisions in (("Gates", audit.gates), ("Hypotheses", audit.hypotheses)):
        if decisions:
            screen.heading(heading)
        for name, decision in decisions.items():
            show_decision(screen, name, decision)
    if audit.anchors:
        screen.heading("Anchors")
        for item in audit.anchors:
            state = {"within": "passed", "beyond": "failed", "backwards": "failed"}.get(
                item.verdict, item.verdict
            )
            screen.line(mark(state), " ", phrases.anchoring(item), indent=2)


def show_decision(screen: Screen, name: str, decision: Decision) -> None:
    registered, current = phrases.verdicts(decision)
    attempts = f", {plural(decision.attempts, 'attempt')}" if decision.attempts else ""
    about = (f"  ({decision.standing}{attempts})", "red" if decision.standing == "deviated" else "dim")
    differ = (registered, decision.registered_steps) != (current, decision.current_steps)
    head = f"as registered: {registered}" if differ else registered
    screen.line(mark(decision.registered), " ", (name, "bold"), f" {head}", about, indent=2)
    if isinstance(decision.claim, str) and decision.claim:
        screen.line((decision.claim, "dim"), indent=6)
    _show_steps(screen, decision.registered_steps)
    if differ:
        screen.line(mark(decision.current), f" current: {current}", indent=4)
        if decision.current_steps != decision.registered_steps:
            _show_steps(screen, decision.current_steps)
    if isinstance(decision.groups, list):
        rows: list[list[Part]] = [
            [
                mark(item.registered),
                phrases.group_name(item.group),
                phrases.group_verdicts(item, decision.standing),
            ]
            for item in decision.groups
        ]
        _show_capped(screen, rows, indent=6)
    for outcome, conclusion in decision.conclusions.items():
        screen.line((f"written beforehand, for {outcome}: ", "dim"), conclusion, indent=6)


def _show_steps(screen: Screen, steps: list[Step]) -> None:
    for step in steps:
        screen.line(step.rule if step.outcome == "pass" else f"{step.outcome}: {step.rule}", indent=6)
        if step.working and step.working != step.rule:
            screen.line(
                (f"= {step.working}", "dim"), indent=6 if step.outcome == "pass" else 6 + len(step.outcome)
            )


def _show_capped(
    screen: Screen, rows: Sequence[Sequence[Part]], indent: int = 2, most: int = _MOST_GROUPS
) -> None:
    screen.table(rows[:most], indent)
    if len(rows) > most:
        screen.line((f"and {len(rows) - most:,} more; --json has them all", "dim"), indent=indent)


def show_estimates(screen: Screen, audit: AuditSummary) -> None:
    rows: list[Sequence[Part]] = []
    for name, values in audit.estimates.items():
        rows += [
            (
                name + (f"[{phrases.group_name(value.group)}]" if value.group else ""),
                phrases.number(value, audit.units.get(name)),
                phrases.interval(value),
                (phrases.details(value), "dim"),
            )
            for value in values[:_MOST_GROUPS]
        ]
        if len(values) > _MOST_GROUPS:
            rows.append(
                (
                    name,
                    "",
                    "",
                    (f"and {len(values) - _MOST_GROUPS:,} more groups; --json has them all", "dim"),
                )
            )
    if rows:
        screen.heading("Estimates")
        screen.table(rows)


def phase_rows(audit: AuditSummary) -> list[Sequence[Part]]:
    rows: list[Sequence[Part]] = []
    for name, phase in audit.phases.items():
        rows.append((mark(phase.state), f"{name} {phase.state}", (phrases.delivery(phase), "dim")))
        for label, log in list(phase.logs.items())[:_MOST_GROUPS]:
            rows.append(("", f"  {label}", (f"log: {log}", "dim")))
        if (more := len(phase.logs) - _MOST_GROUPS) > 0:
            rows.append(("", "", (f"and {more:,} more logs; --json has them all", "dim")))
    return rows


def show_phases(screen: Screen, audit: AuditSummary) -> None:
    screen.heading("Phases")
    screen.table(phase_rows(audit))
    if facts := [
        (name, (line, "dim")) for name, phase in audit.phases.items() for line in phrases.facts(phase)
    ]:
        screen.heading("Recorded by phases")
        screen.table(facts)


def show_deviations(screen: Screen, deviations: list[DeviationSummary], heading: str) -> None:
    if deviations:
        screen.heading(heading)
    if len(deviations) > _MOST_IN_FULL:
        screen.table([_one_line(deviation) for deviation in deviations])
        if effects := {effect.name: effect for deviation in deviations for effect in deviation.effects}:
            screen.line(("marks: ", "dim"), phrases.effects(list(effects.values())), indent=2)
        return
    for deviation in deviations:
        flag, kind = _label(deviation)
        screen.line(flag, f" {kind}", (f"  ({phrases.origin(deviation)})", "dim"), indent=2)
        _show_capped(screen, [[change.text] for change in deviation.changes], 6, _MOST_CHANGES)
        for label, text in phrases.particulars(deviation).items():
            screen.line((f"{label}: ", "dim"), text, indent=6)


def _label(deviation: DeviationSummary) -> tuple[Part, str]:
    return ("⚑", "red") if deviation.flagged else ("·", "dim"), phrases.kind(deviation)


def _one_line(deviation: DeviationSummary) -> Sequence[Part]:
    what = listing((change.text for change in deviation.changes), 1) or deviation.done
    return (
        *_label(deviation),
        f"entry {deviation.entry}" if deviation.entry else "",
        what,
        (deviation.reason, "dim"),
    )


def show_related(screen: Screen, audit: AuditSummary) -> None:
    if audit.related:
        screen.heading("Other entries on the same code or data")
        for item in audit.related:
            shares = (f" (same {' and '.join(item.shares)})", "dim")
            screen.line(f"{item.entry}: {phrases.effects(item.verdicts) or item.title}", shares, indent=2)
        if more := audit.related_count - len(audit.related):
            screen.line((f"and {more:,} more: prereg audit --entry {audit.entry}", "dim"), indent=2)


def show_seals(screen: Screen, found: Assurance, indent: int = 0) -> None:
    for state, text in seal_lines(found):
        screen.line(mark(state), " ", (text, "dim" if state == "pending" else ""), indent=indent)
