"""Loading the tables on this machine for meter diagnostics. Their text never enters the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from prereg.analyses.diagnostics import Diagnosis, diagnose
from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Column, ColumnType, TypedLabels
from prereg.artifacts.engine import connect, parquet
from prereg.artifacts.tables.files.folders import is_tracked, table_files
from prereg.artifacts.tables.files.members import members_of
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.reading import open_table, read_table
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import TableError
from prereg.registry.format.plan import Plan
from prereg.workspace.workspace import AbsentArtifactError, Workspace

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_QUICK_ROWS = 200_000
_QUICK_CELLS = 100
_MOST_UNDECLARED = 10

_Meters = dict[str, dict[str, Estimate]]
"""Each column that holds a meter's scores, with the estimates that read it, by name."""


class _LoadedTable(NamedTuple):
    sql: str
    types: dict[str, ColumnType]


class _CellFile(NamedTuple):
    """The table as one cell wrote it, with the columns that the plan does not declare."""

    path: Path
    undeclared: set[str]
    labels: TypedLabels


def diagnose_lineage(workspace: Workspace, lineage_audit: LineageAudit, *, any_size: bool) -> list[Diagnosis]:
    """Diagnose each meter of the phases that have ended. Large tables are left out, unless `any_size`."""
    diagnoses = []
    for phase, meters in _meters_by_phase(lineage_audit.plan).items():
        tables = lineage_audit.latest.tables(phase)
        if lineage_audit.current.is_settled(phase) and (any_size or is_quick(tables)):
            diagnoses += _diagnose_phase(workspace, lineage_audit, phase, meters)
    return diagnoses


def is_quick(tables: Sequence[Table]) -> bool:
    """Return whether a phase's tables are small enough for an audit to read without being asked to."""
    return len(tables) <= _QUICK_CELLS and sum(table.rows for table in tables) <= _QUICK_ROWS


def _meters_by_phase(plan: Plan) -> dict[str, _Meters]:
    by_phase: dict[str, _Meters] = {}
    for name, estimate in plan.estimates.items():
        if estimate.parts:  # It is made of other estimates, and reads no table itself.
            continue
        for column in estimate.columns:
            if plan.phases[estimate.source].columns[column].type != "text":
                meters = by_phase.setdefault(estimate.source, {})
                meters.setdefault(column, {})[name] = estimate
    return by_phase


def _diagnose_phase(
    workspace: Workspace, lineage_audit: LineageAudit, name: str, meters: _Meters
) -> list[Diagnosis]:
    """Diagnose one phase's meters. There is nothing to return if its table is not on this machine."""
    phase = lineage_audit.plan.phases[name]
    with TemporaryDirectory(prefix="prereg-") as folder, connect(spill=folder) as connection:
        try:
            table = _load_with_undeclared(connection, workspace, lineage_audit, name, Path(folder))
        except TableError:  # Two undeclared columns may have one name, for example.
            table = None
        if table is None:
            try:
                table = _LoadedTable(
                    workspace.table_expression(name, lineage_audit.latest.tables(name)), phase.types()
                )
            except AbsentArtifactError:
                return []
        return [
            diagnose(connection, table.sql, table.types, column, estimates, with_text=not phase.private)
            for column, estimates in meters.items()
        ]


def _load_with_undeclared(
    connection: DuckDBPyConnection, workspace: Workspace, lineage_audit: LineageAudit, name: str, folder: Path
) -> _LoadedTable | None:
    """Copy a phase's table into `folder`, with the undeclared columns that a diagnosis can use.

    Those are the scored text, which is seldom declared, and the seed. Returns None if there are none, or if
    some cell's output is not on this machine.
    """
    phase = lineage_audit.plan.phases[name]
    cell_files = []
    useful: dict[str, Column] = {}
    for label, result in lineage_audit.latest.finished(name).items():
        cell = lineage_audit.graph.cells(name)[label]
        output = workspace.store.output(result.output or "")
        table = phase.table_of(cell)
        if not table_files(output, table) or is_tracked(output, table):  # A tracker holds no scored text.
            return None
        for path, _, labels in members_of(output / table, table, phase.columns, phase.labels(cell)):
            with open_table(connection, path, "", phase.columns, labels) as source:
                useful.update(dict.fromkeys(_useful_columns(connection, source), Column("text")))
            cell_files.append(_CellFile(path, set(source.undeclared), labels))
    if not useful:
        return None

    copies = []
    for number, file in enumerate(cell_files):
        copy = folder / f"{number}.parquet"
        extra = {key: column for key, column in useful.items() if key in file.undeclared}
        read_table(connection, file.path, "", {**extra, **phase.columns}, file.labels, into=copy)
        copies.append(copy)
    return _LoadedTable(parquet(copies), {**dict.fromkeys(useful, "text"), **phase.types()})


def _useful_columns(connection: DuckDBPyConnection, source: TextTable) -> list[str]:
    """Narrow a wide table down to its seed and its wordiest columns, in one pass over its values."""
    if len(source.undeclared) <= _MOST_UNDECLARED:
        return source.undeclared
    values = (
        "SELECT unnest(json_keys(whole)) AS name, unnest(json_extract_string(whole, '$.*')) AS text "
        f"FROM (SELECT {source.row_json} AS whole FROM {source.sql})"
    )
    ranked = connection.execute(
        f"SELECT name FROM ({values}) WHERE text != '' AND try_cast(text AS DOUBLE) IS NULL "
        "GROUP BY name ORDER BY avg(length(text)) DESC, name DESC"
    ).fetchall()
    undeclared = set(source.undeclared)
    wordiest = [name for (name,) in ranked if name in undeclared][:_MOST_UNDECLARED]
    return [*wordiest, *undeclared.intersection(["seed"])]
