"""`prereg checkpoint` prints one line that stands for the whole ledger."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)


def run(options: Namespace, console: Console) -> None:
    checkpoint = prereg.Study(".", console).checkpoint()
    text = str(checkpoint)
    console.result({"checkpoint": text, **checkpoint._asdict()}, lambda screen: screen.line(text))
