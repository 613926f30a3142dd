"""`prereg artifacts list` shows which outputs are on this machine, and their sizes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_artifact_options, read_cell
from prereg.report.terminal.screen import Screen, TableRow, dim

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.workspace.transfer import Artifact

_NOUN_OF_KIND = {"outputs": "folder", "files": "table"}


def add_options(parser: ArgumentParser) -> None:
    add_artifact_options(parser)


def run(options: Namespace, console: Console) -> None:
    study = prereg.Study(".", console)
    artifacts = study.artifacts(options.entry, phases=options.phase, cell=read_cell(options))
    console.result(artifacts, lambda screen: _show(screen, artifacts))


def _show(screen: Screen, artifacts: list[Artifact]) -> None:
    if not artifacts:
        screen.line("There are none.")
    screen.table([_row(artifact) for artifact in artifacts], indent=0)


def _row(artifact: Artifact) -> TableRow:
    megabytes = (artifact.size or 0) / 1e6
    return [
        f"entry {artifact.entry}",
        artifact.phase,
        artifact.cell,
        _NOUN_OF_KIND[artifact.kind],
        dim(artifact.name[:12]),
        f"{megabytes:,.1f} MB" if artifact.here else "absent",
    ]
