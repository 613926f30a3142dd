"""Closing the attempts that had a task: this run's own, and those that an earlier run left open."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from prereg.ledger.record import Record
from prereg.registry.format.records import Body, Result
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.attempts.results import record_ending, record_interruption, record_preemption
from prereg.runner.executors.slurm_job import preempted_outputs
from prereg.runner.preloading import Preloader
from prereg.runner.tasks.endings import Ending, read_ending
from prereg.workspace.signals import uninterrupted
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import SLURM_JOB_FILE

if TYPE_CHECKING:
    from prereg.runner.executors.slurm import SlurmQueue


class Closer:
    """Gives attempts their results, and shows each to the watcher."""

    def __init__(self, watcher: Watcher, append: Callable[[Body], Record], preloader: Preloader) -> None:
        self._preloader = preloader
        self._watcher = watcher
        self._append = append

    @cached_property
    def _slurm_queue(self) -> "SlurmQueue":
        from prereg.runner.executors.slurm import SlurmQueue

        return SlurmQueue()

    def await_ending(self, attempt: CellAttempt) -> Ending | None:
        """Return how the work of an attempt whose runner is gone ended, or None if it never did.

        Its Slurm job, if it has one, may still be going, and is then waited for.
        """
        ending = read_ending(attempt.folder)
        if ending or not (attempt.folder / SLURM_JOB_FILE).exists():
            return ending
        with self._watcher.working(f"{attempt.name}, already with Slurm", 1, 1, attempt.log):
            self._watcher.logs_to(attempt.name, attempt.log)
            return self._slurm_queue.wait([attempt.folder])[attempt.folder]

    def close(self, attempt: CellAttempt, ending: Ending | None) -> tuple[CellAttempt, Result]:
        """Record the result of an attempt's task, and return it with the attempt that it belongs to.

        That may be a later one. Each start of a preempted job is an attempt of its own, so that rows which
        were thrown away are seen.
        """
        with uninterrupted():
            self._preloader.wait()
            for name in [output.name for output in preempted_outputs(attempt.folder)]:
                self.show(attempt, record_preemption(attempt, attempt.folder / name))
                attempt = self._record_next_start(attempt, name)
            result = record_ending(attempt, ending) if ending else record_interruption(attempt)
            (attempt.folder / SLURM_JOB_FILE).unlink(missing_ok=True)
        self.show(attempt, result)
        return attempt, result

    def _record_next_start(self, preempted: CellAttempt, output_name: str) -> CellAttempt:
        """Record the attempt that follows a preempted one, and return it.

        It takes over the job's folder, but for what the preempted one wrote, which is in `output_name`.
        """
        workspace = preempted.workspace
        record = self._append(preempted.recorded.body)
        later = CellAttempt(workspace, preempted.lineage_audit, workspace.replay().attempts[record.hash])
        preempted.folder.rename(later.folder)
        preempted.folder.mkdir()
        (later.folder / output_name).rename(preempted.out)
        return later

    def show(self, attempt: CellAttempt, result: Result) -> None:
        rows = result.table.rows if result.table else None
        self._watcher.finished(attempt.name, result.status, result.seconds, rows)
