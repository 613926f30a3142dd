"""Deriving every recorded number and verdict again from the stored tables."""

import math

from prereg.analyses.estimate import Value
from prereg.artifacts.tables.table import Table, fingerprint
from prereg.audit.evaluator import Evaluator
from prereg.audit.evidence import Computation
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import PhaseError
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.phase import Expect
from prereg.runner.decisions.estimates import measure
from prereg.runner.decisions.gaps import find_gaps, tally_key
from prereg.words import figure, plural
from prereg.workspace.workspace import Workspace

_NUMBERS = ("value", "low", "high", "p", "n")


class Recomputation:
    def __init__(self, workspace: Workspace, run_code: bool) -> None:
        self.workspace, self.run_code = workspace, run_code
        self.counts = {"estimates": 0, "verdicts": 0}
        self.problems: list[str] = []
        self.skipped: list[str] = []
        self._tables: set[tuple[str, str]] = set()

    def lineage(self, lineage_audit: LineageAudit) -> None:
        lineage = lineage_audit.lineage
        earlier = [Evaluator.latest(lineage, version.graph) for version in lineage.versions[:-1]]
        values: dict[str, list[Value]] = {}
        seen: set[str] = set()
        for view in (*lineage_audit.registered_evaluators.values(), lineage_audit.current, *earlier):
            for task in filter(None, map(view.computation, view.plan.estimates)):
                if task.key in lineage.measured and task.key not in seen:
                    seen.add(task.key)
                    self._estimate(lineage_audit, task, values)
        for name in lineage_audit.plan.phases:
            self._tally(lineage_audit, name)
        for node in lineage_audit.decisions():
            for view, which in (
                (lineage_audit.registered(node), "registered"),
                (lineage_audit.current, "current"),
            ):
                self._verdict(lineage_audit, view, node, which, values)
        self._recorded_verdicts(lineage_audit)
        if superseded := len(lineage.measured.keys() - seen):
            self.skipped.append(
                f"entry {lineage_audit.name}: {plural(superseded, 'estimate')} on output that was later replaced, "
                "and behind neither verdict"
            )

    def _estimate(
        self, lineage_audit: LineageAudit, task: Computation, values: dict[str, list[Value]]
    ) -> None:
        subject = f"entry {lineage_audit.name}, {task.name}"
        if task.estimate.function and not self.run_code:
            self.skipped.append(f"{subject}: it is the study's own code; allow that with --run-code")
            return
        if not task.can_run_under(lineage_audit.plan):
            self.skipped.append(f"{subject}: its custom statistic has since changed")
            return
        try:
            values[task.key] = measure(self.workspace, lineage_audit, task)
        except PhaseError:
            self.skipped.append(
                f"{subject}: its table is private, ignored or large, and is not on this machine"
            )
            return
        self.counts["estimates"] += 1
        for table in (table for tables in task.tables.values() for table in tables):
            self._table(subject, table)
        if difference := _difference(lineage_audit.lineage.measured[task.key][1].values, values[task.key]):
            self.problems.append(f"{subject}: {difference}.")

    def _table(self, subject: str, table: Table) -> None:
        path = self.workspace.store.find(table.file)
        if path and (table.file, table.digest) not in self._tables:
            self._tables.add((table.file, table.digest))
            if fingerprint(self.workspace.engine, path, table.columns) != (table.rows, table.digest):
                self.problems.append(
                    f"{subject}: the rows of {table.file} are not those that its record describes."
                )

    def _tally(self, lineage_audit: LineageAudit, name: str) -> None:
        if lineage_audit.plan.phases[name].expect == Expect() or not lineage_audit.current.is_settled(name):
            return
        try:
            gaps = find_gaps(self.workspace, lineage_audit.current, name)
        except PhaseError:
            self.skipped.append(
                f"entry {lineage_audit.name}, the cells of {name}: its table is not on this machine"
            )
            return
        recorded = lineage_audit.lineage.tallies.get(tally_key(lineage_audit.current, name))
        if recorded and [gap.cells for gap in recorded[1].gaps] != [gap.cells for gap in gaps]:
            self.problems.append(
                f"entry {lineage_audit.name}: the shortfalls on record for {name} are not those of its table."
            )
        elif gaps and not recorded:
            self.skipped.append(
                f"entry {lineage_audit.name}: {name} has a shortfall that the next run will record"
            )

    def _verdict(
        self,
        lineage_audit: LineageAudit,
        view: Evaluator,
        node: Node,
        which: str,
        values: dict[str, list[Value]],
    ) -> None:
        recorded, derived = view.verdict(node), view.with_values(values).verdict(node)
        tasks = map(view.computation, view.graph.estimates_read(node))
        self.counts["verdicts"] += bool(recorded.steps) and all(task and task.key in values for task in tasks)
        if (recorded.verdict, recorded.groups) != (derived.verdict, derived.groups):
            self.problems.append(
                f"entry {lineage_audit.name}: {node.name} is {recorded.verdict} as {which}, "
                f"but its tables give {derived.verdict}."
            )

    def _recorded_verdicts(self, lineage_audit: LineageAudit) -> None:
        """Each verdict record must follow from the estimates that it cites, by the plan that it cites."""
        for gate, records in lineage_audit.lineage.decided.items():
            for record, decided in records:
                graph = lineage_audit.replay.version(decided.version).graph
                view = Evaluator.latest(lineage_audit.lineage, graph, lineage_audit.late_groups).citing(
                    decided.evidence
                )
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
