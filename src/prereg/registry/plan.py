"""A plan as the ledger stores it: every shorthand spelled out, every file pinned.

These fields and their defaults are part of the ledger's format. What users write is in `schema.py`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from itertools import product
from typing import Literal, TypeVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from prereg.analyses.spec import Estimate
from prereg.artifacts.columns import Column, ColumnType, Label, typed_label
from prereg.registry.templates import fill

Cell = dict[str, str]
Pins = dict[str, str]
"""The SHA-256 of each pinned path."""
T = TypeVar("T")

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


class Phase(Struct, frozen=True, omit_defaults=True, kw_only=True):
    kind: Literal["run", "file", "sql"]
    source: str
    """The command, the file's path or the query."""
    reads: list[str] = []
    gates: list[str] = []
    matrix: dict[str, list[str]] = {}
    inputs: list[str] = []
    unpinned: list[str] = []
    seed: int | None = None
    table: str | None = None
    columns: dict[str, Column] = {}
    expect: Expect = Expect()
    private: bool | None = None
    """None leaves it to git's ignore rules and, for a query, to the phases that it reads."""
    pins: Pins = {}
    cell_pins: dict[str, Pins] = {}
    """Pins that only one cell has, by its label."""

    def cells(self) -> dict[str, Cell]:
        return {cell_label(cell): cell for cell in combinations(self.matrix)}

    def pins_of(self, label: str) -> Pins:
        return {**self.pins, **self.cell_pins.get(label, {})}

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
        return {key: typed_label(text, types.get(key, "text")) for key, text in cell.items()}

    def recipe(self, label: str) -> tuple[object, ...]:
        """All that the plan says about how one cell's output is made."""
        return self.kind, self.source, self.seed, label, self.pins_of(label), self.reads

    def reading(self) -> str:
        """Names how output is read. If only this changes, kept output is read again and nothing reruns."""
        return key_of(self.table, self.types(), self.expect.files)


class Gate(Struct, frozen=True, omit_defaults=True):
    rule: str
    if_failed: Literal["stop", "exploratory"] = "stop"


class Hypothesis(Struct, frozen=True, omit_defaults=True):
    claim: str
    outcomes: list[tuple[str, str]]
    """Names and rules, in the order in which they are tried."""
    gates: list[str] = []
    phases: list[str] = []


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    title: str
    reuses: list[str] = []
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

    def groups(self, leaf: Estimate) -> list[dict[str, Label]] | None:
        """The groups of an estimate's `by`, if its phase lists them in `expect` or in its matrix."""
        phase = self.phases[leaf.source]
        listed = {
            key: [phase.labels({key: text})[key] for text in texts] for key, texts in phase.matrix.items()
        }
        listed.update(phase.expect.cells)
        if not leaf.by or not listed.keys() >= set(leaf.by):
            return None
        return [group for group in combinations({key: listed[key] for key in leaf.by}) if leaf.admits(group)]


def combinations(choices: Mapping[str, list[T]]) -> list[dict[str, T]]:
    return [dict(zip(choices, chosen, strict=True)) for chosen in product(*choices.values())]


def cell_label(cell: Cell) -> str:
    """`arm=warm,seed=0`: a name for messages and folders that does not depend on the order of the keys."""
    return ",".join([f"{key}={cell[key].translate(_ESCAPES)}" for key in sorted(cell)])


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
