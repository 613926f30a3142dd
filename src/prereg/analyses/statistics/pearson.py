"""Pearson's correlation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.analyses.statistics.base import CORRELATION, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.weighted import Weighted


class Pearson(Statistic):
    """The linear correlation of two columns. Its range puts the automatic interval on Fisher's z."""

    help = "Linear correlation of two columns."
    phrase = "Pearson correlation of {columns}"
    column_count = 2
    works_across_groups = True
    least = -1.0
    most = 1.0
    kind = CORRELATION
    divides_by_spread = True

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import correlation

        x, y = (column[rows] for column in sample.columns)
        return lambda weights: correlation(weights, x, y)
