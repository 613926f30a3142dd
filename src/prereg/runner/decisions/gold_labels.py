"""Whether the known yes/no columns that a query reads may be only the gold labels for new answers."""

from collections.abc import Callable, Iterable

from prereg.analyses.estimate import Estimate
from prereg.analyses.overlap.answers import HashedTable, has_new_answers, read_hashed
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.records import Overlap
from prereg.runner.decisions.earlier_attempts import earlier_attempts
from prereg.runner.decisions.query_inputs import columns_used, measured_alone
from prereg.workspace.workspace import Workspace

FilesOf = Callable[[Iterable[Table]], tuple[str, ...]]
"""A function that returns the paths of those of some tables that are on this machine."""


class GoldLabels:
    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit, files_of: FilesOf) -> None:
        self._workspace = workspace
        self._lineage_audit = lineage_audit
        self._files_of = files_of

    def may_mark_new_answers(self, leaf: Estimate, known: list[Overlap]) -> bool:
        """Return whether a leaf's query uses nothing known but labels, and a command's new answers."""
        plan = self._lineage_audit.plan
        labels: dict[str, set[str]] = {}
        answers: dict[str, set[str]] = {}
        for name, column in columns_used(plan, leaf.source, leaf.columns):
            kind = plan.phases[name].columns[column].type
            if kind == "number":
                return False
            if kind == "boolean":
                labels.setdefault(name, set()).add(column)
            elif plan.phases[name].runs_code:
                answers.setdefault(name, set()).add(column)
        used_labels = {column for columns in labels.values() for column in columns}
        if any(self._were_scores(used_labels, overlap) for overlap in known):
            return False
        return any(self._may_be_new(name, answers[name], labels.get(name, set())) for name in sorted(answers))

    def _were_scores(self, columns: set[str], overlap: Overlap) -> bool:
        """Return whether an earlier plan measured alone one of these columns, or one that they match."""
        holder = self._lineage_audit.replay.attempts[overlap.attempt]
        names = columns.union(overlap.column.split(", "))
        return not names.isdisjoint(measured_alone(holder.version.graph, holder.body.phase))

    def _may_be_new(self, name: str, answers: set[str], labels: set[str]) -> bool:
        """Return whether some cell of a phase has new answers in one of these columns, or is not here."""
        own_columns = self._lineage_audit.plan.phases[name].columns
        tables = self._lineage_audit.latest.tables(name)
        own_files = self._files_of(tables)
        if len(own_files) < len(tables):
            return True
        earlier = self._earlier_tables(name)
        for file in own_files:
            new = read_hashed(self._workspace.engine, file, own_columns)
            if any(has_new_answers(new, column, labels, earlier) for column in answers):
                return True
        return False

    def _earlier_tables(self, name: str) -> list[HashedTable]:
        """Return the earlier tables that share a column's name with a phase."""
        own_columns = self._lineage_audit.plan.phases[name].columns
        related: dict[str, Table] = {}
        for attempts in earlier_attempts(self._lineage_audit, name):
            for attempt in attempts:
                if attempt.table and not own_columns.keys().isdisjoint(attempt.table.columns):
                    related[attempt.table.file] = attempt.table
        earlier = []
        for table in related.values():
            for file in self._files_of([table]):
                earlier.append(read_hashed(self._workspace.engine, file, table.columns))
        return earlier
