"""Krippendorff's alpha, as his "Computing Krippendorff's alpha-reliability" (2011) defines it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics.agreement import Agreement
from prereg.analyses.statistics.base import Misfit, NumberKind, StatisticOption, one_of

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Floats
    from prereg.analyses.inference.weighted import Weighted


class KrippendorffAlpha(Agreement):
    """It takes any number of raters, who need not rate every row. A row with under two ratings is missing."""

    help = "Krippendorff's alpha of two or more raters' columns, in which ratings may be empty."
    phrase = "{estimate.distance} Krippendorff's alpha of {columns}"
    column_count = None
    fewest_values = 2
    options = (
        StatisticOption(
            "scale",
            "distance",
            str,
            "What Krippendorff's alpha takes ratings to be: `nominal`, `ordinal` or `interval`.",
            example="ordinal",
            fault=one_of("nominal", "ordinal", "interval"),
        ),
    )
    kind = NumberKind("an alpha", ("alpha",))

    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        self.reads_categories = estimate.distance == "nominal"

    def optional_columns(self) -> list[str]:
        return self.estimate.columns

    def misfits(self) -> Iterator[Misfit]:
        if len(self.estimate.columns) < 2:
            yield Misfit("krippendorff", "one rater cannot agree with another. List a column for each rater.")

    def of_columns(self, columns: Sequence[Floats]) -> Weighted:
        import numpy as np

        from prereg.analyses.inference.weighted import Ranking, mean

        table = np.column_stack(columns)
        is_given = ~np.isnan(table)
        ratings = table[is_given]
        row_of_rating = np.nonzero(is_given)[0]
        raters = is_given.sum(axis=1)
        starts = np.cumsum(raters) - raters
        ranking = Ranking(ratings)
        unlike_pairs = raters**2 - sum((table == column[:, None]).sum(axis=1) for column in columns)

        # Each returns the summed distance between all ordered pairs of ratings: in each row, and overall.

        def of_categories(weights: Floats) -> tuple[Any, Any]:
            totals = ranking.totals(weights)
            return unlike_pairs, totals.sum(axis=1) ** 2 - np.square(totals).sum(axis=1)

        def of_numbers(weights: Floats) -> tuple[Any, Any]:
            # The ordinal distance is the squared difference of the ratings' midranks.
            numbers = ranking.midranks(weights) if self.estimate.distance == "ordinal" else ratings[None, :]
            row_means = np.add.reduceat(numbers, starts, axis=1) / raters
            within = np.add.reduceat((numbers - row_means[:, row_of_rating]) ** 2, starts, axis=1)
            overall = (weights * (numbers - mean(weights, numbers)[:, None]) ** 2).sum(axis=1)
            return 2 * raters * within, 2 * weights.sum(axis=1) * overall

        def evaluate(weights: Floats) -> Any:
            of_ratings = weights.take(row_of_rating, axis=1)
            in_rows, overall = (of_categories if self.reads_categories else of_numbers)(of_ratings)
            observed = (weights * in_rows / (raters - 1)).sum(axis=1)
            return 1 - (of_ratings.sum(axis=1) - 1) * observed / overall

        return evaluate
