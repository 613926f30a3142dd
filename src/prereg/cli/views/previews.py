"""What would happen: what registering a plan would pin, and what a run would do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, TableRow, dim
from prereg.words import join_present, listing, plural

if TYPE_CHECKING:
    from prereg.api.previews import Preview
    from prereg.runner.dry_run import DryRunStep

_MOST_PINS = 30
_STATE_OF_ACTION = {"run": "running", "reuse": "done", "wait": "waiting", "blocked": "blocked"}


def show_checked(screen: Screen, preview: Preview) -> None:
    """Show that a plan passed its checks, and what it would pin."""
    warnings = f", with {plural(len(preview.warnings), 'warning')}" if preview.warnings else ""
    screen.line(mark("passed"), f" {preview.path} can be registered{warnings}.")
    show_pins(screen, preview)


def show_pins(screen: Screen, preview: Preview) -> None:
    """Show the commits and the files that a plan pins."""
    if preview.is_prose_alone:
        screen.line("It is prose alone, with no plan in its front matter, so prereg will decide nothing.")
    if preview.revisions:
        rows: list[TableRow] = []
        for key, commit in preview.revisions.items():
            _kind, _, repository = key.partition("/")
            rows.append([repository, dim(commit)])
        screen.heading("Fixed at a commit")
        screen.table(rows)
    pins = list(preview.pins.items())
    if pins:
        screen.heading(f"Pinned: {plural(len(pins), 'file')}")
        screen.table([[path, dim(digest[:12])] for path, digest in pins[:_MOST_PINS]])
    if len(pins) > _MOST_PINS:
        screen.line(dim("and the rest, which --json lists"), indent=2)


def show_run_steps(screen: Screen, steps: list[DryRunStep]) -> None:
    """Show what a run would do with each phase, why, and at what cost."""
    rows: list[TableRow] = []
    for step in steps:
        cost = listing(f"{count:,} {unit}" for unit, count in step.cost.items())
        why = join_present(step.why, cost, separator="; up to ")
        has_matrix = bool(step.cells[0])
        cells = f"{plural(len(step.cells), 'cell')}: {listing(step.cells, 4)}" if has_matrix else ""
        rows.append([mark(_STATE_OF_ACTION[step.action]), step.phase, step.action, why, dim(cells)])
    screen.table(rows)
