"""`prereg add deviation` reports a deviation that prereg cannot see."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_entry_option, add_filing_options, add_reason_option, read_filing
from prereg.cli.views.entries import report_added

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser)
    add_filing_options(parser)
    add_reason_option(parser)
    parser.add_argument("--minor", action="store_true", help="it cannot change a verdict, so do not flag it")
    parser.add_argument(
        "--shortfall", metavar="PHASE", help="attach the reason to this phase's shortfall instead"
    )


def run(options: Namespace, console: Console) -> None:
    added = prereg.Study(".", console).add_deviation(
        entry=options.entry,
        reason=options.reason,
        minor=options.minor,
        shortfall=options.shortfall,
        filing=read_filing(options),
    )
    report_added(console, added)
