"""Doing tasks on this machine, one at a time."""

from collections.abc import Iterator

from prereg.artifacts.store import Store
from prereg.registry.format.phase import Resources
from prereg.runner.executors.base import EndedTask, Executor, Position
from prereg.runner.tasks.task import Task, perform
from prereg.runner.tasks.worker_client import Worker
from prereg.workspace.watcher import Watcher


class SerialExecutor(Executor):
    """Does each task in the main thread while the scheduler waits, so that Ctrl-C reaches it at once."""

    def __init__(self, store: Store, watcher: Watcher, jobs: int | None = None) -> None:
        super().__init__(store, watcher, jobs)
        self._worker = Worker(watcher.progress)
        self._task: Task | None = None
        self._position = Position(1, 1)

    def has_room(self, resources: Resources) -> bool:
        return self._task is None

    def start(self, task: Task, position: Position) -> None:
        self._task = task
        self._position = position

    def completed(self) -> Iterator[EndedTask]:
        task = self._task
        assert task
        with self.watcher.working(task.name, *self._position, task.log):
            self.watcher.logs_to(task.name, task.log)
            ending = perform(task, self._worker, self.trees, {})
        self._task = None
        yield EndedTask(task, ending)

    def stop(self) -> Iterator[EndedTask]:
        task = self._task
        self._task = None
        self.release()
        if task:
            yield EndedTask(task, None)

    def release(self) -> None:
        if self._worker.has_worked:
            self._worker.close()

    def expect_worker(self) -> None:
        self._worker.start_early(self.store.root)

    def close(self) -> None:
        self._worker.close()
