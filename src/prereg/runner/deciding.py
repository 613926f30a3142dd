"""Recording all that finished work has made decidable, and the last check before a gate is passed."""

from collections.abc import Callable

from prereg.analyses.spec import Value
from prereg.audit.evidence import Task
from prereg.audit.rows import evidence_keys, verdict_record
from prereg.audit.story import Story
from prereg.audit.view import View
from prereg.errors import Exit, IntegrityError, PhaseError
from prereg.registry.graph import GATES, Node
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
        """Until nothing more follows: a gate that fails for one group settles the phases behind it."""
        while True:
            count = self.books.replay().count
            self._settle(self.books.story(self.lineage))
            if self.books.replay().count == count:
                return

    def _settle(self, story: Story) -> None:
        """Shortfalls first, so that no verdict is ever on record without its flag."""
        is_smoke = story.lineage.real is not None
        try:
            for name, phase in story.plan.phases.items():
                if phase.expect != Expect() and not is_smoke and story.current.is_settled(name):
                    self._tally(story, name)
        except AbsentError as error:
            self._note(error)
            return
        registered = () if is_smoke or not story.lineage.tries else story.registered_views.values()
        # All are chosen before any is computed, or one could become due whose phase has not been tallied.
        due = [
            (view, task)
            for view in (story.current, *registered)
            for name in view.plan.estimates
            if (task := view.task(name)) and self._is_due(story, view, task)
        ]
        for view, task in due:
            if task.key not in self._computed:
                self._measure(story, view, task)
        if not is_smoke:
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
        is_whole = all(map(view.is_settled, task.tables))
        is_replaced = (
            view is not story.current
            and not all(story.current.is_settled(name) for name in task.tables if name in story.plan.phases)
            and bool(task.withheld)
        )
        return runnable and bool(task.tables) and is_whole and not is_replaced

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
        is_smoke = story.lineage.real is not None
        self.append(
            Measured(
                version=story.lineage.current.record.hash,
                estimate=task.name,
                key=task.key,
                values=values,
                overlaps=[] if is_smoke else find_overlaps(self.books, story, task),
                shared=[
                    name
                    for phase, tables in task.tables.items()
                    for name in share_tables(self.books, [] if is_smoke else graphs, phase, tables)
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
        if "passed" in (verdict, *story.current.verdict(Node(GATES, gate)).groups.values()):
            self._recompute(story, gate)
        self._confirmed.add((gate, record))

    def _recompute(self, story: Story, gate: str) -> None:
        """Anyone can write a well-hashed record, so an earlier run's numbers open no gate unchecked."""
        for name in story.graph.estimates_read(Node(GATES, gate)):
            if (task := story.current.task(name)) and task.key not in self._computed:
                try:
                    self._computed[task.key] = measure(self.books, story, task)
                except AbsentError:
                    self.watcher.warning(
                        f"The table behind {name} is not on this machine, so its record is taken as it is."
                    )
        recorded, found = (
            view.verdict(Node(GATES, gate)) for view in (story.current, story.current.given(self._computed))
        )
        if (found.verdict, found.groups) != (recorded.verdict, recorded.groups):
            raise IntegrityError(
                f"The ledger has a pass of {gate}, but its tables give {found.verdict}. Run `prereg verify "
                "--recompute`."
            )
