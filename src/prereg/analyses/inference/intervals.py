"""What every method returns: bounds and p-values that agree with each other."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy.special import ndtr

NO_SPREAD = "the units do not vary, so they give no interval"

Bounds = Callable[[float], tuple[float, float]]


class Interval(NamedTuple):
    method: str
    bounds: Bounds
    """The bounds that leave this probability in each tail."""
    tails: Callable[[float], tuple[float, float]]
    """One-sided p-values for a truth that is greater than this null value, and for one that is less."""


def solve(falls_short: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds at `low` stops holding. scipy.optimize is too slow to import."""
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (middle, high) if falls_short(middle) else (low, middle)
    return (low + high) / 2


def inverted(method: str, bounds: Bounds, least_p: float = 0.0) -> Interval:
    """An interval whose p-value is the tail at which one of its bounds reaches the null value.

    It has no bounds at a level that needs a smaller p-value than `least_p`.
    """

    def tails(null: float) -> tuple[float, float]:
        side = int(bounds(0.5)[0] <= null)

        def excluded(z: float) -> bool:
            bound = bounds(float(ndtr(-z)))[side]
            return bound < null if side else bound > null

        near = max(float(ndtr(-solve(excluded, 0.0, 12.0))), least_p)
        return (1 - near, near) if side else (near, 1 - near)

    return Interval(method, lambda tail: bounds(tail) if tail > least_p else (-math.inf, math.inf), tails)
