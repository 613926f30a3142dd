"""The sample standard deviation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.statistics.base import Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class StandardDeviation(Statistic):
    """The root of the unbiased variance."""

    help = "Sample standard deviation of a column."
    phrase = "standard deviation of {columns}"
    allows_ratio = True
    works_across_groups = True
    least = 0.0
    keeps_unit = True

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        import numpy as np

        from prereg.analyses.inference.weighted import moments

        values = sample.columns[0][rows]
        return lambda weights: np.sqrt(moments(weights, values).variance)

    def sql_aggregates(self) -> list[str]:
        return ["var_samp(x0 ORDER BY x0)"]

    def from_aggregates(self, aggregates: Sequence[Any]) -> float:
        return math.sqrt(aggregates[0])

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the `auto` interval: a jackknife t interval, on the log unless it is of a difference."""
        from prereg.analyses.inference.jackknife_intervals import LOG, has_long_tail, nonzero_uncertainty
        from prereg.analyses.inference.student import t_interval

        design = sample.design
        if design.arms > 1 and self.estimate.contrast != "ratio":
            return super().auto_interval(sample, value)
        centre, uncertainty = LOG.apply(value, nonzero_uncertainty(design, value, self.weighted(sample)))
        if design.arms == 1:
            # A sample that lacks its tails understates both the deviation and the jackknife's error of it.
            error = max(uncertainty.error, 1 / math.sqrt(2 * (len(design.arm) - 1)))
            uncertainty = uncertainty._replace(error=error)
            # On normal data this is Bonett's (2006) shift of 1 / n, which evens out the two tails.
            centre += error * min(2 * error, 0.5)
        return LOG.undo(t_interval(centre, uncertainty, "jackknife t on the log", has_long_tail(sample)))
