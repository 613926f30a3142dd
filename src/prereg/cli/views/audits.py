"""Whole audits, followed by what is known of their ledger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, dim

if TYPE_CHECKING:
    from prereg.report.summary.structs import AuditSummary

NO_PLANS = "No plan is registered yet. Register one with: prereg add entry"


def show_audits(screen: Screen, audits: Sequence[AuditSummary]) -> None:
    """Show each audit in full, and then who signed and witnessed the ledger."""
    from prereg.report.terminal.audit import show_audit, show_seals

    if not audits:
        screen.line(NO_PLANS)
        return
    for audit in audits:
        show_audit(screen, audit)
    assurance = audits[0].ledger
    if assurance:
        screen.heading("Ledger")
        screen.line(mark("passed"), " Consistent: its records match their hashes.", indent=2)
        show_seals(screen, assurance, indent=2)
        for note in assurance.notes:
            screen.line(dim(f"· {note}"), indent=2)
