"""A study's tables, and queries over them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prereg.api.given import Entry
from prereg.artifacts.engine import identifier
from prereg.artifacts.tables.queries.execution import confined_connection, require_one_select
from prereg.audit.rows import database_rows
from prereg.errors import UsageError
from prereg.report.terminal.screen import Screen
from prereg.runner.selection import Selection
from prereg.words import suggestion
from prereg.workspace.database import TABLES, table_expressions
from prereg.workspace.workspace import AbsentArtifactError

if TYPE_CHECKING:
    import pandas
    import pyarrow

    from prereg.api.study import Study

_RESULT = "prereg result"
_ROWS_SHOWN = 20


class Rows:
    """A table in memory. Going through it gives a dict for each row, and it is an Arrow stream."""

    def __init__(self, tables: dict[str, str], query: str) -> None:
        with ExitStack() as stack:
            connection = stack.enter_context(confined_connection(tables))
            connection.sql(require_one_select(connection, query)).create(identifier(_RESULT))
            self._connection, self._keeps_it_open = connection, stack.pop_all()
        self.columns: list[str] = self._all().columns

    def _all(self) -> Any:
        return self._connection.table(identifier(_RESULT))

    def __len__(self) -> int:
        return len(self._all())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self._all().fetchall())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pyarrow.Table:
        _require("pyarrow")
        return self._all().to_arrow_table()

    def to_pandas(self) -> pandas.DataFrame:
        _require("pandas")
        return self._all().df()

    def to_csv(self) -> str:
        """For a spreadsheet: text that one would run as a formula gets a `'` in front."""
        from prereg.report.documents.spreadsheet import csv_text

        return csv_text([self.columns, *self._all().fetchall()])

    def texts(self, most: int | None = None) -> list[list[str]]:
        rows = (self._all() if most is None else self._all().limit(most)).fetchall()
        return [["NULL" if value is None else str(value) for value in row] for row in rows]

    def __repr__(self) -> str:
        (screen := Screen()).table([self.columns, *self.texts(_ROWS_SHOWN)], indent=0)
        return screen.text() + (f"\n{len(self):,} rows in all" if len(self) > _ROWS_SHOWN else "")

    def _repr_html_(self) -> str:
        from prereg.report.html.pages import rows_fragment

        return rows_fragment(self.columns, self.texts(_ROWS_SHOWN), len(self))


def _require(package: str) -> None:
    if not find_spec(package):
        raise UsageError(f"That needs {package}: pip install {package}")


def sql(study: Study, query: str, *, entry: Entry | None = None) -> Rows:
    """Query the database's tables, built afresh from the ledger, and those of one entry's phases."""
    workspace = study.workspace
    replay, phases = workspace.replay(), {}
    if entry is not None or len(replay.lineages) == 1:
        lineage_audit = study.lineage_audit(entry)
        for name in lineage_audit.plan.phases:
            tables = lineage_audit.latest.tables(name)
            if tables and name.lower() in query.lower():
                try:
                    phases[name] = workspace.table_expression(name, tables)
                except AbsentArtifactError as error:
                    study.watcher.warning(str(error))
    if workspace.ledger.repository:
        workspace.rebuild_database(only_if_stale=True)
    with table_expressions(database_rows(replay, workspace.lineage_audits())) as own:
        return Rows({**phases, **own} if entry is None else {**own, **phases}, query)


def table(study: Study, name: str, *, entry: Entry | None = None) -> Rows:
    """The declared columns of a phase's finished cells, or one of the database's tables."""
    if name in TABLES and (entry is None or name not in study.lineage_audit(entry).plan.phases):
        lineage_audits = study.workspace.lineage_audits(None if entry is None else [study.lineage(entry).id])
        rows = database_rows(study.workspace.replay(), lineage_audits)
        with table_expressions(rows) as own:
            return Rows({name: own[name]}, f"FROM {name}")
    lineage_audit = study.lineage_audit(entry)
    if not (name in lineage_audit.plan.phases and lineage_audit.plan.phases[name].table):
        known = [*(key for key, phase in lineage_audit.plan.phases.items() if phase.table), *TABLES]
        raise UsageError(f"Entry {lineage_audit.name} has no table {name}. {suggestion(name, known)}")
    if not (tables := lineage_audit.latest.tables(name)):
        raise UsageError(
            f"{name} has no results yet. See why with: prereg status --entry {lineage_audit.name}"
        )
    if not lineage_audit.latest.is_done(name):
        study.watcher.warning(
            f"Only {len(tables):,} of {name}'s {len(lineage_audit.graph.cells(name)):,} cells are done."
        )
    return Rows({name: study.workspace.table_expression(name, tables)}, f"FROM {identifier(name)}")


def outputs(study: Study, phase: str, *, entry: Entry | None = None) -> dict[str, Path]:
    """The folder of each finished cell, by a label such as `arm=warm`, or "" if there is no matrix."""
    from prereg.runner.attempts.inputs import describe_added, find_output

    lineage_audit = study.lineage_audit(entry)
    Selection((phase,)).check(lineage_audit)
    folders = {}
    for label, result in lineage_audit.latest.finished(phase).items():
        output = find_output(study.workspace, phase, result.output)
        if output.added:
            study.watcher.warning(describe_added(study.workspace, output))
        folders[label] = output.folder
    return folders
