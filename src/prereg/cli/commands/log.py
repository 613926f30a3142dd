"""`prereg log` lists the entries, a line each."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option
from prereg.cli.views.audits import NO_PLANS
from prereg.cli.views.entries import lineage_if_other
from prereg.report.terminal.screen import Screen, TableRow, bold, dim

if TYPE_CHECKING:
    from prereg.api.history import JsonFields
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)


def run(options: Namespace, console: Console) -> None:
    entries = prereg.Study(".", console).log()
    console.result(entries, lambda screen: _show(screen, entries))


def _show(screen: Screen, entries: list[JsonFields]) -> None:
    from prereg.report.wording.entries import describe_time

    if not entries:
        screen.line(NO_PLANS)
    rows: list[TableRow] = []
    for entry in entries:
        lineage = lineage_if_other(entry)
        kind = f"{entry['kind']} of {lineage}" if lineage else entry["kind"]
        time = dim(describe_time(entry["time"]))
        one_line = " ".join(entry["text"].split())
        rows.append([bold(entry["entry"]), time, kind, entry["standing"] or "", one_line])
    screen.table(rows, indent=0)
