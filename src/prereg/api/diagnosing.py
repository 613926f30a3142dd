"""Meter diagnostics for an entry, from the tables on this machine. Their text never enters the ledger."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from prereg.analyses.diagnostics import Diagnosis, diagnose
from prereg.analyses.spec import Estimate
from prereg.api.study import Study
from prereg.artifacts.columns import Column, ColumnType
from prereg.artifacts.engine import connect, parquet
from prereg.artifacts.formats import find_table
from prereg.artifacts.tables import opened, read_table
from prereg.audit.story import Story
from prereg.errors import TableError
from prereg.runner.books import AbsentError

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
            table, types = _with_undeclared(study, story, name, Path(folder)) or (
                study.books.stacked(name, tables),
                phase.types(),
            )
        except AbsentError:
            return
        for column, estimates in columns.items():
            yield diagnose(connection, table, types, column, estimates, with_text=not phase.private)


def _with_undeclared(
    study: Study, story: Story, name: str, folder: Path
) -> tuple[str, dict[str, ColumnType]] | None:
    """The table as it was written, since the scored text is seldom declared. None if it is not here."""
    phase, types = story.plan.phases[name], story.plan.phases[name].types()
    files: list[Path] = []
    with connect() as connection:
        for label, result in story.latest.finished(name).items():
            cell = story.graph.cells(name)[label]
            output, labels = study.books.store.output(result.output or ""), phase.labels(cell)
            if not (path := output / find_table(output, phase.table_of(cell))).is_file():
                return None
            try:
                with opened(connection, path, "", phase.columns, labels) as source:
                    own = {**dict.fromkeys(source.undeclared, Column("text")), **phase.columns}
                files.append(folder / f"{len(files)}.parquet")
                read_table(connection, path, "", own, labels, into=files[-1])
            except TableError:  # two undeclared columns of one name, say
                return None
            types.update({key: column.type for key, column in own.items()})
    return parquet(files), types
