"""Bootstrap intervals (Efron and Tibshirani 1993) that resample units as the design drew them.

A unit that the arms share is drawn for all of them at once. Runs and the items that cross them are drawn
independently, which is Owen's (2007) pigeonhole bootstrap. Items nested in a run go with that run.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from prereg.analyses.contrasts import contrast, without_rounding
from prereg.analyses.estimate import MOST_ENUMERATED, ROUNDING, Estimate, Unknown
from prereg.analyses.inference import draws, jackknife
from prereg.analyses.inference.design import Design, Floats, shared_by, sums_by
from prereg.analyses.inference.distributions import ndtr, ndtri, stdtrit
from prereg.analyses.inference.intervals import TOO_LARGE, Interval, NoSpread, from_bounds
from prereg.analyses.inference.student import contributions, sum_of_cubes
from prereg.analyses.inference.weighted import Weighted

_MOST_UNDEFINED = 0.01
"""The share of resamples on which a statistic may be undefined."""
_MOST_GRID_PER_VALUE = 8
"""A grid of runs by items is worth building if it is no more than this many times the data's size."""


class BootstrapDistribution:
    """A statistic's values on the resamples. Raises Unknown if too many are undefined, or none differ."""

    def __init__(self, value: float, resampled: Floats, magnitude: float) -> None:
        """`magnitude` is the size of the numbers involved, which says how large a rounding error can be."""
        self.value = value
        self._magnitude = magnitude
        self._tolerance = ROUNDING * magnitude
        self._ordered = np.sort(resampled[np.isfinite(resampled)])
        self._size = len(self._ordered)
        undefined = len(resampled) - self._size
        if undefined > _MOST_UNDEFINED * len(resampled):
            raise Unknown(f"the statistic is not defined on {undefined:,} of {len(resampled):,} resamples")
        if self._ordered[-1] - self._ordered[0] <= self._tolerance:
            raise NoSpread
        self.remark = f" ({undefined:,} undefined left out)" if undefined else ""
        self.least_p = 1 / (self._size + 1)

    def quantile(self, share: float) -> float:
        """Return the value that has this share of the resamples below it."""
        position = share * (self._size - 1)
        below = self._ordered[math.floor(position)]
        above = self._ordered[math.ceil(position)]
        return float(without_rounding(below + position % 1 * (above - below), self._magnitude))

    def shares(self, null: float) -> tuple[float, float]:
        """Return the shares at most `null` and at least it. The data counts as one more, so neither is 0."""
        below, at_most = np.searchsorted(self._ordered, [null - self._tolerance, null + self._tolerance])
        at_least = self._size - int(below)
        return (int(at_most) + 1) / (self._size + 1), (at_least + 1) / (self._size + 1)


def of_any_statistic(estimate: Estimate, design: Design, value: float, statistic: Weighted) -> Interval:
    """Return the bootstrap interval that the estimate names. For `auto` it is the expanded percentile."""
    resampled = _resample(estimate, design, statistic)
    magnitude = float(np.abs(resampled[np.isfinite(resampled)]).max(initial=0))
    distribution = BootstrapDistribution(value, resampled, magnitude)
    if estimate.interval == "bca":
        return _bca(distribution, _jackknife_influences(design, statistic))
    if estimate.interval == "percentile":
        return _percentile(distribution)
    return _expanded_percentile(distribution, design)


def of_means(
    estimate: Estimate, design: Design, values: Floats, value: float, make_statistic: Callable[[], Weighted]
) -> Interval:
    """Return the percentile or BCa interval of a contrast of means.

    Most designs have a far faster route than the general one, and never call `make_statistic`.
    """
    is_difference = estimate.contrast == "difference"
    pools = _contributions_by_pool(estimate, design, values)
    grid_size = design.inner.size * design.outer.per_arm.sum()
    # With units of unequal size a mean is a ratio of two sums, which only the general route resamples.
    is_balanced = design.sizes is None
    if is_balanced and is_difference and not design.crossed and not _can_enumerate(design):
        resampled = value + _resampled_shifts(estimate, pools)
    elif is_balanced and design.crossed and grid_size <= _MOST_GRID_PER_VALUE * len(values):
        resampled = _resample_grid(estimate, design, values)
    else:
        resampled = _resample(estimate, design, make_statistic())

    magnitude = float(np.abs(values).max()) if is_difference else abs(value)
    distribution = BootstrapDistribution(value, resampled, magnitude)
    if estimate.interval == "percentile":
        return _percentile(distribution)
    return _bca(distribution, pools if is_difference else _jackknife_influences(design, make_statistic()))


def _contributions_by_pool(estimate: Estimate, design: Design, values: Floats) -> list[Floats]:
    """Return, for each pool, how much more than average each unit adds to a difference of means."""
    moves = contributions(design, values, estimate.signs())
    pools = []
    for factor in design.random_factors:
        by_unit = sums_by(factor.codes, moves)
        for pool in factor.pools:
            units = by_unit[pool]
            pools.append(units - units.mean())
    return pools


def _resampled_shifts(estimate: Estimate, pools: list[Floats]) -> Floats:
    """Return how far each resample moves a difference of means, which is the sum of what its units add."""
    shifts = np.zeros(estimate.resamples)
    for index, units in enumerate(pools):
        shifts += draws.resampled_sums(units, estimate.resamples, (estimate.seed or 0, index))
    return shifts


def _can_enumerate(design: Design) -> bool:
    return not design.crossed and len(design.outer.pools) == 1 and design.outer.size <= MOST_ENUMERATED


def _unit_counts(estimate: Estimate, design: Design, width: int) -> Iterator[tuple[Floats, ...]]:
    """Return chunks of resamples. Each has the counts of the runs and, if they are crossed, of the items."""
    levels = []
    for level, factor in enumerate(design.random_factors):
        levels.append(draws.unit_counts(factor, estimate.resamples, (estimate.seed or 0, level), width))
    return zip(*levels, strict=True)


def _resample(estimate: Estimate, design: Design, statistic: Weighted) -> Floats:
    """Return the statistic on each resample. This is the general route."""
    if _can_enumerate(design):
        return _enumerate(design, statistic)
    resampled = []
    for counts in _unit_counts(estimate, design, len(design.arm)):
        weights = counts[0].take(design.outer.codes, axis=1)
        if design.crossed:
            weights *= counts[1].take(design.inner.codes, axis=1)
        resampled.append(statistic(weights))
    return np.concatenate(resampled)


def _enumerate(design: Design, statistic: Weighted) -> Floats:
    """Return the statistic on every possible sequence of draws."""
    counts, sequences = draws.every_resample(design.outer.size)
    resampled = []
    for rows in draws.chunks(len(counts), len(design.arm)):
        resampled.append(statistic(counts[rows].take(design.outer.codes, axis=1)))
    return np.repeat(np.concatenate(resampled), sequences)


def _resample_grid(estimate: Estimate, design: Design, values: Floats) -> Floats:
    """Return what `_resample` would for means over runs and items, by one matrix product."""
    items = design.inner.size
    runs = int(design.outer.per_arm.sum())
    origins = np.array([values[rows[0]] for rows in design.arm_rows])
    centred = values - origins[design.arm]

    # The grid holds whole numbers so small that no sum rounds, so any BLAS and threads give one product.
    # Its left half has the values, and its right half a 1 wherever the run has the item.
    step = 2.0 ** (math.frexp(np.abs(centred).max())[1] + items.bit_length() - 53)
    is_full = len(values) == items * runs
    grid = np.zeros((items, runs if is_full else 2 * runs))
    grid[design.inner.codes, design.run] = np.rint(centred / step)
    if not is_full:
        grid[design.inner.codes, runs + design.run] = 1.0

    run_counts = []
    products = []
    for outer, inner in _unit_counts(estimate, design, max(items, runs) // 2 + 1):
        run_counts.append(outer)
        products.append(inner @ grid)
    totals = np.vstack(products)
    weights = np.vstack(run_counts)[:, shared_by(design.run, design.outer.codes)] / np.bincount(design.run)
    sums = weights * totals[:, :runs]
    sizes = weights * (items if is_full else totals[:, runs:])

    arm_of_run = shared_by(design.run, design.arm)
    means = []
    for arm, origin in enumerate(origins):
        is_own = arm_of_run == arm
        means.append(origin + step * (sums[:, is_own].sum(axis=1) / sizes[:, is_own].sum(axis=1)))
    return np.asarray(contrast(estimate, means))


def _jackknife_influences(design: Design, statistic: Weighted) -> list[Floats]:
    return [pool * (1 - 1 / len(pool)) for pool in jackknife.influences(design, statistic)]


def _percentile(distribution: BootstrapDistribution) -> Interval:
    def bounds(tail: float) -> tuple[float, float]:
        return distribution.quantile(tail), distribution.quantile(1 - tail)

    return Interval("percentile" + distribution.remark, bounds, distribution.shares)


def _acceleration(influences: list[Floats]) -> float:
    """Return the BCa interval's acceleration, which is a sixth of the skewness of the influences' sum."""
    units = np.concatenate(influences)
    largest = float(np.abs(units).max())
    if not math.isfinite(largest):
        raise Unknown(TOO_LARGE)
    if not largest:
        return 0.0
    units = units / largest  # The cubes of very large or small numbers would not fit a double.
    return sum_of_cubes(units) / 6 / math.pow(float(np.square(units).sum()), 1.5)


def _bca(distribution: BootstrapDistribution, influences: list[Floats]) -> Interval:
    """Return Efron's (1987) bias-corrected and accelerated interval. Ties count half, as in scipy."""
    acceleration = _acceleration(influences)
    at_most, at_least = distribution.shares(distribution.value)
    bias = float(ndtri((1 + at_most - at_least) / 2))

    def bound(z: float) -> float:
        shrinkage = 1 - acceleration * (bias + z)
        if shrinkage <= 0:
            return math.copysign(math.inf, z)
        return distribution.quantile(float(ndtr(bias + (bias + z) / shrinkage)))

    def bounds(tail: float) -> tuple[float, float]:
        z = float(ndtri(tail))
        return bound(z), bound(-z)

    def corrected_tail(share: float, side: int) -> float:
        # This undoes `bound`, to find the tail whose bound has this share of the resamples beyond it.
        z = side * float(ndtri(share)) - bias
        stretch = 1 + acceleration * z
        z = z / stretch - bias if math.isfinite(z) and stretch > 0 else math.copysign(math.inf, z)
        return max(float(ndtr(side * z)), distribution.least_p)

    def tails(null: float) -> tuple[float, float]:
        at_most, at_least = distribution.shares(null)
        return corrected_tail(at_most, 1), corrected_tail(at_least, -1)

    return Interval("bca" + distribution.remark, bounds, tails)


def _expanded_percentile(distribution: BootstrapDistribution, design: Design) -> Interval:
    """Return the percentile interval, stretched by what it loses to having few units (Hesterberg 2015).

    The stretch is t over z, times √(n / (n − 1)). Hesterberg moves the tails, but this stretches the
    bounds, which still works for three runs.
    """
    units = min(int(factor.per_arm.min()) for factor in design.random_factors)
    value = distribution.value

    def bounds(tail: float) -> tuple[float, float]:
        tail = min(tail, 0.4999)  # At a half, t over z is 0 / 0.
        stretch = float(stdtrit(units - 1, tail) / ndtri(tail)) * math.sqrt(units / (units - 1))
        low = distribution.quantile(tail)
        high = distribution.quantile(1 - tail)
        return value + stretch * min(low - value, 0.0), value + stretch * max(high - value, 0.0)

    return from_bounds("expanded percentile" + distribution.remark, bounds, distribution.least_p)
