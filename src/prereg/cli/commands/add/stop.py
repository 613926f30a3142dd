"""`prereg add stop` ends a plan for good."""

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


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    added = study.add_stop(entry=options.entry, reason=options.reason, filing=read_filing(options))
    report_added(console, added)
