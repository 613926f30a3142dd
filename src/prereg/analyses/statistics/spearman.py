"""Spearman's (1904) rank correlation."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from prereg.analyses.statistics.rank_correlation import RankCorrelation

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.weighted import Weighted


class Spearman(RankCorrelation):
    """Pearson's correlation of the ranks, where tied values share the mean of theirs."""

    help = "Rank correlation of two columns."
    phrase = "Spearman correlation of {columns}"
    fewest_units = 4
    too_few_note = "an interval for a rank correlation needs four units"

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import Ranking, correlation

        x, y = (Ranking(column[rows], self.tie_tolerance()) for column in sample.columns)
        return lambda weights: correlation(weights, x.midranks(weights), y.midranks(weights))

    def normal_error(self, value: float, size: int) -> float:
        """Return Bonett and Wright's (2000) error."""
        return math.sqrt((1 + value**2 / 2) / (size - 3))

    def one_swap(self, size: int) -> float:
        return 1 - 12 / (size**3 - size)
