"""Bootstrap intervals (Efron and Tibshirani 1993) that resample units as the design drew them.

A unit that arms share is drawn for all of them at once. Runs and the items that cross them are drawn
independently (Owen's 2007 pigeonhole bootstrap); items nested in a run go with it.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from prereg.analyses.contrasts import contrast, without_rounding
from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference import draws, jackknife
from prereg.analyses.inference.design import Design, Floats, shared_by, sums_by
from prereg.analyses.inference.intervals import NO_SPREAD, Interval, inverted
from prereg.analyses.inference.student import contributions, cubes
from prereg.analyses.inference.weighted import Weighted
from prereg.analyses.options import MOST_ENUMERATED

_MOST_UNDEFINED = 0.01


class Replicates:
    """A statistic's values on the resamples, sorted."""

    def __init__(self, value: float, found: Floats, scale: float) -> None:
        self.value, self.scale, self.tolerance = value, scale, ROUNDING * scale
        self.found = np.sort(found[np.isfinite(found)])
        self.size, dropped = len(self.found), len(found) - len(self.found)
        if dropped > _MOST_UNDEFINED * len(found):
            raise Unknown(f"the statistic is not defined on {dropped:,} of {len(found):,} resamples")
        if self.found[-1] - self.found[0] <= self.tolerance:
            raise Unknown(NO_SPREAD)
        self.remark = f" ({dropped:,} undefined left out)" if dropped else ""

    def quantile(self, share: float) -> float:
        place = share * (self.size - 1)
        below, above = self.found[math.floor(place)], self.found[math.ceil(place)]
        return float(without_rounding(below + place % 1 * (above - below), self.scale))

    def shares(self, null: float) -> tuple[float, float]:
        """The shares at or below `null` and at or above it. The data counts as one more, so neither is 0."""
        below, up_to = np.searchsorted(self.found, [null - self.tolerance, null + self.tolerance])
        return (int(up_to) + 1) / (self.size + 1), (self.size - int(below) + 1) / (self.size + 1)


def of_means(
    estimate: Estimate, design: Design, values: Floats, value: float, statistic: Callable[[], Weighted]
) -> Interval:
    linear = estimate.contrast == "difference"
    moved = contributions(design, values, estimate.signs())
    pools = [sums_by(factor.codes, moved)[pool] for factor in design.random for pool in factor.pools]
    pools = [units - units.mean() for units in pools]
    if linear and not design.crossed and not _enumerable(design):
        seed, resamples = estimate.seed or 0, estimate.resamples
        drawn = [draws.resampled_sums(units, resamples, (seed, at)) for at, units in enumerate(pools)]
        found = value + np.sum(drawn, axis=0)
    elif design.crossed and design.inner.size * design.outer.per_arm.sum() <= 8 * len(values):
        found = _on_grid(estimate, design, values)
    else:
        found = _general(estimate, design, statistic())
    replicates = Replicates(value, found, float(np.abs(values).max()) if linear else abs(value))
    if estimate.interval == "percentile":
        return _percentile(replicates)
    return _bca(replicates, pools if linear else _influences(design, statistic()))


def of_any(estimate: Estimate, design: Design, value: float, statistic: Weighted) -> Interval:
    found = _general(estimate, design, statistic)
    replicates = Replicates(value, found, float(np.abs(found[np.isfinite(found)]).max(initial=0)))
    if estimate.interval == "bca":
        return _bca(replicates, _influences(design, statistic))
    return _percentile(replicates) if estimate.interval == "percentile" else _expanded(replicates, design)


def _counts(estimate: Estimate, design: Design, width: int) -> Iterator[tuple[Floats, ...]]:
    levels = [
        draws.counts(factor, estimate.resamples, (estimate.seed or 0, level), width)
        for level, factor in enumerate(design.random)
    ]
    return zip(*levels, strict=True)


def _enumerable(design: Design) -> bool:
    return not design.crossed and len(design.outer.pools) == 1 and design.outer.size <= MOST_ENUMERATED


def _general(estimate: Estimate, design: Design, statistic: Weighted) -> Floats:
    if _enumerable(design):
        every, ways = draws.every_resample(design.outer.size)
        parts = draws.chunks(len(every), len(design.arm))
        found = [statistic(every[rows].take(design.outer.codes, axis=1)) for rows in parts]
        return np.repeat(np.concatenate(found), ways)
    found = []
    for drawn in _counts(estimate, design, len(design.arm)):
        weights = drawn[0].take(design.outer.codes, axis=1)
        if design.crossed:
            weights *= drawn[1].take(design.inner.codes, axis=1)
        found.append(statistic(weights))
    return np.concatenate(found)


def _on_grid(estimate: Estimate, design: Design, values: Floats) -> Floats:
    """What `_general` gives for means over runs and items, as one matrix product."""
    origins = np.array([values[rows[0]] for rows in design.arm_rows])
    centred = values - origins[design.arm]
    items, runs = design.inner.size, int(design.outer.per_arm.sum())
    # As whole numbers small enough that no sum rounds, the product is the same for any BLAS and threads.
    unit = 2.0 ** (math.frexp(np.abs(centred).max())[1] + items.bit_length() - 53)
    grid = np.zeros((items, 2 * runs))
    grid[design.inner.codes, design.run] = np.rint(centred / unit)
    grid[design.inner.codes, runs + design.run] = 1.0
    full = len(values) == items * runs
    grid = np.ascontiguousarray(grid[:, :runs]) if full else grid

    chunks = [(outer, inner @ grid) for outer, inner in _counts(estimate, design, max(items, runs) // 2 + 1)]
    drawn, totals = (np.vstack(part) for part in zip(*chunks, strict=True))
    weights = drawn[:, shared_by(design.run, design.outer.codes)] / np.bincount(design.run)
    above, below = weights * totals[:, :runs], weights * (items if full else totals[:, runs:])
    arm = shared_by(design.run, design.arm)
    shifts = [above[:, arm == a].sum(axis=1) / below[:, arm == a].sum(axis=1) for a in range(design.arms)]
    return np.asarray(contrast(estimate, list(origins[:, None] + unit * np.array(shifts))))


def _influences(design: Design, statistic: Weighted) -> list[Floats]:
    return [found * (1 - 1 / len(found)) for found in jackknife.influences(design, statistic)]


def _percentile(replicates: Replicates) -> Interval:
    return Interval(
        "percentile" + replicates.remark,
        lambda tail: (replicates.quantile(tail), replicates.quantile(1 - tail)),
        replicates.shares,
    )


def _bca(replicates: Replicates, influences: Iterable[Floats]) -> Interval:
    """Efron's (1987) bias-corrected and accelerated interval, with ties counting half, as in scipy."""
    units = np.concatenate(list(influences))
    size = float(np.abs(units).max())
    acceleration = cubes(units / size) / 6 / float(np.square(units / size).sum()) ** 1.5 if size else 0.0
    at_most, at_least = replicates.shares(replicates.value)
    bias = float(ndtri((1 + at_most - at_least) / 2))

    def bound(z: float) -> float:
        shrink = 1 - acceleration * (bias + z)
        if shrink <= 0:
            return math.copysign(math.inf, z)
        return replicates.quantile(float(ndtr(bias + (bias + z) / shrink)))

    def beyond(share: float, side: int) -> float:
        z = side * float(ndtri(share)) - bias
        stretch = 1 + acceleration * z
        z = z / stretch - bias if math.isfinite(z) and stretch > 0 else math.copysign(math.inf, z)
        return max(float(ndtr(side * z)), 1 / (replicates.size + 1))

    def tails(null: float) -> tuple[float, float]:
        at_most, at_least = replicates.shares(null)
        return beyond(at_most, 1), beyond(at_least, -1)

    def bounds(tail: float) -> tuple[float, float]:
        z = float(ndtri(tail))
        return bound(z), bound(-z)

    return Interval("bca" + replicates.remark, bounds, tails)


def _expanded(replicates: Replicates, design: Design) -> Interval:
    """The percentile interval, stretched by what it loses to having few units: t over z, times
    √(n / (n − 1)) (Hesterberg 2015). Stretching the bounds, unlike the tails, still works for three runs."""
    fewest = min(int(factor.per_arm.min()) for factor in design.random)
    value = replicates.value

    def bounds(tail: float) -> tuple[float, float]:
        tail = min(tail, 0.4999)
        stretch = float(stdtrit(fewest - 1, tail) / ndtri(tail)) * math.sqrt(fewest / (fewest - 1))
        low, high = replicates.quantile(tail), replicates.quantile(1 - tail)
        return value + stretch * min(low - value, 0.0), value + stretch * max(high - value, 0.0)

    return inverted("expanded percentile" + replicates.remark, bounds, 1 / (replicates.size + 1))
