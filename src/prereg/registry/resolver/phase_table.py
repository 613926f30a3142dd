"""What a phase says of its table: the file, its columns, and the rows that are expected."""

import codecs
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from prereg.artifacts.columns import Column, ColumnType, Label, Layout, label_text, layout_of, typed_label
from prereg.artifacts.tables.files.names import compression_of
from prereg.artifacts.tables.formats import FORMATS, format_named, table_format
from prereg.artifacts.tables.queries.execution import columns_of_query
from prereg.errors import TableError
from prereg.registry.format.cells import MOST_CELLS, Cell
from prereg.registry.format.phase import Expect, Outline, Phase
from prereg.registry.format.placeholders import fill_query
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import PhaseModel
from prereg.words import listing, suggestion


@dataclass
class TableDraft:
    given: PhaseModel
    matrix: dict[str, list[str]]
    reads: dict[str, Phase]
    document: Document
    problem: Callable[[str, str], None]
    """Takes the key at fault, within the phase, and the message."""

    def check(self, kind: str, table: str | None) -> None:
        given = self.given
        if kind == "file" and given.table:
            self.problem("table", "a `file` phase's table is the file itself. Remove `table`.")
        if kind == "uses" and given.table:
            self.problem("table", f"a `uses` phase's table is {table}. Remove `table`.")
        if kind == "sql" and given.inputs:
            self.problem("inputs", "a query reads no files. Add a `file` phase, and require that.")
        may_be_folder = kind == "file" and not Path(table or "").suffix
        if table and not table_format(table) and not may_be_folder:
            key = "file" if kind == "file" else "table"
            self.problem(key, f"{table} is not a table. Its name must end in one of {listing(FORMATS, 20)}.")
        if "*" in (given.file or "") or (kind == "sql" and "*" in (table or "")):
            self.problem(
                "file" if kind == "file" else "table",
                "only the `table` of a command may have a `*`. Choose the file's name in advance.",
            )
        if (
            kind == "sql"
            and table
            and (name := table_format(table))
            and (compression_of(table) or format_named(name).stacked_suffix)
        ):
            self.problem("table", f"a query cannot write {table}. Name a .parquet, .csv or .jsonl file.")
        if table and not given.columns and kind in ("run", "file"):
            self.problem("columns", "declare the table's columns, such as {arm: text, score: number}.")
        if given.columns and not table:
            self.problem("columns", "add `table`: the file that the command writes into $PREREG_OUT.")

    def columns(
        self, kind: str, source: str, table: str | None, outline: Outline, cell: Cell
    ) -> dict[str, Column]:
        columns = {name: Column(**column.model_dump()) for name, column in self.given.columns.items()}
        self._check_fields(kind, columns)
        if kind == "uses":
            known = [*outline.columns, *outline.undeclared, *self.matrix]
            for name in () if outline.is_open else columns.keys() - known:
                self.problem(f"columns.{name}", f"{source} gives no such column. {suggestion(name, known)}")
            columns = {**outline.columns, **columns}
        if kind == "sql":
            columns = self._query_columns(fill_query(source, cell), columns)
        if table:
            columns = {**{key: Column("text") for key in self.matrix}, **columns}
        if len({name.lower() for name in columns}) < len(columns):
            self.problem("columns", "two columns differ only in letter case. Rename one.")
        for key, texts in self.matrix.items():
            if key in columns:
                self._typed(f"matrix.{key}", texts, columns[key].type)
        if layout := self._layout(kind, table):
            columns = {name: replace(column, layout=layout) for name, column in columns.items()}
        return columns

    def _layout(self, kind: str, table: str | None) -> Layout | None:
        encoding, rows_at = self.given.encoding, self.given.rows_at
        if not encoding and not rows_at:
            return None
        if kind not in ("run", "file") or not table:
            key = "encoding" if encoding else "rows_at"
            self.problem(key, f"this is for a `file`, or the `table` of a command. Remove `{key}`.")
            return None
        table_kind = format_named(table_format(table) or "parquet")
        if rows_at and not table_kind.has_several_tables:
            self.problem("rows_at", f"this is for .json and .xlsx, and the table is {table}. Remove it.")
        if encoding and not table_kind.is_text:
            self.problem("encoding", f"{table} is not a text file. Remove `encoding`.")
        encoding = encoding and self._codec(encoding)
        return Layout(encoding, rows_at) if encoding or rows_at else None

    def _codec(self, encoding: str) -> str | None:
        """Return an encoding's usual name, so that another spelling is no change. UTF-8 needs none."""
        try:
            "".encode(encoding)  # which refuses codecs that are not for text, such as base64
            name = codecs.lookup(encoding).name
        except (LookupError, ValueError):
            self.problem("encoding", f"{encoding} is not an encoding. Give one such as cp1252 or utf-16.")
            return None
        return None if name in ("utf-8", "utf-8-sig") else name

    def _check_fields(self, kind: str, columns: dict[str, Column]) -> None:
        for name in [name for name, column in columns.items() if column.field]:
            if kind not in ("run", "file"):
                self.problem(
                    f"columns.{name}.field", f"a `{kind}` phase names its own columns. Remove `field`."
                )
        # A phase type's job is known by the files that it reads, so it would not notice another `field`.
        for name in self.reads if kind == "uses" else ():
            read = self.reads[name].columns
            if layout_of(read) or any(column.field for column in read.values()):
                has = "`encoding` or `rows_at`" if layout_of(read) else "columns with a `field`"
                self.problem(
                    "uses",
                    f"{name} has {has}, which only estimates and queries can read. "
                    f"Put a phase between the two, with `sql: SELECT * FROM {name}`.",
                )

    def _query_columns(self, query: str, declared: dict[str, Column]) -> dict[str, Column]:
        tables = {name: phase.columns for name, phase in self.reads.items() if phase.table}
        self.document.raise_problems()
        try:
            found = columns_of_query(query, tables)
        except TableError as error:
            self.problem("sql", str(error))
            self.document.raise_problems()
        for name in declared.keys() - self.matrix.keys():
            if name.lower() not in map(str.lower, found):
                self.problem(f"columns.{name}", f"the query gives no such column. {suggestion(name, found)}")
        return declared or found

    def _typed(self, key: str, texts: list[str], kind: ColumnType) -> list[Label]:
        labels: list[Label] = []
        for text in texts:
            try:
                labels.append(typed_label(text, kind))
                if kind != "text" and not abs(float(labels[-1])) < 2**63:
                    raise ValueError(text)
            except (ValueError, OverflowError):
                self.problem(key, f"this column is declared {kind}, and {text} is not. Change either.")
        if len(set(map(label_text, labels))) < len(labels) and len(set(texts)) == len(texts):
            self.problem(key, f"two of these are the same {kind}. Remove one.")
        return labels

    def expect(self, columns: dict[str, Column], files: list[str]) -> Expect:
        given = self.given.expect
        self._check_choices("expect.cells", given.cells)
        if not columns and (given.cells or given.rows or given.rows_per_cell or given.rows_from):
            self.problem("expect", "cells and rows are counted in a table, and this phase has none.")
        cells = {}
        for key, texts in given.cells.items():
            if key in columns:
                cells[key] = self._typed(f"expect.cells.{key}", texts, columns[key].type)
            elif columns:
                self.problem(
                    f"expect.cells.{key}", f"this is not a declared column. {suggestion(key, columns)}"
                )
        with_tables = [name for name, phase in self.reads.items() if phase.table]
        if given.rows_from and given.rows_from not in with_tables:
            hint = suggestion(given.rows_from, with_tables)
            self.problem(
                "expect.rows_from", f"{given.rows_from} is not a required phase with a table. {hint}"
            )
        return Expect(cells, given.rows_per_cell, given.rows, given.rows_from, given.max_loss, files)

    def _check_choices(self, key: str, choices: dict[str, list[str]]) -> None:
        for column, labels in choices.items():
            if len(set(labels)) < len(labels):
                twice = next(label for at, label in enumerate(labels) if label in labels[:at])
                self.problem(f"{key}.{column}", f"{twice} is listed twice. Remove one.")
        if (count := math.prod(map(len, choices.values()))) > MOST_CELLS:
            self.problem(key, f"this makes {count:,} cells, and a phase may have {MOST_CELLS:,}.")
