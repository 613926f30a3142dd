"""`prereg add void` withdraws finished results."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import (
    add_cell_option,
    add_entry_option,
    add_filing_options,
    add_reason_option,
    read_cell,
    read_filing,
)
from prereg.cli.views.entries import report_added

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser)
    add_filing_options(parser)
    parser.add_argument("--phase", required=True, metavar="P", help="the phase whose results are withdrawn")
    add_cell_option(parser)
    add_reason_option(parser)


def run(options: Namespace, console: Console) -> None:
    added = prereg.Study(".", console).add_void(
        entry=options.entry,
        phase=options.phase,
        reason=options.reason,
        cell=read_cell(options),
        filing=read_filing(options),
    )
    remark = f"See the verdicts without those cells with: prereg audit --entry {added.lineage}"
    report_added(console, added, remark)
