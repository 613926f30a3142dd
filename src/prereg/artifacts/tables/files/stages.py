"""What the stages of reading pass on: a request, then a prepared file, then its columns as text."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, field

from prereg.artifacts.columns import Column, Layout, layout_of


class ReadRequest(Struct):
    """A request says what is wanted from a file. It also owns the copies that are made on the way."""

    columns: Mapping[str, Column] | None
    """None asks for whatever table the file holds, as a draft does."""
    optional: Collection[str] = ()
    """The file need not have these declared columns, because the matrix gives them."""
    sought: Collection[str] = ()
    """These undeclared columns help to find the header."""
    partial: bool = False
    """This accepts what a run that did not finish left behind."""
    draft_layout: Layout | None = None
    """A draft gives its layout here, since it has no columns to carry it."""
    copies: ExitStack = field(default_factory=ExitStack)

    @property
    def is_draft(self) -> bool:
        return self.columns is None

    @property
    def layout(self) -> Layout:
        return layout_of(self.columns or {}) or self.draft_layout or Layout()

    def required_columns(self) -> dict[str, Column]:
        """Return the declared columns that the file must have."""
        columns = self.columns or {}
        return {name: column for name, column in columns.items() if name not in self.optional}

    def temporary_path(self, name: str) -> Path:
        """Return a path for a copy, which lasts until the reading is over."""
        from tempfile import TemporaryDirectory

        return Path(self.copies.enter_context(TemporaryDirectory(prefix="prereg-")), name)

    def write_copy(self, name: str, lines: Iterable[str]) -> Path:
        """Write lines to a temporary file in UTF-8, and return its path."""
        target = self.temporary_path(name)
        with target.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(lines)
        return target


class PreparedFile(NamedTuple):
    """A prepared file is uncompressed CSV, JSON or Parquet that DuckDB can read strictly."""

    path: Path
    harness: Literal["inspect", "lm-eval"] | None = None
    """The rows were converted from a log of this harness."""
    rows_at: str | None = None
    """The rows were found here, in a document or workbook that could hold them in several places."""
    names_elsewhere: Mapping[str, set[str]] = {}
    """This has the folded names of the columns at each of those other places."""
    is_converted: bool = False
    """This is true if the lines are no longer those of the user's file."""
    may_quote_returns: bool = False
    """This is true if the file has both quotes and CRLF, so that a text may hold a carriage return."""


class CsvHeader(Struct):
    """A header is the row of delimited text that names its columns."""

    names: list[str]
    delimiter: str
    rows_above: int


class TextTable(Struct):
    """A text table is SQL that reads a file's columns as text, before any of them is given a type."""

    file: PreparedFile
    sql: str
    """This is the table expression that the other SQL here selects from."""
    fields: dict[str, str]
    """This has the SQL for the text of each declared column that the file has."""
    undeclared: list[str]
    row_json: str
    """This is the SQL for a whole row, as a JSON object."""
    is_blank: str = "false"
    """This SQL is true of a row that holds nothing at all, as spreadsheets leave them."""
    header: CsvHeader | None = None
    is_trimmed: bool = False
    """This is true if no text in `fields` has a space at either end."""
    is_empty: bool = False
    """This is true of a JSON file with no rows, which says nothing about its columns."""
    row_name: str = "NULL"
    """This is the SQL for what a message calls a row, where its line would mean nothing."""
