"""Cohen's (1968) weighted kappa."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.statistics.agreement import Agreement
from prereg.analyses.statistics.base import NumberKind, StatisticOption, one_of

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Floats
    from prereg.analyses.inference.weighted import Weighted


class WeightedKappa(Agreement):
    """A disagreement costs the distance between the two ratings, or its square.

    The distance is between the numbers themselves, so a grade that nobody gave still lies between others.
    """

    help = "Cohen's weighted kappa of two raters' numeric columns."
    phrase = "{estimate.distance} weighted kappa of {columns}"
    options = (
        StatisticOption(
            "penalty",
            "distance",
            str,
            "What a disagreement costs a weighted kappa: `linear` or `quadratic` in its size.",
            example="quadratic",
            fault=one_of("linear", "quadratic"),
        ),
    )
    kind = NumberKind("a kappa", ("kappa",))

    def of_columns(self, columns: Sequence[Floats]) -> Weighted:
        from prereg.analyses.inference.weighted import mean

        first, second = columns
        if self.estimate.distance == "linear":
            penalties = abs(first - second)
            by_chance = _distance_by_chance(first, second)
        else:
            penalties = (first - second) ** 2
            by_chance = _squared_distance_by_chance(first, second)
        return lambda weights: 1 - mean(weights, penalties) / by_chance(weights)


def _squared_distance_by_chance(first: Floats, second: Floats) -> Weighted:
    """Between independent ratings it is their two variances, plus the square of the gap between the means."""
    from prereg.analyses.inference.weighted import mean

    def evaluate(weights: Floats) -> Any:
        first_mean = mean(weights, first)[:, None]
        second_mean = mean(weights, second)[:, None]
        variances = mean(weights, (first - first_mean) ** 2 + (second - second_mean) ** 2)
        return variances + (first_mean - second_mean)[:, 0] ** 2

    return evaluate


def _distance_by_chance(first: Floats, second: Floats) -> Weighted:
    """Each gap between neighbouring grades counts by the chance that the two ratings lie on either side."""
    import numpy as np

    from prereg.analyses.inference.weighted import Ranking

    ranking = Ranking(np.concatenate([first, second]))
    gaps = np.diff(ranking.distinct)

    def evaluate(weights: Floats) -> Any:
        shares = weights / weights.sum(axis=1, keepdims=True)
        nothing = np.zeros_like(shares)
        first_below = ranking.totals(np.hstack([shares, nothing])).cumsum(axis=1)[:, :-1]
        second_below = ranking.totals(np.hstack([nothing, shares])).cumsum(axis=1)[:, :-1]
        return (gaps * (first_below * (1 - second_below) + second_below * (1 - first_below))).sum(axis=1)

    return evaluate
