"""Cohen's (1988) d."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.statistics.base import NumberKind, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.weighted import Moments, Weighted


class CohensD(Statistic):
    """The difference of two arms' means over their pooled standard deviation, paired or not."""

    help = "The compared arms' difference of means over their pooled standard deviation, paired or not."
    phrase = "Cohen's d of {columns}"
    compares_arms = True
    divides_by_spread = True
    kind = NumberKind("a Cohen's d", ("d", "cohen s d", "sd", "standard deviation"))

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import moments

        values = sample.columns[0][rows]
        return lambda weights: moments(weights, values)

    def combine(self, arms: Sequence[Moments]) -> Any:
        first, second = arms
        squares = (first.size - 1) * first.variance + (second.size - 1) * second.variance
        pooled_variance = squares / (first.size + second.size - 2)
        return without_rounding(first.mean - second.mean, abs(first.mean)) / pooled_variance**0.5
