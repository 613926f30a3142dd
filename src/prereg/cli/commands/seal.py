"""`prereg seal` signs or timestamps what is already recorded."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option, add_sealing_options, read_sealing
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument(
        "entries", nargs="*", metavar="N", help="entries or run files; by default, your latest"
    )
    add_sealing_options(parser)


def run(options: Namespace, console: Console) -> None:
    sealed = prereg.Study(".", console).seal(options.entries, read_sealing(options))
    console.result({"sealed": sealed}, lambda screen: screen.line(f"Sealed {listing(sealed)}."))
