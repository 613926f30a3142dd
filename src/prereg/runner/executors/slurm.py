"""Sending tasks to Slurm as job arrays, and finding them again from any later run.

The ending that a job writes is the only evidence that it ended. Slurm is asked only whether the job is
still in its queue, by a ticket that is written down before the job is submitted.
"""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from prereg.artifacts.store import Store
from prereg.errors import Exit, UsageError
from prereg.ledger.disk import write_whole
from prereg.registry.format.phase import Resources
from prereg.runner.executors.base import EndedTask, Executor, Position
from prereg.runner.executors.slurm_job import SlurmJob
from prereg.runner.tasks.endings import Ending, Failure, read_ending
from prereg.runner.tasks.task import Task
from prereg.words import plural
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import SLURM_JOB_FILE

MOST_AT_ONCE = 200
"""The run keeps a lock file open for each task, and Slurm limits the size of an array too."""
NOTE_LAG_S = 30.0
"""How long a shared file system may take to show an ending that another node wrote."""
_ASK_EVERY_S = 10.0


class _Ticket(NamedTuple):
    """How Slurm lists one task. An attempt's folder holds it in the file SLURM_JOB_FILE."""

    job_name: str
    array_index: int


def _ticket_in(folder: Path) -> _Ticket:
    return msgspec.json.decode((folder / SLURM_JOB_FILE).read_bytes(), type=_Ticket)


class SlurmQueue:
    """This user's jobs, as Slurm last listed them."""

    def __init__(self) -> None:
        self._listed: set[_Ticket] = set()
        self._pending: set[_Ticket] = set()
        self._is_answering = True
        self._asked_at = 0.0
        self._missing_since: dict[Path, float] = {}

    def refresh(self) -> None:
        """Ask Slurm for its queue. Raises UsageError on a machine that cannot."""
        if not shutil.which("squeue"):
            raise UsageError(
                "Cells of this plan were sent to Slurm. Run this where squeue is, to collect them."
            )
        # Without --all, jobs in hidden partitions are left out. SQUEUE_PARTITION and its like filter too.
        command = ["squeue", "--all", "--noheader", "--array", "--user", getpass.getuser()]
        command += ["--format", "%K %T %j"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        answer = subprocess.run(command, capture_output=True, text=True, env=environment)
        self._asked_at = time.monotonic()
        self._is_answering = answer.returncode == 0
        if not self._is_answering:
            self._missing_since.clear()  # A controller that is restarting has lost no job.
            return

        self._listed, self._pending = set(), set()
        for line in answer.stdout.splitlines():
            index, _, rest = line.strip().partition(" ")
            state, _, job_name = rest.partition(" ")
            # A lone task is submitted as a plain job, which has no index.
            ticket = _Ticket(job_name, int(index) if index.isdigit() else 0)
            self._listed.add(ticket)
            if state == "PENDING":
                self._pending.add(ticket)

    def cancel_pending(self, folders: list[Path]) -> list[Path]:
        """Cancel the jobs of these attempts that have not started, and return the folders of those.

        A job that starts meanwhile is left to run, and so is every job if Slurm does not answer.
        """
        self.refresh()
        tickets = {folder: _ticket_in(folder) for folder in folders}
        pending = {folder: ticket for folder, ticket in tickets.items() if ticket in self._pending}
        # SCANCEL_PARTITION and its like would filter the jobs, and SCANCEL_INTERACTIVE would ask of each.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SCANCEL_")}
        for job_name in sorted({ticket.job_name for ticket in pending.values()}):
            command = ["scancel", "--state", "PENDING", "--user", getpass.getuser(), "--name", job_name]
            subprocess.run(command, capture_output=True, env=environment)
        self.refresh()
        gone = [folder for folder, ticket in pending.items() if ticket not in self._listed]
        return [folder for folder in gone if not read_ending(folder)]

    def has(self, job_name: str) -> bool:
        """Return whether Slurm listed any job of this name."""
        return any(ticket.job_name == job_name for ticket in self._listed)

    def wait(self, folders: list[Path]) -> dict[Path, Ending | None]:
        """Wait until the jobs of some of these attempts are over, and return their endings by folder.

        None means that the job left the queue without writing an ending.
        """
        pause_s = 0.1
        while True:
            endings = {}
            for folder in folders:
                ending = read_ending(folder)
                if ending or self._has_lost(folder):
                    endings[folder] = ending
            if endings:
                return endings
            pause_s = min(1.5 * pause_s, 2)
            time.sleep(pause_s)

    def _has_lost(self, folder: Path) -> bool:
        """Return whether an attempt's job has been out of the queue too long for an ending still to come."""
        if time.monotonic() - self._asked_at > _ASK_EVERY_S:
            self.refresh()
        if _ticket_in(folder) in self._listed or not self._is_answering:
            self._missing_since.pop(folder, None)
            return False
        missing_since = self._missing_since.setdefault(folder, time.monotonic())
        return self._asked_at - missing_since > NOTE_LAG_S


class SlurmExecutor(Executor):
    """Gathers the tasks that are started, and submits them when the scheduler begins to wait."""

    outlives_the_run = True

    def __init__(self, store: Store, watcher: Watcher, jobs: int | None = None) -> None:
        super().__init__(store, watcher, jobs)
        if not find_spec("submitit"):
            raise UsageError(
                '--executor slurm needs submitit. Install it with: pip install "prereg-ledger[slurm]"'
            )
        if not shutil.which("sbatch"):
            raise UsageError(
                "--executor slurm needs sbatch, which is not on the PATH. Run it on a login node."
            )
        self._queue = SlurmQueue()
        self._unsent: list[Task] = []
        self._sent: dict[Path, Task] = {}

    def has_room(self, resources: Resources) -> bool:
        if self._unsent:
            return len(self._sent) + len(self._unsent) < MOST_AT_ONCE
        return len(self._sent) <= MOST_AT_ONCE // 2  # A new array waits until it can be a large one.

    def start(self, task: Task, position: Position) -> None:
        self._unsent.append(task)

    def completed(self) -> Iterator[EndedTask]:
        while self._unsent:
            # The jobs of an array all get the same resources, so each phase has its own.
            phase = self._unsent[0].phase
            tasks = [task for task in self._unsent if task.phase == phase]
            refusal = self._submit(tasks)
            self._unsent = [task for task in self._unsent if task.phase != phase]
            if refusal:
                for task in tasks:
                    yield EndedTask(task, Ending(None, problem=Failure(Exit.PHASE, refusal)))
                return
        for folder, ending in self._queue.wait(list(self._sent)).items():
            yield EndedTask(self._sent.pop(folder), ending)

    def _submit(self, tasks: list[Task]) -> str | None:
        """Submit tasks of one phase as an array. Return why Slurm refused them, or None if it took them."""
        import submitit

        first = tasks[0]
        job_name = f"prereg-{first.phase}-{first.attempt[:12]}"
        for index, task in enumerate(tasks):
            write_whole(Path(task.folder, SLURM_JOB_FILE), msgspec.json.encode(_Ticket(job_name, index)))
        submitter = submitit.SlurmExecutor(self.store.local / "slurm" / job_name)
        submitter.update_parameters(job_name=job_name, **self._job_parameters(first.resources))

        # This variable outranks the script's own option, and a job under another name would seem lost.
        variables = {"SBATCH_JOB_NAME": job_name} if "SBATCH_JOB_NAME" in os.environ else {}
        try:
            with submitit.helpers.environment_variables(**variables), submitter.batch():
                jobs = [submitter.submit(SlurmJob(task)) for task in tasks]
        except submitit.core.utils.FailedJobError as error:
            self._queue.refresh()
            if not self._queue.has(job_name):  # sbatch can time out and still have been heard.
                return f"Slurm refused the job: {' '.join(str(error).split())}"
        else:
            array_id = jobs[0].job_id.partition("_")[0]
            self.watcher.sent(first.phase, f"{plural(len(jobs), 'cell')} as Slurm job {array_id}")

        for task in tasks:
            self._sent[Path(task.folder)] = task
            self.watcher.logs_to(task.name, task.log)
        return None

    def _job_parameters(self, resources: Resources) -> dict[str, Any]:
        """Return a phase's resources as submitit's parameters."""
        is_short = resources.minutes and resources.minutes < 10
        return {
            "time": resources.minutes,
            "cpus_per_task": resources.cpus,
            "gpus_per_node": resources.gpus or None,
            "mem": resources.memory_gb and f"{round(resources.memory_gb * 1024)}M",
            "array_parallelism": self.jobs or MOST_AT_ONCE,
            # The job is warned this long before its time is up, which must leave a short one time to work.
            "signal_delay_s": 15 if is_short else 90,
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": {"requeue": True, **resources.slurm},
        }

    def withdraw(self) -> list[Task]:
        """Cancel the jobs that Slurm has not started. Those that are running go on."""
        tasks, self._unsent = self._unsent, []
        if self._sent:
            tasks += [self._sent.pop(folder) for folder in self._queue.cancel_pending(list(self._sent))]
        return tasks

    def stop(self) -> Iterator[EndedTask]:
        """Leave the jobs to go on, and yield only the tasks that Slurm cannot have been given."""
        never_sent = [task for task in self._unsent if not Path(task.folder, SLURM_JOB_FILE).exists()]
        going_on = len(self._sent) + len(self._unsent) - len(never_sent)
        if going_on:
            self.watcher.warning(
                f"{plural(going_on, 'cell goes', 'cells go')} on under Slurm, "
                "and the next `prereg run` collects them. To end them, use scancel."
            )
        self._sent = {}
        self._unsent = []
        for task in never_sent:
            yield EndedTask(task, None)
