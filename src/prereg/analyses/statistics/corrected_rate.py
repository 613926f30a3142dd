"""A judge's rate, corrected by true labels for some of the rows: Tenenbein's (1970) double sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.statistics.base import SHARE, RowCheck
from prereg.analyses.statistics.bounded import BoundedStatistic, most_in_a_unit

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats
    from prereg.analyses.inference.dirichlet import ExtraUnit
    from prereg.analyses.inference.weighted import Weighted


class CorrectedRate(BoundedStatistic):
    """Each of the judge's two verdicts counts for the rate of true labels among the rows that got it.

    It assumes that the rows to label were picked at random within each verdict, and nothing of the judge.
    """

    help = "A judge's rate, corrected by true labels that only some rows have: [verdict, label]."
    phrase = "rate of {estimate.columns[0]} corrected by {estimate.columns[1]}"
    row_check = RowCheck("x0 IN (0, 1) AND x1 IN (0, 1)", "verdicts and labels must hold only 0 and 1")
    kind = SHARE

    def optional_columns(self) -> list[str]:
        return self.estimate.columns[1:]

    def of_columns(self, columns: Sequence[Floats]) -> Weighted:
        import numpy as np

        verdicts, labels = columns
        strata = []
        for verdict in np.unique(verdicts):
            has_verdict = verdicts == verdict
            strata.append((has_verdict, has_verdict & ~np.isnan(labels), has_verdict & (labels == 1)))

        def evaluate(weights: Floats) -> Any:
            positives = np.zeros(len(weights))
            for masks in strata:
                size, labelled, true = ((weights * mask).sum(axis=1) for mask in masks)
                positives += np.where(size > 0, size * true / labelled, 0.0)
            return positives / weights.sum(axis=1)

        return evaluate

    def extreme_units(self, columns: Sequence[Floats], units: Codes) -> list[ExtraUnit]:
        import numpy as np

        from prereg.analyses.inference.dirichlet import ExtraUnit

        verdicts, labels = columns
        extremes = []
        for verdict in (0, 1):
            size = most_in_a_unit(units[(verdicts == verdict) & ~np.isnan(labels)])
            # A verdict that no row got has no labels to go by, and its extra unit is as large as any.
            if not (verdicts == verdict).any():
                size = most_in_a_unit(units)
            extremes += [ExtraUnit((verdict, 0), size), ExtraUnit((verdict, 1), size)]
        return extremes

    def why_undefined(self, columns: Sequence[Floats]) -> str | None:
        import numpy as np

        verdicts, labels = columns
        labelled_verdicts = verdicts[~np.isnan(labels)]
        if not len(labelled_verdicts):
            return "no row has a label"
        for verdict, word in ((0, "no"), (1, "yes")):
            if verdict in verdicts and verdict not in labelled_verdicts:
                return f"no row to which the judge said {word} has a label"
        return None
