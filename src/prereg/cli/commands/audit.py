"""`prereg audit` shows verdicts, gate outcomes and deviations."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import (
    add_archive_argument,
    add_entry_option,
    add_json_option,
    add_trust_options,
    read_trust,
)
from prereg.cli.views.audits import show_audits
from prereg.errors import Exit

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_archive_argument(parser)
    add_entry_option(parser, "only this plan")
    add_json_option(parser)
    parser.add_argument("--strict", action="store_true", help="exit 5 if there is a flagged deviation")
    parser.add_argument(
        "--diagnostics",
        action=BooleanOptionalAction,
        help="look at each meter; on by default for one plan with small tables",
    )
    add_trust_options(parser)


def run(options: Namespace, console: Console) -> Exit:
    trust = read_trust(options)
    study = prereg.Study(options.archive, console)
    if options.entry:
        audits = [study.audit(options.entry, diagnostics=options.diagnostics, trust=trust)]
    else:
        audits = study.audits(diagnostics=options.diagnostics, trust=trust)
    console.result(audits[0] if options.entry else audits, lambda screen: show_audits(screen, audits))
    if options.strict and any(audit.is_flagged for audit in audits):
        return Exit.FLAGGED
    return Exit.OK
