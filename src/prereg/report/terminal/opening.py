"""A plan's opening for the terminal. The terminal wraps its lines."""

from prereg.report.summary.structs import AuditSummary
from prereg.report.terminal.marks import toned
from prereg.report.terminal.screen import Screen
from prereg.report.wording.opening import NOTES_HEADING, build_opening


def show_opening(screen: Screen, audit: AuditSummary) -> None:
    """Show what a plan found and how far to trust it, a sentence to a line."""
    opening = build_opening(audit)
    screen.gap()
    for sentence in opening.headline:
        screen.line(sentence.text)
    for finding in opening.findings:
        screen.heading(finding.title)
        screen.line(toned(finding.verdict.text, finding.verdict.tone), indent=2)
        for sentence in finding.grounds:
            screen.line(sentence.text, indent=2)
        for sentence in finding.cautions:
            screen.line(toned("•", sentence.tone), " ", sentence.text, indent=2)
        for sentence in finding.now:
            screen.line(sentence.text, indent=2)
    if opening.notes:
        screen.heading(NOTES_HEADING)
    for sentence in opening.notes:
        screen.line(toned("•", sentence.tone), " ", sentence.text, indent=2)
