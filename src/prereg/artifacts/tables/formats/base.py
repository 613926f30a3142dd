"""What a table format must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import Label
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest, TextTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class CellTable(NamedTuple):
    """This is the table of one cell of a matrix, ready to be stacked with the others."""

    file: PreparedFile
    request: ReadRequest
    labels: Mapping[str, Label]


class TableFormat(ABC):
    """A format reads a file in two steps: `prepare` makes it fit for DuckDB, and `open` finds its columns.

    The second step belongs to the format of the prepared file. A format that only converts its files
    therefore subclasses the format that it converts them to, and overrides `prepare`.

    Errors leave out the file's name, which the caller puts before their message.
    """

    is_text = True
    """This is true if a plan's `encoding` applies."""
    has_several_tables = False
    """This is true if a plan's `rows_at` applies."""
    stacked_suffix: str | None = None
    """This is the suffix of the file that `stack` writes, if prereg cannot write the format itself."""

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        """Return the file if DuckDB can read it as it is, or else a copy. It comes as uncompressed UTF-8."""
        return PreparedFile(path)

    @abstractmethod
    def open(self, connection: DuckDBPyConnection, file: PreparedFile, request: ReadRequest) -> TextTable:
        """Find the requested columns. Raises TableError if one is missing."""

    @abstractmethod
    def stack(self, connection: DuckDBPyConnection, tables: Sequence[CellTable], target: Path) -> None:
        """Write several tables as one, with their undeclared columns and their cells' labels."""

    def place_of(self, table: TextTable, row: int) -> str:
        """Return what a message calls a row, counting from 1."""
        return f"row {row}"

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        """After reading has failed, raise FileFault with the line at fault, if that can be found.

        Python looks for it, because DuckDB's line numbers cannot be relied on.
        """
        return
