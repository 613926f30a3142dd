"""The area under the ROC curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.base import NumberKind, RowCheck, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class Auc(Statistic):
    """The chance that a positive outscores a negative, with a tie as half (Hanley and McNeil 1982)."""

    help = "Area under the ROC curve: [score, label]."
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
        """Return version 1 of `auto`.

        If the classes are wholly apart, a successful trial is a positive and a negative in the right
        order. There are as many independent ones as the rarer class has units.
        """
        import numpy as np

        from prereg.analyses.inference.jackknife_intervals import of_perfect_result

        if sample.design.arms > 1 or value < 1 - ROUNDING:
            return super().auto_interval(sample, value)
        units = []
        for factor in sample.design.random_factors:
            for label in (0, 1):
                units.append(len(np.unique(factor.codes[sample.columns[1] == label])))
        return of_perfect_result(min(units), failure_rate_at_zero=1.0, least=self.least)
