"""Doing the cells of one phase, and those chained to them, as fast as the executor takes them.

A cell's lock is held from before its attempt is recorded until its result is, so two runs never work on
one cell. When a run ends early, every attempt that does not go on without it is given a result.
"""

from collections import deque
from contextlib import ExitStack
from typing import NamedTuple

from prereg.errors import Exit, MissingExtraError
from prereg.ledger.disk import locked
from prereg.registry.format.graph import PHASES, Graph, Node
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.executors.base import Executor, Position
from prereg.runner.run_state import RunState
from prereg.runner.starting import Overtaken, Starter
from prereg.runner.tasks.endings import Failure


class _QueuedCell(NamedTuple):
    phase: str
    label: str
    position: Position


class _RunningCell(NamedTuple):
    attempt: CellAttempt
    lock: ExitStack


class Schedule:
    """The queue of one phase's cells, to which the cells of later phases are added as they become ready."""

    def __init__(self, state: RunState, executor: Executor, phase: str) -> None:
        self._state = state
        self._executor = executor
        self._phase = phase
        self._starter = Starter(state)

        labels = [label for label in state.chosen[phase] if self._starter.may_start(phase, label)]
        self._due: deque[_QueuedCell] = deque()
        for number, label in enumerate(labels, 1):
            self._due.append(_QueuedCell(phase, label, Position(number, len(labels))))
        self._locked_elsewhere: deque[_QueuedCell] = deque()
        """The cells that another process is working on. They come last, and by then it may have finished."""
        self._running: dict[str, _RunningCell] = {}
        """The cells whose tasks the executor has, by the hash of their attempt."""

    def run(self) -> None:
        """Work until no cell is left. Raises Overtaken if the run has to look at the ledger afresh."""
        try:
            self._work_through_queue()
        except BaseException:
            self._stop()
            raise
        self._executor.release()

    def _work_through_queue(self) -> None:
        try:
            while self._running or self._has_cells_to_start():
                self._advance()
        except Overtaken:
            while self._running:  # What has begun was allowed when it began.
                self._collect()
            raise

    def _has_cells_to_start(self) -> bool:
        return bool(self._due or self._locked_elsewhere) and not self._state.is_halted

    def _advance(self) -> None:
        """Start the next cell if there is room for it, and otherwise wait for something to end."""
        if self._due and not self._state.is_halted and self._has_room_for(self._due[0]):
            self._take(self._due.popleft(), wait=False)
        elif self._running:
            self._collect()
        else:
            self._state.notices.warning(f"Another run is working on {self._phase}. Waiting for it.")
            self._take(self._locked_elsewhere.popleft(), wait=True)

    def _has_room_for(self, cell: _QueuedCell) -> bool:
        return self._executor.has_room(self._starter.lineage_audit.plan.phases[cell.phase].resources)

    def _take(self, cell: _QueuedCell, *, wait: bool) -> None:
        """Lock a cell and start it. `wait` says whether to wait if another process has the lock."""
        lock_file = self._state.workspace.cell_lock(self._state.lineage, cell.phase, cell.label)
        with ExitStack() as lock:
            if not lock.enter_context(locked(lock_file, wait=wait)):
                if cell.phase == self._phase:  # A later phase comes back to its cells in its own turn.
                    self._locked_elsewhere.append(cell)
                return
            if started := self._starter.start(cell.phase, cell.label, cell.position):
                self._running[started.task.attempt] = _RunningCell(started.attempt, lock.pop_all())
                self._executor.start(started.task, cell.position)
                return
        self._queue_followers(cell.phase, cell.label)

    def _collect(self) -> None:
        """Wait for at least one task to end, and record the result of each that has."""
        self._state.preloader.import_numpy_for(self._starter.lineage_audit.plan)
        for task, ending in self._executor.completed():
            attempt, lock = self._running.pop(task.attempt)
            try:
                with lock:
                    self._starter.close(attempt, ending)
            except MissingExtraError as error:
                # The attempt stays open, so the next run reads its output and does not make it again.
                self._state.notices.problem(error.exit_code, f"{error}\nThe next run reads what is finished.")
                self._state.is_halted = True
                continue
            if ending is None:
                lost = "ended without a result: it was cancelled, or ran out of time or memory."
                self._state.report_failed_attempt(
                    attempt, Failure(Exit.PHASE, f"{attempt.name} {lost}", needs_log=True)
                )
            self._queue_followers(attempt.phase_name, attempt.label)
        if self._state.is_halted:
            self._withdraw_queued()

    def _withdraw_queued(self) -> None:
        """Take back the cells that the executor has not begun. The next run takes them up."""
        for task in self._executor.withdraw():
            attempt, lock = self._running.pop(task.attempt)
            with lock:
                self._starter.close(attempt, None)
            self._starter.take_in_result(attempt.phase_name, attempt.label)

    def _stop(self) -> None:
        """Record what becomes of the running cells as the run ends early, and give up their locks."""
        try:
            for task, ending in self._executor.stop():
                attempt, lock = self._running.pop(task.attempt)
                with lock:
                    self._state.closer.close(attempt, ending)
        finally:
            for cell in self._running.values():  # These go on without this run.
                cell.lock.close()

    def _queue_followers(self, name: str, label: str) -> None:
        """Put first in the queue the cells of later phases that were waiting only for this one."""
        self._starter.take_in_result(name, label)
        graph = self._starter.lineage_audit.graph
        ready = []
        for later in graph.phases_reading(name):
            if later not in self._state.chosen or not self._may_follow_cell_by_cell(graph, name, later):
                continue
            for follower in graph.matching_cells(name, label, later):
                if follower in self._state.chosen[later] and self._starter.may_start(later, follower):
                    ready.append(_QueuedCell(later, follower, Position(1, 1)))
        self._due.extendleft(reversed(ready))

    def _may_follow_cell_by_cell(self, graph: Graph, name: str, later: str) -> bool:
        """Return whether a cell of the phase `later` may start before all of the phase `name` is done."""
        phases = graph.plan.phases
        if "uses" in (phases[name].kind, phases[later].kind):
            return False  # The cells of a `uses` phase stay together, and share one loaded model.
        if not graph.shared_keys(name, later):
            return False  # Each of its cells reads them all.

        # The rest of this phase's output must not be able to shut a gate or an anchor on it.
        own_gates = set(graph.gates_above(Node(PHASES, name)))
        if not own_gates.issuperset(graph.gates_above(Node(PHASES, later))):
            return False
        if name in graph.anchor_phases and later not in graph.anchor_phases:
            return False

        # Its other inputs must not be about to be replaced.
        other_inputs = set(phases[later].reads) - {name}
        return other_inputs.isdisjoint(self._state.selection.reruns)
