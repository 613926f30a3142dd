"""t intervals for means, and for their differences and ratios."""

import math
from collections.abc import Sequence

import numpy as np

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference.design import Design, Floats
from prereg.analyses.inference.intervals import TOO_LARGE, Interval, NoSpread, bisect
from prereg.analyses.inference.student import t_interval, uncertainty_of_means

_MOST_DOUBLINGS = 40
"""A ratio's bound that lies further out than this many doublings is taken not to exist."""


def interval_of_means(
    estimate: Estimate, design: Design, values: Floats, with_allowances: bool = False
) -> Interval:
    """Return the t interval of the estimate's contrast, or Fieller's if that is a ratio.

    The allowances are those that `auto` makes, for skew and for few runs.
    """
    sums = _WeightedSums(design, values, with_allowances)
    if estimate.contrast == "ratio":
        return _fieller(sums)
    return sums.interval(estimate.signs())


class _WeightedSums:
    """The t intervals of weighted sums of the arms' means."""

    def __init__(self, design: Design, values: Floats, with_allowances: bool) -> None:
        self.design = design
        self.values = values
        self.with_allowances = with_allowances
        self.means = design.means(values)
        self.magnitude = float(np.abs(values).max())

    def interval(self, coefficients: Sequence[float]) -> Interval:
        uncertainty = uncertainty_of_means(self.design, self.values, coefficients, self.with_allowances)
        if not math.isfinite(uncertainty.error):
            raise Unknown(TOO_LARGE)
        spread_of_units = uncertainty.error * math.sqrt(self.design.outer.size)
        if spread_of_units <= ROUNDING * self.magnitude * min(map(abs, coefficients)):
            raise NoSpread
        centre = float((self.means * coefficients).sum())
        method = "two-way t" if self.design.crossed else "t"
        return t_interval(centre, uncertainty, method, allow_for_skew=self.with_allowances)


def _fieller(sums: _WeightedSums) -> Interval:
    """Return Fieller's (1954) interval: the ratios r for which a t test accepts that a − r·b is 0."""
    numerator, denominator = sums.means
    ratio = float(numerator / denominator)
    sign = math.copysign(1.0, denominator)
    method = "Fieller " + sums.interval((1.0, -ratio)).method

    def tails(null: float) -> tuple[float, float]:
        return sums.interval((sign, -sign * null)).tails(0.0)

    def bound(tail: float, direction: int) -> float:
        def p_value(null: float) -> float:
            greater, less = tails(null)
            return greater if direction < 0 else less

        step = abs(ratio) or 1.0
        for _ in range(_MOST_DOUBLINGS):
            far = ratio + direction * step
            if p_value(far) < tail:
                return bisect(lambda null: p_value(null) >= tail, ratio, far)
            step *= 2
        raise Unknown("the denominator may be 0, so the ratio has no bounds")

    def bounds(tail: float) -> tuple[float, float]:
        return bound(tail, -1), bound(tail, 1)

    return Interval(method, bounds, tails)
