"""The form in which a statistic is written: as a function of how many times each observation counts.

The function takes a matrix with a column for each observation and a row for each sample, and returns a
number for each row. A row of ones is the data itself, a jackknife's rows have zeros, and a bootstrap's
have drawn counts. One function therefore gives the value and every interval. A row on which the
statistic is not defined gives NaN.

This module has the pieces that statistics share. Neither it nor they may call BLAS (`@`, `dot`), whose
sums depend on the number of threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.inference.design import Floats

Weighted = Callable[[Floats], Any]


class Moments(NamedTuple):
    """The size, mean and unbiased variance of each sample."""

    size: Floats
    mean: Floats
    variance: Floats


def mean(weights: Floats, values: Floats) -> Any:
    """Return the mean of the values in each sample."""
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def moments(weights: Floats, values: Floats) -> Moments:
    """Return the moments of the values in each sample."""
    size = weights.sum(axis=1)
    _, squares = _centred(weights, values)
    return Moments(size, mean(weights, values), squares / (size - 1))


def correlation(weights: Floats, x: Floats, y: Floats) -> Any:
    """Return Pearson's correlation in each sample, or NaN where a column does not vary."""
    x_deviations, x_squares = _centred(weights, x)
    y_deviations, y_squares = _centred(weights, y)
    scale = np.sqrt(x_squares) * np.sqrt(y_squares)
    correlations = np.clip((weights * x_deviations * y_deviations).sum(axis=1) / scale, -1, 1)
    return np.where(scale > 0, correlations, np.nan)


def _centred(weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the deviations from each sample's mean and their sum of squares, 0 if that is only rounding."""
    deviations = values - mean(weights, values)[:, None]
    squares = (weights * deviations * deviations).sum(axis=1)
    is_rounding = np.sqrt(squares / weights.sum(axis=1)) <= ROUNDING * np.abs(values).max()
    squares[is_rounding] = 0.0
    squares[np.isinf(squares)] = np.nan
    return deviations, squares


class Ranking:
    """A column's values in order. Two that differ by no more than `tolerance` of their size are tied."""

    def __init__(self, values: Floats, tolerance: float = 0.0) -> None:
        self._order = np.argsort(values, kind="stable")
        ordered = values[self._order]
        is_new = np.append(True, np.diff(ordered) > tolerance * np.abs(ordered[1:]))
        self._starts = np.flatnonzero(is_new)
        self.distinct = ordered[self._starts]
        """The distinct values, from the lowest."""
        self.codes = np.empty_like(self._order)
        """Each observation's place in `distinct`."""
        self.codes[self._order] = np.cumsum(is_new) - 1

    def totals(self, weights: Floats) -> Floats:
        """Return the weight that each distinct value has in each sample."""
        ordered = weights.take(self._order, axis=1)
        has_ties = len(self._starts) < len(self._order)
        return np.add.reduceat(ordered, self._starts, axis=1) if has_ties else ordered

    def midranks(self, weights: Floats) -> Floats:
        """Return, for each observation in each sample, the weight below it plus half that tied with it."""
        totals = self.totals(weights)
        return (np.cumsum(totals, axis=1) - totals / 2).take(self.codes, axis=1)
