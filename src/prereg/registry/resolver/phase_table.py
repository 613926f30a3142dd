"""Resolving what a phase says of its table: the file, its columns, and the rows that are expected."""

import codecs
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from prereg.artifacts.columns import (
    INTEGER_LIMIT,
    Column,
    ColumnType,
    Label,
    Layout,
    label_text,
    layout_of,
    typed_label,
)
from prereg.artifacts.tables.files.names import compression_of, tracker_of
from prereg.artifacts.tables.formats import FORMATS, format_named, table_format
from prereg.artifacts.tables.queries.execution import columns_of_query
from prereg.errors import TableError
from prereg.registry.format.cells import Cell
from prereg.registry.format.phase import Expect, Outline, Phase, chosen_types
from prereg.registry.format.placeholders import fill_query
from prereg.registry.planfile.document import DocumentPart
from prereg.registry.planfile.schema import PhaseModel
from prereg.registry.resolver.matrices import size_fault
from prereg.words import listing, suggestion


class TableResolver:
    """Checks one phase's table. The `phase` need have only its kind, source, matrix and table's name."""

    def __init__(
        self, model: PhaseModel, phase: Phase, required: dict[str, Phase], part: DocumentPart
    ) -> None:
        self._model = model
        self._kind = phase.kind
        self._source = phase.source
        self._table = phase.table
        self._matrix = phase.matrix
        self._required = required
        self._part = part
        self._is_made_outside_prereg = phase.kind in ("run", "file")

    def check_name(self) -> None:
        """Report a table that this kind of phase cannot have, or that lacks its columns."""
        self._check_keys_fit_kind()
        if self._table:
            self._check_file_name(self._table)
            if self._is_made_outside_prereg and not self._model.columns:
                self._part.problem(
                    "columns", "declare the table's columns, such as {arm: text, score: number}."
                )
        elif self._model.columns:
            self._part.problem("columns", "add `table`: the file that the command writes into $PREREG_OUT.")

    def _check_keys_fit_kind(self) -> None:
        if self._kind == "file" and self._model.table:
            self._part.problem("table", "a `file` phase's table is the file itself. Remove `table`.")
        if self._kind == "uses" and self._model.table:
            self._part.problem("table", f"a `uses` phase's table is {self._table}. Remove `table`.")
        if self._kind == "sql" and self._model.inputs:
            self._part.problem("inputs", "a query reads no files. Add a `file` phase, and require that.")

    def _check_file_name(self, table: str) -> None:
        key = "file" if self._kind == "file" else "table" if self._model.table else "writes"
        format_name = table_format(table)
        written = self._model.file or self._model.table or self._model.writes or ""
        may_be_folder = self._is_made_outside_prereg and written.endswith("/")
        may_be_folder |= self._kind == "file" and not Path(table).suffix
        is_tracked = self._is_made_outside_prereg and tracker_of(table)
        if not (format_name or may_be_folder or is_tracked):
            endings = listing(FORMATS, 20)
            advice = " If it is a folder, end it with a slash." if self._is_made_outside_prereg else ""
            self._part.problem(key, f"{table} is not a table. Its name must end in one of {endings}.{advice}")
        if self._kind == "sql" and "*" in table:
            self._part.problem(key, "a query's table has no `*`. Choose the file's name in advance.")
        if self._kind != "sql" or not format_name:
            return
        if compression_of(table) or format_named(format_name).stacked_suffix:
            self._part.problem(key, f"a query cannot write {table}. Name a .parquet, .csv or .jsonl file.")

    def columns(self, outline: Outline, cell: Cell) -> dict[str, Column]:
        """Return the table's columns: the matrix's keys, those that its kind gives, and those declared.

        `outline` is what a phase type gives, and `cell` is any cell, to fill in a query with.
        """
        columns = {name: Column(**column.model_dump()) for name, column in self._model.columns.items()}
        self._check_fields(columns)
        if self._kind == "uses":
            self._check_required_tables_are_plain()
            columns = self._phase_type_columns(outline, columns)
        elif self._kind == "sql":
            query = fill_query(self._source, cell, chosen_types(self._required))
            columns = self._query_columns(query, columns)
        if self._table:
            columns = dict.fromkeys(self._matrix, Column("text")) | columns
        if len({name.lower() for name in columns}) < len(columns):
            self._part.problem("columns", "two columns differ only in letter case. Rename one.")
        for key, texts in self._matrix.items():
            if key in columns:
                self._typed_labels(f"matrix.{key}", texts, columns[key].type)
        if layout := self._layout():
            columns = {name: replace(column, layout=layout) for name, column in columns.items()}
        return columns

    def _check_fields(self, columns: dict[str, Column]) -> None:
        for name, column in columns.items():
            if column.field and not self._is_made_outside_prereg:
                message = f"a `{self._kind}` phase names its own columns. Remove `field`."
                self._part.problem(f"columns.{name}.field", message)

    def _check_required_tables_are_plain(self) -> None:
        """A phase type's job is known by the files that it reads, so it would not notice another `field`."""
        for name, phase in self._required.items():
            if layout_of(phase.columns):
                feature = "`encoding` or `rows_at`"
            elif any(column.field for column in phase.columns.values()):
                feature = "columns with a `field`"
            else:
                continue
            self._part.problem(
                "uses",
                f"{name} has {feature}, which only estimates and queries can read. "
                f"Put a phase between the two, with `sql: SELECT * FROM {name}`.",
            )

    def _phase_type_columns(self, outline: Outline, declared: dict[str, Column]) -> dict[str, Column]:
        if not outline.is_open:
            available = [*outline.columns, *outline.undeclared, *self._matrix]
            for name in declared.keys() - available:
                hint = suggestion(name, available)
                self._part.problem(f"columns.{name}", f"{self._source} gives no such column. {hint}")
        return {**outline.columns, **declared}

    def _query_columns(self, query: str, declared: dict[str, Column]) -> dict[str, Column]:
        """Return the declared columns or, if there are none, all that the query selects."""
        # A fault in a table that the query reads would show here as a misleading second one.
        self._part.document.raise_problems()
        tables = {name: phase.columns for name, phase in self._required.items() if phase.table}
        try:
            selected = columns_of_query(query, tables)
        except TableError as error:
            self._part.refuse("sql", str(error))
        for name in declared.keys() - self._matrix.keys():
            if name.lower() not in map(str.lower, selected):
                hint = suggestion(name, selected)
                self._part.problem(f"columns.{name}", f"the query gives no such column. {hint}")
        return declared or selected

    def _layout(self) -> Layout | None:
        """Return how the file is to be read, or None if the plan says nothing unusual of that."""
        encoding = self._model.encoding
        rows_at = self._model.rows_at
        table = self._table
        if not encoding and not rows_at:
            return None
        if not self._is_made_outside_prereg or not table:
            key = "encoding" if encoding else "rows_at"
            self._part.problem(key, f"this is for a `file`, or the `table` of a command. Remove `{key}`.")
            return None
        file_format = format_named(table_format(table) or "parquet")  # Nor is a folder or a tracker text.
        if rows_at and table_format(table) and not file_format.has_several_tables:
            self._part.problem(
                "rows_at", f"this is for .json, .xlsx and trackers, and the table is {table}. Remove it."
            )
        if encoding and not file_format.is_text:
            self._part.problem("encoding", f"{table} is not a text file. Remove `encoding`.")
        codec = self._codec(encoding) if encoding else None
        return Layout(codec, rows_at) if codec or rows_at else None

    def _codec(self, encoding: str) -> str | None:
        """Return an encoding's usual name, so that another spelling is no change. UTF-8 needs none."""
        try:
            "".encode(encoding)  # This refuses codecs that are not for text, such as base64.
            name = codecs.lookup(encoding).name
        except (LookupError, ValueError):
            self._part.problem(
                "encoding", f"{encoding} is not an encoding. Give one such as cp1252 or utf-16."
            )
            return None
        return None if name in ("utf-8", "utf-8-sig") else name

    def _typed_labels(self, key: str, texts: list[str], column_type: ColumnType) -> list[Label]:
        """Return labels in their column's type. Report any that is not of it, and two that become one."""
        labels: list[Label] = []
        for text in texts:
            try:
                label = typed_label(text, column_type)
                labels.append(label)
                fits = column_type == "text" or abs(float(label)) < INTEGER_LIMIT
            except (ValueError, OverflowError):
                fits = False
            if not fits:
                message = f"this column is declared {column_type}, and {text} is not. Change either."
                self._part.problem(key, message)
        are_written_differently = len(set(texts)) == len(texts)
        if are_written_differently and len(set(map(label_text, labels))) < len(labels):
            self._part.problem(key, f"two of these are the same {column_type}. Remove one.")
        return labels

    def expect(self, columns: dict[str, Column], files: list[str]) -> Expect:
        """Return the phase's `expect`, given its resolved `columns` and the `files` that it promises."""
        model = self._model.expect
        cells = self._expected_cells(columns)
        counts_rows = model.cells or model.rows or model.rows_per_cell or model.rows_from
        if counts_rows and not columns:
            self._part.problem("expect", "cells and rows are counted in a table, and this phase has none.")
        with_tables = [name for name, phase in self._required.items() if phase.table]
        if model.rows_from and model.rows_from not in with_tables:
            hint = suggestion(model.rows_from, with_tables)
            message = f"{model.rows_from} is not a required phase with a table. {hint}"
            self._part.problem("expect.rows_from", message)
        return Expect(cells, model.rows_per_cell, model.rows, model.rows_from, model.max_loss, files)

    def _expected_cells(self, columns: dict[str, Column]) -> dict[str, list[Label]]:
        if fault := size_fault(self._model.expect.cells):
            self._part.problem("expect.cells", fault)
        cells = {}
        for column, texts in self._model.expect.cells.items():
            key = f"expect.cells.{column}"
            for text, count in Counter(texts).items():
                if count > 1:
                    self._part.problem(key, f"{text} is listed twice. Remove one.")
            if column in columns:
                cells[column] = self._typed_labels(key, texts, columns[column].type)
            elif columns:
                self._part.problem(key, f"this is not a declared column. {suggestion(column, columns)}")
        return cells
