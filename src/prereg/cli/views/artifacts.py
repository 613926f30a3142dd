"""What is said after artifacts were exported or imported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.words import plural

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.workspace.transfer import Artifact


def report_moved(console: Console, verb: str, moved: list[Artifact], selected: list[Artifact]) -> None:
    """Print how many artifacts were moved, and how many of those selected are not on this machine."""
    absent = [artifact for artifact in selected if not artifact.here]
    text = f"{verb} {plural(len(moved), 'artifact')}."
    if absent:
        text += f" Absent from this machine: {len(absent):,}."
    console.result({"moved": moved, "absent": absent}, lambda screen: screen.line(text))
