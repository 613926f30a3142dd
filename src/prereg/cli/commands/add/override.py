"""`prereg add override` lets work go past a gate that did not pass."""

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
    parser.add_argument("--gate", required=True)
    add_cell_option(parser)
    add_reason_option(parser)


def run(options: Namespace, console: Console) -> None:
    cell = read_cell(options)
    added = prereg.Study(".", console).add_override(
        entry=options.entry, gate=options.gate, reason=options.reason, cell=cell, filing=read_filing(options)
    )
    remark = (
        "The gate keeps its verdict, and what it lets through is flagged. "
        f"Go on with: prereg run --entry {added.lineage}"
    )
    report_added(console, added, remark)
