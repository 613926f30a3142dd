"""Each statistic as a function of how many times each observation is counted.

One row of weights is one sample: all ones for the data itself, a zero for a jackknife, drawn counts for
a bootstrap. A row on which the statistic is not defined gives NaN. Nothing here calls BLAS, whose sums
depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from prereg.analyses.contrasts import cohens_d, contrast
from prereg.analyses.estimate import MEANS, ROUNDING, Estimate, Function, Unknown
from prereg.analyses.inference.design import Codes, Design, Floats
from prereg.analyses.options import QUANTILES

Weighted = Callable[[Floats], Any]


def statistic(
    estimate: Estimate, design: Design, values: Sequence[Floats], function: Function | None = None
) -> Weighted:
    """The whole estimate: its statistic in each arm, and then their contrast."""
    arms = [_of_arm(estimate, design, rows, [x[rows] for x in values], function) for rows in design.arm_rows]

    def evaluate(weights: Floats) -> Any:
        found = [arm(weights.take(rows, axis=1)) for arm, rows in zip(arms, design.arm_rows, strict=True)]
        return cohens_d(*found) if estimate.statistic == "cohens_d" else contrast(estimate, found)

    return evaluate


def _of_arm(
    estimate: Estimate, design: Design, rows: Codes, columns: list[Floats], function: Function | None
) -> Weighted:
    name, first = estimate.statistic, columns[0]
    if name in MEANS:
        share = design.weight[rows]
        return lambda weights: _mean(weights * share, first)
    if name in QUANTILES:
        return _quantile(first, estimate.quantile)
    if name == "sd":
        return lambda weights: np.sqrt(_moments(weights, first)[2])
    if name == "cohens_d":
        return lambda weights: _moments(weights, first)
    if name == "custom":
        if function is None:
            raise TypeError(f"compute was not given {estimate.function}")
        return _custom(function, columns)
    return {"pearson": _pearson, "spearman": _spearman, "kappa": _kappa, "auc": _auc}[name](*columns)


def _mean(weights: Floats, x: Floats) -> Any:
    return (weights * x).sum(axis=1) / weights.sum(axis=1)


def _centred(weights: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Deviations from the mean, and their sum of squares: exactly 0 if it is only rounding error."""
    deviations = x - _mean(weights, x)[:, None]
    squares = (weights * deviations * deviations).sum(axis=1)
    squares[np.sqrt(squares / weights.sum(axis=1)) <= ROUNDING * np.abs(x).max()] = 0.0
    squares[np.isinf(squares)] = np.nan
    return deviations, squares


def _moments(weights: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    size = weights.sum(axis=1)
    return size, _mean(weights, x), _centred(weights, x)[1] / (size - 1)


def _quantile(x: Floats, q: float) -> Weighted:
    """Linear interpolation between order statistics (Hyndman and Fan's type 7), as in numpy and DuckDB."""
    order = np.argsort(x, kind="stable")
    ordered = x[order]

    def evaluate(weights: Floats) -> Any:
        seen = np.cumsum(weights.take(order, axis=1), axis=1)
        place = (seen[:, -1:] - 1) * q
        below, above = (
            ordered.take((seen <= whole).sum(axis=1), mode="clip")
            for whole in (np.floor(place), np.ceil(place))
        )
        return np.where(seen[:, -1] > 0, below + (place % 1)[:, 0] * (above - below), np.nan)

    return evaluate


def _correlation(weights: Floats, x: Floats, y: Floats) -> Any:
    (dx, xx), (dy, yy) = _centred(weights, x), _centred(weights, y)
    scale = np.sqrt(xx) * np.sqrt(yy)
    found = np.clip((weights * dx * dy).sum(axis=1) / scale, -1, 1)
    return np.where(scale > 0, found, np.nan)


def _pearson(x: Floats, y: Floats) -> Weighted:
    return lambda weights: _correlation(weights, x, y)


class _Ties:
    """A column's distinct values, in order. Averages that differ by rounding error alone are tied."""

    def __init__(self, x: Floats) -> None:
        self.order = np.argsort(x, kind="stable")
        ordered = x[self.order]
        fresh = np.append(True, np.diff(ordered) > ROUNDING * np.abs(ordered[1:]))
        self.starts = np.flatnonzero(fresh)
        self.distinct = ordered[self.starts]
        self.codes = np.empty_like(self.order)
        self.codes[self.order] = np.cumsum(fresh) - 1

    def totals(self, weights: Floats) -> Floats:
        ordered = weights.take(self.order, axis=1)
        has_ties = len(self.starts) < len(self.order)
        return np.add.reduceat(ordered, self.starts, axis=1) if has_ties else ordered

    def midranks(self, weights: Floats) -> Floats:
        """For each observation, the weight below it and half the weight that it ties with."""
        totals = self.totals(weights)
        return (np.cumsum(totals, axis=1) - totals / 2).take(self.codes, axis=1)


def _spearman(x: Floats, y: Floats) -> Weighted:
    """Spearman's (1904) coefficient: Pearson's, on midranks."""
    first, second = _Ties(x), _Ties(y)
    return lambda weights: _correlation(weights, first.midranks(weights), second.midranks(weights))


def _auc(score: Floats, label: Floats) -> Weighted:
    """The chance that a positive outscores a negative, a tie counting half (Hanley and McNeil 1982)."""
    ties = _Ties(score)

    def evaluate(weights: Floats) -> Any:
        negatives = weights * (1 - label)
        return _mean(weights * label, ties.midranks(negatives)) / negatives.sum(axis=1)

    return evaluate


def _kappa(one: Floats, other: Floats) -> Weighted:
    """Cohen's (1960) unweighted kappa."""
    first, second = _Ties(one), _Ties(other)
    _, in_first, in_second = np.intersect1d(first.distinct, second.distinct, return_indices=True)
    agreed = one == other

    def evaluate(weights: Floats) -> Any:
        size = weights.sum(axis=1)
        chance = (first.totals(weights)[:, in_first] * second.totals(weights)[:, in_second]).sum(axis=1)
        return ((weights * agreed).sum(axis=1) * size - chance) / (size * size - chance)

    return evaluate


def _custom(function: Function, columns: list[Floats]) -> Weighted:
    def once(counts: Codes) -> float:
        try:
            return float(function(*(np.repeat(column, counts) for column in columns)))
        except (ArithmeticError, ValueError):
            if (counts != 1).any():
                return np.nan  # a degenerate resample, which is counted with the others
            raise

    def evaluate(weights: Floats) -> Any:
        try:
            return np.array([once(counts) for counts in weights.astype(np.intp)])
        except (Exception, SystemExit) as error:
            # The error's own message may quote the data.
            raise Unknown(f"the custom statistic failed with {type(error).__name__}") from None

    return evaluate
