"""A phase as the ledger stores it: every shorthand spelled out, and every file pinned.

These fields and their defaults are part of the ledger's format. What users write is in `planfile.schema`.
A parameter called `label` is a cell's name, as `cell_label` gives it.
"""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from prereg.analyses.choices import Choice
from prereg.artifacts.columns import Column, ColumnType, Label, layout_of, typed_label
from prereg.artifacts.tables.files.patterns import PathSet, covers
from prereg.registry.format.cells import Cell, cell_label, combinations
from prereg.registry.format.keys import key_of
from prereg.registry.format.placeholders import fill, names_only_values_of
from prereg.registry.format.stages import Stages

Pins = dict[str, str]
"""The SHA-256 of each pinned path."""
PhaseKind = Literal["run", "file", "sql", "uses"]


class Expect(Struct, frozen=True, omit_defaults=True):
    """What a phase should deliver. Anything else is a shortfall."""

    cells: dict[str, list[Label]] = {}
    """The labels of some of the table's columns. Rows are expected for every combination."""
    rows_per_cell: int | None = None
    """The number of rows in each of those combinations, or in each cell of the matrix."""
    rows: int | None = None
    """The number of rows in all."""
    rows_from: str | None = None
    """A required phase whose rows should all come through."""
    max_loss: float = 0.0
    """The share of rows that may be lost."""
    files: list[str] = []
    """The files, such as figures, that each cell promises to write."""


class Outline(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of a phase's table before it exists."""

    columns: dict[str, Column] = {}
    """The declared columns, which estimates and queries can read, and which may go into git."""
    undeclared: list[str] = []
    """The other known columns, such as texts, which only later phases read."""
    is_open: bool = False
    """Whether the table may have still other columns, as a command's table may."""
    text: str | None = None
    """The column that a later phase takes as its text, unless told otherwise."""
    kept: dict[str, list[str]] = {}
    """The rows that a later phase takes, unless told otherwise, as labels by column."""
    splits: dict[str, dict[str, list[str]] | None] = {}
    """Other sets of rows, which a later phase may take by name instead. None is one that was left behind."""
    made: list[str] = []
    """The columns that are new observations, or are computed from those. prereg fills this in."""


class Resources(Struct, frozen=True, omit_defaults=True):
    """What each cell of a phase needs of a machine. None means that the plan does not say."""

    gpus: int | None = None
    """The number of GPUs."""
    cpus: int | None = None
    """The number of CPU cores."""
    memory_gb: float | None = None
    """The memory, in GB."""
    minutes: int | None = None
    """The time limit on Slurm."""
    slurm: dict[str, str] = {}
    """Other options of sbatch, such as the partition."""


class Phase(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One step of work, which is done once for each cell of its matrix."""

    kind: PhaseKind
    """The plan key that says what it does. A `call` is stored as the `run` that it is short for."""
    source: str
    """The command, the file's path, the query or the phase type."""
    choice: Choice | None = None
    """How one row is chosen from those that the query gives, if the phase is a choice."""
    options: dict[str, Any] = {}
    """The settings of a phase type that all cells share."""
    cell_options: dict[str, dict[str, Any]] = {}
    """The settings of a phase type that differ from cell to cell, by the cell's label."""
    incidental: list[str] = []
    """The names of the settings that have no bearing on the output."""
    outline: Outline | None = None
    """A phase type's table, less its declared columns. It is kept for plans that adopt the phase."""
    elicits: bool = False
    """Whether its own columns are new observations, for which what it reads was only the stimulus."""
    revisions: dict[str, str] = {}
    """The commit that each model or dataset was at, by the name that the plan gave."""
    reads: list[str] = []
    """The phases whose output it reads."""
    gates: list[str] = []
    """The gates that it waits for."""
    stages: Stages | None = None
    """The stages in which its cells run, if it may stop early. All such phases of a plan have the same."""
    opens: list[str] = []
    """The held-out sets that it may read."""
    matrix: dict[str, list[str]] = {}
    """The values of each key of the matrix. Without any key, the phase has one cell."""
    listed: list[Cell] = []
    """The cells, where they are not every combination of the matrix."""
    settings: dict[str, Cell] = {}
    """For each `key=value` of the matrix, the settings that this phase uses, as `key.name`."""
    adopted: dict[str, str] = {}
    """For each cell that is taken from another lineage, the attempt that made it."""
    inputs: list[str] = []
    """The files, folders and patterns that every cell pins."""
    cell_inputs: dict[str, list[str]] = {}
    """The files that the settings of only some cells name, by the cell's label."""
    hub: dict[str, str] = {}
    """The inputs from Hugging Face repositories, each at a commit."""
    smoke_cells: list[Cell] = []
    """The cells that the plan chose for a smoke run."""
    stand_in: bool = False
    """Whether this is a smoke run's phase that has inputs of its own in place of the real ones."""
    unpinned: list[str] = []
    """Patterns of files that the code names, and that are not to be pinned."""
    writes: str | None = None
    """Where in the study the command writes its table or, with a slash at the end, its whole output."""
    seed: int | None = None
    """The plan's seed, if the phase runs code."""
    table: str | None = None
    """The table's name in the output folder, or None if the phase has no table."""
    columns: dict[str, Column] = {}
    """The table's declared columns, the keys of the matrix among them."""
    expect: Expect = Expect()
    """What the phase should deliver."""
    resources: Resources = Resources()
    """What each cell needs of a machine."""
    python: str | None = None
    """Where its interpreter is, as the plan wrote that. None means prereg's own."""
    packages: list[str] = []
    """The packages that its environment must have, each with the versions that will do."""
    private: bool | None = None
    """Whether it stays out of git. None leaves that to git's ignore rules, or to what a query reads."""
    pins: Pins = {}
    """The pins that all cells share."""
    cell_pins: dict[str, Pins] = {}
    """The other pins, by the cell's label."""
    job_pins: dict[str, Pins] = {}
    """The pins that name a cell's job, where an amendment found that it reads other files than its pins."""

    @property
    def runs_code(self) -> bool:
        """Whether its work is a process that is given whole output folders."""
        return self.kind in ("run", "uses")

    def cells(self) -> dict[str, Cell]:
        """Return the cells by label. Each holds its settings too, so that it can fill in placeholders."""
        cells = {cell_label(cell): dict(cell) for cell in self.listed or combinations(self.matrix)}
        if self.settings:
            for cell in cells.values():
                for key, text in list(cell.items()):
                    cell.update(self.settings.get(f"{key}={text}", {}))
        return cells

    def options_of(self, label: str) -> dict[str, Any]:
        """Return all of one cell's settings."""
        return {**self.options, **self.cell_options.get(label, {})}

    def method_of(self, label: str) -> dict[str, Any]:
        """Return the settings that bear on one cell's output."""
        return {key: value for key, value in self.options_of(label).items() if key not in self.incidental}

    def row_sources(self) -> list[str]:
        """Return the phases whose rows this one works on. An adapter's loss curve, say, is no such table."""
        if self.kind != "uses":
            return [name for name in self.reads if not names_only_values_of(self.source, name)]
        named: set[str | None] = set()
        for label in self.cell_options or [""]:
            options = self.options_of(label)
            named.add(options.get("from"))
        return [name for name in self.reads if name in named]

    def inputs_of(self, label: str) -> list[str]:
        """Return the files, folders and patterns that one cell pins."""
        return [*self.inputs, *self.cell_inputs.get(label, ())]

    def pins_of(self, label: str) -> Pins:
        """Return all of one cell's pins."""
        return {**self.pins, **self.cell_pins.get(label, {})}

    def all_pins(self) -> Pins:
        """Return the pins of every cell together."""
        pins = dict(self.pins)
        for own in self.cell_pins.values():
            pins.update(own)
        return pins

    def job_pins_of(self, label: str) -> Pins:
        """Return the pins that go into the key of one cell's job."""
        return self.job_pins[label] if label in self.job_pins else self.pins_of(label)

    def all_job_pins(self) -> Pins:
        """Return the pins in the jobs of every cell together."""
        if not self.job_pins:
            return self.all_pins()
        pins = {}
        for label in self.cells():
            pins.update(self.job_pins_of(label))
        return pins

    def pins_its_file(self, label: str, cell: Cell) -> bool:
        """Return whether the table of a `file` phase's cell was there when the plan was registered."""
        table = fill(self.source, cell)
        return any(covers(table, path) for path in self.pins_of(label))

    def table_of(self, cell: Cell) -> str:
        """Return where a cell's table lies in its output folder."""
        return fill(self.table or "", cell)

    def written_paths(self) -> set[str]:
        """Return the paths and patterns of the files and folders that the cells write in the study."""
        if not self.writes:
            return set()
        return {fill(self.writes, cell).rstrip("/") for cell in self.cells().values()}

    def replaced_paths(self) -> PathSet:
        """Return what is moved aside before a cell starts. What a `*` matches stays, and is no output."""
        return PathSet.of(path for path in self.written_paths() if "*" not in path)

    def written_table(self, cell: Cell) -> str:
        """Return the path or pattern of a cell's table in the study, for a phase that has `writes`."""
        path = fill(self.writes or "", cell)
        return path + self.table_of(cell) if path.endswith("/") else path

    def written_tables(self) -> set[str]:
        """Return the paths and patterns of the tables that the cells write in the study."""
        if not (self.writes and self.table):
            return set()
        return {self.written_table(cell) for cell in self.cells().values()}

    def types(self) -> dict[str, ColumnType]:
        """Return the type of each declared column."""
        return {name: column.type for name, column in self.columns.items()}

    def labels(self, cell: Cell) -> dict[str, Label]:
        """Return the values that a cell's rows have in the table. Raise ValueError if a type does not fit."""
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
        """Return all that the plan says about how one cell's output is made. It goes into the job's key."""
        recipe: tuple[object, ...]
        recipe = (self.kind, self.source, self.seed, cell, self.job_pins_of(label), self.hub, self.reads)
        if self.packages:
            recipe = (*recipe, self.packages)
        if self.kind == "uses":
            return (*recipe, self.method_of(label))
        if self.writes:
            return (*recipe, self.writes)
        if self.choice:
            return (*recipe, self.choice)
        return recipe

    def work_key(self) -> str:
        """Return a key for what the phase does, whatever it is called and whichever version of files it runs.

        The setting `as` is blanked, since it only names a column.
        """
        labels = list(self.cell_options) or [""]
        methods = [{**self.method_of(label), "as": None} for label in labels]
        return key_of(self.kind, self.source, methods)

    def reading_key(self) -> str:
        """Return a key for how output is read. If only this changes, output is read again and not remade."""
        parts: list[object] = [self.table, self.types(), self.expect.files]
        fields = {name: column.field for name, column in self.columns.items() if column.field}
        if fields:
            parts.append(fields)
        if layout := layout_of(self.columns):
            parts.append(layout)
        return key_of(*parts)


def chosen_types(phases: Mapping[str, Phase]) -> dict[str, ColumnType]:
    """Return the type of each value that these phases choose, under its placeholder, such as `best.lr`."""
    types = {}
    for name, phase in phases.items():
        for column in phase.choice.columns if phase.choice else ():
            types[f"{name}.{column}"] = phase.columns[column].type
    return types
