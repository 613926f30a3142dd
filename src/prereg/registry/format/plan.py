"""A plan as the ledger stores it: every shorthand spelled out, every file pinned.

These fields and their defaults are part of the ledger's format. What users write is in `schema.py`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from itertools import product
from typing import Any, Literal, TypeVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from prereg.analyses.estimate import Estimate, matches_filter
from prereg.artifacts.columns import Column, ColumnType, Label, label_text, layout_of, typed_label
from prereg.artifacts.folders import is_part
from prereg.registry.format.placeholders import fill

Cell = dict[str, str]
"""One cell of a phase's matrix: its label for each key, and any settings that go with them."""
Labels = dict[str, str]
"""Labels by key, as text, that pick out a group or some cells. With no keys, they pick out everything."""
Pins = dict[str, str]
"""The SHA-256 of each pinned path."""
T = TypeVar("T")

MOST_CELLS = 100_000
NOT_OUTCOMES = ("pending", "untested", "undecidable", "mixed", "removed")
"""What prereg says of a hypothesis when none of its own outcomes is the answer."""


class Threshold(Struct, frozen=True, omit_defaults=True):
    value: float | None = None
    fraction: float | None = None
    anchor: str | None = None
    unit: str | None = None
    basis: str | None = None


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

    def work(self) -> str:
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

    def written(self) -> set[str]:
        """The study's files that its cells replace."""
        return {fill(self.writes, cell) for cell in self.cells().values()} if self.writes else set()

    def reading(self) -> str:
        """Names how output is read. If only this changes, kept output is read again and nothing reruns."""
        fields = {name: column.field for name, column in self.columns.items() if column.field}
        given = [part for part in (fields, layout_of(self.columns)) if part]
        return key_of(self.table, self.types(), self.expect.files, *given)


class Gate(Struct, frozen=True, omit_defaults=True):
    rule: str
    if_failed: Literal["stop", "exploratory"] = "stop"
    by: list[str] = []
    """The columns whose groups it is decided for, one by one."""
    conclusion: str = ""
    """What it would mean for it to fail."""


class Hypothesis(Struct, frozen=True, omit_defaults=True):
    claim: str
    outcomes: list[tuple[str, str]]
    """Names and rules, in the order in which they are tried."""
    gates: list[str] = []
    phases: list[str] = []
    by: list[str] = []
    conclusions: dict[str, str] = {}


class Adoption(Struct, frozen=True, omit_defaults=True):
    section: str
    name: str
    version: str
    """The plan entry that it was taken from."""


class Replication(Struct, frozen=True, omit_defaults=True):
    paper: str
    departures: list[str] = []


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    title: str
    reuses: list[str] = []
    adoptions: list[Adoption] = []
    replicates: Replication | None = None
    cross_checks: list[str] = []
    thresholds: dict[str, Threshold] = {}
    phases: dict[str, Phase] = {}
    estimates: dict[str, Estimate] = {}
    function_pins: dict[str, Pins] = {}
    """The code of each estimate that has a custom statistic."""
    gates: dict[str, Gate] = {}
    hypotheses: dict[str, Hypothesis] = {}

    def all_pins(self) -> Pins:
        groups = (*(phase.all_pins() for phase in self.phases.values()), *self.function_pins.values())
        return {path: digest for pins in groups for path, digest in pins.items()}

    def revisions(self) -> dict[str, str]:
        return {name: commit for phase in self.phases.values() for name, commit in phase.revisions.items()}

    def groups(self, estimate: Estimate) -> list[dict[str, Label]] | None:
        """The groups of an estimate's `by`, if its phase lists them in `expect` or in its matrix."""
        if estimate.versus:
            return estimate.contrast_groups([self.groups(leaf) for leaf in estimate.leaves()])
        phase = self.phases[estimate.source]
        listed = phase.listed_labels()
        if not estimate.by or not listed.keys() >= set(estimate.by):
            return None
        groups = [
            group
            for group in combinations({key: listed[key] for key in estimate.by})
            if estimate.admits(group)
        ]
        if not phase.listed:
            return groups
        # An excluded cell leaves no group behind, nor half of a contrast.
        cells = [phase.labels(cell) for cell in phase.listed]
        return [
            group
            for group in groups
            if all(
                any(labels_agree(cell, group) and matches_filter(cell, arm) for cell in cells)
                for arm in estimate.arms()
            )
        ]


def labels_agree(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    """Whether two sets of labels are the same wherever both have a key."""
    return all(second.get(key, label) == label for key, label in first.items())


def labels_as_text(labels: Mapping[str, Label | None]) -> Cell:
    """Labels in a form that can be compared across phases, whose columns may differ in type.

    None stands for a label that the plan does not list, and so matches none.
    """
    return {key: "\0" if label is None else label_text(label) for key, label in labels.items()}


def combinations(choices: Mapping[str, list[T]]) -> list[dict[str, T]]:
    return [dict(zip(choices, chosen, strict=True)) for chosen in product(*choices.values())]


def common_and_own(by_cell: Mapping[str, Mapping[str, T]]) -> tuple[dict[str, T], dict[str, dict[str, T]]]:
    """The items that all cells share, to be stored once, and the rest by cell."""
    first, *others = by_cell.values()
    common = {
        key: item for key, item in first.items() if all(key in own and own[key] == item for own in others)
    }
    own = {label: {key: items[key] for key in items if key not in common} for label, items in by_cell.items()}
    return common, {label: items for label, items in own.items() if items}


def cell_label(cell: Cell) -> str:
    """`arm=warm,seed=0`: a name for messages and folders that does not depend on the order of the keys."""
    return ",".join([f"{key}={cell[key].translate(_ESCAPES)}" for key in sorted(cell) if "." not in key])


_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"%,/")}


def key_of(*parts: object) -> str:
    """A short name for some content, by which records are matched to the work that they describe."""
    return sha256(_canonical(parts).encode()).hexdigest()[:32]


def _without_defaults(item: Struct) -> dict[str, object]:
    """So that a field which a later release adds changes no old key."""
    return {
        key: value for name, key, default in _fields(type(item)) if (value := getattr(item, name)) != default
    }


@cache
def _fields(kind: type[Struct]) -> list[tuple[str, str, object]]:
    return [
        (
            field.name,
            field.encode_name,
            field.default if field.default_factory is NODEFAULT else field.default_factory(),
        )
        for field in fields(kind)
    ]


# Keys outlive releases, so they rest on the standard library's spelling of JSON and not on a faster one's.
_canonical = json.JSONEncoder(sort_keys=True, default=_without_defaults).encode
