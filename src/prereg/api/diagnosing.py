"""Meter diagnostics for an entry, from the tables on this machine. Their text never enters the ledger."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from prereg.analyses.diagnostics import Diagnosis, diagnose
from prereg.analyses.estimate import Estimate
from prereg.api.study import Study
from prereg.artifacts.columns import Column, ColumnType
from prereg.artifacts.engine import connect, parquet
from prereg.artifacts.tables.files.names import find_table
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.reading import open_table, read_table
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import TableError
from prereg.workspace.workspace import AbsentArtifactError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_QUICK_ROWS = 200_000
_QUICK_CELLS = 100
_MOST_UNDECLARED = 10


def diagnose_entry(study: Study, lineage_audit: LineageAudit, *, any_size: bool) -> list[Diagnosis]:
    meters: dict[str, dict[str, dict[str, Estimate]]] = {}
    for name, estimate in lineage_audit.plan.estimates.items():
        for column in estimate.columns if not estimate.parts else ():
            if lineage_audit.plan.phases[estimate.source].columns[column].type != "text":
                meters.setdefault(estimate.source, {}).setdefault(column, {})[name] = estimate
    found: list[Diagnosis] = []
    for phase, columns in meters.items():
        rows = [table.rows for table in lineage_audit.latest.tables(phase)]
        is_quick = sum(rows) <= _QUICK_ROWS and len(rows) <= _QUICK_CELLS
        if lineage_audit.current.is_settled(phase) and (any_size or is_quick):
            found += _diagnose_phase(study, lineage_audit, phase, columns)
    return found


def _diagnose_phase(
    study: Study, lineage_audit: LineageAudit, name: str, columns: dict[str, dict[str, Estimate]]
) -> Iterator[Diagnosis]:
    phase = lineage_audit.plan.phases[name]
    tables = lineage_audit.latest.tables(name)
    with TemporaryDirectory(prefix="prereg-") as folder, connect(spill=folder) as connection:
        try:
            table, types = _with_undeclared(connection, study, lineage_audit, name, Path(folder)) or (
                study.workspace.table_expression(name, tables),
                phase.types(),
            )
        except AbsentArtifactError:
            return
        for column, estimates in columns.items():
            yield diagnose(connection, table, types, column, estimates, with_text=not phase.private)


def _with_undeclared(
    connection: DuckDBPyConnection, study: Study, lineage_audit: LineageAudit, name: str, folder: Path
) -> tuple[str, dict[str, ColumnType]] | None:
    """Return the table with the undeclared columns that a diagnosis can use, or None if there are none.

    Those are the scored text, which is seldom declared, and the seed.
    """
    phase, parts = lineage_audit.plan.phases[name], []
    useful: dict[str, Column] = {}
    try:
        for label, result in lineage_audit.latest.finished(name).items():
            cell, output = (
                lineage_audit.graph.cells(name)[label],
                study.workspace.store.output(result.output or ""),
            )
            if not (path := output / find_table(output, phase.table_of(cell))).exists():
                return None
            with open_table(connection, path, "", phase.columns, phase.labels(cell)) as source:
                useful.update(dict.fromkeys(_useful_columns(connection, source), Column("text")))
            parts.append((path, set(source.undeclared), phase.labels(cell)))
        if not useful:
            return None
        files = [folder / f"{at}.parquet" for at in range(len(parts))]
        for (path, undeclared, labels), file in zip(parts, files, strict=True):
            own = {key: column for key, column in useful.items() if key in undeclared}
            read_table(connection, path, "", {**own, **phase.columns}, labels, into=file)
    except TableError:  # two undeclared columns of one name, say
        return None
    return parquet(files), {**dict.fromkeys(useful, "text"), **phase.types()}


def _useful_columns(connection: DuckDBPyConnection, source: TextTable) -> list[str]:
    """Narrow a wide table down to its seed and its wordiest columns, in one pass over its values."""
    if len(source.undeclared) <= _MOST_UNDECLARED:
        return source.undeclared
    values = (
        "SELECT unnest(json_keys(whole)) AS name, unnest(json_extract_string(whole, '$.*')) AS text "
        f"FROM (SELECT {source.whole} AS whole FROM {source.sql})"
    )
    ranked = connection.execute(
        f"SELECT name FROM ({values}) WHERE text != '' AND try_cast(text AS DOUBLE) IS NULL "
        "GROUP BY name ORDER BY avg(length(text)) DESC, name DESC"
    ).fetchall()
    undeclared = set(source.undeclared)
    wordiest = [name for (name,) in ranked if name in undeclared][:_MOST_UNDECLARED]
    return [*wordiest, *undeclared.intersection(["seed"])]
