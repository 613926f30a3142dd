"""An attempt that is on record and has no result yet: its folders, and what is known of its work so far."""

import time
from pathlib import Path
from typing import Any

from prereg.analyses.choices import Chosen
from prereg.artifacts.store import LOG
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Pins
from prereg.registry.format.reads import Reads
from prereg.registry.format.records import Result, Status
from prereg.runner.tasks.endings import OUT, Failure
from prereg.workspace.workspace import Workspace


class CellAttempt:
    """The runner's side of one attempt. `recorded` is the same attempt as the ledger has it."""

    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit, recorded: Attempt) -> None:
        self.workspace = workspace
        self.store = workspace.store
        self.lineage_audit = lineage_audit
        self.recorded = recorded

        self.phase_name = recorded.body.phase
        self.phase = recorded.planned
        self.label = recorded.label
        self.cell = recorded.body.cell
        self.pins = self.phase.pins_of(self.label)
        self.name = f"{self.phase_name} {self.label}".strip()

        self.folder = self.store.attempt(recorded.record.hash)
        self.out = self.folder / OUT
        self.log = self.folder / LOG
        # Attempts at the same job share this folder, so that one can resume from another's checkpoint.
        self.work = (
            self.store.local / "work" / key_of(lineage_audit.lineage.id, self.phase_name, recorded.body.job)
        )

        # These are filled in as the work goes on. All but the problem go into the result.
        self.problem: Failure | None = None
        self.exit_code: int | None = None
        self.facts: dict[str, str] = {}
        self.chosen: Chosen | None = None
        self.touched: list[str] = []
        self.reads: Reads | None = None
        self.packages: dict[str, str] = {}
        self.late_files: Pins = {}
        self.seconds: float | None = None
        self._started_at = time.monotonic()

    @property
    def is_smoke(self) -> bool:
        return self.lineage_audit.lineage.is_smoke

    def other_attempts(self) -> list[Attempt]:
        """Return the other attempts at this cell, oldest first."""
        attempts = self.lineage_audit.lineage.attempts_at(self.phase_name, self.label)
        return [other for other in attempts if other is not self.recorded]

    def record_result(self, status: Status, **fields: Any) -> Result:
        """Append the result to the ledger. `fields` are those of `Result` that describe the output."""
        seconds = time.monotonic() - self._started_at if self.seconds is None else self.seconds
        result = Result(
            attempt=self.recorded.record.hash,
            status=status,
            seconds=round(seconds, 3),
            exit_code=self.exit_code,
            facts=self.facts,
            chosen=self.chosen,
            touched=self.touched,
            reads=self.reads,
            packages=self.packages,
            # A late file is pinned only once it has been read, so that a faulty one may still be mended.
            source=self.late_files if status == "done" else {},
            **fields,
        )
        self.workspace.append(result)
        return result

    def in_study(self, path: Path) -> Path:
        """Return a path as messages show it, relative to the study's root."""
        return path.relative_to(self.workspace.root)
