"""`prereg add override` lets work go past a gate that did not pass, or take a look beyond a budget."""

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
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--gate", help="the gate to go past")
    subject.add_argument("--held-out", metavar="SET", help="the set at which to take one more look")
    add_cell_option(parser)
    add_reason_option(parser)


def run(options: Namespace, console: Console) -> None:
    cell = read_cell(options)
    added = prereg.Study(".", console).add_override(
        entry=options.entry,
        gate=options.gate,
        held_out=options.held_out,
        reason=options.reason,
        cell=cell,
        filing=read_filing(options),
    )
    cost = "The gate keeps its verdict, and what it lets through is flagged."
    if options.held_out:
        cost = "The look is flagged, unless it gives the same rows as the last one."
    report_added(console, added, f"{cost} Go on with: prereg run --entry {added.lineage}")
