"""A study's ledger, artifacts and database, opened together and kept in step."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables.table import Table, stacked_tables
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.rows import database_rows
from prereg.errors import IntegrityError, PhaseError
from prereg.ledger.disk import can_write, is_locked
from prereg.ledger.ledger import Ledger
from prereg.ledger.record import Record
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import KINDS, Body, Result
from prereg.workspace.database import Database
from prereg.workspace.secret_check import SecretCheck
from prereg.workspace.signals import uninterrupted
from prereg.workspace.watcher import Watcher

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SLURM_JOB_FILE = "slurm"
"""The file in an attempt's folder that names its Slurm job."""


class AbsentArtifactError(PhaseError):
    """An artifact that was never meant for git is not on this machine."""


class Workspace:
    def __init__(self, root: Path, watcher: Watcher | None = None) -> None:
        self.root = root
        self.watcher = watcher or Watcher()
        self.secret_check = SecretCheck(self)
        self.ledger = Ledger(root)
        self.store = Store(root)
        self._records: list[Record] | None = None
        self._replay = Replay()
        self._stories: dict[str, LineageAudit] = {}

    @cached_property
    def database(self) -> Database:
        self.store.within(self.root / "registry" / "prereg.duckdb")
        return Database(self.root, self.ledger.local)

    @cached_property
    def engine(self) -> DuckDBPyConnection:
        if can_write(self.root / "artifacts" / "local"):
            return connect(spill=str(self.store.local / "spill"))
        from tempfile import gettempdir

        # DuckDB makes the folder only if it needs it, and removes it again.
        return connect(spill=os.path.join(gettempdir(), f"prereg-spill-{os.urandom(8).hex()}"))

    def replay(self) -> Replay:
        """The same object, brought up to date, until another process appends."""
        records = self.ledger.records()
        if records is not self._records:
            self._records, self._replay, self._stories = records, Replay(), {}
        if len(records) > self._replay.count:
            self._replay.extend(records[self._replay.count :])
            self._stories = {}
        return self._replay

    def lineage_audit(self, lineage: str) -> LineageAudit:
        return self.lineage_audits([lineage])[lineage]

    def lineage_audits(self, lineages: Iterable[str] | None = None) -> dict[str, LineageAudit]:
        replay = self.replay()
        wanted = list(replay.lineages if lineages is None else lineages)
        for lineage in wanted:
            if lineage not in self._stories:
                self._stories[lineage] = LineageAudit(
                    replay, replay.by_id(lineage), self._is_running, self._is_here
                )
        return {lineage: self._stories[lineage] for lineage in wanted}

    def append(self, body: Body, *, entry: str | None = None, files: Iterable[str] = ()) -> Record:
        """Add a record. `files` and the artifacts in `body.shared` go into git with it, if they may."""
        with self.ledger.lock(), uninterrupted():
            body, attachments = self.secret_check.admit(body, files)
            return self.ledger.append(KINDS[type(body)], body, entry=entry, attachments=attachments)

    def shared_files(self) -> list[str]:
        """Return the paths of the shared artifacts that the records name, and that are as recorded."""
        names = sorted(self.replay().shared)
        return [self.store.shared_path(name) for name in names if self.store.is_shared(name)]

    def cell_lock(self, lineage: str, phase: str, label: str) -> Path:
        """Held for as long as a process works on the cell."""
        return self.ledger.local / "cells" / key_of(lineage, phase, label)

    def _is_running(self, item: Attempt) -> bool:
        lineage = self._replay.lineage_of(item.version.record.hash)
        if lineage is None or self.ledger.repository is None:
            return False
        if (self.store.attempt(item.record.hash) / SLURM_JOB_FILE).exists():
            return True
        return is_locked(self.cell_lock(lineage.id, item.body.phase, item.label))

    def _is_here(self, result: Result, table_is_enough: bool) -> bool:
        """Hashes are checked when it is used."""
        if not table_is_enough:
            return self.store.output(result.output or "").is_dir()
        name = result.table.file if result.table else None
        return not name or name in self._replay.shared or self.store.place_of("files", name).exists()

    def is_side_effect(self, file: Path) -> bool:
        """Whether a file was last written while some attempt ran, as a script's own cache is."""
        written = file.stat().st_mtime
        # File times are coarser than the clock, and lag it.
        begun = (item for item in self.replay().attempts.values() if _seconds(item.record) - 0.01 <= written)
        return any(item.ending is None or written <= _seconds(item.ending) for item in begun)

    def table_expression(self, phase: str, tables: Iterable[Table]) -> str:
        """A table expression for some of a phase's tables, each checked against its hash."""
        tables, paths = list(tables), []
        for table in tables:
            if (path := self.store.find(table.file)) is None:
                if table.file in self._replay.shared:
                    shared = self.store.shared_path(table.file)
                    raise IntegrityError(f"{shared} is missing. Restore that one file from git.")
                raise AbsentArtifactError(
                    f"The table of {phase} is not in git, and not on this machine. Bring it with "
                    f"`prereg artifacts import`, or make it again with --rerun {phase}."
                )
            paths.append(path)
        return stacked_tables(paths, tables)

    def rebuild_database(self, *, only_if_stale: bool = False) -> None:
        """Write the database from the ledger. A read-only study goes without, since it is only a copy."""
        if not self.database.can_be_written():
            return
        with self.ledger.lock():
            heads = self.ledger.tip().heads
            if not (only_if_stale and self.database.is_fresh(heads)):
                self.database.rebuild(self.engine, database_rows(self.replay(), self.lineage_audits()), heads)


def _seconds(record: Record) -> float:
    return datetime.fromisoformat(record.time).timestamp()
