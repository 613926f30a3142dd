"""The labels in those of a plan's `file` tables that are already there.

Guarantees: a table is read only if a check asks about it, and then only its label columns. A faulty score
therefore changes no finding, which matters when an amendment mends one and is compared with its previous
version. Registration checks every column afterwards, in a reading of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect, parquet
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.reading import read_table
from prereg.errors import TableError
from prereg.ledger.git.repository import Repository
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.pins.privacy import file_table_stays_local

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class FileTables(ExitStack):
    """Answers queries about those tables, inside a `with` block. With no `root`, no table is there."""

    def __init__(self, plan: Plan, root: Path | None) -> None:
        super().__init__()
        self._plan = plan
        self._root = root
        self._tables: dict[str, str | None] = {}
        self._answers: dict[str, list[Any]] = {}
        """The rows of each query so far. Estimates of different scores ask the same of their labels."""

    def query(self, phase: str, sql_for_table: Callable[[str], str]) -> list[Any]:
        """Return the rows of a query on one phase's table, or no rows if that table is not there."""
        if phase not in self._tables:
            self._tables[phase] = self._read(phase)
        table = self._tables[phase]
        if table is None:
            return []
        sql = sql_for_table(table)
        if sql not in self._answers:
            self._answers[sql] = self._connection.execute(sql).fetchall()
        return self._answers[sql]

    def may_be_quoted(self, phase: str) -> bool:
        """Return whether a finding may quote a table. Warnings are kept in the entry, which goes into git."""
        repository = Repository.around(self._root) if self._root else None
        return not file_table_stays_local(repository, self._plan.phases[phase])

    @cached_property
    def _connection(self) -> DuckDBPyConnection:
        return self.enter_context(connect())

    def _read(self, name: str) -> str | None:
        """Copy the labels of all of a phase's files, and return SQL for them. Return None if that fails."""
        phase = self._plan.phases[name]
        if phase.kind != "file" or self._root is None:
            return None
        cells = list(phase.cells().values())
        paths = [self._root / fill(phase.source, cell) for cell in cells]
        columns = self._columns_to_read(name)
        if not columns or not all(table_files(self._root, fill(phase.source, cell)) for cell in cells):
            return None
        folder = self.enter_context(TemporaryDirectory())
        copies: list[Path] = []
        for path, cell in zip(paths, cells, strict=True):
            copy = Path(folder, f"{len(copies)}.parquet")
            try:
                read_table(self._connection, path, path.name, columns, phase.labels(cell), into=copy)
            except TableError:
                # The fault is reported, with its line, when the whole table is checked.
                return None
            copies.append(copy)
        return parquet(copies)

    def _columns_to_read(self, name: str) -> dict[str, Column]:
        """Return the columns by which any estimate or figure picks, groups or clusters this phase's rows."""
        phase = self._plan.phases[name]
        labels = set()
        for leaf in self._plan.leaves_on(name):
            labels |= replace(leaf, columns=[]).columns_read()
        for figure in self._plan.figures.values():
            if figure.source == name:
                labels.update(figure.where)
        columns = {column: declared for column, declared in phase.columns.items() if column in labels}
        in_file = [column for column in phase.columns if column not in phase.matrix]
        if not in_file:
            return {}
        if labels.isdisjoint(in_file):
            # Rows cannot be counted without some column of the file itself. As text, any value will do.
            columns[in_file[0]] = replace(phase.columns[in_file[0]], type="text")
        return columns
