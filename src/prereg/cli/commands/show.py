"""`prereg show` shows one entry in full, with its attempts and their logs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import prereg
from prereg.cli.options import add_json_option
from prereg.cli.views.entries import lineage_if_other
from prereg.report.terminal.screen import Screen, TableRow, bold, dim

if TYPE_CHECKING:
    from prereg.api.history import EntryDetails, JsonFields
    from prereg.cli.console import Console


def add_options(parser: ArgumentParser) -> None:
    add_json_option(parser)
    parser.add_argument("entry", metavar="N", help="the entry's number")


def run(options: Namespace, console: Console) -> None:
    from msgspec.structs import asdict

    details = prereg.Study(".", console).show(options.entry)
    fields = asdict(details)
    entry_fields = fields.pop("entry")
    console.result({**entry_fields, **fields}, lambda screen: _show(screen, details))


def _show(screen: Screen, details: EntryDetails) -> None:
    from prereg.report.terminal.deviations import show_deviations
    from prereg.report.wording.entries import describe_time

    entry = details.entry
    lineage = lineage_if_other(entry)
    screen.line(bold(f"Entry {entry['entry']}: {entry['kind']}"), f" of entry {lineage}" if lineage else "")
    screen.line(dim(f"{describe_time(entry['time'])}, {entry['author']}"))
    screen.line(dim(f"{details.path}  {entry['hash']}"))
    screen.gap()
    screen.line(entry["text"])
    show_deviations(screen, details.changes, "Recorded as")
    if details.plan_text is not None:
        screen.heading(details.body["path"])
        for line in details.plan_text.splitlines():
            screen.line(line, indent=2)
    _show_files(screen, "Attached", details.body.get("attachments"))
    _show_files(screen, "Pinned", details.pins)
    if details.attempts:
        screen.heading("Attempts")
        screen.table([_attempt_row(attempt) for attempt in details.attempts])
    _show_reads(screen, details)


def _show_reads(screen: Screen, details: EntryDetails) -> None:
    from msgspec import convert

    from prereg.audit.wording import describe_revision
    from prereg.registry.format.reads import Reads
    from prereg.report.wording.reads import describe_reads

    observed = [attempt for attempt in details.attempts if attempt["reads"]]
    if observed:
        screen.heading("Read by each attempt")
    for attempt in observed:
        screen.line(f"{attempt['phase']} {attempt['cell']}".strip(), dim(f"  {attempt['status']}"), indent=2)
        screen.line(describe_reads(convert(attempt["reads"], Reads)), indent=4)
    if details.revisions:
        screen.heading("Revised")
    for name, revisions in details.revisions.items():
        for revision in revisions:
            screen.line(f"{name}: {describe_revision(revision)}", indent=2)


def _show_files(screen: Screen, heading: str, digests: dict[str, str] | None) -> None:
    if digests:
        screen.heading(heading)
        screen.table([[path, dim(digest)] for path, digest in digests.items()])


def _attempt_row(attempt: JsonFields) -> TableRow:
    from prereg.report.wording.entries import describe_time

    return [
        attempt["phase"],
        attempt["cell"],
        attempt["status"],
        f"entry {attempt['version']}",
        dim(describe_time(attempt["started"])),
        attempt["log"] or "",
        attempt["folder"] or "",
    ]
