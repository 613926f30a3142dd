"""Doing the cells of one phase, and those chained to them, as fast as the executor takes them.

Guarantee: an attempt is recorded in the same hold of the ledger's lock in which its gates were found
open, and that is the only place where work starts.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.progress import blockers
from prereg.errors import Exit, PhaseError, TableError
from prereg.ledger.disk import locked
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.records import AttemptRecord, Result
from prereg.registry.pins.references import References
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.executors.base import RunningTask
from prereg.runner.pin_checks import check_nothing_new, check_pins
from prereg.runner.selection import check_settled
from prereg.runner.tasks.task import Ending, Task
from prereg.runner.worker_client import order_for

if TYPE_CHECKING:
    from prereg.runner.run import Runner

Turn = tuple[str, str, tuple[int, int]]
"""A phase, a cell, and its place among those that the phase has to run."""


class Overtaken(Exception):
    """Another process amended the plan, or changed what this phase reads."""


class Schedule:
    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.workspace, self.executor = runner, runner.workspace, runner.executor
        self.lineage_audit, self.name = runner.lineage_audit(), name
        labels = [label for label in runner.chosen[name] if runner.is_ready(self.lineage_audit, name, label)]
        self._due = deque((name, label, (at, len(labels))) for at, label in enumerate(labels, 1))
        self._held: deque[Turn] = deque()
        """Cells that another process is working on. They come last, and by then it may have finished."""
        self._flying = 0
        self._references = References(self.workspace.root)

    def run(self) -> None:
        try:
            try:
                self._run()
            except Overtaken:  # what has begun was allowed when it began
                while self._flying:
                    self._land()
                raise
        except BaseException:
            for flight, ending in self.executor.stop():
                with flight.lock:
                    self.runner.closer.close(flight.attempt, ending)
            raise
        self.executor.rest()

    def _run(self) -> None:
        while self._due or self._flying or self._held:
            if self._due and self.executor.has_room(
                self.lineage_audit.plan.phases[self._due[0][0]].resources
            ):
                self._take(self._due.popleft(), wait=False)
            elif self._flying:
                self._land()
            else:
                self.runner.notices.warning(f"Another run is working on {self.name}. Waiting for it.")
                self._take(self._held.popleft(), wait=True)

    def _take(self, turn: Turn, *, wait: bool) -> None:
        name, label, _ = turn
        path = self.workspace.cell_lock(self.runner.lineage, name, label)
        with ExitStack() as lock:
            if not lock.enter_context(locked(path, wait=wait)):
                self._held += [turn] if name == self.name else []
                return
            real = (
                self.workspace.lineage_audit(self.lineage_audit.lineage.original.id)
                if self.lineage_audit.lineage.original
                else self.lineage_audit
            )
            for gate in real.graph.gates_above(Node(PHASES, name)):
                self.runner.decider.confirm(real, gate)
            self._refresh(name, label)
            self._close_left_open(name, label)
            try:
                if self.runner.is_wanted(self.lineage_audit, name, label) and self._begin(turn, lock):
                    return
            except (PhaseError, TableError) as error:  # an input is absent or unfit, or a cap is too low
                self.runner.attempted.add((name, label, self.lineage_audit.latest.job(name, label)))
                self.runner.notices.problem(error.exit_code, str(error))
        self._follow(name, label)

    def _refresh(self, name: str, label: str) -> None:
        """Cheap unless another process has appended, which is the only way that a gate can shut meanwhile."""
        if self.workspace.replay() is (lineage_audit := self.lineage_audit).replay:
            return
        check_settled(fresh := self.runner.lineage_audit())
        if (
            fresh.lineage.current.record.hash != lineage_audit.lineage.current.record.hash
            or blockers(fresh, name, label) != blockers(lineage_audit, name, label)
            or fresh.latest.job(name, label) != lineage_audit.latest.job(name, label)
        ):
            raise Overtaken
        self.lineage_audit = fresh

    def _close_left_open(self, name: str, label: str) -> None:
        """We hold the cell's lock, so an open attempt from this machine has lost its runner."""
        for item in list(self.lineage_audit.lineage.attempts_at(name, label)):
            if item.status == "open" and self.workspace.store.attempt(item.record.hash).is_dir():
                attempt = CellAttempt(self.workspace, self.lineage_audit, item)
                ending = self.runner.closer.await_ending(attempt)
                self.runner.open()
                if self._close(attempt, ending).status in ("done", "crashed", "bad_table"):
                    self.runner.attempted.add((name, label, item.body.job))
                self.runner.has_news = True
                self.lineage_audit.latest.forget(name, label)

    def _begin(self, turn: Turn, lock: ExitStack) -> bool:
        """Whether it is now in flight, with the lock. Otherwise it is done."""
        name, label, place = turn
        lineage_audit, runner = self.lineage_audit, self.runner
        phase = lineage_audit.plan.phases[name]
        if label not in phase.adopted:
            check_nothing_new(self.workspace, self._references, lineage_audit, name, label)
            check_pins(self.workspace.store, lineage_audit, phase.pins_of(label))
        # Inputs are found first, so that a cell which cannot start leaves no attempt.
        kept = self._kept(name, label)
        task = self._task(name, label) if phase.runs_code and not kept else None
        work = None if task else self._own_work(name, label, kept)
        runner.describe()
        with self.workspace.ledger.lock():
            self._refresh(name, label)
            attempt = CellAttempt(
                self.workspace, self.lineage_audit, self._record(name, label, rereads=kept is not None)
            )
        if task:
            self.executor.start(RunningTask(attempt, task(attempt), place, lock.pop_all()))
            self._flying += 1
        elif work:
            with runner.watcher.working(attempt.name, *place, attempt.log):
                result = work(attempt)
            runner.closer.show(attempt, result)
            self._report(attempt)
        return bool(task)

    def _kept(self, name: str, label: str) -> Result | None:
        """Output that only has to be read again."""
        phase = self.lineage_audit.plan.phases[name]
        kept = self.lineage_audit.latest.rereadable(name, label)
        if label in phase.adopted or not kept:
            return kept
        # A file may have been mended since, and a query is cheap to repeat.
        is_worth_it = phase.runs_code or (kept.status == "done" and self.lineage_audit.has_output(kept))
        return kept if is_worth_it and name not in self.runner.selection.reruns else None

    def _task(self, name: str, label: str) -> Callable[[CellAttempt], Task]:
        if self.lineage_audit.plan.phases[name].kind == "run":
            return partial(
                CellAttempt.command, inputs=self.runner.inputs.variables(self.lineage_audit, name, label)
            )
        self.runner.costs.check(self.lineage_audit, name, label)
        order = order_for(self.workspace, self.runner.inputs.output, self.lineage_audit, name, label)
        return partial(CellAttempt.order, order=order)

    def _own_work(self, name: str, label: str, kept: Result | None) -> Callable[[CellAttempt], Result]:
        """What the runner does itself, whatever the executor."""
        inputs = self.runner.inputs
        if kept:
            return partial(CellAttempt.reread, earlier=kept, folder=inputs.output(name, kept.output))
        if self.lineage_audit.plan.phases[name].kind == "sql":
            return partial(CellAttempt.query, tables=inputs.tables(self.lineage_audit, name, label))
        return CellAttempt.copy_file

    def _record(self, name: str, label: str, *, rereads: bool) -> Attempt:
        job, selection = self.lineage_audit.latest.job(name, label), self.runner.selection
        assert job
        self.runner.attempted.add((name, label, job))
        self.runner.has_news = True
        body = AttemptRecord(
            version=self.lineage_audit.lineage.current.record.hash,
            phase=name,
            cell=self.lineage_audit.graph.cells(name)[label],
            job=job,
            reason=selection.reason if name in selection.reruns else "",
            rereads=rereads,
        )
        digest = self.runner.append(body).hash
        return self.workspace.replay().attempts[digest]

    def _land(self) -> None:
        for flight, ending in self.executor.completed():
            self._flying -= 1
            attempt = flight.attempt
            with flight.lock:
                self._close(attempt, ending)
            if ending is None:
                lost = "ended without a result: it was cancelled, or ran out of time or memory."
                self.runner.notices.problem(Exit.PHASE, f"{attempt.name} {lost}{attempt.log_tail()}")
            self._follow(attempt.item.body.phase, attempt.item.label)

    def _close(self, attempt: CellAttempt, ending: Ending | None) -> Result:
        attempt, result = self.runner.closer.close(attempt, ending)
        self._report(attempt)
        return result

    def _report(self, attempt: CellAttempt) -> None:
        if attempt.problem:
            self.runner.notices.problem(*attempt.problem)

    def _follow(self, name: str, label: str) -> None:
        """Put first the cells that were waiting only for this one."""
        self.workspace.replay()
        self.lineage_audit.latest.forget(name, label)
        ready = [
            (later, cell, (1, 1))
            for later in self._followers(self.lineage_audit, name)
            for cell in self.lineage_audit.graph.matching_cells(name, label, later)
            if cell in self.runner.chosen[later] and self.runner.is_ready(self.lineage_audit, later, cell)
        ]
        self._due.extendleft(reversed(ready))

    def _followers(self, lineage_audit: LineageAudit, name: str) -> list[str]:
        """The phases whose cells may start as soon as their own inputs are done.

        They have no gate or anchor that this phase lacks, so this phase's output cannot shut one.
        The cells of a `uses` phase stay together instead, and share one loaded model.
        """
        graph, reruns = lineage_audit.graph, self.runner.selection.reruns
        gates = set(graph.gates_above(Node(PHASES, name)))
        return [
            later
            for later in graph.phases_reading(name)
            if later in self.runner.chosen
            and "uses" not in (graph.plan.phases[name].kind, graph.plan.phases[later].kind)
            and graph.shared_keys(name, later)
            and gates.issuperset(graph.gates_above(Node(PHASES, later)))
            and (later in graph.anchor_phases or name not in graph.anchor_phases)
            and not any(other in reruns for other in graph.plan.phases[later].reads if other != name)
        ]
