"""Recording all that finished work has made decidable, and the last check before a gate is passed."""

from collections.abc import Callable

from msgspec.structs import replace

from prereg.analyses.estimate import Value
from prereg.audit.evidence import Task
from prereg.audit.rows import evidence_keys, verdict_record
from prereg.audit.story import Story
from prereg.audit.view import View
from prereg.errors import IntegrityError, PhaseError
from prereg.registry.graph import GATES, Node
from prereg.registry.plan import Expect
from prereg.registry.records import Body, Decided, Measured, Tally
from prereg.runner.books import AbsentError, Books
from prereg.runner.gaps import find_gaps, tally_key
from prereg.runner.measuring import measure
from prereg.runner.overlaps import find_overlaps
from prereg.runner.sharing import share_tables
from prereg.runner.watcher import Notices, Watcher


class Decider:
    def __init__(
        self, books: Books, lineage: str, watcher: Watcher, append: Callable[[Body], object]
    ) -> None:
        self.books, self.lineage, self.watcher, self.append = books, lineage, watcher, append
        self.notices = Notices(watcher)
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
            self.notices.problem(error.exit_code, str(error))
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

    def _tally(self, story: Story, name: str) -> None:
        if (key := tally_key(story.current, name)) not in story.lineage.tallies:
            gaps = find_gaps(self.books, story.current, name)
            self.append(Tally(version=story.lineage.current.record.hash, phase=name, key=key, gaps=gaps))

    def _is_due(self, story: Story, view: View, task: Task) -> bool:
        """An estimate waits for its whole phase, whose delivery is checked first."""
        if task.key in story.lineage.measured or task.key in self._computed:
            return False
        runnable = view is story.current or task.can_run_under(story.plan)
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
                self.notices.problem(error.exit_code, str(error))
            return
        version = story.lineage.current.record.hash
        body = Measured(version=version, estimate=task.name, key=task.key, values=values)
        if not story.lineage.real:
            # A first output may be from any version, so each must allow it to be published.
            versions = [story.lineage.current] if view is story.current else story.lineage.versions
            graphs = [version.graph for version in versions]
            overlaps = find_overlaps(self.books, story, task)
            shared = (share_tables(self.books, graphs, *tables) for tables in task.tables.items())
            body = replace(body, overlaps=overlaps, shared=[name for names in shared for name in names])
        self.append(body)

    def _record_verdicts(self, story: Story) -> None:
        for gate in story.plan.gates:
            verdict = story.current.verdict(Node(GATES, gate))
            if verdict.working is not None and verdict_record(story, gate) is None:
                self.append(
                    Decided(
                        version=story.lineage.current.record.hash,
                        gate=gate,
                        verdict=verdict.verdict,
                        working=verdict.working,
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
        node = Node(GATES, gate)
        for name in story.graph.estimates_read(node):
            if (task := story.current.task(name)) and task.key not in self._computed:
                try:
                    self._computed[task.key] = measure(self.books, story, task)
                except AbsentError:
                    self.notices.warning(
                        f"The table behind {name} is not on this machine, so its record is taken as it is."
                    )
        recorded, found = story.current.verdict(node), story.current.given(self._computed).verdict(node)
        if (found.verdict, found.groups) != (recorded.verdict, recorded.groups):
            raise IntegrityError(
                f"The ledger has a pass of {gate}, but its tables give {found.verdict}. "
                "Run `prereg verify --recompute`."
            )
