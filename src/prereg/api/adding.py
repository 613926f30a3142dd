"""Appending one entry, with all that follows from it: attachments, the page, the commit and the database."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from prereg.api.given import PathLike
from prereg.api.sealing import UNSEALED, Sealing, add_seals
from prereg.errors import UsageError
from prereg.registry.format.records import Body, Note, PlanEntry

if TYPE_CHECKING:
    from prereg.api.study import Study


class Added(Struct, kw_only=True):
    entry: str
    kind: str
    hash: str
    lineage: str | None = None


class Filing(Struct, frozen=True):
    """What any entry may be given."""

    series: str = ""
    attach: Sequence[PathLike] = ()
    sealing: Sealing = UNSEALED

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]{0,16}", self.series):
            raise UsageError(f"A series is named by up to 16 letters, such as G, and {self.series!r} is not.")
        for path in self.attach:
            if not os.path.isfile(path):
                raise UsageError(f"There is no file {os.fspath(path)} to attach.")


PLAIN = Filing()


def required(text: str, complaint: str) -> str:
    if not text.strip():
        raise UsageError(complaint)
    return text.strip()


def add(study: Study, body: Body, filing: Filing, summary: str, files: Sequence[str] = ()) -> Added:
    workspace, sealing = study.workspace, filing.sealing.settled(study)
    with workspace.ledger.lock():
        number = workspace.ledger.next_number(filing.series)
        record = workspace.append(_attached(study, body, filing.attach), entry=number, files=files)
        is_new_plan = isinstance(body, PlanEntry) and not body.amends
        stands_alone = isinstance(body, Note) or (
            isinstance(body, PlanEntry) and not (body.amends or body.plan.adoptions)
        )
        if stands_alone:
            with suppress(OSError):  # saving tries again, and says what is wrong
                study.page.extend(record)
        try:
            add_seals(study, record, sealing)
        finally:
            study.save(f"entry {number}, {summary}")
        lineage = None if stands_alone else workspace.replay().lineage_of(record.hash)
        if lineage:  # verdicts may have changed
            with suppress(OSError):  # the entry stands, and a stale database is rebuilt when it is read
                workspace.rebuild_database()
    name = workspace.replay().lineage_name(lineage) if lineage else number if is_new_plan else None
    return Added(entry=number, kind=record.kind, hash=record.hash, lineage=name)


def _attached(study: Study, body: Body, paths: Sequence[PathLike]) -> Body:
    """Each is hashed and kept. It goes into git unless it is large, ignored or holds a secret."""
    store, shared = study.workspace.store, []
    attachments: dict[str, str] = {}
    for file in (Path(path).resolve() for path in paths):
        is_inside = file.is_relative_to(study.root)
        name = str(file.relative_to(study.root)) if is_inside else file.name
        if attachments.setdefault(name, digest := store.keep(file)) != digest:
            raise UsageError(f"Two attachments are called {name}. Rename one.")
        if not (is_inside and study.workspace.ledger.git.ignored([name])):
            shared.append(digest)
    return replace(body, attachments=attachments, shared=sorted({*body.shared, *shared}))
