"""Where tasks are done: on this machine, one at a time or several at once. Slurm is in `slurm.py`.

An executor only does work. What may start, and all that is recorded, is decided by the runner.
"""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Iterator
from contextlib import ExitStack

from msgspec import Struct

from prereg.errors import UsageError
from prereg.registry.format.phase import Resources
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.preloading import preloading
from prereg.runner.run_record import gpus
from prereg.runner.tasks.process import stop_all
from prereg.runner.tasks.task import Ending, PinWatch, Task, perform
from prereg.runner.worker_client import Worker
from prereg.workspace.watcher import Watcher


class RunningTask(Struct, eq=False):
    """An attempt whose work has yet to end."""

    attempt: CellAttempt
    task: Task
    place: tuple[int, int]
    lock: ExitStack


Landing = tuple[RunningTask, Ending | None]
"""None if its work was stopped before it ended."""


class Executor:
    outlives_the_run = False

    def has_room(self, resources: Resources) -> bool:
        raise NotImplementedError

    def start(self, flight: RunningTask) -> None:
        raise NotImplementedError

    def completed(self) -> Iterator[Landing]:
        """Waits for at least one."""
        raise NotImplementedError

    def stop(self) -> Iterator[Landing]:
        """All that are left, as the run ends early."""
        raise NotImplementedError

    def rest(self) -> None:
        """Between phases."""


class Serial(Executor):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._worker = watcher, Worker(watcher.progress)
        self._flight: RunningTask | None = None

    def has_room(self, resources: Resources) -> bool:
        return self._flight is None

    def start(self, flight: RunningTask) -> None:
        self._flight = flight

    def completed(self) -> Iterator[Landing]:
        flight = self._flight
        assert flight
        attempt, pins = flight.attempt, PinWatch(flight.attempt.store, flight.task.pins)
        with self._watcher.working(attempt.name, *flight.place, attempt.log), preloading():
            self._watcher.logs_to(attempt.name, attempt.log)
            ending = pins.close(perform(flight.task, self._worker, {}))
        self._flight = None
        yield flight, ending

    def stop(self) -> Iterator[Landing]:
        flight, self._flight = self._flight, None
        self.rest()
        return iter([(flight, None)] if flight else [])

    def rest(self) -> None:
        self._worker.close()


class Parallel(Executor):
    """A phase that says how many GPUs it needs gets that many to itself. Others share them out evenly."""

    def __init__(self, watcher: Watcher, jobs: int) -> None:
        self._watcher, self._gpus = watcher, gpus()
        self._workers = [Worker(watcher.progress) for _ in range(jobs)]
        self._busy: dict[int, tuple[list[str], bool]] = {}
        """By slot: its GPUs, and whether it has them to itself."""
        self._ended = queue.SimpleQueue[tuple[int, RunningTask, PinWatch, Ending | BaseException]]()

    def _share(self, resources: Resources) -> list[str] | None:
        """None if it has to wait."""
        users = {gpu: [alone for held, alone in self._busy.values() if gpu in held] for gpu in self._gpus}
        if resources.gpus is None:
            count = max(1, len(self._gpus) // len(self._workers)) if self._gpus else 0
            free = sorted((gpu for gpu in users if not any(users[gpu])), key=lambda gpu: len(users[gpu]))
        elif resources.gpus > len(self._gpus) > 0:
            raise UsageError(f"A cell needs {resources.gpus} GPUs, and this machine shows {len(self._gpus)}.")
        else:
            count, free = min(resources.gpus, len(self._gpus)), [gpu for gpu in users if not users[gpu]]
        return free[:count] if len(free) >= count else None

    def has_room(self, resources: Resources) -> bool:
        return len(self._busy) < len(self._workers) and self._share(resources) is not None

    def start(self, flight: RunningTask) -> None:
        slot = next(slot for slot in range(len(self._workers)) if slot not in self._busy)
        resources, pins = flight.task.resources, PinWatch(flight.attempt.store, flight.task.pins)
        share = self._share(resources) or []
        # Libraries take every core by default, and several doing so at once are slower than one.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = resources.cpus or os.environ.get("OMP_NUM_THREADS") or max(1, cores // len(self._workers))
        variables = {"OMP_NUM_THREADS": str(threads)}
        if self._gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(share)
        for other, worker in enumerate(self._workers):  # an idle one would still hold its model
            if other != slot and other not in self._busy and share and worker.has_any(share):
                worker.close()

        def work() -> None:
            try:
                self._ended.put((slot, flight, pins, perform(flight.task, self._workers[slot], variables)))
            except BaseException as error:
                self._ended.put((slot, flight, pins, error))

        self._watcher.started(flight.attempt.name, *flight.place)
        self._watcher.logs_to(flight.attempt.name, flight.attempt.log)
        threading.Thread(target=work, daemon=True).start()
        self._busy[slot] = share, resources.gpus is not None

    def completed(self) -> Iterator[Landing]:
        with preloading():
            slot, flight, pins, ending = self._ended.get()
        del self._busy[slot]
        if isinstance(ending, BaseException):
            yield flight, None
            raise ending
        yield flight, pins.close(ending)

    def stop(self) -> Iterator[Landing]:
        """One that was stopped may exit with 0 and half a table, so only earlier endings count."""
        ended = self._ended.qsize()
        while self._busy:
            stop_all()
            try:
                slot, flight, pins, ending = self._ended.get(timeout=0.1)
            except queue.Empty:
                continue
            self._busy.pop(slot, None)
            yield flight, pins.close(ending) if ended > 0 and isinstance(ending, Ending) else None
            ended -= 1
        self.rest()

    def rest(self) -> None:
        for worker in self._workers:
            worker.close()
