"""The usual phase type: it takes another phase's table, and returns it with columns of its own added."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Annotated, ClassVar

from msgspec.structs import replace
from pydantic import Field

from prereg.artifacts.columns import Column, typed_label
from prereg.artifacts.tables.lookup.fields import fold
from prereg.artifacts.tables.rows import Row
from prereg.registry.format.cells import Cell
from prereg.registry.format.phase import Outline
from prereg.registry.phases.job import Job
from prereg.registry.phases.phase_type import PhaseName, PhaseType, SettingError, Upstream
from prereg.registry.planfile.schema import Choices, Count, Text
from prereg.words import suggestion

Word = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
"""A name that a column may have."""


def table_of(upstream: Mapping[str, Upstream], key: str, phase: str) -> Outline:
    """Return the table of the phase that the setting `key` names, or raise SettingError."""
    table = upstream[phase].table
    if table is None:
        raise SettingError(key, f"{phase} has no table.")
    if not upstream[phase].cells:
        raise SettingError(key, f"some cells of this phase match no cell of {phase}. Exclude them.")
    return table


def column_of(table: Outline, key: str, name: str | None, usual: Iterable[str] = ()) -> str:
    """Return the column that the setting `key` names, or raise SettingError.

    If the setting names none, this is the first of the `usual` columns that the table has.
    """
    columns = [*table.columns, *table.undeclared]
    if not name:
        for candidate in usual:
            if _has_column(table, candidate):
                return candidate
        raise SettingError(key, f"say which column this is. {suggestion(key, columns)}")
    if not (_has_column(table, name) or table.is_open):
        raise SettingError(key, f"the table has no column {name}. {suggestion(name, columns)}")
    return name


def _has_column(table: Outline, name: str) -> bool:
    return name in table.columns or fold(name) in map(fold, table.undeclared)


def rows_taken(table: Outline, where: Choices, setting: str = "where", split: str | None = None) -> Choices:
    """Return the labels of the rows that a phase takes from a table, or raise SettingError.

    For a column that `where` does not name, the named `split` decides, and then what an earlier phase kept.
    """
    for column, labels in where.items():
        _check_labels(table, column, labels, f"{setting}.{column}")
    split_labels = table.splits.get(split or "", {})
    if split_labels is None and not where:
        advice = "Read the corpus itself, or say which rows."
        raise SettingError(setting, f"the {split} rows were left out before this. {advice}")
    return {**table.kept, **(split_labels or {}), **where}


def _check_labels(table: Outline, column: str, labels: list[str], key: str) -> None:
    if column not in table.columns:
        raise SettingError(key, f"this is no declared column. {suggestion(column, table.columns)}")
    column_type = table.columns[column].type
    for label in labels:
        try:
            typed_label(label, column_type)
        except ValueError:
            raise SettingError(key, f"{label} is not {column_type}.") from None


class ReadingPhase(PhaseType):
    """A phase that reads the texts in another's table."""

    split: ClassVar[str | None] = None
    """Which part of a corpus it takes, if not the part to train on."""

    source: PhaseName = Field(alias="from", description="The phase whose table it reads.")
    text: Text | None = Field(None, description="The column of texts, if not the usual one.")
    where: Choices = Field({}, description="Only the rows with these labels.")
    limit: Count | None = Field(None, description="At most so many rows.")

    def also_reads(self) -> Mapping[str, str]:
        """Return the columns that it needs besides `text`, each with the setting that names it."""
        return {}

    def usual_text(self, table: Outline) -> list[str]:
        """Return the columns to try, in order, if the plan does not name `text`."""
        return [table.text or "text"]

    def settle(self, upstream: Mapping[str, Upstream]) -> Outline:
        """Return the table that it reads, after checking its settings and filling in those left open."""
        table = table_of(upstream, "from", self.source)
        self.text = column_of(table, "text", self.text, self.usual_text(table))
        self.where = rows_taken(table, self.where, split=self.split)
        for name, key in self.also_reads().items():
            column_of(table, key, name)
        return table

    def rows(self, job: Job) -> Iterator[Row]:
        """Return the rows that one cell takes, as `where` and `limit` choose them."""
        needed_columns = [self.text or "", *self.also_reads()]
        return islice(job.rows(self.source, self.where, needed_columns), self.limit)


class RowPhase(ReadingPhase):
    """A phase that adds columns to another's table. A subclass gives `name`, `added` and `run`.

    A row is never parted from its results, so nothing needs joining.
    """

    name: ClassVar[str]
    """Its main column, and the start of the others' names."""

    rename: Word | None = Field(None, alias="as", description="The name of the column that it adds.")

    def added(self) -> Mapping[str, Column | None]:
        """Return its columns by the ends of their names. None keeps one undeclared, and so out of git."""
        raise NotImplementedError

    def column(self, end: str = "") -> str:
        """Return the full name of one of its columns. With no `end`, that is the main column."""
        start = self.rename or self.name
        return f"{start}_{end}" if end else start

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        """Describe the table that it reads, with its own columns added and only the rows that it takes."""
        table = self.settle(upstream)
        names_in_use = {name.lower() for name in (*table.columns, *table.undeclared, *cell)}
        columns = dict(table.columns)
        undeclared = list(table.undeclared)
        for end, column in self.added().items():
            name = self.column(end)
            if name.lower() in names_in_use:
                raise SettingError("as", f"the table already has a column {name}. Name this one with `as`.")
            if column:
                columns[name] = column
            else:
                undeclared.append(name)
        # A later phase needs to filter on a column only if this one took more than the kept rows.
        kept = {key: labels for key, labels in table.kept.items() if set(labels) < set(self.where[key])}
        splits = {name: labels if self._takes_all(labels) else None for name, labels in table.splits.items()}
        return replace(
            table, columns=columns, undeclared=undeclared, text=self.text, kept=kept, splits=splits
        )

    def _takes_all(self, split: Choices | None) -> bool:
        """Return whether `where` lets every row of a split through."""
        if split is None:
            return False
        return all(set(labels) <= set(self.where.get(key, labels)) for key, labels in split.items())

    def extended(self, row: Row, values: Mapping[str, object]) -> Row:
        """Return the row with this phase's values, which are given by the ends of their columns' names."""
        return {**row, **{self.column(end): value for end, value in values.items()}}
