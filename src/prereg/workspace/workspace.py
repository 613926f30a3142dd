"""A study's ledger, artifacts and database, opened together and kept in step."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.engine import Engine, connect
from prereg.artifacts.store import HEARTBEAT_S, LOG, Store
from prereg.artifacts.tables.table import Table, stacked_tables
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.tries import Tries
from prereg.audit.views.rows import database_rows
from prereg.errors import IntegrityError, PhaseError
from prereg.ledger.disk import can_write, is_locked
from prereg.ledger.git.artifacts import shared_by, shared_path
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
_FILE_TIME_LAG_S = 0.01
"""The times of files are coarser than the clock, and lag it."""


class AbsentArtifactError(PhaseError):
    """An artifact that was never meant for git is not on this machine."""


class Workspace:
    """One study, open for reading and appending. The database and its engine are opened on first use."""

    def __init__(self, root: Path, watcher: Watcher | None = None, *, on_disk_only: bool = False) -> None:
        """With `on_disk_only`, the known records that the working tree lacks are left out."""
        self.root = root
        self.watcher = watcher or Watcher()
        self.ledger = Ledger(root, self.watcher.warning, on_disk_only=on_disk_only)
        self.store = Store(root, self._copy_of_artifact)
        self.secret_check = SecretCheck(
            self.ledger, self.store, self.watcher, lambda: self.lazy_engine.as_it_is()
        )
        self._replayed_records: list[Record] | None = None
        self._replay = Replay()
        self._lineage_audits: dict[str, LineageAudit] = {}
        self._tries: Tries | None = None

    @cached_property
    def database(self) -> Database:
        """The copy of the ledger as tables."""
        self.store.within(self.root / "registry" / "prereg.duckdb")  # this refuses a link out of the study
        return Database(self.root, self.ledger.local)

    @property
    def engine(self) -> DuckDBPyConnection:
        """The DuckDB connection for all of this study's queries."""
        return self.lazy_engine.for_any_work()

    @cached_property
    def lazy_engine(self) -> Engine:
        """The holder of that connection, which can open it ahead of time or fit its threads to a table."""
        return Engine(partial(connect, spill=self._spill_folder()))

    def _spill_folder(self) -> str:
        if can_write(self.root / "artifacts" / "local"):
            return str(self.store.local / "spill")
        from tempfile import gettempdir

        # The study is read-only. DuckDB makes this folder only if it needs it, and removes it again.
        return os.path.join(gettempdir(), f"prereg-spill-{os.urandom(8).hex()}")

    def replay(self) -> Replay:
        """Return the replay of the ledger as it stands. Raises IntegrityError if the ledger is damaged.

        It is the same object each time, brought up to date, until another process appends.
        """
        records = self.ledger.records()
        if records is not self._replayed_records:
            self._replayed_records = records
            self._replay = Replay()
            self._forget_audits()
        if len(records) > self._replay.count:
            self._replay.extend(records[self._replay.count :])
            self._forget_audits()
        return self._replay

    def take_replay_from(self, earlier: Workspace) -> None:
        """Take over what an earlier opening of the study has read and replayed, unless it is out of date."""
        if self.ledger.take_records_from(earlier.ledger):
            self._replayed_records = earlier._replayed_records
            self._replay = earlier._replay
            self._forget_audits()

    def _forget_audits(self) -> None:
        self._lineage_audits = {}
        self._tries = None

    def lineage_audit(self, lineage: str) -> LineageAudit:
        """Return the audit of the lineage with this id. It is kept until the ledger grows."""
        return self.lineage_audits([lineage])[lineage]

    def lineage_audits(self, lineages: Iterable[str] | None = None) -> dict[str, LineageAudit]:
        """Return the audit of each of these lineages by its id, or of every lineage."""
        replay = self.replay()
        if lineages is None:
            lineages = replay.lineages
        return {lineage: self._audit_as_read(lineage) for lineage in lineages}

    def _audit_as_read(self, lineage: str) -> LineageAudit:
        """Return a lineage's audit without looking for new records, which would take the ledger's lock."""
        self._tries = self._tries or Tries(self._replay, self._audit_as_read)
        if lineage not in self._lineage_audits:
            self._lineage_audits[lineage] = LineageAudit(
                self._replay, self._replay.by_id(lineage), self._is_running, self._is_here, tries=self._tries
            )
        return self._lineage_audits[lineage]

    def append(self, body: Body, *, entry: str | None = None, files: Iterable[str] = ()) -> Record:
        """Add a record. `files` and the artifacts in `body.shared` go into git with it, if they may.

        With a number as `entry` it is an entry, and otherwise a line of the open run file.
        """
        with self.ledger.lock(), uninterrupted():
            body, attachments = self.secret_check.admit(body, files)
            return self.ledger.append(KINDS[type(body)], body, entry=entry, attachments=attachments)

    def shared_files(self) -> list[str]:
        """Return the paths of the shared artifacts that the records name, and that are as recorded."""
        names = sorted(self.replay().shared)
        return [self.store.shared_path(name) for name in names if self.store.is_shared(name)]

    def _copy_of_artifact(self, name: str) -> Path | None:
        """Return where prereg keeps a shared artifact, if the working tree lacks it along with its record."""
        if name not in shared_by(self.ledger.lacking().records):
            return None
        return self.ledger.known.folder / shared_path(name)

    def warn_of_lacking(self) -> None:
        """Say so if an answer rests on records that the working tree lacks."""
        if lacking := self.ledger.lacking():
            self.watcher.warning(lacking.notice())

    def cell_lock(self, lineage: str, phase: str, label: str) -> Path:
        """Return the file that is locked for as long as a process works on a cell, in any working tree."""
        return self.ledger.known.folder / "cells" / key_of(lineage, phase, label)

    def _is_running(self, attempt: Attempt) -> bool:
        """Return whether an attempt without an ending is with Slurm, or has a live process."""
        lineage = self._replay.lineage_of(attempt.version.record.hash)
        if lineage is None or self.ledger.repository is None:
            return False
        if (self.store.attempt(attempt.record.hash) / SLURM_JOB_FILE).exists():
            return True
        return is_locked(self.cell_lock(lineage.id, attempt.body.phase, attempt.label))

    def _is_here(self, result: Result, table_is_enough: bool) -> bool:
        """Return whether a result's output, or only its table, is at hand. Hashes are checked on use."""
        if not table_is_enough:
            return self.store.output(result.output or "").is_dir()
        if result.table is None or result.table.file in self._replay.shared:
            return True
        return self.store.place_of("files", result.table.file).exists()

    def is_side_effect(self, file: Path) -> bool:
        """Return whether a file was last written while some attempt ran, as a script's own cache is."""
        written = file.stat().st_mtime
        for attempt in self.replay().attempts.values():
            if written < _seconds(attempt.record) - _FILE_TIME_LAG_S:
                continue
            if written <= self._stopped_at(attempt):
                return True
        return False

    def _stopped_at(self, attempt: Attempt) -> float:
        """Return the last moment at which an attempt can have written a file here.

        One whose runner was killed gets its result only from a later run, so its log has to tell.
        """
        if attempt.ending and attempt.status not in ("interrupted", "preempted"):
            return _seconds(attempt.ending)
        closed = _seconds(attempt.ending) if attempt.ending else math.inf
        log = self.store.attempt(attempt.record.hash) / LOG
        if log.exists():
            return min(closed, log.stat().st_mtime + 2 * HEARTBEAT_S)
        return closed if attempt.ending or self._is_running(attempt) else _seconds(attempt.record)

    def table_expression(self, phase: str, tables: Iterable[Table]) -> str:
        """Return SQL for the rows of some of a phase's tables, each checked against its hash.

        Raises IntegrityError if a shared table is missing, and AbsentArtifactError if a local one is.
        """
        tables = list(tables)
        paths = [self._find_table(phase, table) for table in tables]
        return stacked_tables(paths, tables)

    def count_same_rows(self, earlier: Table | None, later: Table | None) -> int | None:
        """Return how many rows two tables with the same columns share, or None unless both are at hand."""
        from prereg.analyses.agreement import count_same_rows

        if earlier is None or later is None:
            return None
        earlier_path = self.store.find(earlier.file)
        later_path = self.store.find(later.file)
        if earlier_path is None or later_path is None:
            return None
        return count_same_rows(self.engine, earlier_path, later_path, earlier.columns)

    def _find_table(self, phase: str, table: Table) -> str:
        path = self.store.find(table.file)
        if path is not None:
            return path
        if table.file in self._replay.shared and not self._copy_of_artifact(table.file):
            raise IntegrityError(f"{shared_path(table.file)} is missing. Restore that one file from git.")
        raise AbsentArtifactError(
            f"The table of {phase} is not in git, and not on this machine. Bring it with "
            f"`prereg artifacts import`, or make it again with --rerun {phase}."
        )

    def rebuild_database(self, *, only_if_stale: bool = False) -> None:
        """Write the database from the ledger. A read-only study goes without, since it is only a copy."""
        if not self.database.can_be_written():
            return
        with self.ledger.lock():
            heads = self.ledger.tip().heads
            if only_if_stale and self.database.is_fresh(heads):
                return
            rows = database_rows(self.replay(), self.lineage_audits())
            self.database.rebuild(self.engine, rows, heads)


def _seconds(record: Record) -> float:
    """Return a record's time on the scale of files' times."""
    return datetime.fromisoformat(record.time).timestamp()
