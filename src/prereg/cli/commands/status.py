"""`prereg status` shows where each plan stands, and what to do next with the last one."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_entry_option, add_json_option
from prereg.cli.views.audits import NO_PLANS
from prereg.cli.views.next_steps import advise, show_next_steps
from prereg.report.terminal.marks import FLAG, mark
from prereg.report.terminal.screen import Screen, TableRow
from prereg.words import plural

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.report.summary.structs import AuditSummary, Decision


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser, "only this plan")
    add_json_option(parser)


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    audits = [study.audit(options.entry)] if options.entry else study.audits()
    console.result(audits[0] if options.entry else audits, lambda screen: _show(screen, audits))


def _show(screen: Screen, audits: Sequence[AuditSummary]) -> None:
    from prereg.report.terminal.audit import phase_rows, show_title

    if not audits:
        screen.line(NO_PLANS)
        return
    for audit in audits:
        rows = phase_rows(audit)
        for name, decision in (*audit.gates.items(), *audit.hypotheses.items()):
            rows += _decision_rows(audit, name, decision)
        flags = sum(deviation.flagged for deviation in audit.deviations)
        if flags:
            rows.append([FLAG, plural(flags, "flagged deviation"), ""])
        show_title(screen, audit)
        screen.table(rows)
    show_next_steps(screen, advise(audits[-1]))


def _decision_rows(audit: AuditSummary, name: str, decision: Decision) -> list[TableRow]:
    from prereg.report.wording.cautions import brief_cautions
    from prereg.report.wording.outcomes import has_turned, turn_of
    from prereg.report.wording.standings import describe_standing
    from prereg.report.wording.verdicts import describe_verdicts

    registered, current = describe_verdicts(decision)
    differs = registered != current or has_turned(turn_of(decision))
    verdict = f"as registered: {registered}" if differs else registered
    notes = [note.text for note in brief_cautions(audit, name, decision)]
    if differs:
        notes.insert(0, f"current: {current}")
    first: TableRow = [mark(decision.registered), f"{name} {verdict}", describe_standing(decision)]
    return [first, *(["", "", note] for note in notes)]
