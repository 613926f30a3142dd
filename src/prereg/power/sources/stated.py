"""Tables drawn from stated spreads: normal scores, and yes/no answers from a probit model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import Floats
from prereg.power.sources.layout import Cell, Columns, Draw, Layout, grid


class Spread(NamedTuple):
    """One source of variation: between units, or between runs, between items or left over."""

    own: Floats
    """The variance that each cell has to itself."""
    shared: float


class Stated:
    origin = "stated spreads"

    def __init__(
        self,
        cells: list[Cell],
        units: Sequence[str],
        unpaired: Sequence[bool],
        spreads: Mapping[str, Sequence[Spread]],
        rollouts: Mapping[str, int],
    ) -> None:
        """`rollouts` has the yes/no columns, each with the answers that one unit averages."""
        self.cells, self.units, self.unpaired = cells, units, unpaired
        self.spreads, self.rollouts = spreads, rollouts

    def start(self, leaf: Estimate, cells: Sequence[int]) -> float:
        return 0.0

    def sampler(self, shape: Sequence[int]) -> tuple[Layout, Draw]:
        def draw(rng: np.random.Generator, moved: Mapping[str, Floats]) -> Columns:
            return {name: self._column(rng, name, moved[name], shape) for name in self.spreads}

        return grid(len(self.cells), shape, self.units, self.unpaired), draw

    def _column(self, rng: np.random.Generator, name: str, means: Floats, shape: Sequence[int]) -> Floats:
        by_cell, spreads = (-1, *[1] * len(shape)), self.spreads[name]
        parts = [shape] if len(shape) == 1 else [(shape[0], 1), (1, shape[1]), shape]
        noise = np.zeros((len(means), *shape))
        for spread, part in zip(spreads, parts, strict=False):
            noise += np.sqrt(spread.own).reshape(by_cell) * rng.standard_normal((len(means), *part))
            noise += np.sqrt(spread.shared) * rng.standard_normal(part)
        if name not in self.rollouts:
            return (noise + means.reshape(by_cell)).ravel()
        # On the probit scale each cell keeps its mean exactly, and its spread to first order.
        centre = ndtri(np.clip(means, 1e-12, 1 - 1e-12))
        stretch = np.sqrt(2 * np.pi) * np.exp(centre**2 / 2)
        widened = centre * np.sqrt(1 + stretch**2 * sum(spread.own + spread.shared for spread in spreads))
        chances = ndtr(widened.reshape(by_cell) + stretch.reshape(by_cell) * noise)
        return np.asarray(rng.binomial(self.rollouts[name], chances.ravel()) / self.rollouts[name])
