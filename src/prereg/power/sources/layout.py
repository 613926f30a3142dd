"""A simulated table: which cells and units it has, and how an estimate reads it.

A cell is one combination of the labels that estimates filter, compare or group by. A row is one unit
in one cell, with its rollouts already averaged, so every estimate of a phase reads the same draw.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Filter, Value
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Codes, Design, Floats, joint_codes, shared_by, sums_by
from prereg.artifacts.columns import Label, label_text
from prereg.errors import UsageError

Cell = dict[str, Label]
Columns = dict[str, Floats]
Draw = Callable[[np.random.Generator, Mapping[str, Floats]], Columns]
"""One table's measured columns, given how far each cell's mean is moved from its starting value."""


class Layout(NamedTuple):
    cell: Codes
    units: dict[str, Codes]
    """Each row's unit, by cluster column. Empty when the rows themselves are the units."""


class Source(Protocol):
    """Where a phase's simulated tables come from."""

    cells: list[Cell]
    origin: str

    def start(self, leaf: Estimate, cells: Sequence[int]) -> float:
        """The mean of these cells before any is moved; for a quantile, that quantile."""

    def sampler(self, shape: Sequence[int]) -> tuple[Layout, Draw]:
        """For tables with this many units a cell at each level."""


def arms_of(
    leaf: Estimate, cells: Sequence[Cell], listed: list[Cell] | None
) -> Iterator[tuple[Cell, list[list[int]]]]:
    """Each group, with the cells of each of its arms."""
    found = dict.fromkeys(tuple(cell[name] for name in leaf.by) for cell in cells if leaf.admits(cell))
    for group in listed or [dict(zip(leaf.by, labels, strict=True)) for labels in found] or [{}]:
        wanted = [{**arm, **{name: [label] for name, label in group.items()}} for arm in leaf.arms()]
        yield group, [_matching(leaf, cells, arm) for arm in wanted]


def _matching(leaf: Estimate, cells: Sequence[Cell], arm: Filter) -> list[int]:
    found = [index for index, cell in enumerate(cells) if all(cell[name] in arm[name] for name in arm)]
    if not found:
        labels = ", ".join(f"{name}={' or '.join(map(label_text, arm[name]))}" for name in arm)
        raise UsageError(f"There are no rows of {leaf.source} with {labels} to simulate from.")
    return found


def grid(cells: int, shape: Sequence[int], units: Sequence[str], unpaired: Sequence[bool]) -> Layout:
    """The layout of an array shaped (cells, *shape), flattened."""
    cell, *codes = np.indices((cells, *shape)).reshape(len(shape) + 1, -1)
    codes = [code + cell * size * own for code, size, own in zip(codes, shape, unpaired, strict=True)]
    return Layout(cell, dict(zip(units, codes, strict=False)))


def rows_by_unit(layout: Layout, cells: Sequence[int]) -> Codes:
    """A row for each cell, and a column for each unit that all of them have. For one level of units."""
    (unit,) = layout.units.values()
    rows = np.full((len(cells), int(unit.max()) + 1), -1)
    for place, cell in enumerate(cells):
        own = np.flatnonzero(layout.cell == cell)
        rows[place, unit[own]] = own
    return np.asarray(rows[:, (rows >= 0).all(axis=0)])


class Reader:
    """One group of one estimate. Its design is found once, and serves every table of this layout."""

    def __init__(self, leaf: Estimate, group: Cell, arms: Sequence[Sequence[int]], layout: Layout) -> None:
        self.leaf, self.group = leaf, group
        rows = [np.flatnonzero(np.isin(layout.cell, cells)) for cells in arms]
        self.rows = np.concatenate(rows)
        arm: Codes = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        units = [layout.units[name][self.rows] for name in leaf.cluster or () if name in layout.units]
        units = units or [np.arange(len(arm))]
        self.observation = joint_codes(arm, *units)
        self.counts = np.bincount(self.observation)
        self.design = Design(
            shared_by(self.observation, arm), [shared_by(self.observation, codes) for codes in units]
        )

    def value(self, table: Columns, seed: int) -> Value:
        values = [
            sums_by(self.observation, table[name][self.rows]) / self.counts for name in self.leaf.columns
        ]
        leaf = self.leaf if self.leaf.seed is None else replace(self.leaf, seed=seed)
        return replace(infer(leaf, self.design, values), group=self.group)
