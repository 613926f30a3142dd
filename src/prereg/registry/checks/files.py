"""The labels in a plan's `file` tables that are already there. Each is read once, and never its scores."""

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
from prereg.artifacts.folders import table_files
from prereg.artifacts.tables import read_table
from prereg.errors import TableError
from prereg.ledger.repository import Repository
from prereg.registry.plan import Plan
from prereg.registry.templates import fill

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Files(ExitStack):
    """With no `root`, no table is there."""

    def __init__(self, plan: Plan, root: Path | None) -> None:
        super().__init__()
        self._plan, self._root = plan, root
        self._tables: dict[str, str | None] = {}

    def ask(self, phase: str, query: Callable[[str], str]) -> list[Any]:
        """The rows of a query, which is given the table as SQL. None come if the table is not there."""
        if phase not in self._tables:
            self._tables[phase] = self._read(phase)
        table = self._tables[phase]
        return self._connection.execute(query(table)).fetchall() if table else []

    def may_be_quoted(self, name: str) -> bool:
        """A warning is kept in the entry, where nothing of a private or git-ignored table may go."""
        phase = self._plan.phases[name]
        if phase.private is not None:
            return not phase.private
        repository = self._root and Repository.around(self._root)
        if not self._root or not repository:
            return True
        tables = [fill(phase.source, cell) for cell in phase.cells().values()] if phase.kind == "file" else []
        parts = [file for table in tables for file in table_files(self._root, table)]
        return not repository.ignored({*tables, *parts})

    @cached_property
    def _connection(self) -> DuckDBPyConnection:
        return self.enter_context(connect())

    def _read(self, name: str) -> str | None:
        phase = self._plan.phases[name]
        if phase.kind != "file" or self._root is None:
            return None
        files = [
            (self._root / fill(phase.source, cell), phase.labels(cell)) for cell in phase.cells().values()
        ]
        if not all(path.exists() for path, _ in files) or not (columns := self._columns(name)):
            return None
        folder = self.enter_context(TemporaryDirectory())
        copies = [Path(folder, f"{index}.parquet") for index in range(len(files))]
        try:
            for (path, cell), copy in zip(files, copies, strict=True):
                read_table(self._connection, path, path.name, columns, cell, into=copy)
        except TableError:  # reported, with its line, when the whole table is checked
            return None
        return parquet(copies)

    def _columns(self, name: str) -> dict[str, Column]:
        """Those by which any estimate picks, groups or clusters its rows."""
        phase = self._plan.phases[name]
        leaves = (leaf for estimate in self._plan.estimates.values() for leaf in estimate.leaves())
        labels = {
            column
            for leaf in leaves
            if leaf.source == name
            for column in replace(leaf, columns=[]).columns_read()
        }
        columns = {column: kind for column, kind in phase.columns.items() if column in labels}
        if columns.keys() - phase.matrix.keys():
            return columns
        # Rows cannot be counted without some column of the file itself.
        spare = next((column for column in phase.columns if column not in phase.matrix), None)
        return {**columns, spare: replace(phase.columns[spare], type="text")} if spare else {}
