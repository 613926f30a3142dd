"""What Spearman's and Kendall's correlations have in common. This is no statistic by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.analyses.estimate import Unknown
from prereg.analyses.statistics.base import CORRELATION, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample
    from prereg.analyses.inference.intervals import Interval


class RankCorrelation(Statistic):
    """A correlation that depends only on the order of each column's values."""

    column_count = 2
    works_across_groups = True
    least = -1.0
    most = 1.0
    kind = CORRELATION
    divides_by_spread = True
    depends_on_ties = True

    fewest_units: int
    """`normal_error` is defined from so many units on."""
    too_few_note: str

    def normal_error(self, value: float, size: int) -> float:
        """Return the error of Fisher's z, if the ranks are those of a normal distribution."""
        raise NotImplementedError

    def one_swap(self, size: int) -> float:
        """Return the correlation of ranks that are in perfect order but for one pair of neighbours."""
        raise NotImplementedError

    def units_needed(self, attribute: str) -> int:
        return self.fewest_units if self.estimate.has_one_level() and not self.estimate.compare else 2

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the `auto` interval. One arm of independent units has at least the normal error."""
        from prereg.analyses.inference.jackknife_intervals import of_rank_correlation

        design = sample.design
        if design.arms > 1 or len(design.levels) > 1 or design.has_shared_units:
            return super().auto_interval(sample, value)
        size = design.outer.size
        if size < self.fewest_units:
            raise Unknown(self.too_few_note)
        return of_rank_correlation(
            design,
            value,
            self.weighted(sample),
            normal_error=lambda correlation: self.normal_error(correlation, size),
            one_swap=self.one_swap(size),
        )
