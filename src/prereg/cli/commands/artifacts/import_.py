"""`prereg artifacts import` takes absent outputs from an export, or from another copy of the study."""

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
    parser.add_argument("dir", metavar="DIR", help="an export, or another copy of the study")


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    selected = study.artifacts(options.entry, phases=options.phase, cell=read_cell(options))
    imported = study.import_artifacts(selected, options.dir)
    report_moved(console, "Imported", imported, selected)
