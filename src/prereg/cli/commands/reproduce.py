"""`prereg reproduce` runs finished cells again, apart from the results, and records how far they agree."""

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
from prereg.errors import Exit
from prereg.report.terminal.screen import Screen

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser)
    add_json_option(parser)
    add_repeatable_option(parser, "--phase", "P", "only this phase")
    add_cell_option(parser)
    add_executor_options(parser)
    add_sealing_options(parser)


def run(options: Namespace, console: Console) -> Exit:
    reproduced = prereg.Study(".", console).reproduce(
        options.entry,
        phases=options.phase,
        cell=read_cell(options),
        jobs=options.jobs,
        executor=options.executor,
        sealing=read_sealing(options),
    )
    console.say("")
    console.result(reproduced, lambda screen: _show(screen, reproduced))
    return reproduced.exit_code


def _show(screen: Screen, reproduced: prereg.Reproduced) -> None:
    from prereg.report.wording.reproductions import describe_reproduction

    screen.line(describe_reproduction(reproduced.reproduction))
    screen.line(f"This is on record beside entry {reproduced.entry}, and changes none of its verdicts.")
