"""Carrying a plan out: each phase in order, with gates decided in between, here and nowhere else."""

from __future__ import annotations

from prereg.artifacts.folders import table_files
from prereg.audit.progress import VOID, holdups, is_held_only_by_its_void
from prereg.audit.story import Story
from prereg.errors import Exit
from prereg.ledger.record import Record
from prereg.registry.records import Body
from prereg.registry.templates import fill
from prereg.runner.books import Books
from prereg.runner.costs import Costs
from prereg.runner.deciding import Decider
from prereg.runner.environment import describe_run
from prereg.runner.executors import Executor, Serial
from prereg.runner.inputs import Inputs
from prereg.runner.ordering import check_installed
from prereg.runner.pinning import check_before_running
from prereg.runner.recovery import Closer
from prereg.runner.scheduling import Overtaken, Schedule
from prereg.runner.selection import Selection, check_settled
from prereg.runner.watcher import Watcher

_PRECEDENCE = (Exit.INTEGRITY, Exit.USAGE, Exit.PHASE, Exit.GATE)


def check_ready(books: Books, story: Story, selection: Selection) -> None:
    selection.check(story)
    check_settled(story)
    check_before_running(books.store, story, selection.chosen(story), selection.reruns)


class Runner:
    def __init__(
        self,
        books: Books,
        lineage: str,
        selection: Selection,
        watcher: Watcher,
        executor: Executor | None = None,
    ) -> None:
        self.books, self.lineage, self.selection, self.watcher = books, lineage, selection, watcher
        self.decider = Decider(books, lineage, watcher, self.append)
        self.notices = self.decider.notices
        self.attempted: set[tuple[str, str, str | None]] = set()
        self.executor, self.closer = executor or Serial(watcher), Closer(watcher, self.append)
        self.inputs = Inputs(books, self.notices.warning, lasting=self.executor.outlives_the_run)
        self.costs = Costs(books, self.inputs.output)
        self.has_news = False
        self.last_record: Record | None = None
        self.chosen: dict[str, dict[str, None]] = {}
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
                except Overtaken:
                    continue
        finally:
            self.inputs.clean_up()
            self.last_record = self.books.ledger.last_of_run
            self.books.ledger.close_run()

    def decide(self) -> None:
        """Record what the finished cells give, and start none."""
        try:
            self.decider.settle()
        finally:
            self.books.ledger.close_run()

    def _run_phases(self) -> None:
        story = self.story()
        check_ready(self.books, story, self.selection)
        self.decider.settle()
        self.chosen = {name: dict.fromkeys(labels) for name, labels in self.selection.chosen(story).items()}
        self._check_installed(story)
        # A proof may come later in the plan than the phases that wait for it.
        passes = 2 if any(version.body.proof for version in story.lineage.versions) else 1
        for name in [*self.chosen] * passes:
            if self.story().lineage.current.record.hash != story.lineage.current.record.hash:
                raise Overtaken
            self.has_news = False
            Schedule(self, name).run()
            if self.has_news:
                self.decider.settle()

    def _check_installed(self, story: Story) -> None:
        """Fail now, rather than hours in."""
        for name in (name for name in self.chosen if story.plan.phases[name].kind == "uses"):
            if due := [label for label in self.chosen[name] if self.is_wanted(story, name, label)]:
                check_installed(story, name, due)

    def is_ready(self, story: Story, name: str, label: str) -> bool:
        if story.latest.job(name, label) is None or not self.is_wanted(story, name, label):
            return False
        if not holdups(story, name, label):
            return True
        return name in self.selection.reruns and is_held_only_by_its_void(story, name, label)

    def is_wanted(self, story: Story, name: str, label: str) -> bool:
        phase = story.plan.phases[name]
        if (name, label, story.latest.job(name, label)) in self.attempted:
            return False
        kept = story.latest.rereadable(name, label)
        if label in phase.adopted:
            return kept is not None
        if phase.kind == "file" and not (kept and kept.status == "done" and story.has_output(kept)):
            cell = story.graph.cells(name)[label]
            if not (
                phase.pins_its_file(label, cell) or table_files(self.books.root, fill(phase.source, cell))
            ):
                return False
        return name in self.selection.reruns or story.latest.result(name, label) is None

    def describe(self) -> Body:
        self._opening = self._opening or describe_run(self.books, self.story().lineage)
        return self._opening

    def open(self) -> None:
        """The run file begins with the first thing to record, so a run with nothing to do leaves no trace."""
        if not self._opened:
            self.books.append(self.describe())
            self._opened = True

    def append(self, body: Body) -> Record:
        self.open()
        return self.books.append(body)

    def _exit_code(self) -> Exit:
        story = self.story()
        view, codes = story.current, set(self.notices.codes)
        shut = {view.shut_as(gate, {}) for gate in story.plan.gates}
        shut.update(view.anchors_out_of_scale().values())
        if shut - {None, "pending"} and not story.lineage.real:
            codes.add(Exit.GATE)
        for name, labels in self.chosen.items():
            for label in labels:
                is_left = story.latest.result(name, label) is None
                held = holdups(story, name, label) if is_left or name in self.selection.reruns else {}
                if story.lineage.real and held:
                    continue  # a smoke run is not expected to get past a gate
                if set(held.values()) - {VOID}:
                    codes.add(Exit.GATE)
                elif is_left and not held:
                    codes.add(Exit.PHASE)
        return next((code for code in _PRECEDENCE if code in codes), Exit.OK)
