"""Doing several tasks at once on this machine, each with a share of its cores and GPUs."""

import math
import os
import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import NamedTuple

from prereg.artifacts.store import Store
from prereg.errors import UsageError
from prereg.registry.format.phase import Resources
from prereg.runner.executors.base import EndedTask, Executor, Position
from prereg.runner.tasks.endings import Ending
from prereg.runner.tasks.machine import usable_cores, visible_gpus
from prereg.runner.tasks.process import stop_all
from prereg.runner.tasks.task import Task, perform
from prereg.runner.tasks.worker_client import Worker
from prereg.workspace.watcher import Watcher


class _Allocation(NamedTuple):
    """A task that is under way, and what it has been given."""

    task: Task
    worker: Worker
    gpus: list[str]

    @property
    def is_exclusive(self) -> bool:
        """Whether the task has its GPUs to itself."""
        return self.task.resources.gpus is not None


class ParallelExecutor(Executor):
    """Runs each task's process from a thread of its own.

    A phase that says how many GPUs it needs gets that many to itself. Others share them out evenly.
    """

    def __init__(self, store: Store, watcher: Watcher, jobs: int | None = None) -> None:
        super().__init__(store, watcher, jobs)
        self._gpus = list(dict.fromkeys(visible_gpus()))  # CUDA_VISIBLE_DEVICES may name one twice.
        self._workers = [Worker(watcher.progress) for _ in range(jobs or 1)]
        self._busy: dict[Worker, _Allocation] = {}
        self._ended = SimpleQueue[tuple[_Allocation, Ending | BaseException]]()

    def has_room(self, resources: Resources) -> bool:
        return len(self._busy) < len(self._workers) and self._choose_gpus(resources) is not None

    def _choose_gpus(self, resources: Resources) -> list[str] | None:
        """Return the GPUs for a task that would start now, or None if it has to wait for some.

        Raises UsageError if it needs more than the machine has, unless the machine has none.
        """
        if not self._gpus:
            return []
        if resources.gpus is None:
            count = max(1, len(self._gpus) // len(self._workers))
            free = [gpu for gpu in self._gpus if not self._is_held_exclusively(gpu)]
            free.sort(key=lambda gpu: len(self._users_of(gpu)))
        elif resources.gpus > len(self._gpus):
            raise UsageError(f"A cell needs {resources.gpus} GPUs, and this machine shows {len(self._gpus)}.")
        else:
            count = resources.gpus
            free = [gpu for gpu in self._gpus if not self._users_of(gpu)]
        return free[:count] if len(free) >= count else None

    def _users_of(self, gpu: str) -> list[_Allocation]:
        return [allocation for allocation in self._busy.values() if gpu in allocation.gpus]

    def _is_held_exclusively(self, gpu: str) -> bool:
        return any(allocation.is_exclusive for allocation in self._users_of(gpu))

    def start(self, task: Task, position: Position) -> None:
        worker, *other_idle_workers = (worker for worker in self._workers if worker not in self._busy)
        gpus = self._choose_gpus(task.resources) or []
        allocation = _Allocation(task, worker, gpus)
        for other in other_idle_workers:
            if other.uses_any(allocation.gpus):
                other.close()  # It would go on holding its model in their memory.

        self.watcher.started(task.name, *position)
        self.watcher.logs_to(task.name, task.log)
        threading.Thread(target=self._perform, args=(allocation,), daemon=True).start()
        self._busy[worker] = allocation

    def _perform(self, allocation: _Allocation) -> None:
        """Do a task in this thread, and pass its ending, or what it raised, to the main thread."""
        try:
            ending = perform(
                allocation.task, allocation.worker, self.trees, self._share_variables(allocation)
            )
        except BaseException as error:
            self._ended.put((allocation, error))
        else:
            self._ended.put((allocation, ending))

    def _share_variables(self, allocation: _Allocation) -> dict[str, str]:
        """Return the environment variables that keep a task to its share of the machine."""
        # Libraries take every core by default, and several doing so at once are slower than one.
        even_share = max(1, usable_cores() // len(self._workers))
        threads = allocation.task.resources.cpus or os.environ.get("OMP_NUM_THREADS") or even_share
        variables = {"OMP_NUM_THREADS": str(threads)}
        if self._gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(allocation.gpus)
            workers_per_gpu = math.ceil(len(self._workers) / len(self._gpus))
            if workers_per_gpu > 1 and not allocation.is_exclusive:
                variables["PREREG_GPU_SHARE"] = str(1 / workers_per_gpu)
        return variables

    def completed(self) -> Iterator[EndedTask]:
        allocation, ending = self._ended.get()
        del self._busy[allocation.worker]
        if isinstance(ending, BaseException):
            yield EndedTask(allocation.task, None)
            raise ending
        yield EndedTask(allocation.task, ending)

    def stop(self) -> Iterator[EndedTask]:
        # A command that is stopped may exit with 0 and half a table, so only earlier endings count.
        earlier_endings = self._ended.qsize()
        while self._busy:
            stop_all()
            try:
                allocation, ending = self._ended.get(timeout=0.1)
            except Empty:
                continue
            self._busy.pop(allocation.worker, None)
            if earlier_endings > 0 and isinstance(ending, Ending):
                yield EndedTask(allocation.task, ending)
            else:
                yield EndedTask(allocation.task, None)
            earlier_endings -= 1
        self.release()

    def release(self) -> None:
        for worker in self._workers:
            worker.close()
