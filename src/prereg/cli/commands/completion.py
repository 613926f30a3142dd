"""`prereg completion` prints the script that makes a shell ask prereg for completions."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="the shell; for fish, pipe the output to source"
    )


def run(options: Namespace, console: Console) -> None:
    from argcomplete.shell_integration import shellcode

    console.document(shellcode(["prereg"], shell=options.shell) + "\n")
