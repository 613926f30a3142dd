"""A study's tables and outputs, and queries over the tables. A query can read nothing but those."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereg.api.arguments import Entry, find_lineage_audit
from prereg.artifacts.engine import identifier
from prereg.artifacts.tables.queries.execution import confined_connection, require_one_select
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.views.rows import database_rows
from prereg.errors import UsageError
from prereg.report.terminal.screen import Screen
from prereg.runner.selection import Selection
from prereg.words import suggestion
from prereg.workspace.database import TABLES, table_expressions
from prereg.workspace.workspace import AbsentArtifactError, Workspace

if TYPE_CHECKING:
    import pandas
    import pyarrow

_RESULT = "prereg result"
"""The name of the table that holds a query's result. No phase can have it, because of the space."""
_ROWS_SHOWN = 20


class Rows:
    """A table in memory. Going through it gives a dict for each row, and it is an Arrow stream."""

    def __init__(self, tables: dict[str, str], query: str) -> None:
        """Run one SELECT over `tables`, which has the SQL expression for each table's name."""
        with ExitStack() as stack:
            self._connection = stack.enter_context(confined_connection(tables))
            self._connection.sql(require_one_select(self._connection, query)).create(identifier(_RESULT))
            # The connection closes if the query fails. Otherwise it stays open for as long as this object.
            self._open_contexts = stack.pop_all()
        self.columns: list[str] = self._relation().columns

    def _relation(self) -> Any:
        return self._connection.table(identifier(_RESULT))

    def __len__(self) -> int:
        return len(self._relation())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self._relation().fetchall())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pyarrow.Table:
        """Return the rows as an Arrow table. Raises UsageError if pyarrow is not installed."""
        _require_package("pyarrow")
        return self._relation().to_arrow_table()

    def to_pandas(self) -> pandas.DataFrame:
        """Return the rows as a data frame. Raises UsageError if pandas is not installed."""
        _require_package("pandas")
        return self._relation().df()

    def to_csv(self) -> str:
        """Return the rows as CSV. Text that a spreadsheet would run as a formula gets a `'` in front."""
        from prereg.report.documents.spreadsheet import csv_text

        return csv_text([self.columns, *self._relation().fetchall()])

    def texts(self, most: int | None = None) -> list[list[str]]:
        """Return the first `most` rows, or all of them, with each value as text to show."""
        relation = self._relation() if most is None else self._relation().limit(most)
        rows = []
        for row in relation.fetchall():
            rows.append(["NULL" if value is None else str(value) for value in row])
        return rows

    def __repr__(self) -> str:
        screen = Screen()
        screen.table([self.columns, *self.texts(_ROWS_SHOWN)], indent=0)
        if len(self) > _ROWS_SHOWN:
            return f"{screen.text()}\n{len(self):,} rows in all"
        return screen.text()

    def _repr_html_(self) -> str:
        from prereg.report.html.pages import rows_fragment

        return rows_fragment(self.columns, self.texts(_ROWS_SHOWN), len(self))


def _require_package(package: str) -> None:
    if not find_spec(package):
        raise UsageError(f"That needs {package}: pip install {package}")


def sql(workspace: Workspace, query: str, entry: Entry | None) -> Rows:
    """Query the database's tables, built afresh from the ledger, and those of one lineage's phases."""
    replay = workspace.replay()
    phase_tables = {}
    if entry is not None or len(replay.lineages) == 1:
        phase_tables = _mentioned_phase_tables(workspace, find_lineage_audit(workspace, entry), query)
    if workspace.ledger.repository:
        workspace.rebuild_database(only_if_stale=True)
    with table_expressions(database_rows(replay, workspace.lineage_audits())) as database_tables:
        # A phase may be named like a table of the database. It wins only if the caller named the entry.
        if entry is None:
            return Rows({**phase_tables, **database_tables}, query)
        return Rows({**database_tables, **phase_tables}, query)


def _mentioned_phase_tables(workspace: Workspace, lineage_audit: LineageAudit, query: str) -> dict[str, str]:
    """Return the tables of the phases whose names occur in a query, so that no other has to be hashed."""
    phase_tables = {}
    for name in lineage_audit.plan.phases:
        tables = lineage_audit.latest.tables(name)
        if tables and name.lower() in query.lower():
            try:
                phase_tables[name] = workspace.table_expression(name, tables)
            except AbsentArtifactError as error:
                workspace.watcher.warning(str(error))
    return phase_tables


def table(workspace: Workspace, name: str, entry: Entry | None) -> Rows:
    """Return a phase's table or one of the database's. If both have the name, it chooses as `sql` does."""
    if name in TABLES and entry is None:
        return _database_table(workspace, name, None)
    lineage_audit = find_lineage_audit(workspace, entry)
    if name in TABLES and name not in lineage_audit.plan.phases:
        return _database_table(workspace, name, [lineage_audit.lineage.id])
    return _phase_table(workspace, lineage_audit, name)


def _database_table(workspace: Workspace, name: str, lineage_ids: list[str] | None) -> Rows:
    lineage_audits = workspace.lineage_audits(lineage_ids)
    with table_expressions(database_rows(workspace.replay(), lineage_audits)) as database_tables:
        return Rows({name: database_tables[name]}, f"FROM {name}")


def _phase_table(workspace: Workspace, lineage_audit: LineageAudit, name: str) -> Rows:
    with_table = [key for key, phase in lineage_audit.plan.phases.items() if phase.table]
    if name not in with_table:
        hint = suggestion(name, [*with_table, *TABLES])
        raise UsageError(f"Entry {lineage_audit.name} has no table {name}. {hint}")
    tables = lineage_audit.latest.tables(name)
    if not tables:
        raise UsageError(
            f"{name} has no results yet. See why with: prereg status --entry {lineage_audit.name}"
        )
    if not lineage_audit.latest.is_done(name):
        planned = len(lineage_audit.graph.cells(name))
        workspace.watcher.warning(f"Only {len(tables):,} of {name}'s {planned:,} cells are done.")
    return Rows({name: workspace.table_expression(name, tables)}, f"FROM {identifier(name)}")


def outputs(workspace: Workspace, phase: str, entry: Entry | None) -> dict[str, Path]:
    """Return the folder of each finished cell of a phase, after checking it against its hash."""
    from prereg.runner.attempts.inputs import describe_added, find_output

    lineage_audit = find_lineage_audit(workspace, entry)
    Selection((phase,)).check(lineage_audit)
    folders = {}
    for label, result in lineage_audit.latest.finished(phase).items():
        output = find_output(workspace, phase, result.output)
        if output.added:
            workspace.watcher.warning(describe_added(workspace, output))
        folders[label] = output.folder
    return folders
