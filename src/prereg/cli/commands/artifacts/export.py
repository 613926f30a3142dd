"""`prereg artifacts export` copies outputs into a folder."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_artifact_options, read_cell
from prereg.cli.views.artifacts import report_moved

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_artifact_options(parser)
    parser.add_argument("dir", metavar="DIR", help="the folder to copy them into")


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    selected = study.artifacts(options.entry, phases=options.phase, cell=read_cell(options))
    exported = study.export_artifacts(selected, options.dir)
    report_moved(console, "Exported", exported, selected)
