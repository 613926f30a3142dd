"""What weighted kappa and Krippendorff's alpha share. Each is 1 − disagreement / disagreement by chance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.bounded import BoundedStatistic, most_in_a_unit

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats
    from prereg.analyses.inference.dirichlet import ExtraUnit


class Agreement(BoundedStatistic):
    """Each column is a rater, and each row is a thing that was rated."""

    least = -1.0

    def extreme_units(self, columns: Sequence[Floats], units: Codes) -> list[ExtraUnit]:
        """The best units agree on an unusual rating. The worst are split between two that are far apart."""
        import numpy as np

        from prereg.analyses.inference.dirichlet import ExtraUnit

        table = np.column_stack(columns)
        ratings = table[~np.isnan(table)]
        distinct, counts = np.unique(ratings, return_counts=True)
        if self.reads_categories:
            by_frequency = distinct[np.argsort(counts, kind="stable")]
            pairs = [(by_frequency[0], by_frequency[0]), (by_frequency[-1], by_frequency[-2])]
        else:
            pairs = [(distinct[0], distinct[0]), (distinct[-1], distinct[-1]), *_far_apart(table, ratings)]
        size = most_in_a_unit(units)
        return [ExtraUnit(list(np.resize(pair, len(columns))), size) for pair in pairs]

    def why_undefined(self, columns: Sequence[Floats]) -> str | None:
        import numpy as np

        if np.nanmax(columns) - np.nanmin(columns) <= ROUNDING * np.nanmax(np.abs(columns)):
            return "every rating is the same, so chance would agree as well"
        return None


def _far_apart(table: Floats, ratings: Floats) -> list[tuple[float, float]]:
    """Return the widest disagreement that there was, and the median with the rating that is farthest from it.

    The two ends of the scale would be safer still, but raters so seldom differ by all of it that the interval
    would be of little use.
    """
    import numpy as np

    widest = table[np.argmax(np.nanmax(table, axis=1) - np.nanmin(table, axis=1))]
    median = np.quantile(ratings, 0.5, method="lower")
    farthest = ratings[np.argmax(np.abs(ratings - median))]
    return [(np.nanmin(widest), np.nanmax(widest)), (median, farthest)]
