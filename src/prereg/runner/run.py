"""Carrying a plan out: each phase in order, each behind its gates.

Guarantee: an attempt is recorded in the same hold of the ledger's lock in which its gates were found
open, and that is the only place where work starts.
"""

from __future__ import annotations

from prereg.audit.lineage import Try
from prereg.audit.progress import holdups, progress
from prereg.audit.story import Story
from prereg.errors import Exit, UsageError
from prereg.ledger.disk import locked
from prereg.ledger.record import Record
from prereg.registry.graph import PHASES, Node
from prereg.registry.records import Attempt, Body
from prereg.registry.references import References
from prereg.registry.templates import fill
from prereg.runner.attempt import CellAttempt
from prereg.runner.books import AbsentError, Books
from prereg.runner.deciding import Decider
from prereg.runner.inputs import Inputs
from prereg.runner.pinning import check_before_running, check_nothing_new, check_pins
from prereg.runner.selection import Selection
from prereg.runner.watcher import Watcher
from prereg.words import listing

_PRECEDENCE = (Exit.INTEGRITY, Exit.USAGE, Exit.PHASE, Exit.GATE)


class _Overtaken(Exception):
    """Another process amended the plan, or changed what this phase reads."""


def check_settled(story: Story) -> None:
    if rivals := story.replay.rivals(story.lineage):
        names = listing(story.replay.name(version.record) for version in (*rivals, story.lineage.current))
        raise UsageError(
            f"Entries {names} amend entry {story.name} on different branches. Settle on one plan with: "
            f'prereg add entry --amends {story.name} --reason "..."'
        )


def check_ready(books: Books, story: Story, selection: Selection) -> None:
    selection.check(story)
    check_settled(story)
    check_before_running(books.store, story, selection.chosen(story), selection.reruns)


class Runner:
    def __init__(self, books: Books, lineage: str, selection: Selection, watcher: Watcher) -> None:
        self.books, self.lineage, self.selection, self.watcher = books, lineage, selection, watcher
        self.decider = Decider(books, lineage, watcher, self._append)
        self.attempted: set[tuple[str, str, str | None]] = set()
        self._inputs = Inputs(books)
        self._codes: set[Exit] = set()
        self._opening: Body | None = None
        self._opened = False

    def story(self) -> Story:
        return self.books.story(self.lineage)

    def run(self) -> Exit:
        try:
            while True:
                try:
                    self._run_phases()
                    return self._exit_code()
                except _Overtaken:
                    continue
        finally:
            self._inputs.clean_up()
            self.books.ledger.close_run()

    def _run_phases(self) -> None:
        story = self.story()
        check_ready(self.books, story, self.selection)
        self.decider.settle()
        for name, labels in self.selection.chosen(story).items():
            if self.story().lineage.current.record.hash != story.lineage.current.record.hash:
                raise _Overtaken
            if self._run_phase(self.story(), name, labels):
                self.decider.settle()

    def _run_phase(self, story: Story, name: str, labels: list[str]) -> bool:
        """Whether there was anything to do."""
        phase = story.plan.phases[name]
        if holdups(story, name) or not all(map(story.latest.is_done, phase.reads)):
            return False
        labels = [label for label in labels if self._is_wanted(story, name, label)]
        if not labels:
            return False
        for gate in story.graph.gates_above(Node(PHASES, name)):
            self.decider.confirm(story, gate)
        references = References(self.books.root)
        try:
            # Cells that another process holds come last, and by then it may have finished them.
            for wait in (False, True):
                queue, labels = labels, []
                for position, label in enumerate(queue, 1):
                    with locked(self.books.cell_lock(self.lineage, name, label), wait=wait) as taken:
                        if taken:
                            check_nothing_new(self.books, references, story, name, label)
                            story = self._attempt(story, name, label, (position, len(queue)))
                        else:
                            labels.append(label)
                if labels:
                    self.watcher.warning(f"Another run is working on {name}. Waiting for it.")
        except AbsentError as error:
            self._report(error.exit_code, str(error))
        return True

    def _is_wanted(self, story: Story, name: str, label: str) -> bool:
        phase = story.plan.phases[name]
        if (name, label, story.latest.job(name, label)) in self.attempted:
            return False
        kept = story.latest.rereadable(name, label)
        if phase.kind == "file" and not (
            kept and kept.status == "done" and self.books.store.output(kept.output or "").is_dir()
        ):
            path = fill(phase.source, story.graph.cells(name)[label])
            if path not in phase.pins_of(label) and not (self.books.root / path).is_file():
                return False
        return name in self.selection.reruns or story.latest.result(name, label) is None

    def _up_to_date(self, story: Story, name: str, label: str) -> Story:
        """Cheap unless another process has appended, which is the only way that a gate can shut meanwhile."""
        if self.books.replay() is story.replay:
            return story
        fresh = self.story()
        amended = fresh.lineage.current.record.hash != story.lineage.current.record.hash
        if amended or holdups(fresh, name) or fresh.latest.job(name, label) != story.latest.job(name, label):
            raise _Overtaken
        return fresh

    def _attempt(self, story: Story, name: str, label: str, place: tuple[int, int]) -> Story:
        story = self._up_to_date(story, name, label)
        if not self._is_wanted(story, name, label):
            return story
        phase, afresh = story.plan.phases[name], name in self.selection.reruns
        self._close_killed(story, name, label)
        stamps = check_pins(self.books.store, story, phase.pins_of(label))
        kept = None if afresh else story.latest.rereadable(name, label)
        if (
            kept
            and phase.kind != "run"
            and not (kept.status == "done" and self.books.store.find_output(kept.output or ""))
        ):
            kept = None  # a file may have been mended since, and a query is cheap to repeat
        folder = self._inputs.output(name, kept.output) if kept else None
        inputs = (
            {}
            if kept
            else (self._inputs.tables if phase.kind == "sql" else self._inputs.variables)(story, name)
        )
        self._prepare_opening()
        with self.books.ledger.lock():
            story = self._up_to_date(story, name, label)
            item = self._begin(story, name, label, rereads=kept is not None)
        attempt = CellAttempt(self.books, story, item)
        with self.watcher.working(attempt.name, *place, attempt.log):
            result = attempt.reread(kept, folder) if kept and folder else attempt.carry_out(inputs, stamps)
        self.watcher.finished(
            attempt.name, result.status, result.seconds, result.table.rows if result.table else None
        )
        if attempt.problem:
            self._report(*attempt.problem)
        return story

    def _begin(self, story: Story, name: str, label: str, *, rereads: bool) -> Try:
        job = story.latest.job(name, label)
        assert job
        self.attempted.add((name, label, job))
        body = Attempt(
            version=story.lineage.current.record.hash,
            phase=name,
            cell=story.graph.cells(name)[label],
            job=job,
            reason=self.selection.reason if name in self.selection.reruns else "",
            rereads=rereads,
        )
        digest = self._append(body).hash
        return self.books.replay().tries[digest]

    def _close_killed(self, story: Story, name: str, label: str) -> None:
        """We hold the cell's lock, so an open attempt from this machine has lost its runner."""
        for item in story.lineage.tries_at(name, label):
            if item.status == "open" and self.books.store.attempt(item.record.hash).is_dir():
                self._open()
                CellAttempt(self.books, story, item).abandon()

    def _prepare_opening(self) -> Body:
        from prereg.runner.environment import describe_run

        self._opening = self._opening or describe_run(self.books, self.story().lineage)
        return self._opening

    def _open(self) -> None:
        """The run file begins with the first thing to record, so a run with nothing to do leaves no trace."""
        if not self._opened:
            self.books.append(self._prepare_opening())
            self._opened = True

    def _append(self, body: Body) -> Record:
        self._open()
        return self.books.append(body)

    def _report(self, code: Exit, message: str) -> None:
        self._codes.add(code)
        self.watcher.problem(message)

    def _exit_code(self) -> Exit:
        story = self.story()
        view, codes = story.current, self._codes | set(self.decider.problems.values())
        stopped = any(view.gate(gate) != "pending" and not view.is_open(gate) for gate in story.plan.gates)
        if stopped or set(view.anchors_out_of_scale().values()) - {"pending"}:
            codes.add(Exit.GATE)
        for name, labels in self.selection.chosen(story).items():
            state = progress(story, name, lambda path: (self.books.root / path).is_file())
            if holdups(story, name) and (
                name in self.selection.reruns or not set(state.left).isdisjoint(labels)
            ):
                codes.add(Exit.GATE)
            elif not set(state.left).isdisjoint(labels):
                codes.add(Exit.PHASE)
        return next((code for code in _PRECEDENCE if code in codes), Exit.OK)
