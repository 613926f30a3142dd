"""`prereg add note` adds a note."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_entry_option, add_filing_options, read_filing
from prereg.cli.views.entries import report_added

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser, "the entry that it is about")
    add_filing_options(parser)
    parser.add_argument("text", metavar="TEXT", help="the note")


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    added = study.add_note(options.text, entry=options.entry, filing=read_filing(options))
    report_added(console, added)
