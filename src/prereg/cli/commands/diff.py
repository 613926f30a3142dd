"""`prereg diff` shows what differs between two plan entries, and what that did to the verdicts."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option
from prereg.report.terminal.screen import Screen, Styled, bold

if TYPE_CHECKING:
    from prereg.api.history import Diff
    from prereg.cli.console import Console

_STYLE_OF_DIFF_LINE = {"+": "green", "-": "red"}


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument("before", metavar="N", help="the earlier entry")
    parser.add_argument(
        "after", nargs="?", metavar="M", help="the later entry; by default, the latest amendment of N"
    )


def run(options: Namespace, console: Console) -> None:
    diff = prereg.Study(".", console).diff(options.before, options.after)
    console.result(diff, lambda screen: _show(screen, diff))


def _show(screen: Screen, diff: Diff) -> None:
    from prereg.report.terminal.audit import show_decisions, show_title
    from prereg.report.terminal.deviations import show_deviations

    screen.line(bold(f"Entry {diff.before} → entry {diff.after}"), "" if diff.changes else ": no differences")
    for change in diff.changes:
        screen.line(change.text, indent=2)
        for line in change.lines or ():
            screen.line(Styled(line, _STYLE_OF_DIFF_LINE.get(line[:1], "dim")), indent=6)
    show_deviations(screen, diff.deviations, "Recorded as")
    for audit in diff.audits:
        show_title(screen, audit)
        show_decisions(screen, audit)
