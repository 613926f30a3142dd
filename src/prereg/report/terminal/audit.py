"""An audit for the terminal: the verdict first, then the rule with its numbers, then the detail."""

from collections.abc import Sequence

from prereg.analyses.diagnostics import Diagnosis
from prereg.report.summary.structs import GATE_OUTCOME, AuditSummary, Decision, RuleStep
from prereg.report.terminal.deviations import show_deviations
from prereg.report.terminal.marks import mark
from prereg.report.terminal.opening import show_opening
from prereg.report.terminal.screen import Screen, Styled, TableRow, and_more, bold, dim
from prereg.report.wording.cautions import brief_cautions
from prereg.report.wording.choices import choice_rows
from prereg.report.wording.deviations import HARMLESS_HEADING
from prereg.report.wording.entries import background_lines, describe_time
from prereg.report.wording.estimates import (
    describe_anchoring,
    describe_details,
    describe_interval,
    describe_number,
    group_name,
    indexed_name,
    shown_values,
)
from prereg.report.wording.meters import extreme_lines, meter_findings
from prereg.report.wording.outcomes import describe_verdicts_of
from prereg.report.wording.phases import describe_delivery, fact_lines
from prereg.report.wording.reads import read_rows
from prereg.report.wording.seals import seal_lines
from prereg.report.wording.standings import describe_standing, standing_of_plan
from prereg.report.wording.verdicts import describe_group_verdicts, describe_verdicts, has_changed
from prereg.verify.assurance import Assurance
from prereg.words import join_present

_MOST_ROWS = 24
_STATE_OF_ANCHOR = {"within": "passed", "beyond": "failed", "backwards": "failed"}


def audits_text(audits: Sequence[AuditSummary]) -> str:
    """Return whole audits as text without colour."""
    screen = Screen()
    for audit in audits:
        show_audit(screen, audit)
    return screen.text() or "No plan is registered yet."


def show_audit(screen: Screen, audit: AuditSummary) -> None:
    """Show every section of an audit."""
    show_title(screen, audit)
    show_opening(screen, audit)
    show_decisions(screen, audit, with_cautions=False)
    show_estimates(screen, audit)
    _show_choices(screen, audit)
    show_phases(screen, audit)
    _show_reads(screen, audit)
    if audit.real_deviations:
        show_deviations(screen, audit.real_deviations, "Deviations")
    else:
        screen.heading("Deviations: none")
    show_deviations(screen, audit.harmless_changes, HARMLESS_HEADING)
    _show_related(screen, audit)
    for diagnosis in audit.diagnostics or ():
        _show_diagnosis(screen, diagnosis)


def show_title(screen: Screen, audit: AuditSummary) -> None:
    """Show a plan's title, its standing, and who registered it when."""
    amended = f", as amended by {audit.current_entry}" if audit.current_entry != audit.entry else ""
    standing = Styled(standing_of_plan(audit), "red" if audit.standing == "deviated" else "")
    screen.heading(f"Entry {audit.entry}{amended}: {audit.title}")
    screen.line("Standing: ", standing, dim(f". Registered {describe_time(audit.time)} by {audit.author}."))


def show_background(screen: Screen, audit: AuditSummary) -> None:
    """Show whether a plan was stopped, what it replicates, and what its smoke runs did."""
    for line in background_lines(audit):
        screen.line(line, indent=2)


def show_decisions(screen: Screen, audit: AuditSummary, *, with_cautions: bool = True) -> None:
    """Show a plan's gates, hypotheses and anchors. Below an opening, they need not repeat its cautions."""
    for heading, decisions in (("Gates", audit.gates), ("Hypotheses", audit.hypotheses)):
        if decisions:
            screen.heading(heading)
        for name, decision in decisions.items():
            notes = brief_cautions(audit, name, decision) if with_cautions else []
            show_decision(screen, name, decision, [note.text for note in notes])
    if audit.anchors:
        screen.heading("Anchors")
    for anchoring in audit.anchors:
        state = _STATE_OF_ANCHOR.get(anchoring.verdict, anchoring.verdict)
        screen.line(mark(state), " ", describe_anchoring(anchoring), indent=2)


def show_decision(screen: Screen, name: str, decision: Decision, notes: Sequence[str]) -> None:
    """Show a gate or a hypothesis as registered, and then as it is now if that differs."""
    verdicts = describe_verdicts(decision)
    is_changed = has_changed(decision) or verdicts.registered != verdicts.current
    verdict = f"as registered: {verdicts.registered}" if is_changed else verdicts.registered
    screen.line(mark(decision.registered), " ", bold(name), f" {verdict}", _standing(decision), indent=2)
    for note in notes:
        screen.line(note, indent=6)
    if decision.claim:
        screen.line(dim(decision.claim), indent=6)
    _show_steps(screen, decision.registered_steps)
    if is_changed:
        screen.line(mark(decision.current), f" current: {verdicts.current}", indent=4)
    if decision.current_steps != decision.registered_steps:
        _show_steps(screen, decision.current_steps)
    _show_groups(screen, decision)
    for outcome, conclusion in decision.conclusions.items():
        screen.line(dim(f"written beforehand, for {outcome}: "), conclusion, indent=6)


def _standing(decision: Decision) -> Styled:
    return Styled(f"  ({describe_standing(decision)})", "red" if decision.standing == "deviated" else "dim")


def _show_steps(screen: Screen, steps: list[RuleStep]) -> None:
    for step in steps:
        if step.outcome == GATE_OUTCOME:
            screen.line(step.rule, indent=6)
            working_indent = 6
        else:
            screen.line(f"{step.outcome}: {step.rule}", indent=6)
            working_indent = 6 + len(step.outcome)
        if step.has_working:
            screen.line(dim(f"= {step.working}"), indent=working_indent)


def _show_groups(screen: Screen, decision: Decision) -> None:
    groups = decision.groups or []
    rows: list[TableRow] = []
    for group in groups[:_MOST_ROWS]:
        verdicts = describe_group_verdicts(group, decision.standing)
        rows.append([mark(group.registered), group_name(group.group), verdicts])
    screen.table(rows, indent=6)
    if len(groups) > _MOST_ROWS:
        screen.line(and_more(len(groups) - _MOST_ROWS), indent=6)


def show_estimates(screen: Screen, audit: AuditSummary) -> None:
    """Show the values of a plan's estimates, with the registered ones wherever those differ."""
    rows: list[TableRow] = []
    for name, values in shown_values(audit).items():
        for shown in values[:_MOST_ROWS]:
            value = shown.value
            label = join_present(indexed_name(name, value.group), shown.version)
            number = describe_number(value, audit.units.get(name))
            details = dim(describe_details(shown, with_method=False))
            rows.append([label, number, describe_interval(value), details])
        left_out = len(values) - _MOST_ROWS
        if left_out > 0:
            rows.append([name, "", "", and_more(left_out)])
    if rows:
        screen.heading("Estimates")
        screen.table(rows)


def _show_choices(screen: Screen, audit: AuditSummary) -> None:
    rows = choice_rows(audit)
    if rows:
        screen.heading("Choices")
    for name, winner, field in rows[:_MOST_ROWS]:
        screen.line(f"{name} chose ", bold(winner), indent=2)
        screen.line(dim(field), indent=6)
    if len(rows) > _MOST_ROWS:
        screen.line(and_more(len(rows) - _MOST_ROWS), indent=2)


def phase_rows(audit: AuditSummary) -> list[TableRow]:
    """Return a row of three columns for each phase, and one for the log of each running cell."""
    rows: list[TableRow] = []
    for name, phase in audit.phases.items():
        rows.append([mark(phase.state), f"{name} {phase.state}", dim(describe_delivery(phase))])
        for label, log in list(phase.logs.items())[:_MOST_ROWS]:
            rows.append(["", f"  {label}", dim(f"log: {log}")])
        left_out = len(phase.logs) - _MOST_ROWS
        if left_out > 0:
            rows.append(["", "", and_more(left_out, "more logs")])
    return rows


def show_phases(screen: Screen, audit: AuditSummary) -> None:
    """Show how far each phase has got, and the facts that phases recorded."""
    if audit.phases:
        screen.heading("Phases")
    screen.table(phase_rows(audit))
    facts: list[TableRow] = []
    for name, phase in audit.phases.items():
        for line in fact_lines(phase):
            facts.append([name, dim(line)])
    if facts:
        screen.heading("Recorded by phases")
        screen.table(facts)


def _show_reads(screen: Screen, audit: AuditSummary) -> None:
    rows: list[TableRow] = [[name, dim(line)] for name, line in read_rows(audit)]
    if rows:
        screen.heading("Read by cells")
        screen.table(rows)


def _show_related(screen: Screen, audit: AuditSummary) -> None:
    if not audit.related:
        return
    screen.heading("Other entries on the same code or data")
    for other in audit.related:
        shares = dim(f" (same {' and '.join(other.shares)})")
        screen.line(f"{other.entry}: {describe_verdicts_of(other.verdicts) or other.title}", shares, indent=2)
    left_out = audit.related_count - len(audit.related)
    if left_out:
        screen.line(dim(f"and {left_out:,} more: prereg audit --entry {audit.entry}"), indent=2)


def _show_diagnosis(screen: Screen, diagnosis: Diagnosis) -> None:
    screen.heading(f"Meter: {diagnosis.column} in {diagnosis.phase}")
    screen.table([[dim(row.heading), row.score, row.labels, row.text] for row in extreme_lines(diagnosis)])
    for label, text in meter_findings(diagnosis).items():
        screen.line(dim(f"{label}: "), text, indent=2)


def show_seals(screen: Screen, assurance: Assurance, indent: int = 0) -> None:
    """Show who signed the ledger, and what witnessed it."""
    for state, text in seal_lines(assurance):
        screen.line(mark(state), " ", dim(text) if state == "pending" else text, indent=indent)
