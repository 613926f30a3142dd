"""What a table format must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Label
from prereg.artifacts.tables.files.stages import Header, Request, TextTable, Tidy

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Parts = Sequence[tuple[Tidy, Request, Mapping[str, Label]]]
"""The tidied table of each cell of a matrix, with its request and the cell's labels."""


class TableFormat(ABC):
    """A file is read in two steps: `tidy` makes it fit for DuckDB, and `open` finds its columns.

    The second step belongs to the format of the tidied file. A format that only converts its files
    therefore subclasses the format that it converts them to, and overrides `tidy`.
    """

    is_text = True
    """Whether a plan's `encoding` applies."""
    has_several_tables = False
    """Whether a plan's `rows_at` applies."""
    stacked_suffix: str | None = None
    """The suffix of the file that `stack` writes, if prereg cannot write this format itself."""

    def tidy(self, path: Path, request: Request) -> Tidy:
        """Return the file itself if it can be read as it is, or else a copy. It is uncompressed UTF-8."""
        return Tidy(path)

    @abstractmethod
    def open(self, connection: DuckDBPyConnection, file: Tidy, request: Request) -> TextTable:
        """Find the requested columns. Raises TableError, without the file's name, if one is missing."""

    @abstractmethod
    def stack(self, connection: DuckDBPyConnection, parts: Parts, target: Path) -> None:
        """Write several tables as one, with their undeclared columns and their cells' labels."""

    def place_of(self, source: TextTable, row: int) -> str:
        """Return what a message calls a row, counting from 1."""
        return f"row {row}"

    def refuse_malformed(self, path: Path, header: Header | None) -> None:
        """After reading has failed, raise a TableError with the line at fault, if that can be found.

        Python looks for it, because DuckDB's line numbers cannot be relied on.
        """
        return
