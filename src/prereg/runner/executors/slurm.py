"""Sending tasks to Slurm as job arrays, and finding them again from any later run.

A job's own note is the only evidence that it ended. Slurm is asked only whether it is still queued, by a
name that is written down before it is submitted.
"""

from __future__ import annotations

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import msgspec

from prereg.errors import Exit, UsageError
from prereg.ledger.disk import write_whole
from prereg.registry.format.phase import Resources
from prereg.runner.executors.base import Executor, Landing, RunningTask
from prereg.runner.executors.slurm_job import SlurmJob
from prereg.runner.tasks.task import Ending, left_in
from prereg.words import plural
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import SLURM_JOB_FILE

MOST_AT_ONCE = 200
"""Each holds an open lock, and arrays have a limit too."""
NOTE_LAG_S = 30.0
"""How long a shared file system may take to show another node's file."""
_ASK_EVERY_S = 10.0
_ALL = ("", -1)
"""Stands for every job while Slurm does not answer."""


class Queue:
    """This user's jobs, as Slurm last listed them."""

    def __init__(self) -> None:
        self._listed: set[tuple[str, int]] = set()
        self._asked = 0.0
        self._missed: dict[Path, float] = {}

    def ask(self) -> None:
        # Without --all, jobs in hidden partitions are left out. SQUEUE_PARTITION and its like filter too.
        command = ["squeue", "--all", "--noheader", "--array", "--user", getpass.getuser()]
        command += ["--format", "%K %j"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        if not shutil.which("squeue"):
            raise UsageError(
                "Cells of this plan were sent to Slurm. Run this where squeue is, to collect them."
            )
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        self._asked = time.monotonic()
        if done.returncode:  # a controller that is restarting has lost no job
            self._missed.clear()
            self._listed.add(_ALL)
            return
        lines = (line.strip().partition(" ") for line in done.stdout.splitlines())
        self._listed = {(name, int(index) if index.isdigit() else 0) for index, _, name in lines}

    def has(self, name: str) -> bool:
        return any(name == listed for listed, _ in self._listed)

    def has_lost(self, folder: Path) -> bool:
        """Whether its job has left the queue, and no note has come."""
        if time.monotonic() - self._asked > _ASK_EVERY_S:
            self.ask()
        ticket = msgspec.json.decode((folder / SLURM_JOB_FILE).read_bytes(), type=tuple[str, int])
        if self._listed & {ticket, _ALL}:
            self._missed.pop(folder, None)
            return False
        return self._asked - self._missed.setdefault(folder, time.monotonic()) > NOTE_LAG_S

    def wait(self, folders: list[Path]) -> dict[Path, Ending | None]:
        """Until some of them have ended or are lost."""
        pause_s = 0.1
        while True:
            endings = {folder: left_in(folder) for folder in folders}
            if found := {folder: end for folder, end in endings.items() if end or self.has_lost(folder)}:
                return found
            time.sleep(pause_s := min(1.5 * pause_s, 2))


class Slurm(Executor):
    outlives_the_run = True

    def __init__(self, watcher: Watcher, jobs: int | None) -> None:
        if not find_spec("submitit"):
            raise UsageError(
                '--executor slurm needs submitit. Install it with: pip install "prereg-ledger[slurm]"'
            )
        if not shutil.which("sbatch"):
            raise UsageError(
                "--executor slurm needs sbatch, which is not on the PATH. Run it on a login node."
            )
        self._watcher, self._jobs, self._queue = watcher, jobs, Queue()
        self._unsent: list[RunningTask] = []
        self._sent: dict[Path, RunningTask] = {}

    def has_room(self, resources: Resources) -> bool:
        """A new array waits until it can be a large one."""
        count = len(self._sent) + len(self._unsent)
        return count < MOST_AT_ONCE and (bool(self._unsent) or count <= MOST_AT_ONCE // 2)

    def start(self, flight: RunningTask) -> None:
        self._unsent.append(flight)

    def completed(self) -> Iterator[Landing]:
        while self._unsent:
            phase = self._unsent[0].attempt.item.body.phase
            flights = [flight for flight in self._unsent if flight.attempt.item.body.phase == phase]
            refusal = self._submit(phase, flights)
            self._unsent = [flight for flight in self._unsent if flight not in flights]
            if refusal:
                for flight in flights:
                    yield flight, Ending(None, problem=(Exit.PHASE, refusal))
                return
        for folder, ending in self._queue.wait(list(self._sent)).items():
            yield self._sent.pop(folder), ending

    def _submit(self, phase: str, flights: list[RunningTask]) -> str | None:
        """Why Slurm refused them, if it did."""
        import submitit

        first, resources = flights[0].attempt, flights[0].task.resources
        name = f"prereg-{phase}-{first.item.record.hash[:12]}"
        for index, flight in enumerate(flights):
            write_whole(flight.attempt.folder / SLURM_JOB_FILE, msgspec.json.encode((name, index)))
        executor = submitit.SlurmExecutor(first.store.local / "slurm" / name)
        executor.update_parameters(
            job_name=name,
            time=resources.minutes,
            cpus_per_task=resources.cpus,
            gpus_per_node=resources.gpus or None,
            mem=resources.memory_gb and f"{round(resources.memory_gb * 1024)}M",
            array_parallelism=self._jobs or MOST_AT_ONCE,
            signal_delay_s=15 if (resources.minutes or 10) < 10 else 90,
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters={"requeue": True, **resources.slurm},
        )
        # This variable outranks the script's own option, and a job under another name would seem lost.
        own_name = {"SBATCH_JOB_NAME": name} if "SBATCH_JOB_NAME" in os.environ else {}
        try:
            with submitit.helpers.environment_variables(**own_name), executor.batch():
                jobs = [executor.submit(SlurmJob(flight.task)) for flight in flights]
        except submitit.core.utils.FailedJobError as error:
            self._queue.ask()
            if not self._queue.has(name):  # sbatch can time out and still have been heard
                return f"Slurm refused the job: {' '.join(str(error).split())}"
        else:
            array = jobs[0].job_id.partition("_")[0]
            self._watcher.sent(phase, f"{plural(len(jobs), 'cell')} as Slurm job {array}")
        for flight in flights:
            self._sent[flight.attempt.folder] = flight
            self._watcher.logs_to(flight.attempt.name, flight.attempt.log)
        return None

    def stop(self) -> Iterator[Landing]:
        """The jobs go on."""
        unsent = [flight for flight in self._unsent if not (flight.attempt.folder / SLURM_JOB_FILE).exists()]
        if count := len(self._sent) + len(self._unsent) - len(unsent):
            self._watcher.warning(
                f"{plural(count, 'cell goes', 'cells go')} on under Slurm, "
                "and the next `prereg run` collects them. To end them, use scancel."
            )
        for flight in (*self._sent.values(), *self._unsent):
            if flight in unsent:
                yield flight, None
            flight.lock.close()
        self._sent, self._unsent = {}, []
