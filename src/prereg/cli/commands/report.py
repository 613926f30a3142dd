"""`prereg report` writes the report for reviewers, another document, or the figures."""

from __future__ import annotations

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import (
    add_anonymity_options,
    add_archive_argument,
    add_entry_option,
    add_json_option,
    add_trust_options,
    read_trust,
)
from prereg.report.formats import FIGURE_FORMATS, REPORT_FORMATS
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_archive_argument(parser)
    add_entry_option(parser, "only this plan")
    add_json_option(parser)
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="by default report.html; other formats are printed"
    )
    parser.add_argument(
        "--format",
        choices=REPORT_FORMATS,
        help="the document, by default from --out's ending; markdown, latex and csv list the deviations",
    )
    parser.add_argument("--figures", metavar="DIR", help="save each figure there")
    parser.add_argument(
        "--figure-format", action="append", choices=FIGURE_FORMATS, help="by default, all three"
    )
    parser.add_argument(
        "--diagnostics",
        action=BooleanOptionalAction,
        help="look at each meter; on by default for up to ten plans with small tables",
    )
    parser.add_argument(
        "--with-text", action="store_true", help="quote each meter's highest and lowest texts"
    )
    add_anonymity_options(parser, "name no author, host, account or commit, for blind review")
    add_trust_options(parser)


def run(options: Namespace, console: Console) -> None:
    report = prereg.Study(options.archive, console).report(
        options.entry,
        diagnostics=options.diagnostics,
        with_text=options.with_text,
        trust=read_trust(options),
        anonymous=options.anonymous,
        hide=options.hide,
        keep=options.keep,
    )
    wants_only_figures = options.figures and not options.out and not options.format
    files = []
    if _is_printed(options):
        console.document(report.render(options.format or "html"))
    elif not wants_only_figures:
        files.append(report.save(options.out, options.format))
    if options.figures:
        files += report.save_figures(options.figures, options.figure_format or FIGURE_FORMATS)
    if options.anonymous:
        console.say(f"Hid {listing(report.hidden, 30) or 'nothing'}. Read it before you send it.")
    if files:
        console.say(f"Wrote {listing(map(os.path.relpath, files), 4)}.")
        console.result({"files": [os.path.relpath(file) for file in files] if options.anonymous else files})


def _is_printed(options: Namespace) -> bool:
    """Say whether the document goes to standard output. Unless `--out` says so, only HTML goes to a file."""
    if options.out:
        return bool(options.out == "-")
    return options.format not in (None, "html")
