"""Recording all that finished work has made decidable, and the last check before a gate is passed."""

from collections.abc import Callable

from prereg.analyses.spec import Value
from prereg.audit.rows import evidence_keys, verdict_record
from prereg.audit.story import Story
from prereg.audit.view import Task, View
from prereg.errors import Exit, IntegrityError, PhaseError
from prereg.registry.graph import ESTIMATES, GATES, Node, names_of
from prereg.registry.plan import Expect
from prereg.registry.records import Body, Decided, Measured, Tally
from prereg.runner.books import AbsentError, Books
from prereg.runner.gaps import find_gaps, tally_key
from prereg.runner.measuring import measure
from prereg.runner.overlaps import find_overlaps
from prereg.runner.sharing import share_tables
from prereg.runner.watcher import Watcher


class Decider:
    def __init__(
        self, books: Books, lineage: str, watcher: Watcher, append: Callable[[Body], object]
    ) -> None:
        self.books, self.lineage, self.watcher, self.append = books, lineage, watcher, append
        self.problems: dict[str, Exit] = {}
        self._computed: dict[str, list[Value]] = {}
        self._confirmed: set[tuple[str, str | None]] = set()

    def settle(self) -> None:
        """Shortfalls first, so that no verdict is ever on record without its flag."""
        story = self.books.story(self.lineage)
        try:
            for name, phase in story.plan.phases.items():
                if phase.expect != Expect() and story.latest.is_done(name):
                    self._tally(story, name)
        except AbsentError as error:
            self._note(error)
            return
        for view in (story.current, *story.registered_views.values()) if story.lineage.tries else ():
            for name in view.plan.estimates:
                if (task := view.task(name)) and self._is_due(story, view, task):
                    self._measure(story, view, task)
        self._record_verdicts(self.books.story(self.lineage))

    def _note(self, error: PhaseError) -> None:
        if str(error) not in self.problems:
            self.problems[str(error)] = error.exit_code
            self.watcher.problem(str(error))

    def _tally(self, story: Story, name: str) -> None:
        if (key := tally_key(story.current, name)) not in story.lineage.tallies:
            gaps = find_gaps(self.books, story.current, name)
            self.append(Tally(version=story.lineage.current.record.hash, phase=name, key=key, gaps=gaps))

    def _is_due(self, story: Story, view: View, task: Task) -> bool:
        """An estimate waits for its whole phase, whose delivery is checked first."""
        if task.key in story.lineage.measured or task.key in self._computed:
            return False
        # The registered form of a custom statistic can be run only while its code is still in place.
        runnable = view is story.current or task.pins.items() <= story.plan.all_pins().items()
        return runnable and all(map(view.outputs.is_done, task.tables))

    def _measure(self, story: Story, view: View, task: Task) -> None:
        try:
            values = self._computed[task.key] = measure(self.books, story, task)
        except PhaseError as error:
            if view is story.current:
                self._note(error)
            return
        # A first output may be from any version, so each must allow it to be published.
        graphs = (
            [story.graph] if view is story.current else [version.graph for version in story.lineage.versions]
        )
        self.append(
            Measured(
                version=story.lineage.current.record.hash,
                estimate=task.name,
                key=task.key,
                values=values,
                overlaps=find_overlaps(self.books, story, task),
                shared=[
                    name
                    for phase, tables in task.tables.items()
                    for name in share_tables(self.books, graphs, phase, tables)
                ],
            )
        )

    def _record_verdicts(self, story: Story) -> None:
        for gate in story.plan.gates:
            verdict = story.current.verdict(Node(GATES, gate))
            if verdict.steps and verdict_record(story, gate) is None:
                self.append(
                    Decided(
                        version=story.lineage.current.record.hash,
                        gate=gate,
                        verdict=verdict.verdict,
                        working=verdict.steps[0][2].working,
                        evidence=evidence_keys(story, gate),
                    )
                )
                self.watcher.decided(gate, verdict.verdict)

    def confirm(self, story: Story, gate: str) -> None:
        """Hold the database's verdict against the ledger's, and a recorded pass against the tables."""
        verdict, record = story.current.gate(gate), verdict_record(story, gate)
        if (gate, record) in self._confirmed:
            return
        if self.books.database.gate(self.books.engine, story.name, gate) != (verdict, record):
            self.books.rebuild_database()  # the ledger wins
        if verdict == "passed":
            self._recompute(story, gate)
        self._confirmed.add((gate, record))

    def _recompute(self, story: Story, gate: str) -> None:
        """Anyone can write a well-hashed record, so an earlier run's numbers open no gate unchecked."""
        for name in names_of(ESTIMATES, story.graph.reads(Node(GATES, gate))):
            if (task := story.current.task(name)) and task.key not in self._computed:
                try:
                    self._computed[task.key] = measure(self.books, story, task)
                except AbsentError:
                    self.watcher.warning(
                        f"The table behind {name} is not on this machine, so its record is taken as it is."
                    )
        if (found := story.current.given(self._computed).gate(gate)) != "passed":
            raise IntegrityError(
                f"The ledger has {gate} as passed, but its tables give {found}. Run `prereg verify "
                "--recompute`."
            )
