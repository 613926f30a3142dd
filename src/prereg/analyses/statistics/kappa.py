"""Cohen's (1960) unweighted kappa."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.base import NumberKind, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class Kappa(Statistic):
    """How much more often two raters agree than they would by chance, as a share of the most possible."""

    help = "Cohen's unweighted kappa of two raters' columns of one type, which may be text."
    phrase = "Cohen's kappa of {columns}"
    column_count = 2
    reads_categories = True
    least = -1.0
    most = 1.0
    kind = NumberKind("a kappa", ("kappa",))
    allows_averaging = False
    depends_on_ties = True
    needs_spread = False

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        import numpy as np

        from prereg.analyses.inference.weighted import Ranking

        first_ratings, second_ratings = (column[rows] for column in sample.columns)
        agrees = first_ratings == second_ratings
        first = Ranking(first_ratings, self.tie_tolerance())
        second = Ranking(second_ratings, self.tie_tolerance())
        _, in_first, in_second = np.intersect1d(first.distinct, second.distinct, return_indices=True)

        def evaluate(weights: Floats) -> Any:
            # Both agreements are counted out of size², so that they stay whole numbers.
            size = weights.sum(axis=1)
            observed = (weights * agrees).sum(axis=1) * size
            chance = (first.totals(weights)[:, in_first] * second.totals(weights)[:, in_second]).sum(axis=1)
            return (observed - chance) / (size * size - chance)

        return evaluate

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the `auto` interval. If the raters always agree, each unit is one successful trial."""
        import numpy as np

        from prereg.analyses.inference.jackknife_intervals import of_perfect_result

        if sample.design.arms > 1 or value < 1 - ROUNDING:
            return super().auto_interval(sample, value)
        ratings = sample.columns[0]
        shares = np.unique(ratings, return_counts=True)[1] / len(ratings)
        chance_disagreement = 1 - float(np.square(shares).sum())
        trials = min(factor.size for factor in sample.design.random_factors)
        return of_perfect_result(trials, chance_disagreement, self.least)
