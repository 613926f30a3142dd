"""What runs on the compute node: one task, begun again after each preemption. It never touches the ledger."""

import os
import signal
import subprocess
import time
from pathlib import Path

import msgspec

from prereg.artifacts.store import Store
from prereg.runner.run_record import hardware
from prereg.runner.tasks.process import shield_from, was_stopped
from prereg.runner.tasks.task import OUT, Ending, PinWatch, Task, leave, left_in, perform
from prereg.runner.worker_client import Worker
from prereg.workspace.workspace import SLURM_JOB_FILE

_BEGUN, _PREEMPTED = "begun", "preempted-"
_FREE_REQUEUES = 3
_SIGNAL_LAG_S = 2


def preemptions(folder: Path) -> list[Path]:
    """What each earlier start had written, oldest first."""
    return sorted(folder.glob(f"{_PREEMPTED}*"))


class SlurmJob:
    def __init__(self, task: Task) -> None:
        self._task = msgspec.json.encode(task)

    def __call__(self) -> None:
        task = msgspec.json.decode(self._task, type=Task)
        folder, heard, started = Path(task.folder), list[int](), time.time()
        if left_in(folder) or not (folder / SLURM_JOB_FILE).exists():  # it has ended before, or was given up
            return
        if (folder / _BEGUN).exists():
            (folder / OUT).mkdir(exist_ok=True)
            (folder / OUT).rename(folder / f"{_PREEMPTED}{len(preemptions(folder)):04}")
        (folder / OUT).mkdir(exist_ok=True)
        (folder / _BEGUN).touch()

        def stop(number: int, _: object) -> None:
            heard.append(number)
            if len(heard) == 1:
                raise KeyboardInterrupt

        # Slurm warns with USR2, which would kill the command before it could save. It gets TERM instead.
        shield_from("USR2")
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGUSR2, signal.SIGTERM):
            signal.signal(number, stop)
        try:
            leave(folder, _perform(task))
        except KeyboardInterrupt:
            files = filter(Path.is_file, Path(task.work).rglob("*"))
            has_saved = any(file.stat().st_mtime >= started for file in files)
            if heard[0] == signal.SIGUSR2 and (has_saved or len(preemptions(folder)) < _FREE_REQUEUES):
                subprocess.run(["scontrol", "requeue", _own_job()], check=False)


def _own_job() -> str:
    """Return the id that means this job alone. The last job of an array has the id of the whole array."""
    job = os.environ["SLURM_JOB_ID"]
    if job == os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{job}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return job


def _perform(task: Task) -> Ending:
    """It may have waited for days, so the pins are checked again."""
    pins = PinWatch(Store(Path(task.root)), task.pins)
    started, worker = time.monotonic(), Worker(lambda _: None)
    if changed := pins.changed():
        return Ending(None, changed=changed)
    ending = pins.close(perform(task, worker, {}))
    worker.close()
    if ending.code == 0 or was_stopped(ending.code or 0):
        time.sleep(_SIGNAL_LAG_S)  # Slurm may have signalled the command first, and it may exit with 0 then
    machine = hardware()
    ending.facts["node"] = os.uname().nodename
    ending.facts.update((key, machine[key]) for key in ("cpu", "gpus") if key in machine)
    ending.seconds = time.monotonic() - started
    return ending
