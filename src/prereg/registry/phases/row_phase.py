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


def table_of(upstream: Mapping[str, Upstream], key: str, phase: str) -> Outline:
    """The table of the phase that the setting `key` names."""
    if (table := upstream[phase].table) is None:
        raise SettingError(key, f"{phase} has no table.")
    if not upstream[phase].cells:
        raise SettingError(key, f"some cells of this phase match no cell of {phase}. Exclude them.")
    return table


def column_of(table: Outline, key: str, name: str | None, usual: Iterable[str] = ()) -> str:
    """The column that the setting `key` names or, if it names none, the first `usual` one that is there."""
    known = [*table.columns, *table.undeclared]
    undeclared = set(map(fold, table.undeclared))

    def has(column: str) -> bool:
        return column in table.columns or fold(column) in undeclared

    name = name or next(filter(has, usual), None)
    if name is None:
        raise SettingError(key, f"say which column this is. {suggestion(key, known)}")
    if not (has(name) or table.is_open):
        raise SettingError(key, f"the table has no column {name}. {suggestion(name, known)}")
    return name


def rows_taken(table: Outline, where: Choices, setting: str = "where", split: str | None = None) -> Choices:
    """`where`, checked, and with the rows left out that an earlier phase dropped."""
    for key, texts in where.items():
        if key not in table.columns:
            hint = suggestion(key, table.columns)
            raise SettingError(f"{setting}.{key}", f"this is no declared column. {hint}")
        for text in texts:
            try:
                typed_label(text, table.columns[key].type)
            except ValueError:
                raise SettingError(f"{setting}.{key}", f"{text} is not {table.columns[key].type}.") from None
    if (part := table.splits.get(split or "", {})) is None and not where:
        advice = "Read the corpus itself, or say which rows."
        raise SettingError(setting, f"the {split} rows were left out before this. {advice}")
    return {**table.kept, **(part or {}), **where}


class ReadingPhase(PhaseType):
    """A phase that reads the texts in another's table."""

    split: ClassVar[str | None] = None
    """Which part of a corpus it takes, if not the part to train on."""

    source: PhaseName = Field(alias="from", description="The phase whose table it reads.")
    text: Text | None = Field(None, description="The column of texts, if not the usual one.")
    where: Choices = Field({}, description="Only the rows with these labels.")
    limit: Count | None = Field(None, description="At most so many rows.")

    def also_reads(self) -> Mapping[str, str]:
        """The columns that it needs besides `text`, each with the setting that names it."""
        return {}

    def usual_text(self, table: Outline) -> list[str]:
        return [table.text or "text"]

    def settle(self, upstream: Mapping[str, Upstream]) -> Outline:
        """Check its settings against the table that it reads, and fill in those that were left open."""
        table = table_of(upstream, "from", self.source)
        self.text = column_of(table, "text", self.text, self.usual_text(table))
        self.where = rows_taken(table, self.where, split=self.split)
        for name, key in self.also_reads().items():
            column_of(table, key, name)
        return table

    def rows(self, job: Job) -> Iterator[Row]:
        return islice(job.rows(self.source, self.where, [self.text or "", *self.also_reads()]), self.limit)


class RowPhase(ReadingPhase):
    """Give it `name`, `added` and `run`. A row is never parted from its results, so nothing needs joining."""

    name: ClassVar[str]
    """Its main column, and the start of the others' names."""

    rename: Word | None = Field(None, alias="as", description="The name of the column that it adds.")

    def added(self) -> Mapping[str, Column | None]:
        """Its columns, by the ends of their names. None is one that stays undeclared, and so out of git."""
        raise NotImplementedError

    def column(self, end: str = "") -> str:
        return "_".join(filter(None, (self.rename or self.name, end)))

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        table = self.settle(upstream)
        added = {self.column(end): column for end, column in self.added().items()}
        taken = {name.lower() for name in (*table.columns, *table.undeclared, *cell)}
        if clash := next((name for name in added if name.lower() in taken), None):
            raise SettingError("as", f"the table already has a column {clash}. Name this one with `as`.")
        return replace(
            table,
            columns={**table.columns, **{name: column for name, column in added.items() if column}},
            undeclared=[*table.undeclared, *(name for name, column in added.items() if not column)],
            text=self.text,
            kept={key: texts for key, texts in table.kept.items() if set(texts) < set(self.where[key])},
            splits={name: part if self._takes(part) else None for name, part in table.splits.items()},
        )

    def _takes(self, part: Choices | None) -> bool:
        if part is None:
            return False
        return all(set(texts) <= set(self.where.get(key, texts)) for key, texts in part.items())

    def extended(self, row: Row, values: Mapping[str, object]) -> Row:
        """The row with its own columns, which are given as in `added`."""
        return {**row, **{self.column(end): value for end, value in values.items()}}
