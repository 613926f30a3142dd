"""Intervals for means and rates, and for their differences and ratios, without resampling."""

import math
from collections.abc import Sequence

import numpy as np

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference import rates
from prereg.analyses.inference.design import Design, Floats
from prereg.analyses.inference.intervals import NO_SPREAD, Interval, solve
from prereg.analyses.inference.student import spread_of_means, t_interval


class _Flat(Unknown):
    """There is no t interval, though a rate may still have a score interval."""


def automatic(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Version 1 of `auto`. Only the plan makes a rate: a score of 1.0 throughout is constant data."""
    if estimate.statistic != "rate":
        return student(estimate, design, values, cautious=True)
    if len(design.levels) == 1 and design.arms <= 2 and rates.is_binary(values):
        return rates.score_interval(estimate, design, values)
    try:
        found = student(estimate, design, values, cautious=True)
    except _Flat:
        return rates.score_interval(estimate, design, values)
    ratio = estimate.contrast == "ratio"
    least, most = (0.0, math.inf) if ratio else (-float(design.arms // 2), float(max(design.arms // 2, 1)))

    def bounds(tail: float) -> tuple[float, float]:
        low, high = found.bounds(tail)
        return max(low, least), min(high, most)

    return found._replace(bounds=bounds)


def student(estimate: Estimate, design: Design, values: Floats, cautious: bool = False) -> Interval:
    means, size = design.means(values), float(np.abs(values).max())
    method = "two-way t" if design.crossed else "t"

    def of(slopes: Sequence[float]) -> Interval:
        spread = spread_of_means(design, values, slopes, cautious)
        if not math.isfinite(spread.error):
            raise Unknown("the values are too large for an interval")
        if spread.error * math.sqrt(design.outer.size) <= ROUNDING * size * min(map(abs, slopes)):
            raise _Flat(NO_SPREAD)
        return t_interval(float((means * slopes).sum()), spread, method, allow_for_skew=cautious)

    if estimate.contrast == "difference":
        return of(estimate.signs())

    # Fieller's (1954) interval: the ratios r for which a t test accepts that a − r·b is 0.
    ratio, sign = float(means[0] / means[1]), math.copysign(1.0, means[1])
    name = "Fieller " + of((1.0, -ratio)).method

    def tails(null: float) -> tuple[float, float]:
        return of((sign, -sign * null)).tails(0.0)

    def bound(tail: float, side: int) -> float:
        direction, step = 2 * side - 1, abs(ratio) or 1.0
        for _ in range(40):
            if tails(ratio + direction * step)[side] < tail:
                return solve(lambda null: tails(null)[side] >= tail, ratio, ratio + direction * step)
            step *= 2
        raise Unknown("the denominator may be 0, so the ratio has no bounds")

    def bounds(tail: float) -> tuple[float, float]:
        return bound(tail, 0), bound(tail, 1)

    return Interval(name, bounds, tails)
