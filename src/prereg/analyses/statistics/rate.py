"""The share of true values, or the mean of a column whose values lie from 0 to 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.analyses.statistics.base import SHARE, RowCheck
from prereg.analyses.statistics.mean import Mean

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample
    from prereg.analyses.inference.intervals import Interval


class Rate(Mean):
    """Only the plan makes a rate. A mean whose scores are 1.0 throughout is just constant data."""

    help = "Share of true values, or of ones."
    row_check = RowCheck("x0 BETWEEN 0 AND 1", "a rate needs values from 0 to 1")
    works_across_groups = False
    least = 0.0
    most = 1.0
    kind = SHARE
    is_share = True
    needs_spread = False

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return version 1 of `auto`.

        It is a score interval if each unit has one yes or no, or if nothing varies. Otherwise it is the
        interval of a mean, kept within the rate's range.
        """
        from prereg.analyses.inference import rates
        from prereg.analyses.inference.intervals import NoSpread

        design = sample.design
        [values] = sample.columns
        if len(design.levels) == 1 and design.arms <= 2 and design.sizes is None and rates.is_binary(values):
            return rates.score_interval(self.estimate, design, values)
        try:
            of_mean = super().auto_interval(sample, value)
        except NoSpread:
            return rates.score_interval(self.estimate, design, values)
        least, most = self.contrast_range()

        def bounds(tail: float) -> tuple[float, float]:
            low, high = of_mean.bounds(tail)
            return max(low, least), min(high, most)

        return of_mean._replace(bounds=bounds)
