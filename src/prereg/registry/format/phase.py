"""A phase."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from prereg.artifacts.columns import Column, ColumnType, Label, layout_of, typed_label
from prereg.artifacts.tables.files.folders import is_part
from prereg.registry.format.cells import Cell, cell_label, combinations
from prereg.registry.format.keys import key_of
from prereg.registry.format.placeholders import fill

Pins = dict[str, str]
"""The SHA-256 of each pinned path."""


class Expect(Struct, frozen=True, omit_defaults=True):
    cells: dict[str, list[Label]] = {}
    rows_per_cell: int | None = None
    rows: int | None = None
    rows_from: str | None = None
    max_loss: float = 0.0
    files: list[str] = []


class Outline(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of a phase's table before it exists."""

    columns: dict[str, Column] = {}
    """The declared ones, which estimates and queries can read, and which may go into git."""
    undeclared: list[str] = []
    is_open: bool = False
    """Whether it may have still others, as a command's table may."""
    text: str | None = None
    """The column that a later phase takes as its text, unless told otherwise."""
    kept: dict[str, list[str]] = {}
    """The rows that a later phase takes, unless told otherwise: labels by column."""
    splits: dict[str, dict[str, list[str]] | None] = {}
    """Other sets of rows, which a later phase may take by name instead. None if they were left behind."""
    made: list[str] = []
    """The columns that are new observations, or are computed from those. prereg fills this in."""


class Resources(Struct, frozen=True, omit_defaults=True):
    gpus: int | None = None
    cpus: int | None = None
    memory_gb: float | None = None
    minutes: int | None = None
    slurm: dict[str, str] = {}


class Phase(Struct, frozen=True, omit_defaults=True, kw_only=True):
    kind: Literal["run", "file", "sql", "uses"]
    source: str
    """The command, the file's path, the query or the phase type."""
    options: dict[str, Any] = {}
    """A phase type's settings."""
    cell_options: dict[str, dict[str, Any]] = {}
    """Those that differ from cell to cell, by label."""
    incidental: list[str] = []
    """Those that have no bearing on its output."""
    outline: Outline | None = None
    """Less its declared columns. It is kept for plans that adopt the phase."""
    elicits: bool = False
    """Whether its own columns are new observations, for which what it reads was only the stimulus."""
    revisions: dict[str, str] = {}
    """The commit that each model or dataset was at, by the name that the plan gave."""
    reads: list[str] = []
    gates: list[str] = []
    matrix: dict[str, list[str]] = {}
    listed: list[Cell] = []
    """The cells, where they are not every combination of the matrix."""
    settings: dict[str, Cell] = {}
    """For each `key=value` of the matrix, the settings that this phase uses, as `key.name`."""
    adopted: dict[str, str] = {}
    """For each cell that is taken from another lineage, the attempt that made it."""
    inputs: list[str] = []
    cell_inputs: dict[str, list[str]] = {}
    """Files that the settings of only some cells name."""
    hub: dict[str, str] = {}
    """Inputs from Hugging Face repositories, each at a commit."""
    smoke_cells: list[Cell] = []
    stand_in: bool = False
    """Of a smoke run's phase: whether it has inputs of its own in place of the real ones."""
    unpinned: list[str] = []
    writes: str | None = None
    """Where in the study the command writes its table, if not into its output folder."""
    seed: int | None = None
    table: str | None = None
    columns: dict[str, Column] = {}
    expect: Expect = Expect()
    resources: Resources = Resources()
    private: bool | None = None
    """None leaves it to git's ignore rules and, for a query, to the phases that it reads."""
    pins: Pins = {}
    cell_pins: dict[str, Pins] = {}
    """Pins that only one cell has, by its label."""

    def cells(self) -> dict[str, Cell]:
        """By label. Each holds its settings too, for filling in."""
        cells = {cell_label(cell): dict(cell) for cell in self.listed or combinations(self.matrix)}
        for cell in cells.values() if self.settings else ():
            for key, text in list(cell.items()):
                cell.update(self.settings.get(f"{key}={text}", {}))
        return cells

    @property
    def runs_code(self) -> bool:
        """Whether its work is a process that is given whole output folders."""
        return self.kind in ("run", "uses")

    def options_of(self, label: str) -> dict[str, Any]:
        return {**self.options, **self.cell_options.get(label, {})}

    def method_of(self, label: str) -> dict[str, Any]:
        """The settings that bear on a cell's output."""
        return {key: value for key, value in self.options_of(label).items() if key not in self.incidental}

    def work_key(self) -> str:
        """Names what it does, whatever it is called and whichever version of its files it runs."""
        methods = [{**self.method_of(label), "as": None} for label in self.cell_options or [""]]
        return key_of(self.kind, self.source, methods)

    def inputs_of(self, label: str) -> list[str]:
        return [*self.inputs, *self.cell_inputs.get(label, ())]

    def pins_of(self, label: str) -> Pins:
        return {**self.pins, **self.cell_pins.get(label, {})}

    def pins_its_file(self, label: str, cell: Cell) -> bool:
        """Tell whether the table of a `file` phase's cell was there when the plan was registered."""
        table = fill(self.source, cell)
        return any(is_part(path, table) for path in self.pins_of(label))

    def all_pins(self) -> Pins:
        return {
            path: digest for pins in (self.pins, *self.cell_pins.values()) for path, digest in pins.items()
        }

    def table_of(self, cell: Cell) -> str:
        """Where a cell's table lies in its output folder."""
        return fill(self.table or "", cell)

    def types(self) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}

    def labels(self, cell: Cell) -> dict[str, Label]:
        """A cell as the values that its rows have in the table."""
        types = self.types()
        return {
            key: typed_label(text, types.get(key, "text")) for key, text in cell.items() if "." not in key
        }

    def listed_labels(self) -> dict[str, list[Label]]:
        """Return the labels that the matrix and `expect.cells` give each column, in the column's type."""
        types = self.types()
        listed = {}
        for column, texts in self.matrix.items():
            listed[column] = [typed_label(text, types.get(column, "text")) for text in texts]
        return {**listed, **self.expect.cells}

    def recipe(self, label: str, cell: Cell) -> tuple[object, ...]:
        """All that the plan says about how one cell's output is made."""
        recipe = self.kind, self.source, self.seed, cell, self.pins_of(label), self.hub, self.reads
        if self.kind == "uses":
            return (*recipe, self.method_of(label))
        return (*recipe, self.writes) if self.writes else recipe

    def written_paths(self) -> set[str]:
        """The study's files that its cells replace."""
        return {fill(self.writes, cell) for cell in self.cells().values()} if self.writes else set()

    def reading_key(self) -> str:
        """Names how output is read. If only this changes, kept output is read again and nothing reruns."""
        fields = {name: column.field for name, column in self.columns.items() if column.field}
        given = [part for part in (fields, layout_of(self.columns)) if part]
        return key_of(self.table, self.types(), self.expect.files, *given)
