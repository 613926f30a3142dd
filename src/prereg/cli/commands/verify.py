"""`prereg verify` checks the ledger, its git history and its artifacts."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_archive_argument, add_json_option, add_trust_options, read_trust
from prereg.errors import Exit
from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, dim
from prereg.words import plural

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.verify.assurance import Verification


def add_options(parser: ArgumentParser) -> None:
    add_archive_argument(parser)
    add_json_option(parser)
    parser.add_argument(
        "--recompute", action="store_true", help="also derive every estimate and verdict again"
    )
    parser.add_argument(
        "--run-code", action="store_true", help="let --recompute run the study's custom statistics"
    )
    add_trust_options(parser)


def run(options: Namespace, console: Console) -> Exit:
    verification = prereg.Study(options.archive, console).verify(
        recompute=options.recompute, run_code=options.run_code, trust=read_trust(options)
    )
    console.result(verification, lambda screen: _show(screen, verification))
    return Exit.OK if verification.ok else Exit.INTEGRITY


def _show(screen: Screen, verification: Verification) -> None:
    from prereg.report.terminal.audit import show_seals

    if verification.consistent:
        counts = f"{plural(verification.records, 'record')} and {plural(verification.artifacts, 'artifact')}"
        against = "their hashes and git history" if verification.history else "their hashes"
        screen.line(mark("passed"), f" Consistent: {counts} match {against}.")
    if verification.ok:
        show_seals(screen, verification)
        _show_recomputed(screen, verification.recomputed)
    else:
        problems = plural(len(verification.problems), "problem")
        screen.line(mark("failed"), f" Not what was recorded: {problems}.")
        for problem in verification.problems:
            screen.line(problem, indent=2)
    for skipped in verification.not_recomputed:
        screen.line(mark("waiting"), f" Not recomputed: {skipped}.")
    for note in verification.notes:
        screen.line(dim(f"· {note}"))


def _show_recomputed(screen: Screen, counts: dict[str, int] | None) -> None:
    if counts is None:
        return
    if not any(counts.values()):
        screen.line(mark("waiting"), " No estimate or verdict was derived again.")
        return
    what = f"{plural(counts['estimates'], 'estimate')} and {plural(counts['verdicts'], 'verdict')}"
    if "choices" in counts:
        what = f"{plural(counts['choices'], 'choice')}, {what}"
    screen.line(mark("passed"), f" {what} were derived again from the stored tables, and agree.")
