"""What precision, recall and F1 share. Each is the share of true positives among them and some errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.analyses.statistics.base import SHARE, RowCheck
from prereg.analyses.statistics.bounded import BoundedStatistic, most_in_a_unit

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats
    from prereg.analyses.inference.dirichlet import ExtraUnit
    from prereg.analyses.inference.weighted import Weighted


class ClassifierScore(BoundedStatistic):
    """Its columns are a prediction and a label. The counts are pooled over all rows, whatever their units."""

    row_check = RowCheck("x0 IN (0, 1) AND x1 IN (0, 1)", "predictions and labels must hold only 0 and 1")
    kind = SHARE

    false_positive_cost: float
    false_negative_cost: float
    """What each kind of error adds to the denominator, to which a true positive adds 1."""

    def of_columns(self, columns: Sequence[Floats]) -> Weighted:
        predictions, labels = columns
        hits = predictions * labels
        counted = hits + self.false_positive_cost * (predictions - hits)
        counted += self.false_negative_cost * (labels - hits)
        return lambda weights: (weights * hits).sum(axis=1) / (weights * counted).sum(axis=1)

    def extreme_units(self, columns: Sequence[Floats], units: Codes) -> list[ExtraUnit]:
        """The best unit finds as many positives as any has. The worst errs on as many rows as count in any.

        A wrong prediction can only make the worst larger, and leaves the best alone, so it helps no bound.
        """
        from prereg.analyses.inference.dirichlet import ExtraUnit

        predictions, labels = columns
        positives = most_in_a_unit(units[labels == 1])
        best = ExtraUnit((1, 1), positives)
        if not self.false_positive_cost:
            return [best, ExtraUnit((0, 1), positives)]
        return [best, ExtraUnit((1, 0), most_in_a_unit(units[predictions + labels > 0]))]

    def why_undefined(self, columns: Sequence[Floats]) -> str | None:
        predictions, labels = columns
        if not labels.any():
            return "no row is labelled positive"
        if not self.false_negative_cost and not predictions.any():
            return "no row is predicted positive"
        return None
