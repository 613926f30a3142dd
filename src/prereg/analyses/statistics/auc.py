"""The area under the ROC curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.base import NumberKind, RowCheck, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted

_IMBALANCE = 3
"""From this ratio of the classes on, the rarer one decides the error, which the jackknife understates."""


class Auc(Statistic):
    """The chance that a positive outscores a negative, with a tie as half (Hanley and McNeil 1982)."""

    help = "Area under the ROC curve: [score, label]. The label is boolean, or 0 and 1."
    phrase = "AUC of {columns}"
    column_count = 2
    row_check = RowCheck("x1 IN (0, 1)", "the second column of an AUC must hold only 0 and 1")
    least = 0.0
    most = 1.0
    kind = NumberKind("an AUC", ("auc", "probability"))
    allows_averaging = False
    depends_on_ties = True
    needs_spread = False

    def no_effect(self) -> float:
        return super().no_effect() if self.estimate.compare else 0.5

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import Ranking, mean

        scores, labels = (column[rows] for column in sample.columns)
        ranking = Ranking(scores, self.tie_tolerance())

        def evaluate(weights: Floats) -> Any:
            negatives = weights * (1 - labels)
            return mean(weights * labels, ranking.midranks(negatives)) / negatives.sum(axis=1)

        return evaluate

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the jackknife's interval, widened for what the rarer class's few units may not show."""
        from prereg.analyses.inference.intervals import NoSpread, no_narrower

        if sample.design.arms > 1:
            return super().auto_interval(sample, value)
        fewer, more = units_by_class(sample)
        floor = _with_room_for_wrong_labels(value, fewer)
        if more >= _IMBALANCE * fewer:
            floor = no_narrower(_hanley_mcneil(value, fewer, more), floor)
        try:
            return no_narrower(super().auto_interval(sample, value), floor)
        except NoSpread:
            if ROUNDING < value < 1 - ROUNDING:
                raise
            return floor


def units_by_class(sample: Sample) -> tuple[int, int]:
    """Return how many independent units have the rarer label, and how many have the other."""
    import numpy as np

    counts = []
    for label in (0, 1):
        has_label = sample.columns[1] == label
        counts.append(min(len(np.unique(factor.codes[has_label])) for factor in sample.design.random_factors))
    return min(counts), max(counts)


def _with_room_for_wrong_labels(value: float, units: int) -> Interval:
    """Return bounds that allow for as many mislabelled units as a sample of so many could have missed.

    Their share has Clopper and Pearson's (1934) bound, and such a unit's own AUC is a half.
    """
    from prereg.analyses.inference.intervals import Interval

    def bounds(tail: float) -> tuple[float, float]:
        diluted = 0.5 + (value - 0.5) * tail ** (1 / units)
        return min(value, diluted), max(value, diluted)

    def tails(null: float) -> tuple[float, float]:
        kept = (null - 0.5) / (value - 0.5) if value != 0.5 else 0.0
        chance = min(max(kept, 0.0), 1.0) ** units
        return (chance, float(null <= value)) if value > 0.5 else (float(null >= value), chance)

    return Interval("the exact bound on wrong labels", bounds, tails)


def _hanley_mcneil(value: float, fewer: int, more: int) -> Interval:
    """Return the score interval of Hanley and McNeil's (1982) variance, with the rarer class varying more."""
    from prereg.analyses.inference.intervals import Interval, bisect
    from prereg.analyses.inference.rates import normal_tails

    def tails(null: float) -> tuple[float, float]:
        high = min(max(null, 1 - null), 1.0)
        inflation = 1 + (fewer - 1) * (1 - high) / (2 - high) + (more - 1) * high / (1 + high)
        return normal_tails(value - null, high * (1 - high) * inflation / (fewer * more))

    def bounds(tail: float) -> tuple[float, float]:
        low = bisect(lambda null: tails(null)[0] < tail, 0.0, value)
        return low, bisect(lambda null: tails(null)[1] > tail, value, 1.0)

    return Interval("Hanley–McNeil score", bounds, tails)
