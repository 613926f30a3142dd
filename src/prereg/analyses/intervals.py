"""What every method returns: bounds and p-values that agree with each other."""

from collections.abc import Callable
from typing import NamedTuple

NO_SPREAD = "the units do not vary, so they give no interval"
ROUNDING = 1e-12
"""Spread below this share of the values' size is rounding error, as in the rule language."""


class Interval(NamedTuple):
    method: str
    bounds: Callable[[float], tuple[float, float]]
    """The bounds that leave this probability in each tail."""
    tails: Callable[[float], tuple[float, float]]
    """One-sided p-values for a truth that is greater than this null value, and for one that is less."""


def solve(falls_short: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds at `low` stops holding. scipy.optimize is too slow to import."""
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if falls_short(middle) else (low, middle)
    return (low + high) / 2
