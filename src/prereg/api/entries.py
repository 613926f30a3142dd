"""Appending one entry, with all that follows from it: seals, the page, the commit and the database."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from prereg.api.commits import commit_records, open_page
from prereg.errors import UsageError
from prereg.registry.format.records import Body, Note, PlanEntry
from prereg.workspace.entries.publication import with_attachments
from prereg.workspace.entries.seals import UNSEALED, Sealing, add_seals, records_to_seal, resolve_sealing
from prereg.workspace.location import PathLike
from prereg.workspace.workspace import Workspace


class Added(Struct, kw_only=True):
    """An entry that is in the ledger."""

    entry: str
    kind: str
    hash: str
    lineage: str | None = None
    """The name of the lineage that the entry belongs to. A note has none."""


class Filing(Struct, frozen=True):
    """The options that every kind of entry takes."""

    series: str = ""
    """The letters before the entry's number, such as the G of G1."""
    attach: Sequence[PathLike] = ()
    sealing: Sealing = UNSEALED

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]{0,16}", self.series):
            raise UsageError(f"A series is named by up to 16 letters, such as G, and {self.series!r} is not.")
        for path in self.attach:
            if not os.path.isfile(path):
                raise UsageError(f"There is no file {os.fspath(path)} to attach.")


DEFAULT_FILING = Filing()


def append_entry(
    workspace: Workspace, body: Body, filing: Filing, summary: str, files: Sequence[str] = ()
) -> Added:
    """Give an entry the next number, append it, and commit it with `files`.

    The `summary` goes into the commit's message.
    """
    sealing = resolve_sealing(workspace, filing.sealing)
    stands_alone = _stands_alone(body)
    with workspace.ledger.lock():
        number = workspace.ledger.next_number(filing.series)
        record = workspace.append(with_attachments(workspace, body, filing.attach), entry=number, files=files)
        if stands_alone:
            with suppress(OSError):  # Committing writes the page again, and says what is wrong.
                open_page(workspace).extend(record)
        try:
            add_seals(workspace, record, sealing)
        finally:
            commit_records(workspace, f"entry {number}, {summary}")
        lineage = None if stands_alone else workspace.replay().lineage_of(record.hash)
        if lineage:
            # Its verdicts may have changed. A database that stays stale is rebuilt when it is next read.
            with suppress(OSError):
                workspace.rebuild_database()

    added = Added(entry=number, kind=record.kind, hash=record.hash)
    if lineage:
        added.lineage = workspace.replay().lineage_name(lineage)
    elif isinstance(body, PlanEntry) and not body.amends:
        added.lineage = number
    return added


def _stands_alone(body: Body) -> bool:
    """Tell whether an entry depends on no earlier one, so that adding it needs no replay of a long ledger."""
    if isinstance(body, PlanEntry):
        return not body.amends and not body.plan.adoptions
    return isinstance(body, Note)


def seal(workspace: Workspace, names: Sequence[str], sealing: Sealing) -> list[str]:
    """Seal entries and run files that are already in the ledger, and return their paths."""
    sealing = resolve_sealing(workspace, sealing)
    replay = workspace.replay()
    if not sealing.key and not sealing.timestamp:
        raise UsageError("Say how: --sign, --key FILE or --timestamp URL.")
    records = records_to_seal(workspace, replay, names)
    try:
        for record in records:
            add_seals(workspace, record, sealing)
    finally:
        commit_records(workspace, "seal")
    return [record.path for record in records]
