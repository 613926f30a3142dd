"""`prereg add entry` registers a plan or an amendment, and asks before it records a flagged change."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_filing_options, add_repeatable_option, read_filing
from prereg.cli.views.next_steps import NextStep, show_next_steps
from prereg.cli.views.previews import show_checked, show_pins, show_run_steps
from prereg.errors import UsageError
from prereg.report.terminal.screen import Screen, bold, dim
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.api.entries import Added
    from prereg.api.previews import Preview
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_filing_options(parser)
    parser.add_argument(
        "plan",
        nargs="?",
        metavar="PLAN",
        help="the plan's file; by default the only unregistered one in analyses/ or the root, or "
        "the amended entry's own",
    )
    parser.add_argument(
        "--amends",
        metavar="N",
        help="the entry that this changes; prereg first says what the change costs, what will run "
        "again, and what would cost less",
    )
    parser.add_argument(
        "--reason", default="", metavar="TEXT", help="why the plan changes, or why it follows an earlier try"
    )
    add_repeatable_option(parser, "--keep", "PHASE", "do not redo this phase's finished cells")
    parser.add_argument(
        "--proof", metavar="PHASE", help="a phase whose unchanged output shows swapped code to be equivalent"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be recorded, and stop")
    parser.add_argument(
        "-y",
        "--yes",
        action="store_true",
        help="do not ask, on a terminal, before recording a change that is or may be flagged",
    )


def run(options: Namespace, console: Console) -> None:
    from msgspec.structs import asdict

    study = prereg.Study(".", console)
    filing = read_filing(options)
    draft = study.preview_entry(
        options.plan, amends=options.amends, reason=options.reason, keep=options.keep, proof=options.proof
    )
    preview = draft.preview
    for warning in preview.warnings:
        console.warning(warning)
    if options.dry_run:
        console.result(preview, lambda screen: _show_dry_run(screen, preview))
        return
    if (preview.amends or preview.changes) and not console.as_json:
        console.result(None, lambda screen: _show_changes(screen, preview))
        console.say("")
    is_flagged = any(change.flagged for change in preview.changes)
    question = (
        "Record this, with its flag?" if is_flagged else "Record this? It is flagged unless it reproduces."
    )
    needs_consent = is_flagged or any(change.awaiting for change in preview.changes)
    if needs_consent and not options.yes and not console.confirm(question):
        raise UsageError("Nothing was recorded.")
    added = study.add_entry(draft, filing=filing)
    data = {**asdict(added), **asdict(preview), "flagged": is_flagged}
    console.result(data, lambda screen: _show_registered(screen, added, preview))


def _show_changes(screen: Screen, preview: Preview) -> None:
    from prereg.report.terminal.deviations import show_deviations

    heading = f"Changes to entry {preview.amends}" if preview.amends else "This plan is a further try"
    if preview.amends or preview.changes:
        screen.heading("What this costs")
        for line in preview.cost or ["Nothing: no flag, and every verdict keeps its standing."]:
            screen.line(line, indent=2)
    show_deviations(screen, preview.changes, heading)
    if preview.changed_files:
        screen.heading("Changed files, which count for the cells that read them")
        screen.line(listing(preview.changed_files, 20), indent=2)
    if preview.steps:
        screen.heading("The next run")
        show_run_steps(screen, preview.steps)
    if preview.alternatives:
        screen.heading("Cheaper ways")
    for alternative in preview.alternatives:
        screen.line(alternative.effect, indent=2)
        screen.line(bold(alternative.command), indent=4)


def _show_dry_run(screen: Screen, preview: Preview) -> None:
    _show_changes(screen, preview)
    if not preview.amends:
        screen.gap()
        show_checked(screen, preview)
    if preview.untracked:
        screen.heading("Not in git yet, and would be committed")
        screen.table([[path] for path in preview.untracked])
    screen.gap()
    screen.line("Nothing was recorded.")


def _show_registered(screen: Screen, added: Added, preview: Preview) -> None:
    what = f", amending {preview.amends}" if preview.amends else f": {preview.title}"
    screen.line("Registered ", bold(f"entry {added.entry}"), what, dim(f"  {added.hash[:12]}"))
    if not preview.amends:
        show_pins(screen, preview)
    if not preview.is_prose_alone:
        show_next_steps(screen, [NextStep(f"prereg run --entry {added.lineage}")])
