"""Ending attempts: this run's own, and those that an earlier run on this machine left open."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from prereg.audit.lineage import Attempt
from prereg.ledger.record import Record
from prereg.registry.format.records import Body, Result
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.executors.slurm_job import preemptions
from prereg.runner.tasks.task import Ending, left_in
from prereg.workspace.signals import uninterrupted
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import SLURM_JOB_FILE

if TYPE_CHECKING:
    from prereg.runner.executors.slurm import Queue


class Closer:
    def __init__(self, watcher: Watcher, append: Callable[[Body], Record]) -> None:
        self._watcher, self._append = watcher, append
        self._queue: Queue | None = None

    def await_ending(self, attempt: CellAttempt) -> Ending | None:
        """Of an attempt whose runner is gone. Its Slurm job, if it has one, may still be going."""
        if (ending := left_in(attempt.folder)) or not (attempt.folder / SLURM_JOB_FILE).exists():
            return ending
        from prereg.runner.executors.slurm import Queue

        self._queue = self._queue or Queue()
        with self._watcher.working(f"{attempt.name}, already with Slurm", 1, 1, attempt.log):
            self._watcher.logs_to(attempt.name, attempt.log)
            return self._queue.wait([attempt.folder])[attempt.folder]

    def close(self, attempt: CellAttempt, ending: Ending | None) -> tuple[CellAttempt, Result]:
        """Each start of a preempted job is an attempt of its own, so that rows thrown away are seen."""
        with uninterrupted():
            for leftovers in preemptions(attempt.folder):
                self.show(attempt, attempt.preempted(attempt.folder / leftovers.name))
                attempt = attempt.continued(self._again(attempt), leftovers.name)
            result = attempt.conclude(ending) if ending else attempt.abandon()
            (attempt.folder / SLURM_JOB_FILE).unlink(missing_ok=True)
        self.show(attempt, result)
        return attempt, result

    def _again(self, attempt: CellAttempt) -> Attempt:
        digest = self._append(attempt.item.body).hash
        return attempt.workspace.replay().attempts[digest]

    def show(self, attempt: CellAttempt, result: Result) -> None:
        rows = result.table.rows if result.table else None
        self._watcher.finished(attempt.name, result.status, result.seconds, rows)
