"""What is known of a number before there is any data. A range may be too wide, and is never too narrow."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.options import QUANTILES
from prereg.analyses.rules.values import same

_SLACK = 1e-9
"""Rules take numbers that agree to 12 digits as equal. This share is safely more than that."""
_SPANS = {
    "rate": (0.0, 1.0),
    "improved": (0.0, 1.0),
    "auc": (0.0, 1.0),
    "pearson": (-1.0, 1.0),
    "spearman": (-1.0, 1.0),
    "kappa": (-1.0, 1.0),
    "sd": (0.0, math.inf),
    "count": (0.0, math.inf),
}


class Range(NamedTuple):
    """Its ends are meant as a rule's comparisons are: a number that rounds to a closed end is inside."""

    least: float = -math.inf
    most: float = math.inf
    open_below: bool = False
    open_above: bool = False
    exact: bool = False
    """Nothing lies outside the ends even by rounding."""
    whole: bool = False

    def meet(self, other: "Range") -> "Range":
        least, open_below = max((self.least, self.open_below), (other.least, other.open_below))
        most, closed_above = min((self.most, not self.open_above), (other.most, not other.open_above))
        if self.whole:
            least, most = _next_whole(least, open_below), -_next_whole(-most, not closed_above)
            return Range(least, most, exact=max(_size(least), _size(most)) < 1e9, whole=True)
        return Range(least, most, open_below, not closed_above)

    def is_empty(self) -> bool:
        if self.least == self.most:
            return self.open_below or self.open_above
        least, most = self.ends()
        return least > most

    def ends(self) -> tuple[float, float]:
        """Ends that hold in plain arithmetic."""
        slack = 0.0 if self.exact else _SLACK
        return self.least - slack * _size(self.least), self.most + slack * _size(self.most)

    def negated(self) -> "Range":
        return Range(-self.most, -self.least, self.open_above, self.open_below, self.exact, self.whole)

    def absolute(self) -> "Range":
        if self.least >= 0 or self.most <= 0:
            return self if self.least >= 0 else self.negated()
        most, closed = max((self.most, not self.open_above), (-self.least, not self.open_below))
        return Range(0.0, most, False, not closed, self.exact, self.whole)


def _size(end: float) -> float:
    return abs(end) if math.isfinite(end) else 0.0


def _next_whole(end: float, is_open: bool) -> float:
    if not abs(end) < 1e9:
        return end
    return float(round(end) + is_open if same(end, round(end)) else math.ceil(end))


def point(number: float) -> Range:
    return Range(number, number, exact=True)


def counting(least: float, most: float) -> Range:
    return Range(least, most, exact=True, whole=True)


def combined(operation: Callable[[float, float], float], first: Range, second: Range) -> Range:
    """For an operation that takes its extremes at the ends."""
    corners = [operation(a, b) for a in first.ends() for b in second.ends()]
    if any(map(math.isnan, corners)):
        return Range()
    # A result that overflows is unknown, and an unknown number may be taken to be anything.
    least, most = min(corners), max(corners)
    return Range() if math.inf in (least, -most) else Range(least, most, exact=True)


def summarised(function: str, ranges: Sequence[Range]) -> Range:
    """The range of `min` or `max`; for `mean` and `median`, the range that holds them all."""
    lower, upper = (max if function == "max" else min), (min if function == "min" else max)
    return Range(lower(each.least for each in ranges), upper(each.most for each in ranges))


def of_estimate(estimate: Estimate, field: str) -> Range:
    if field == "n":
        return counting(0.0, math.inf)
    if field in ("p", "p_adjusted"):
        return Range(0.0, 1.0)
    found = _of_value(estimate)
    if field == "value":
        return found
    is_rate = estimate.statistic in ("rate", "improved") and estimate.contrast != "ratio"
    if not is_rate or estimate.interval not in ("auto", "t"):
        return Range()
    # No interval is without width. A t bound may leave a rate's range on its own side; an automatic one not.
    outer = found if estimate.interval == "auto" else Range()
    if field == "low":
        return Range(outer.least, found.most, open_above=True)
    return Range(found.least, outer.most, open_below=True)


def _of_value(estimate: Estimate) -> Range:
    if estimate.parts and estimate.statistic in ("mean", *QUANTILES):
        return Range(*_of_value(estimate.parts[0])[:2])
    least, most = _SPANS.get(estimate.statistic, (-math.inf, math.inf))
    if estimate.contrast == "ratio":
        return Range(0.0) if least >= 0 else Range()
    if estimate.compare and estimate.statistic != "improved":
        most = (most - least) * len(estimate.compare)
        least = -most
    return counting(least, most) if estimate.statistic == "count" else Range(least, most)
