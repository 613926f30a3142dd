"""What is known of a number before there is any data.

Guarantees: a range may be too wide, and is never too narrow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from itertools import product
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.values import nearly_equal
from prereg.analyses.statistics import statistic_of

_SLACK = 1e-9
"""Rules take numbers that agree to 12 digits as equal. This share of a number is safely more than that."""
_LARGEST_EXACT_WHOLE = 1e9
"""From here on the slack reaches the next whole number, so whole numbers get no special treatment."""


class Range(NamedTuple):
    """An interval of numbers. `Range()` holds them all.

    Its ends are meant as a rule's comparisons are: a number that rounds to a closed end is inside.
    """

    least: float = -math.inf
    most: float = math.inf
    open_below: bool = False
    open_above: bool = False
    is_exact: bool = False
    """Whether nothing lies outside the ends, even by rounding."""
    is_whole: bool = False
    """Whether it holds only whole numbers."""

    def intersect(self, other: Range) -> Range:
        """Return the part of this range that lies in the other. It is of whole numbers if this one is."""
        # Of two equal ends, the open one is the tighter.
        least, open_below = max((self.least, self.open_below), (other.least, other.open_below))
        most, closed_above = min((self.most, not self.open_above), (other.most, not other.open_above))
        open_above = not closed_above
        if not self.is_whole:
            return Range(least, most, open_below, open_above)
        least = _first_whole_from(least, open_below)
        most = -_first_whole_from(-most, open_above)
        is_exact = max(_magnitude(least), _magnitude(most)) < _LARGEST_EXACT_WHOLE
        return Range(least, most, is_exact=is_exact, is_whole=True)

    def is_empty(self) -> bool:
        if self.least == self.most:
            return self.open_below or self.open_above
        least, most = self.plain_ends()
        return least > most

    def plain_ends(self) -> tuple[float, float]:
        """Return ends that hold in plain arithmetic, which lie a little outside those of an inexact range."""
        slack = 0.0 if self.is_exact else _SLACK
        return self.least - slack * _magnitude(self.least), self.most + slack * _magnitude(self.most)

    def negated(self) -> Range:
        return Range(-self.most, -self.least, self.open_above, self.open_below, self.is_exact, self.is_whole)

    def absolute(self) -> Range:
        if self.least >= 0:
            return self
        if self.most <= 0:
            return self.negated()
        most, closed_above = max((self.most, not self.open_above), (-self.least, not self.open_below))
        return self._replace(least=0.0, most=most, open_below=False, open_above=not closed_above)


def _magnitude(end: float) -> float:
    """Return the size of an end. An infinite end needs no slack, so it counts as 0."""
    return abs(end) if math.isfinite(end) else 0.0


def _first_whole_from(end: float, is_open: bool) -> float:
    """Return the smallest whole number that a lower end admits."""
    if not abs(end) < _LARGEST_EXACT_WHOLE:
        return end
    nearest = round(end)
    if not nearly_equal(end, nearest):
        return float(math.ceil(end))
    return float(nearest + 1 if is_open else nearest)


def single_number(number: float) -> Range:
    return Range(number, number, is_exact=True)


def whole_numbers(least: float, most: float) -> Range:
    return Range(least, most, is_exact=True, is_whole=True)


def relative_to(number: float, signs: Collection[int]) -> Range:
    """Return the range of all x for which the sign of `x - number` is one of `signs`."""
    is_open = 0 not in signs
    allowed = Range()
    if -1 not in signs:
        allowed = allowed._replace(least=number, open_below=is_open)
    if 1 not in signs:
        allowed = allowed._replace(most=number, open_above=is_open)
    return allowed


def combine(operation: Callable[[float, float], float], first: Range, second: Range) -> Range:
    """Return the range of an operation that takes its extremes at the ends of its operands."""
    corners = [operation(left, right) for left, right in product(first.plain_ends(), second.plain_ends())]
    if any(map(math.isnan, corners)):
        return Range()
    least = min(corners)
    most = max(corners)
    # A result that overflows is unknown, and an unknown number may be taken to be anything.
    if least == math.inf or most == -math.inf:
        return Range()
    return Range(least, most, is_exact=True)


def of_estimate(estimate: Estimate, attribute: str) -> Range:
    """Return the range of an estimate's `value`, or of one of its attributes."""
    if attribute == "n":
        return whole_numbers(0.0, math.inf)
    if attribute in ("p", "p_adjusted"):
        return Range(0.0, 1.0)
    if attribute == "value":
        return _of_value(estimate)
    return _of_interval_end(estimate, attribute)


def _of_interval_end(estimate: Estimate, end: str) -> Range:
    """Return the range of `low` or `high`. Something is known of it only for rates and their differences."""
    is_rate = statistic_of(estimate).is_share and estimate.contrast != "ratio"
    if not is_rate or estimate.interval not in ("auto", "t"):
        return Range()
    value = _of_value(estimate)
    # A t bound may leave a rate's range on its own side, but an automatic one may not.
    outer = value if estimate.interval == "auto" else Range()
    # Every interval has some width, so neither end reaches the far end of the value's range.
    if end == "low":
        return Range(outer.least, value.most, open_above=True)
    return Range(value.least, outer.most, open_below=True)


def _of_value(estimate: Estimate) -> Range:
    statistic = statistic_of(estimate)
    if estimate.parts and statistic.is_location:
        # A mean or quantile across another estimate's groups stays within that estimate's range.
        part = _of_value(estimate.parts[0])
        return Range(part.least, part.most)
    least, most = statistic.contrast_range()
    if statistic.is_whole and estimate.contrast != "ratio":
        return whole_numbers(least, most)
    return Range(least, most)
