"""The stages of reading a table: what is asked for, the tidied file, and its columns as text.

DuckDB's guessing can lose rows and round numbers, so nothing is left to it: the declared columns say
which line is the header and what separates its fields.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, field

from prereg.artifacts.columns import Column, Layout, layout_of


class Request(Struct):
    """What a reader wants from a file. It also owns the copies that are made on the way."""

    columns: Mapping[str, Column] | None
    """None asks for whatever table the file holds, as a draft does."""
    optional: Collection[str] = ()
    """The declared columns that the file need not have, because the matrix gives them."""
    sought: Collection[str] = ()
    """Undeclared columns that help to find the header."""
    partial: bool = False
    """Whether to accept what a run that did not finish left behind."""
    given_layout: Layout | None = None
    """That of a draft, which has no columns to carry it."""
    copies: ExitStack = field(default_factory=ExitStack)

    @property
    def layout(self) -> Layout:
        return layout_of(self.columns or {}) or self.given_layout or Layout()

    def required(self) -> dict[str, Column]:
        return {name: column for name, column in (self.columns or {}).items() if name not in self.optional}

    def temporary(self, name: str) -> Path:
        """Return a path for a copy, which lasts until the reading is over."""
        from tempfile import TemporaryDirectory

        return Path(self.copies.enter_context(TemporaryDirectory(prefix="prereg-")), name)

    def copy(self, name: str, lines: Iterable[str]) -> Path:
        target = self.temporary(name)
        with target.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(lines)
        return target


class Header(Struct):
    names: list[str]
    delimiter: str
    rows_above: int


class Tidy(NamedTuple):
    path: Path
    log: Literal["inspect", "harness"] | None = None
    """The kind of log whose rows it holds."""
    rows_at: str | None = None
    """Where the rows were found, in a document or workbook that could hold them in several places."""
    needs_rows_at: bool = False
    """Whether another place has some of the same columns, so that a plan had better name this one."""
    is_converted: bool = False
    """Whether its lines are no longer those of the user's file."""
    may_quote_returns: bool = False
    """Whether it has both quotes and CRLF, so that a text may hold a return."""


class TextTable(Struct):
    """A table file seen as columns of text, before any of it is given a type."""

    file: Tidy
    sql: str
    """A table expression."""
    fields: dict[str, str]
    """The SQL for the text of each declared column that the file has."""
    undeclared: list[str]
    whole: str
    """The SQL for a whole row, as a JSON object."""
    blank: str = "false"
    """True of a row that holds nothing at all, as spreadsheets leave them."""
    header: Header | None = None
    empty: bool = False
    """A JSON file with no rows, which says nothing of its columns."""
    row_name: str = "NULL"
    """The SQL for what a message calls a row, where its line would mean nothing."""
