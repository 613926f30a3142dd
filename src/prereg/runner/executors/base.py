"""What the scheduler asks of every executor."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from prereg.artifacts.store import Store
from prereg.registry.format.phase import Resources
from prereg.runner.observing.working_tree import WorkingTrees
from prereg.runner.tasks.endings import Ending
from prereg.runner.tasks.task import Task
from prereg.workspace.watcher import Watcher


class Position(NamedTuple):
    """A cell's place among those that its phase has to run, as in "3 of 12"."""

    number: int
    total: int


class EndedTask(NamedTuple):
    """A task that an executor hands back, so that its result can be recorded."""

    task: Task
    ending: Ending | None
    """None if the work was stopped or lost before it ended."""


class Executor(ABC):
    """Does the tasks that it is given, and hands each back at most once, by any of its methods."""

    outlives_the_run = False
    """Whether tasks may go on after the run has ended, and so still need the folders that it made."""

    def __init__(self, store: Store, watcher: Watcher, jobs: int | None = None) -> None:
        """`jobs` is the most tasks that the user wants at once, or None if they did not say."""
        self.store = store
        self.watcher = watcher
        self.jobs = jobs
        self.trees = WorkingTrees(store)

    @abstractmethod
    def has_room(self, resources: Resources) -> bool:
        """Return whether a task that needs these resources can be started now."""

    @abstractmethod
    def start(self, task: Task, position: Position) -> None:
        """Take on a task, without waiting for it. Its work may be put off until `completed` is called."""

    @abstractmethod
    def completed(self) -> Iterator[EndedTask]:
        """Wait until at least one task has ended, and yield those that have."""

    @abstractmethod
    def stop(self) -> Iterator[EndedTask]:
        """Stop the work, because the run ends early, and yield every task that does not go on without it."""

    def withdraw(self) -> list[Task]:
        """Give up the tasks that still wait in a queue, and return them. Most executors have no queue."""
        return []

    def release(self) -> None:  # noqa: B027, since most executors hold nothing
        """Free what is held from one task to the next, such as a loaded model, when a phase is over."""

    def expect_worker(self) -> None:  # noqa: B027, since only some executors gain by it
        """Get ready for a first task that is a cell of a `uses` phase, in prereg's own Python."""

    def close(self) -> None:  # noqa: B027
        """Free what `expect_worker` began, when the run is over."""
