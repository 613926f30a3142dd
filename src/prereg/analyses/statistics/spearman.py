"""Spearman's (1904) rank correlation."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from prereg.analyses.estimate import Unknown
from prereg.analyses.statistics.base import CORRELATION, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


_FEWEST_UNITS = 4


class Spearman(Statistic):
    """Pearson's correlation of the ranks, where tied values share the mean of theirs."""

    help = "Rank correlation of two columns."
    phrase = "Spearman correlation of {columns}"
    column_count = 2
    works_across_groups = True
    least = -1.0
    most = 1.0
    kind = CORRELATION
    depends_on_ties = True

    def units_needed(self, attribute: str) -> int:
        return _FEWEST_UNITS if self.estimate.has_one_level() and not self.estimate.compare else 2

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import Ranking, correlation

        x, y = (Ranking(column[rows], self.tie_tolerance()) for column in sample.columns)
        return lambda weights: correlation(weights, x.midranks(weights), y.midranks(weights))

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return version 1 of `auto`. One arm of independent units has Bonett and Wright's (2000) error."""
        from prereg.analyses.inference.jackknife_intervals import of_rank_correlation

        design = sample.design
        if design.arms > 1 or len(design.levels) > 1:
            return super().auto_interval(sample, value)
        size = design.outer.size
        if size < _FEWEST_UNITS:
            raise Unknown("an interval for a rank correlation needs four units")
        return of_rank_correlation(
            design,
            value,
            self.weighted(sample),
            normal_error=lambda rho: math.sqrt((1 + rho**2 / 2) / (size - 3)),
            one_swap=1 - 12 / (size**3 - size),
        )
