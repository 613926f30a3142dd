"""Intervals for smooth statistics other than means. They need no random numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, expit, logit

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.inference import jackknife
from prereg.analyses.inference.design import Design, Sample
from prereg.analyses.inference.intervals import Interval, NoSpread, from_bounds
from prereg.analyses.inference.student import Uncertainty, t_interval
from prereg.analyses.inference.weighted import Weighted

_NORMALITY_LEVEL = 0.15
"""At this level the test fires on 4–8% of small normal samples, and misses fewer long tails than at 5%."""


class Transform(NamedTuple):
    """A map from a statistic's range to the whole line, on which its distribution is nearer to normal."""

    name: str
    least: float
    most: float
    forward: Callable[[float], Any]
    back: Callable[[float], Any]
    derivative: Callable[[float], float]

    def apply(self, value: float, uncertainty: Uncertainty) -> tuple[float, Uncertainty]:
        """Return the transformed value and, by the delta method, its uncertainty.

        Raises Unknown if the value is at an end of the range.
        """
        if not self.least < value < self.most:
            raise NoSpread
        return self.forward(value), uncertainty._replace(error=uncertainty.error * self.derivative(value))

    def undo(self, transformed: Interval) -> Interval:
        """Return an interval of the transformed statistic as one of the statistic itself."""

        def bounds(tail: float) -> tuple[float, float]:
            low, high = transformed.bounds(tail)
            return float(self.back(low)), float(self.back(high))

        def tails(null: float) -> tuple[float, float]:
            if null <= self.least:
                return 0.0, 1.0
            if null >= self.most:
                return 1.0, 0.0
            return transformed.tails(float(self.forward(null)))

        return Interval(transformed.method, bounds, tails)


FISHER_Z = Transform("Fisher's z", -1.0, 1.0, np.arctanh, np.tanh, lambda x: 1 / (1 - x * x))
LOG = Transform("the log", 0.0, math.inf, np.log, np.exp, lambda x: 1 / x)
LOGIT = Transform("the logit", 0.0, 1.0, logit, expit, lambda x: 1 / (x * (1 - x)))


def transform_for(least: float, most: float) -> Transform | None:
    """Return the usual transform for a statistic with this range, or None if there is none."""
    for transform in (FISHER_Z, LOG, LOGIT):
        if (transform.least, transform.most) == (least, most):
            return transform
    return None


def plain(design: Design, value: float, statistic: Weighted, allow_for_skew: bool = False) -> Interval:
    """Return the t interval around `value`, with the jackknife's error."""
    return t_interval(value, nonzero_uncertainty(design, value, statistic), "jackknife t", allow_for_skew)


def transformed(design: Design, value: float, statistic: Weighted, transform: Transform) -> Interval:
    """Return the jackknife t interval of the transformed statistic, which cannot leave its range."""
    centre, uncertainty = transform.apply(value, nonzero_uncertainty(design, value, statistic))
    return transform.undo(t_interval(centre, uncertainty, f"jackknife t on {transform.name}"))


def nonzero_uncertainty(design: Design, value: float, statistic: Weighted) -> Uncertainty:
    """Return the jackknife's uncertainty. Raises Unknown if the error is no more than rounding."""
    uncertainty = jackknife.uncertainty(design, statistic)
    if not uncertainty.error > ROUNDING * abs(value):
        raise NoSpread
    return uncertainty


def has_long_tail(sample: Sample) -> bool:
    """Return whether the values fail Jarque and Bera's (1980) test of normality.

    One test covers every arm and column. Tails that are shorter than a normal's do not count.
    """
    total = 0.0
    for column in sample.columns:
        for rows in sample.design.arm_rows:
            values = column[rows]
            deviation = values.std()
            if not deviation:
                continue
            z = (values - values.mean()) / deviation
            squares = z * z
            skewness = (squares * z).mean()
            excess_kurtosis = max((squares**2).mean() - 3, 0.0)
            total += len(z) / 6 * (skewness**2 + excess_kurtosis**2 / 4)
    df = 2 * len(sample.columns) * sample.design.arms
    return bool(chdtrc(df, total) < _NORMALITY_LEVEL)


def of_rank_correlation(
    design: Design,
    value: float,
    statistic: Weighted,
    normal_error: Callable[[float], float],
    one_swap: float,
) -> Interval:
    """Return a normal interval on Fisher's z, for one arm with one level of units.

    `normal_error` gives the error of z on normal data at a given correlation; the jackknife's error is used
    where that is larger. Ranks in perfect order have an infinite z, so they take their far bound from
    `one_swap`, which is the correlation of ranks that are one swap from perfect.
    """
    is_perfect = abs(value) >= 1 - ROUNDING
    centre = math.copysign(one_swap, value) if is_perfect else value
    centre = float(np.clip(centre, ROUNDING - 1, 1 - ROUNDING))
    jackknife_error = jackknife.uncertainty(design, statistic).error * FISHER_Z.derivative(centre)
    uncertainty = Uncertainty(max(normal_error(centre), jackknife_error), df=math.inf)
    interval = FISHER_Z.undo(t_interval(math.atanh(centre), uncertainty, FISHER_Z.name))
    if not is_perfect:
        return interval

    def bounds(tail: float) -> tuple[float, float]:
        low, high = interval.bounds(tail)
        return (low, 1.0) if value > 0 else (-1.0, high)

    return from_bounds(interval.method, bounds)


def of_perfect_result(trials: int, failure_rate_at_zero: float, least: float) -> Interval:
    """Return the interval of a statistic that is 1 because every one of its independent trials succeeded.

    The jackknife sees no spread then, yet the trials still bound the chance of a failure (Clopper and
    Pearson 1934). The statistic must be 1 − failure rate / `failure_rate_at_zero`, and never below `least`.
    """

    def bounds(tail: float) -> tuple[float, float]:
        failure_rate = 1 - tail ** (1 / trials)
        return max(1 - failure_rate / failure_rate_at_zero, least), 1.0

    def tails(null: float) -> tuple[float, float]:
        success_rate = min(max(1 - (1 - null) * failure_rate_at_zero, 0.0), 1.0)
        return success_rate**trials, float(null <= 1)

    return Interval("exact bound", bounds, tails)
