"""The program on a compute node: it does one task, and begins it again after each preemption.

It never touches the ledger. It leaves an ending in the attempt's folder, which a run collects.
"""

import os
import signal
import subprocess
import time
from pathlib import Path

import msgspec

from prereg.artifacts.store import Store
from prereg.runner.observing.working_tree import WorkingTrees
from prereg.runner.tasks.endings import OUT, Ending, read_ending, write_ending
from prereg.runner.tasks.machine import describe_hardware
from prereg.runner.tasks.process import shield_from, was_stopped
from prereg.runner.tasks.task import Task, perform
from prereg.runner.tasks.worker_client import Worker
from prereg.runner.tasks.written_paths import WrittenPath
from prereg.workspace.workspace import SLURM_JOB_FILE

_BEGUN = "begun"
_PREEMPTED = "preempted-"
_FREE_REQUEUES = 3
"""How often a job that saves nothing is requeued. More would go round for ever on too short a limit."""
_SIGNAL_LAG_S = 2


def preempted_outputs(folder: Path) -> list[Path]:
    """Return the folders that hold what each earlier start of an attempt's job wrote, oldest first."""
    return sorted(folder.glob(f"{_PREEMPTED}*"))


class SlurmJob:
    """What submitit pickles and the node calls. A queued job finds this class by its module and name."""

    def __init__(self, task: Task) -> None:
        self._task = msgspec.json.encode(task)

    def __call__(self) -> None:
        task = msgspec.json.decode(self._task, type=Task)
        folder = Path(task.folder)
        started_at = time.time()
        was_given_up = not (folder / SLURM_JOB_FILE).exists()
        if was_given_up or read_ending(folder):
            return
        if task.command and task.command.writes:
            # What an earlier start wrote before its node was lost is that start's, and not this one's.
            WrittenPath(Store(Path(task.root)), task.command.writes).recover()
        _begin_with_empty_output(folder)
        signals = _interrupt_on_signals()
        try:
            write_ending(folder, _perform_on_node(task))
        except KeyboardInterrupt:
            if signals[0] == signal.SIGUSR2 and _deserves_requeue(task, started_at):
                subprocess.run(["scontrol", "requeue", _own_job_id()], check=False)


def _begin_with_empty_output(folder: Path) -> None:
    """Put aside what an earlier start of this job wrote, so that it can be recorded as an attempt."""
    out = folder / OUT
    if (folder / _BEGUN).exists():
        out.mkdir(exist_ok=True)
        out.rename(folder / f"{_PREEMPTED}{len(preempted_outputs(folder)):04}")
    out.mkdir(exist_ok=True)
    (folder / _BEGUN).touch()


def _interrupt_on_signals() -> list[int]:
    """Make the first signal from Slurm raise KeyboardInterrupt, and return the list that collects them."""
    signals: list[int] = []

    def interrupt(number: int, _: object) -> None:
        signals.append(number)
        if len(signals) == 1:
            raise KeyboardInterrupt

    # Slurm warns with USR2, which would kill the command before it could save. It gets TERM instead.
    shield_from("USR2")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR2, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    return signals


def _deserves_requeue(task: Task, started_at: float) -> bool:
    """Return whether this start saved something in $PREREG_WORK, or is one of the first few."""
    for path in Path(task.work).rglob("*"):
        if path.is_file() and path.stat().st_mtime >= started_at:
            return True
    return len(preempted_outputs(Path(task.folder))) < _FREE_REQUEUES


def _own_job_id() -> str:
    """Return the id that means this job alone. The last job of an array has the id of the whole array."""
    job = os.environ["SLURM_JOB_ID"]
    if job == os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{job}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return job


def _perform_on_node(task: Task) -> Ending:
    """Do the task, and add to its ending the node that it ran on and how long it took."""
    started_at = time.monotonic()
    worker = Worker(on_progress=lambda _: None)
    ending = perform(task, worker, WorkingTrees(Store(Path(task.root))), {})
    worker.close()
    if ending.code == 0 or was_stopped(ending.code or 0):
        # Slurm may have signalled the command before this process, and the command may then exit with 0.
        time.sleep(_SIGNAL_LAG_S)

    hardware = describe_hardware()
    ending.facts["node"] = os.uname().nodename
    for key in ("cpu", "gpus"):
        if key in hardware:
            ending.facts[key] = hardware[key]
    ending.seconds = time.monotonic() - started_at
    return ending
