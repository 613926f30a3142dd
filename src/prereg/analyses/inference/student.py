"""t intervals from each unit's contribution to an estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from prereg.analyses.inference.design import Design, Factor, Floats, joint_codes, means_by, shared_by, sums_by
from prereg.analyses.inference.intervals import Interval

# These belong to version 1 of `auto`; benchmarks/calibration.py measures what they give.
MATERIAL_SKEW = 0.07
"""Skewness of the estimate below which a t tail of 2.5% is off by less than 0.6 points."""
EVIDENT_SKEW = 2 * math.sqrt(6)
"""Over the number of units: two standard errors of that skewness on normal data."""
SKEW_ALLOWANCE = 2.0
"""The samples that mislead are those that lack their long tail, and so understate their skewness."""
FEW_RUNS_ALLOWANCE = 4.0
"""Over df²: how much larger a factor's variance is taken to be when degrees of freedom are shared out."""


class Component(NamedTuple):
    """An independent part of an estimate's variance."""

    variance: float
    df: float


class Spread(NamedTuple):
    error: float
    df: float
    skew: float = 0.0
    """The skewness of the estimate: that of the units over the root of their number."""


def contributions(design: Design, values: Floats, slopes: Sequence[float]) -> Floats:
    """How far each observation moves the sum of `slopes` times the arms' means."""
    moved: Floats = values - design.means(values)[design.arm]
    moved *= design.weight
    moved *= np.asarray(slopes)[design.arm]
    return moved


def spread_of_means(design: Design, values: Floats, slopes: Sequence[float], cautious: bool) -> Spread:
    """The cluster-robust (CR2; Bell and McCaffrey 2002) error of a weighted sum of the arms' means.

    It is the paired t when the arms share all units and Welch's when they share none, and uses
    every unit in between. Units are taken to be independent draws.
    """
    outer = design.outer
    unbiased = np.sqrt(outer.per_arm / (outer.per_arm - 1))
    runs = sums_by(outer.codes, contributions(design, values, list(unbiased * slopes)))
    if not design.crossed:
        return pooled(components(outer, runs), cubes(runs))
    items, interaction = _within_runs(design, values, slopes)
    factors = [components(outer, runs), components(design.inner, items)]
    return _two_way(factors, interaction, cubes(runs) + cubes(items), cautious)


def components(factor: Factor, units: Floats) -> list[Component]:
    """One for each stratum, which shares the degree of freedom that its arms' means took."""
    return [
        Component(
            float(np.square(units[stratum]).sum()),
            len(stratum) * (1 - 1 / factor.per_arm[factor.member[:, stratum[0]]].min()),
        )
        for stratum in factor.strata
    ]


def cubes(units: Floats) -> float:
    return float((units * units * units).sum())


def pooled(parts: Sequence[Component], third: float = 0.0, variance: float | None = None) -> Spread:
    """Satterthwaite's (1946) degrees of freedom for a sum of components."""
    total = sum(part.variance for part in parts) if variance is None else variance
    if not 0 < total < math.inf:
        return Spread(total, 1.0)
    df = 1 / sum((part.variance / total) ** 2 / part.df for part in parts)
    return Spread(math.sqrt(total), max(df, 1.0), third / total / math.sqrt(total))


def _within_runs(design: Design, values: Floats, slopes: Sequence[float]) -> tuple[Floats, Component]:
    """Each item's contribution, and the variance of the interaction of runs with items."""
    outer, inner = design.outer, design.inner
    within = values - means_by(design.run, values)[design.run]
    unbiased = np.sqrt(inner.per_arm / (inner.per_arm - 1))
    within *= design.weight * (unbiased * slopes)[design.arm]

    cell = joint_codes(outer.codes, inner.codes)
    cells, items = sums_by(cell, within), sums_by(inner.codes, within)
    del within  # at ten million rows, each such array is 80 MB
    column = shared_by(cell, joint_codes(inner.codes, outer.pattern.astype(np.int16)[outer.codes]))
    count, squares, totals = np.bincount(column), sums_by(column, cells**2), sums_by(column, cells)
    # An item that one run alone answered cannot be told apart from that run's noise.
    noise = np.where(count > 1, (count * squares - totals**2) / np.maximum(count - 1, 1), squares)
    df = len(cells) - len(count) - outer.size + len(outer.strata)
    return items, Component(max(float(noise.sum()), 0.0), max(df, 1))


def _two_way(factors: list[list[Component]], interaction: Component, third: float, cautious: bool) -> Spread:
    """Runs plus items minus their interaction, which both of those count (Clark 1973).

    On a full grid these are the mean squares of a two-way analysis of variance. Neither runs nor
    items may count for less than the interaction, since no variance is negative.
    """
    floors = [max(sum(part.variance for part in parts), interaction.variance) for parts in factors]
    variance = sum(floors) - interaction.variance
    spread = pooled([*factors[0], *factors[1], interaction], third, variance)
    if not cautious:
        return spread
    # Three runs that happen to agree both shrink the error and hand the degrees of freedom to the
    # items, and Satterthwaite's interval then misses 4% of the time in each tail.
    larger = [interaction]
    for parts in factors:
        extra = FEW_RUNS_ALLOWANCE / sum(part.df for part in parts) ** 2
        larger += [Component(part.variance * (1 + extra), part.df) for part in parts]
        variance += extra * sum(part.variance for part in parts)
    return spread._replace(df=min(spread.df, pooled(larger, variance=variance).df))


def t_interval(centre: float, spread: Spread, method: str = "t", allow_for_skew: bool = False) -> Interval:
    """Student's interval; if asked, moved out on the side of a long tail, and never in.

    The allowance is the first Cornish–Fisher term of the studentised mean (Johnson 1978),
    skew × (2t² + 1) / 6, applied only when the skew is both material and evident.
    """
    error, df, skew = spread
    if not allow_for_skew or abs(skew) <= max(MATERIAL_SKEW, EVIDENT_SKEW / (df + 1)):
        skew = 0.0
    below, above = (SKEW_ALLOWANCE * max(side * skew, 0.0) / 6 for side in (-1, 1))

    def bounds(tail: float) -> tuple[float, float]:
        t = -float(stdtrit(df, tail))
        bend = 2 * t * t + 1
        return centre - error * (t + below * bend), centre + error * (t + above * bend)

    def beyond(distance: float, allowance: float) -> float:
        excess = distance - allowance
        t = 2 * excess / (1 + math.sqrt(1 + 8 * allowance * max(excess, 0.0)))
        return float(stdtr(df, -t))

    def tails(null: float) -> tuple[float, float]:
        distance = (centre - null) / error
        return beyond(distance, below), beyond(-distance, above)

    return Interval(f"{method}, widened for skew" if skew else method, bounds, tails)
