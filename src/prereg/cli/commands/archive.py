"""`prereg archive` writes one file with the ledger and its tables."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_anonymity_options, add_json_option
from prereg.words import listing, plural

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the zip file to write")
    add_json_option(parser)
    add_anonymity_options(parser, "archive a copy that names no author, and has hashes of its own")


def run(options: Namespace, console: Console) -> None:
    archived = prereg.Study(".", console).archive(
        options.file, anonymous=options.anonymous, hide=options.hide, keep=options.keep
    )
    contents = f"{plural(archived.records, 'record')} and {plural(archived.artifacts, 'artifact')}"
    console.say(f"Wrote {os.path.relpath(archived.file)}, with {contents}.")
    for name, reason in archived.left_out.items():
        console.say(f"Left out {name}: {reason}.")
    if archived.absent_tables:
        console.warning(
            f"It lacks the tables of {listing(archived.absent_tables)}, so those cannot be recomputed."
        )
    if options.anonymous:
        console.say(f"Hid {listing(archived.hidden, 30)}. Read its PREREG.md before you send it.")
    console.result(archived, lambda screen: screen.line(archived.checkpoint))
