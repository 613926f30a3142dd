"""Tables drawn from a pilot: its units resampled or, for runs crossed with items, its variances fitted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import (
    Codes,
    Factor,
    Floats,
    are_crossed,
    joint_codes,
    means_by,
    shared_by,
)
from prereg.analyses.options import QUANTILES
from prereg.errors import UsageError
from prereg.power.sources.layout import Cell, Columns, Draw, Layout


class Rows(NamedTuple):
    """A pilot's complete rows."""

    shown: str
    cells: list[Cell]
    layout: Layout
    columns: Columns


def source_of(
    rows: Rows, rates: Collection[str], answers: Collection[str], ranked: Collection[str]
) -> Resampled | Fitted:
    """`rates` are the columns that must stay from 0 to 1, `answers` those that are yes or no, and
    `ranked` those whose ties matter."""
    cell, units = rows.layout
    if len(units) == 2:
        (name, outer), (_, inner) = units.items()
        if are_crossed(outer, inner):
            return Fitted(rows)
        # Items nested in a run vary with it, so the run's mean is all that an interval sees.
        rows = rows._replace(layout=Layout(cell, {name: outer}))
    return Resampled(rows, rates, answers, ranked)


class _Pilot:
    def __init__(self, rows: Rows) -> None:
        """Averages the rows of each unit in each cell."""
        self.cells, self.shown, self.units = rows.cells, rows.shown, list(rows.layout.units)
        levels = list(rows.layout.units.values()) or [np.arange(len(rows.layout.cell))]
        observation = joint_codes(rows.layout.cell, *levels)
        self.counts = np.bincount(observation)
        self.cell = shared_by(observation, rows.layout.cell)
        self.levels = [Factor(shared_by(observation, codes), self.cell, len(self.cells)) for codes in levels]
        self.values = {name: means_by(observation, values) for name, values in rows.columns.items()}
        self.means = {name: means_by(self.cell, x) for name, x in self.values.items()}
        self.shape = [int(level.per_arm.max()) for level in self.levels]
        self.rollouts = round(float(self.counts.mean()))
        for level, name in zip(self.levels, self.units or ["row"], strict=True):
            if level.per_arm.min() < 2:
                raise UsageError(
                    f"{self.shown} has an arm with one {name}, which shows no spread. Give a larger pilot, "
                    "or state the spread with --sd."
                )

    def start(self, leaf: Estimate, cells: Sequence[int]) -> float:
        values = self.values[leaf.columns[0]][np.isin(self.cell, cells)]
        return float(np.quantile(values, leaf.quantile) if leaf.statistic in QUANTILES else values.mean())


class Resampled(_Pilot):
    """A unit is drawn with all its cells and columns, which keeps pairing, skew, ties and correlations."""

    def __init__(
        self, rows: Rows, rates: Collection[str], answers: Collection[str], ranked: Collection[str]
    ) -> None:
        super().__init__(rows)
        self.origin, self.rates, self.answers = f"{self.shown}, resampled", rates, answers
        level = self.levels[0]
        self.observed = np.zeros((len(self.cells), level.size), dtype=np.intp)
        self.observed[self.cell, level.codes] = np.arange(len(self.cell))
        kinds = np.unique(level.member, axis=1, return_inverse=True)[1].ravel()
        self.strata = [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]
        # Draws from n units have (n − 1) / n of their variance. Cells that share units are stretched
        # alike, or what a unit has in common would leak into its differences.
        shares_units = (level.member * 1.0) @ level.member.T > 0
        fewest = np.where(shares_units, level.per_arm, level.size).min(axis=1)
        stretch = np.sqrt(fewest / (fewest - 1))[self.cell]
        for name, values in self.values.items():
            if name not in rates and not (name in ranked and len(np.unique(values)) < len(values)):
                centre = self.means[name][self.cell]
                self.values[name] = centre + stretch * (values - centre)

    def sampler(self, shape: Sequence[int]) -> tuple[Layout, Draw]:
        """Units that are in the same cells form a stratum, and each stratum keeps its share of the units."""
        sizes = np.array([len(stratum) for stratum in self.strata])
        wanted = np.rint(sizes * shape[0] / self.shape[0]).astype(int)
        members = self.levels[0].member[:, [stratum[0] for stratum in self.strata]]
        largest = (members * sizes).argmax(axis=1)
        wanted[largest] = np.maximum(wanted[largest], 1)
        kind = np.repeat(np.arange(len(sizes)), wanted)
        cell, unit = np.nonzero(members[:, kind])
        pool, first = np.concatenate(self.strata), (np.cumsum(sizes) - sizes)[kind]

        def draw(rng: np.random.Generator, moved: Mapping[str, Floats]) -> Columns:
            picked = self.observed[cell, pool[first + rng.integers(sizes[kind])][unit]]
            return {name: self._column(rng, name, picked, cell, moved[name]) for name in self.values}

        return Layout(cell, dict.fromkeys(self.units, unit)), draw

    def _column(
        self, rng: np.random.Generator, name: str, picked: Codes, cell: Codes, moved: Floats
    ) -> Floats:
        values: Floats = self.values[name][picked]
        if name not in self.rates or not moved.any():
            return values + moved[cell]
        # A rate rises by turning a share of its noes into yeses, and falls by the reverse.
        room = np.where(moved > 0, 1 - self.means[name], self.means[name])
        share = np.minimum(np.abs(moved) / np.maximum(room, 1e-12), 1.0)[cell]
        turnable, sign = np.where(moved[cell] > 0, 1 - values, values), np.sign(moved[cell])
        if name not in self.answers:
            return np.asarray(values + sign * turnable * share)
        counts = self.counts[picked]
        turned = rng.binomial(np.rint(turnable * counts).astype(int), share)
        return np.asarray(values + sign * turned / counts)


class Fitted(_Pilot):
    """Normal runs, items and residuals, with covariances from the mean squares of a two-way layout.

    Resampling a few runs and their items would count the residual three times.
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.origin = f"{self.shown}, fitted"
        runs, items = self.shape
        if (np.bincount(self.cell) != runs * items).any():
            raise UsageError(
                f"In {self.shown}, not every arm has the same number of {self.units[0]} units with every "
                f"{self.units[1]} in each. Keep a full grid, or state the spreads with --sd."
            )
        order = np.lexsort((self.levels[1].codes, self.levels[0].codes, self.cell))
        cube = np.concatenate([values[order].reshape(-1, runs, items) for values in self.values.values()])
        cube -= cube.mean(axis=(1, 2), keepdims=True)
        self.sets = [np.unique(level.member, axis=0, return_inverse=True)[1].ravel() for level in self.levels]
        by_run, by_item = (np.equal.outer(*[np.tile(sets, len(self.values))] * 2) for sets in self.sets)
        run, item = cube.mean(axis=2), cube.mean(axis=1)
        left = (cube - run[:, :, None] - item[:, None, :]).reshape(len(cube), -1)
        residual = left @ left.T / ((runs - 1) * (items - 1)) * (by_run & by_item)
        self.roots = [
            _root(run @ run.T / (runs - 1) * by_run - residual / items),
            _root(item @ item.T / (items - 1) * by_item - residual / runs),
            _root(residual),
        ]

    def sampler(self, shape: Sequence[int]) -> tuple[Layout, Draw]:
        cell, *codes = np.indices((len(self.cells), *shape)).reshape(3, -1)
        units = [code + sets[cell] * size for code, sets, size in zip(codes, self.sets, shape, strict=True)]

        def draw(rng: np.random.Generator, moved: Mapping[str, Floats]) -> Columns:
            parts = zip(self.roots, [(shape[0], 1), (1, shape[1]), shape], strict=True)
            noise = [np.tensordot(root, rng.standard_normal((len(root), *part)), 1) for root, part in parts]
            columns = (noise[0] + noise[1] + noise[2]).reshape(len(self.values), -1)
            return {
                name: column + (self.means[name] + moved[name])[cell]
                for name, column in zip(self.values, columns, strict=True)
            }

        return Layout(cell, dict(zip(self.units, units, strict=True))), draw


def _root(covariance: Floats) -> Floats:
    """The symmetric square root, with a variance that came out negative taken as 0."""
    sizes, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.maximum(sizes, 0.0)) @ axes.T)
