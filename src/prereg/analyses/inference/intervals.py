"""What every method returns: confidence bounds and p-values that agree with each other."""

import math
from collections.abc import Callable
from typing import NamedTuple

from prereg.analyses.estimate import Unknown
from prereg.analyses.inference.distributions import ndtr

TOO_LARGE = "the values are too large for an interval"

Bounds = Callable[[float], tuple[float, float]]
"""Given a probability, it returns the low and high bounds that each leave so much in their tail."""

Tails = Callable[[float], tuple[float, float]]
"""Given a null value, it returns the one-sided p-values for a truth that is greater and one that is less."""

_HALVINGS = 56
"""So many halvings use up all the digits of a double."""
LARGEST_Z = 12.0
"""A search for a p-value stops at so many normal deviations."""


class NoSpread(Unknown):
    """The units do not vary, so there is no interval from their spread. A rate may still have a score one."""

    def __init__(self) -> None:
        super().__init__("the units do not vary, so they give no interval")


class Interval(NamedTuple):
    """A confidence interval at every level, and the test that it inverts."""

    method: str
    bounds: Bounds
    tails: Tails
    may_be_one_value: bool = False
    """Whether bounds that meet are a result. For most methods they only show that the method failed."""


def bisect(holds: Callable[[float], bool], start: float, end: float) -> float:
    """Return the point between `start` and `end` at which a condition that holds at `start` stops holding.

    scipy.optimize could do this, but importing it takes longer than most commands do.
    """
    for _ in range(_HALVINGS):
        middle = (start + end) / 2
        if holds(middle):
            start = middle
        else:
            end = middle
    return (start + end) / 2


def from_bounds(method: str, bounds: Bounds, least_p: float = 0.0) -> Interval:
    """Return an interval whose p-value is the tail at which one of its bounds reaches the null value.

    No p-value is below `least_p`, and the bounds are infinite at a level that would need a smaller one.
    """

    def limited_bounds(tail: float) -> tuple[float, float]:
        return bounds(tail) if tail > least_p else (-math.inf, math.inf)

    def tails(null: float) -> tuple[float, float]:
        is_above_estimate = bounds(0.5)[0] <= null

        def is_excluded(z: float) -> bool:
            low, high = bounds(float(ndtr(-z)))
            return high < null if is_above_estimate else low > null

        # The search is over z and not the tail itself, so that a tiny p-value keeps its digits.
        smaller = max(float(ndtr(-bisect(is_excluded, 0.0, LARGEST_Z))), least_p)
        return (1 - smaller, smaller) if is_above_estimate else (smaller, 1 - smaller)

    return Interval(method, limited_bounds, tails)


def no_narrower(first: Interval, second: Interval) -> Interval:
    """Return an interval that excludes a value only if both of these do."""

    def bounds(tail: float) -> tuple[float, float]:
        lows, highs = zip(first.bounds(tail), second.bounds(tail), strict=True)
        return min(lows), max(highs)

    def tails(null: float) -> tuple[float, float]:
        greater, less = zip(first.tails(null), second.tails(null), strict=True)
        return max(greater), max(less)

    return Interval(f"{first.method}, no narrower than {second.method}", bounds, tails)


def within(interval: Interval, least: float, most: float) -> Interval:
    """Return the interval with its bounds kept in the range that the estimate can have."""

    def bounds(tail: float) -> tuple[float, float]:
        low, high = interval.bounds(tail)
        return max(low, least), min(high, most)

    return interval._replace(bounds=bounds)
