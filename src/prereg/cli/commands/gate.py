"""`prereg gate` tells a script, by its exit code, whether work behind a gate may go on."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_cell_option, add_entry_option, add_json_option, read_cell
from prereg.errors import Exit

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser)
    add_json_option(parser)
    parser.add_argument("gate", metavar="GATE", help="the gate's name; every gate above it is asked too")
    add_cell_option(parser)


def run(options: Namespace, console: Console) -> Exit:
    answer = prereg.Study(".", console).gate(options.gate, entry=options.entry, cell=read_cell(options))
    console.result(answer, answer.draw)
    return Exit.OK if answer.open else Exit.GATE
