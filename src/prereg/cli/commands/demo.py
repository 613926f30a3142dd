"""`prereg demo` makes a finished study to explore."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option
from prereg.cli.views.audits import show_audits
from prereg.cli.views.next_steps import NextStep, enter_folder, show_next_steps
from prereg.report.terminal.screen import Screen

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.report.summary.structs import AuditSummary

_THINGS_TO_TRY = [
    NextStep("prereg log", "the entries"),
    NextStep("prereg diff 2 4", "what the amendment changed"),
    NextStep("prereg report", "a page for reviewers"),
    NextStep("prereg verify --recompute", "check it all"),
]


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument("dir", metavar="DIR", help="the folder to make it in")


def run(options: Namespace, console: Console) -> None:
    study = prereg.demo(options.dir, console)
    audits = study.audits()
    console.result(audits, lambda screen: _show(screen, audits, str(study.root)))


def _show(screen: Screen, audits: Sequence[AuditSummary], root: str) -> None:
    show_audits(screen, audits)
    show_next_steps(screen, enter_folder(root) + _THINGS_TO_TRY)
