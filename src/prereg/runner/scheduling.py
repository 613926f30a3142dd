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

from prereg.audit.lineage import Try
from prereg.audit.progress import holdups
from prereg.audit.story import Story
from prereg.errors import Exit, PhaseError, TableError
from prereg.ledger.disk import locked
from prereg.registry.graph import PHASES, Node
from prereg.registry.records import Attempt, Result
from prereg.registry.references import References
from prereg.runner.attempt import CellAttempt
from prereg.runner.executors import Flight
from prereg.runner.ordering import order_for
from prereg.runner.pinning import check_nothing_new, check_pins
from prereg.runner.selection import check_settled
from prereg.runner.tasks import Ending, Task

if TYPE_CHECKING:
    from prereg.runner.run import Runner

Turn = tuple[str, str, tuple[int, int]]
"""A phase, a cell, and its place among those that the phase has to run."""


class Overtaken(Exception):
    """Another process amended the plan, or changed what this phase reads."""


class Schedule:
    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.books, self.executor = runner, runner.books, runner.executor
        self.story, self.name = runner.story(), name
        labels = [label for label in runner.chosen[name] if runner.is_ready(self.story, name, label)]
        self._due = deque((name, label, (at, len(labels))) for at, label in enumerate(labels, 1))
        self._held: deque[Turn] = deque()
        """Cells that another process is working on. They come last, and by then it may have finished."""
        self._flying = 0
        self._references = References(self.books.root)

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
            if self._due and self.executor.has_room(self.story.plan.phases[self._due[0][0]].resources):
                self._take(self._due.popleft(), wait=False)
            elif self._flying:
                self._land()
            else:
                self.runner.notices.warning(f"Another run is working on {self.name}. Waiting for it.")
                self._take(self._held.popleft(), wait=True)

    def _take(self, turn: Turn, *, wait: bool) -> None:
        name, label, _ = turn
        path = self.books.cell_lock(self.runner.lineage, name, label)
        with ExitStack() as lock:
            if not lock.enter_context(locked(path, wait=wait)):
                self._held += [turn] if name == self.name else []
                return
            real = self.books.story(self.story.lineage.real.id) if self.story.lineage.real else self.story
            for gate in real.graph.gates_above(Node(PHASES, name)):
                self.runner.decider.confirm(real, gate)
            self._refresh(name, label)
            self._close_left_open(name, label)
            try:
                if self.runner.is_wanted(self.story, name, label) and self._begin(turn, lock):
                    return
            except (PhaseError, TableError) as error:  # an input is absent or unfit, or a cap is too low
                self.runner.attempted.add((name, label, self.story.latest.job(name, label)))
                self.runner.notices.problem(error.exit_code, str(error))
        self._follow(name, label)

    def _refresh(self, name: str, label: str) -> None:
        """Cheap unless another process has appended, which is the only way that a gate can shut meanwhile."""
        if self.books.replay() is (story := self.story).replay:
            return
        check_settled(fresh := self.runner.story())
        if (
            fresh.lineage.current.record.hash != story.lineage.current.record.hash
            or holdups(fresh, name, label) != holdups(story, name, label)
            or fresh.latest.job(name, label) != story.latest.job(name, label)
        ):
            raise Overtaken
        self.story = fresh

    def _close_left_open(self, name: str, label: str) -> None:
        """We hold the cell's lock, so an open attempt from this machine has lost its runner."""
        for item in list(self.story.lineage.tries_at(name, label)):
            if item.status == "open" and self.books.store.attempt(item.record.hash).is_dir():
                attempt = CellAttempt(self.books, self.story, item)
                ending = self.runner.closer.await_ending(attempt)
                self.runner.open()
                if self._close(attempt, ending).status in ("done", "crashed", "bad_table"):
                    self.runner.attempted.add((name, label, item.attempt.job))
                self.runner.has_news = True
                self.story.latest.forget(name, label)

    def _begin(self, turn: Turn, lock: ExitStack) -> bool:
        """Whether it is now in flight, with the lock. Otherwise it is done."""
        name, label, place = turn
        story, runner = self.story, self.runner
        phase = story.plan.phases[name]
        if label not in phase.adopted:
            check_nothing_new(self.books, self._references, story, name, label)
            check_pins(self.books.store, story, phase.pins_of(label))
        # Inputs are found first, so that a cell which cannot start leaves no attempt.
        kept = self._kept(name, label)
        task = self._task(name, label) if phase.runs_code and not kept else None
        work = None if task else self._own_work(name, label, kept)
        runner.describe()
        with self.books.ledger.lock():
            self._refresh(name, label)
            attempt = CellAttempt(self.books, self.story, self._record(name, label, rereads=kept is not None))
        if task:
            self.executor.start(Flight(attempt, task(attempt), place, lock.pop_all()))
            self._flying += 1
        elif work:
            with runner.watcher.working(attempt.name, *place, attempt.log):
                result = work(attempt)
            runner.closer.show(attempt, result)
            self._report(attempt)
        return bool(task)

    def _kept(self, name: str, label: str) -> Result | None:
        """Output that only has to be read again."""
        phase = self.story.plan.phases[name]
        kept = self.story.latest.rereadable(name, label)
        if label in phase.adopted or not kept:
            return kept
        # A file may have been mended since, and a query is cheap to repeat.
        is_worth_it = phase.runs_code or (kept.status == "done" and self.story.has_output(kept))
        return kept if is_worth_it and name not in self.runner.selection.reruns else None

    def _task(self, name: str, label: str) -> Callable[[CellAttempt], Task]:
        if self.story.plan.phases[name].kind == "run":
            return partial(CellAttempt.command, inputs=self.runner.inputs.variables(self.story, name, label))
        self.runner.costs.check(self.story, name, label)
        order = order_for(self.books, self.runner.inputs.output, self.story, name, label)
        return partial(CellAttempt.order, order=order)

    def _own_work(self, name: str, label: str, kept: Result | None) -> Callable[[CellAttempt], Result]:
        """What the runner does itself, whatever the executor."""
        inputs = self.runner.inputs
        if kept:
            return partial(CellAttempt.reread, earlier=kept, folder=inputs.output(name, kept.output))
        if self.story.plan.phases[name].kind == "sql":
            return partial(CellAttempt.query, tables=inputs.tables(self.story, name, label))
        return CellAttempt.copy_file

    def _record(self, name: str, label: str, *, rereads: bool) -> Try:
        job, selection = self.story.latest.job(name, label), self.runner.selection
        assert job
        self.runner.attempted.add((name, label, job))
        self.runner.has_news = True
        body = Attempt(
            version=self.story.lineage.current.record.hash,
            phase=name,
            cell=self.story.graph.cells(name)[label],
            job=job,
            reason=selection.reason if name in selection.reruns else "",
            rereads=rereads,
        )
        digest = self.runner.append(body).hash
        return self.books.replay().tries[digest]

    def _land(self) -> None:
        for flight, ending in self.executor.landed():
            self._flying -= 1
            attempt = flight.attempt
            with flight.lock:
                self._close(attempt, ending)
            if ending is None:
                lost = "ended without a result: it was cancelled, or ran out of time or memory."
                self.runner.notices.problem(Exit.PHASE, f"{attempt.name} {lost}{attempt.log_tail()}")
            self._follow(attempt.item.attempt.phase, attempt.item.label)

    def _close(self, attempt: CellAttempt, ending: Ending | None) -> Result:
        attempt, result = self.runner.closer.close(attempt, ending)
        self._report(attempt)
        return result

    def _report(self, attempt: CellAttempt) -> None:
        if attempt.problem:
            self.runner.notices.problem(*attempt.problem)

    def _follow(self, name: str, label: str) -> None:
        """Put first the cells that were waiting only for this one."""
        self.books.replay()
        self.story.latest.forget(name, label)
        ready = [
            (later, cell, (1, 1))
            for later in self._followers(self.story, name)
            for cell in self.story.graph.chained(name, label, later)
            if cell in self.runner.chosen[later] and self.runner.is_ready(self.story, later, cell)
        ]
        self._due.extendleft(reversed(ready))

    def _followers(self, story: Story, name: str) -> list[str]:
        """The phases whose cells may start as soon as their own inputs are done.

        They have no gate or anchor that this phase lacks, so this phase's output cannot shut one.
        The cells of a `uses` phase stay together instead, and share one loaded model.
        """
        graph, reruns = story.graph, self.runner.selection.reruns
        gates = set(graph.gates_above(Node(PHASES, name)))
        return [
            later
            for later in graph.read_by(name)
            if later in self.runner.chosen
            and "uses" not in (graph.plan.phases[name].kind, graph.plan.phases[later].kind)
            and graph.shared_keys(name, later)
            and gates.issuperset(graph.gates_above(Node(PHASES, later)))
            and (later in graph.anchor_phases or name not in graph.anchor_phases)
            and not any(other in reruns for other in graph.plan.phases[later].reads if other != name)
        ]
