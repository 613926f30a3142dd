"""`prereg check` runs the pre-launch checks on a plan, and records nothing."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option
from prereg.cli.views.previews import show_checked

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument(
        "plan", nargs="?", metavar="PLAN", help="the plan's file; it can be left out if there is only one"
    )


def run(options: Namespace, console: Console) -> None:
    from msgspec.structs import asdict

    preview = prereg.Study(".", console).check(options.plan)
    for warning in preview.warnings:
        console.warning(warning)
    console.result({"ok": True, **asdict(preview)}, lambda screen: show_checked(screen, preview))
