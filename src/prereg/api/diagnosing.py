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
from prereg.artifacts.formats import find_table
from prereg.artifacts.tables import opened, read_table
from prereg.audit.story import Story
from prereg.errors import TableError
from prereg.runner.books import AbsentError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_QUICK_ROWS = 200_000
_QUICK_CELLS = 100


def diagnose_entry(study: Study, story: Story, *, any_size: bool) -> list[Diagnosis]:
    meters: dict[str, dict[str, dict[str, Estimate]]] = {}
    for name, estimate in story.plan.estimates.items():
        for column in estimate.columns if not estimate.parts else ():
            if story.plan.phases[estimate.source].columns[column].type != "text":
                meters.setdefault(estimate.source, {}).setdefault(column, {})[name] = estimate
    found: list[Diagnosis] = []
    for phase, columns in meters.items():
        rows = [table.rows for table in story.latest.tables(phase)]
        is_quick = sum(rows) <= _QUICK_ROWS and len(rows) <= _QUICK_CELLS
        if story.current.is_settled(phase) and (any_size or is_quick):
            found += _diagnose_phase(study, story, phase, columns)
    return found


def _diagnose_phase(
    study: Study, story: Story, name: str, columns: dict[str, dict[str, Estimate]]
) -> Iterator[Diagnosis]:
    phase = story.plan.phases[name]
    tables = story.latest.tables(name)
    with TemporaryDirectory(prefix="prereg-") as folder, connect(spill=folder) as connection:
        try:
            table, types = _with_undeclared(connection, study, story, name, Path(folder)) or (
                study.books.stacked(name, tables),
                phase.types(),
            )
        except AbsentError:
            return
        for column, estimates in columns.items():
            yield diagnose(connection, table, types, column, estimates, with_text=not phase.private)


def _with_undeclared(
    connection: DuckDBPyConnection, study: Study, story: Story, name: str, folder: Path
) -> tuple[str, dict[str, ColumnType]] | None:
    """The table as it was written, since the scored text is seldom declared. None if that adds nothing."""
    phase, columns, parts = story.plan.phases[name], dict[str, Column](), []
    try:
        for label, result in story.latest.finished(name).items():
            cell, output = story.graph.cells(name)[label], study.books.store.output(result.output or "")
            if not (path := output / find_table(output, phase.table_of(cell))).is_file():
                return None
            with opened(connection, path, "", phase.columns, phase.labels(cell)) as source:
                own = {**dict.fromkeys(source.undeclared, Column("text")), **phase.columns}
            parts.append((path, own, phase.labels(cell)))
            columns.update(own)
        if columns == phase.columns:
            return None
        files = [folder / f"{at}.parquet" for at in range(len(parts))]
        for (path, own, labels), file in zip(parts, files, strict=True):
            read_table(connection, path, "", own, labels, into=file)
    except TableError:  # two undeclared columns of one name, say
        return None
    return parquet(files), {**phase.types(), **{key: column.type for key, column in columns.items()}}
