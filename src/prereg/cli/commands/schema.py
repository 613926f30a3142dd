"""`prereg schema` prints the JSON Schema of plans."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    """This command has no options."""


def run(options: Namespace, console: Console) -> None:
    import msgspec

    schema = msgspec.json.encode(prereg.plan_schema())
    console.document(msgspec.json.format(schema).decode() + "\n")
