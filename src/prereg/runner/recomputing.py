"""Deriving every recorded number and verdict again from the stored tables."""

import math

from prereg.analyses.estimate import Value
from prereg.artifacts.tables import Table, fingerprint
from prereg.audit.evidence import Task
from prereg.audit.story import Story
from prereg.audit.view import View
from prereg.errors import PhaseError
from prereg.registry.graph import GATES, Node
from prereg.registry.plan import Expect
from prereg.runner.books import Books
from prereg.runner.gaps import find_gaps, tally_key
from prereg.runner.measuring import measure
from prereg.words import figure, plural

_NUMBERS = ("value", "low", "high", "p", "n")


class Recomputation:
    def __init__(self, books: Books, run_code: bool) -> None:
        self.books, self.run_code = books, run_code
        self.counts = {"estimates": 0, "verdicts": 0}
        self.problems: list[str] = []
        self.skipped: list[str] = []
        self._tables: set[tuple[str, str]] = set()

    def lineage(self, story: Story) -> None:
        lineage = story.lineage
        earlier = [View.latest(lineage, version.graph) for version in lineage.versions[:-1]]
        values: dict[str, list[Value]] = {}
        seen: set[str] = set()
        for view in (*story.registered_views.values(), story.current, *earlier):
            for task in filter(None, map(view.task, view.plan.estimates)):
                if task.key in lineage.measured and task.key not in seen:
                    seen.add(task.key)
                    self._estimate(story, task, values)
        for name in story.plan.phases:
            self._tally(story, name)
        for node in story.decisions():
            for view, which in ((story.registered(node), "registered"), (story.current, "current")):
                self._verdict(story, view, node, which, values)
        self._recorded_verdicts(story)
        if superseded := len(lineage.measured.keys() - seen):
            self.skipped.append(
                f"entry {story.name}: {plural(superseded, 'estimate')} on output that was later replaced, "
                "and behind neither verdict"
            )

    def _estimate(self, story: Story, task: Task, values: dict[str, list[Value]]) -> None:
        subject = f"entry {story.name}, {task.name}"
        if task.estimate.function and not self.run_code:
            self.skipped.append(f"{subject}: it is the study's own code; allow that with --run-code")
            return
        if not task.can_run_under(story.plan):
            self.skipped.append(f"{subject}: its custom statistic has since changed")
            return
        try:
            values[task.key] = measure(self.books, story, task)
        except PhaseError:
            self.skipped.append(
                f"{subject}: its table is private, ignored or large, and is not on this machine"
            )
            return
        self.counts["estimates"] += 1
        for table in (table for tables in task.tables.values() for table in tables):
            self._table(subject, table)
        if difference := _difference(story.lineage.measured[task.key][1].values, values[task.key]):
            self.problems.append(f"{subject}: {difference}.")

    def _table(self, subject: str, table: Table) -> None:
        path = self.books.store.find(table.file)
        if path and (table.file, table.digest) not in self._tables:
            self._tables.add((table.file, table.digest))
            if fingerprint(self.books.engine, path, table.columns) != (table.rows, table.digest):
                self.problems.append(
                    f"{subject}: the rows of {table.file} are not those that its record describes."
                )

    def _tally(self, story: Story, name: str) -> None:
        if story.plan.phases[name].expect == Expect() or not story.current.is_settled(name):
            return
        try:
            gaps = find_gaps(self.books, story.current, name)
        except PhaseError:
            self.skipped.append(f"entry {story.name}, the cells of {name}: its table is not on this machine")
            return
        recorded = story.lineage.tallies.get(tally_key(story.current, name))
        if recorded and [gap.cells for gap in recorded[1].gaps] != [gap.cells for gap in gaps]:
            self.problems.append(
                f"entry {story.name}: the shortfalls on record for {name} are not those of its table."
            )
        elif gaps and not recorded:
            self.skipped.append(f"entry {story.name}: {name} has a shortfall that the next run will record")

    def _verdict(
        self, story: Story, view: View, node: Node, which: str, values: dict[str, list[Value]]
    ) -> None:
        recorded, derived = view.verdict(node), view.given(values).verdict(node)
        tasks = map(view.task, view.graph.estimates_read(node))
        self.counts["verdicts"] += bool(recorded.steps) and all(task and task.key in values for task in tasks)
        if (recorded.verdict, recorded.groups) != (derived.verdict, derived.groups):
            self.problems.append(
                f"entry {story.name}: {node.name} is {recorded.verdict} as {which}, "
                f"but its tables give {derived.verdict}."
            )

    def _recorded_verdicts(self, story: Story) -> None:
        """Each verdict record must follow from the estimates that it cites, by the plan that it cites."""
        for gate, records in story.lineage.decided.items():
            for record, decided in records:
                graph = story.replay.version(decided.version).graph
                view = View.latest(story.lineage, graph, story.late_groups).citing(decided.evidence)
                if (derived := view.verdict(Node(GATES, gate)).verdict) != decided.verdict:
                    self.problems.append(
                        f"{record.path} has {gate} as {decided.verdict}, but its estimates give {derived}."
                    )


def _difference(recorded: list[Value], derived: list[Value]) -> str | None:
    if [value.group for value in recorded] != [value.group for value in derived]:
        return "the groups on record are not those of its table"
    for old, new in zip(recorded, derived, strict=True):
        for field in _NUMBERS:
            before, after = getattr(old, field), getattr(new, field)
            if not _is_close(before, after):
                return (
                    f"its {field} is on record as {figure(before, 8)}, but its table gives {figure(after, 8)}"
                )
    return None


def _is_close(first: float | None, second: float | None) -> bool:
    """Other builds of the numerical libraries may differ in the last few digits."""
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-14)
