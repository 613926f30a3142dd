"""`prereg sql` queries the ledger, and one plan's tables, with DuckDB."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_entry_option, add_json_option
from prereg.report.terminal.screen import Screen, bold

if TYPE_CHECKING:
    from prereg.api.queries import Rows
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_entry_option(parser, "the plan whose phases' tables are loaded too; not needed if there is only one")
    add_json_option(parser)
    parser.add_argument("query", metavar="QUERY", help="a query in DuckDB's SQL")
    parser.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


def run(options: Namespace, console: Console) -> None:
    rows = prereg.Study(".", console).sql(options.query, entry=options.entry)
    if options.csv:
        console.document(rows.to_csv())
    elif options.json:
        console.result(list(rows))
    else:
        console.result(None, lambda screen: _show(screen, rows))


def _show(screen: Screen, rows: Rows) -> None:
    header = [bold(name) for name in rows.columns]
    screen.table([header, *rows.texts()], indent=0)
