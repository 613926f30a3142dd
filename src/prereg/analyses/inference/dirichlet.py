"""Intervals from Rubin's (1981) Bayesian bootstrap with one extreme unit added.

The data cannot show a kind of unit that happens not to be in it, such as a miss when every answer was
right. So each bound is taken as if there had been one more unit, as far out on that side as a unit can be.
For a mean this is Gaffke's (2005) bound, and for yes/no values it is Clopper and Pearson's.

Every draw weights the units at random, and the seed alone decides the weights. If a worse result lowers
the statistic under any weights, then it lowers every draw, and so both bounds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import draws, jackknife
from prereg.analyses.inference.design import Codes, Design, Factor, Floats, Pairing, Sample
from prereg.analyses.inference.intervals import Bounds, Interval, from_bounds
from prereg.analyses.inference.weighted import Weighted

_MOST_BLOCKS = 1000
"""More units than this share their weights in blocks, which keeps the cost of a large table down."""


class ExtraUnit(NamedTuple):
    """A unit that might have been drawn, as so many copies of one row."""

    row: Sequence[float]
    size: int


class Model(NamedTuple):
    """What the interval needs to know of a statistic, whose arms must be compared by differences."""

    of_columns: Callable[[Sequence[Floats]], Weighted]
    """Given one arm's columns, it returns the arm's statistic, for weights that need not be whole."""
    extreme_units: Callable[[Sequence[Floats], Codes], list[ExtraUnit]]
    """Given one arm's columns and each row's unit, it returns the worst and the best units that could be."""
    whole: Weighted
    """The estimate itself."""
    ends: tuple[float, float]
    """The least and the most that the estimate can be."""


def interval(estimate: Estimate, sample: Sample, value: float, model: Model) -> Interval:
    """Return the interval.

    An extreme run would leave nothing known, so only items get the extra unit. Runs add a jackknife t term
    to each bound's distance from the value, as Zou and Donner (2008) combine two intervals.
    """
    design = sample.design
    items, runs = _items_and_runs(estimate, design)
    of_items = _draw_bounds(estimate, sample, items, model)
    method = "Bayesian bootstrap with an extreme unit"
    of_runs = None
    if runs:
        of_runs = jackknife.uncertainty(Design(design.arm, [runs.codes]), model.whole)
        method += ", and jackknife t over runs"

    def bounds(tail: float) -> tuple[float, float]:
        low, high = of_items(tail)
        for_runs = of_runs.error * float(stdtrit(of_runs.df, tail)) if of_runs else 0.0
        low = value - math.hypot(max(value - low, 0.0), for_runs)
        high = value + math.hypot(max(high - value, 0.0), for_runs)
        least, most = model.ends
        return max(without_rounding(low, high - low), least), min(without_rounding(high, high - low), most)

    return from_bounds(method, bounds, least_p=1 / (estimate.resamples + 1))


def _items_and_runs(estimate: Estimate, design: Design) -> tuple[Factor, Factor | None]:
    """Return the units that get the extra one, and the runs if there are any besides."""
    if design.crossed:
        runs, items = sorted(design.levels, key=lambda factor: factor.size)
        return items, runs
    if not estimate.has_runs or not design.has_shared_units:
        return design.outer, None
    if len(design.levels) > 1:
        return design.inner, design.outer
    return Factor(np.arange(len(design.arm)), design.arm, design.arms), design.outer


def _draw_bounds(estimate: Estimate, sample: Sample, units: Factor, model: Model) -> Bounds:
    """Return the bounds that allow for these units, from the draws' quantiles."""
    # Neighbours may be alike, so the units are shuffled before they are dealt into blocks.
    block_of_row = draws.fixed_shuffle(units.size)[units.codes] % _MOST_BLOCKS
    blocks = int(block_of_row.max()) + 1
    arms = []
    for rows in sample.design.arm_rows:
        columns = [column[rows] for column in sample.columns]
        arms.append(_Arm(columns, block_of_row[rows], model.extreme_units(columns, units.codes[rows]), model))

    lows = np.zeros(estimate.resamples)
    highs = np.zeros(estimate.resamples)
    width = max(blocks, *(arm.width for arm in arms))
    for chunk, weights in _exponential_weights(estimate, blocks + len(arms), width):
        for number, (arm, sign) in enumerate(zip(arms, estimate.signs(), strict=True)):
            # Arms that share their units share the extra one, which is worst in one and best in the other.
            extra = blocks if units.pairing is Pairing.PAIRED else blocks + number
            with_each_extreme = sign * arm.evaluate(weights, weights[:, extra])
            lows[chunk] += with_each_extreme.min(axis=0)
            highs[chunk] += with_each_extreme.max(axis=0)
    lows.sort()
    highs.sort()

    def bounds(tail: float) -> tuple[float, float]:
        # The data counts as one more draw, so that a bound from few draws errs on the wide side.
        beyond = max(math.floor(tail * (estimate.resamples + 1)) - 1, 0)
        return float(lows[beyond]), float(highs[-1 - beyond])

    return bounds


class _Arm:
    """One arm's rows, with those that are alike and in one block merged, followed by the extra units."""

    def __init__(
        self, columns: Sequence[Floats], blocks: Codes, extra_units: list[ExtraUnit], model: Model
    ) -> None:
        # NaN differs even from itself, so a missing value is merged as infinity, which no table holds.
        table = np.nan_to_num(np.column_stack([blocks, *columns]), nan=math.inf)
        merged, self._counts = np.unique(table, axis=0, return_counts=True)
        self._blocks = merged[:, 0].astype(np.intp)
        self._extra_sizes = [unit.size for unit in extra_units]
        rows = np.vstack([merged[:, 1:], *(unit.row for unit in extra_units)])
        rows[np.isinf(rows)] = math.nan
        self._statistic = model.of_columns(list(rows.T))
        self.width = len(rows)

    def evaluate(self, block_weights: Floats, extra_weights: Floats) -> Floats:
        """Return the statistic with each extra unit in turn, shaped (extra units, draws)."""
        weights = np.zeros((len(block_weights), self.width))
        weights[:, : len(self._blocks)] = block_weights.take(self._blocks, axis=1) * self._counts
        results = []
        for position, size in enumerate(self._extra_sizes, len(self._blocks)):
            weights[:, position] = extra_weights * size
            results.append(self._statistic(weights))
            weights[:, position] = 0.0
        return np.array(results)


def _exponential_weights(estimate: Estimate, count: int, width: int) -> Iterator[tuple[slice, Floats]]:
    """Yield so many weights for each draw, a chunk of draws at a time. As shares, they are flat Dirichlet."""
    source = draws.random_bits((estimate.seed or 0,))
    for chunk in draws.chunks(estimate.resamples, width):
        bits = source.random_raw((chunk.stop - chunk.start, count))
        yield chunk, -np.log(((bits >> np.uint64(12)) + 0.5) / 2**52)
