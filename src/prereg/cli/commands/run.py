"""`prereg run` runs what is left of a plan, as far as its gates allow."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import (
    add_cell_option,
    add_entry_option,
    add_executor_options,
    add_json_option,
    add_repeatable_option,
    add_sealing_options,
    read_cell,
    read_sealing,
)
from prereg.cli.views.next_steps import advise, show_next_steps
from prereg.cli.views.previews import show_run_steps
from prereg.errors import Exit
from prereg.report.terminal.screen import Screen
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.cli.console import Console
    from prereg.report.summary.structs import AuditSummary


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser)
    add_json_option(parser)
    add_repeatable_option(parser, "--phase", "P", "only this phase, without those that it requires")
    add_cell_option(parser)
    parser.add_argument("--smoke", action="store_true", help="try the phases out, apart from the real study")
    parser.add_argument("--dry-run", action="store_true", help="say what would run and why")
    parser.add_argument(
        "--as-registered", action="store_true", help="use the registered files in place of changed ones"
    )
    add_repeatable_option(parser, "--rerun", "P", "run a finished phase afresh; other scores are flagged")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why it is rerun")
    parser.add_argument(
        "--max-failures", type=int, metavar="N", help="start no more cells once so many have failed"
    )
    add_executor_options(parser)
    add_sealing_options(parser)


def run(options: Namespace, console: Console) -> Exit:
    from msgspec.structs import asdict

    study = prereg.Study(".", console)
    selection = {
        "phases": options.phase,
        "cell": read_cell(options),
        "rerun": options.rerun,
        "reason": options.reason,
        "smoke": options.smoke,
        "as_registered": options.as_registered,
    }
    if options.dry_run:
        steps = study.dry_run(options.entry, **selection)
        console.result(steps, lambda screen: show_run_steps(screen, steps))
        return Exit.OK
    outcome = study.run(
        options.entry,
        **selection,
        max_failures=options.max_failures,
        jobs=options.jobs,
        executor=options.executor,
        sealing=read_sealing(options),
    )
    console.say("" if outcome.attempts else "Nothing to run.")
    data = {**asdict(outcome.audit), "exit_code": outcome.exit_code, "ran": outcome.attempts}
    show = _show_smoke_run if options.smoke else _show_run
    console.result(data, lambda screen: show(screen, outcome.audit))
    return outcome.exit_code


def _show_run(screen: Screen, audit: AuditSummary) -> None:
    from prereg.report.terminal.audit import show_decisions, show_estimates, show_phases, show_title
    from prereg.report.terminal.deviations import show_deviations
    from prereg.report.wording.reads import revision_lines

    show_title(screen, audit)
    for line in revision_lines(audit):
        screen.line(line, indent=2)
    show_decisions(screen, audit)
    show_estimates(screen, audit)
    show_phases(screen, audit)
    flagged = [deviation for deviation in audit.deviations if deviation.flagged]
    show_deviations(screen, flagged, "Flagged deviations")
    show_next_steps(screen, advise(audit))


def _show_smoke_run(screen: Screen, audit: AuditSummary) -> None:
    from prereg.report.terminal.audit import show_background, show_title

    show_title(screen, audit)
    show_background(screen, audit)
    screen.gap()
    screen.line("A smoke run feeds no verdict, and opens no gate.")
    if audit.smoke and audit.smoke.fixed:
        screen.line(
            f"It ran on the real inputs, so these decisions are now fixed: {listing(audit.smoke.fixed)}. "
            "A change to their rules, thresholds or estimates would be flagged."
        )
