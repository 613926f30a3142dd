"""Linear and logistic regression, with cluster-robust errors that hold with few clusters.

The errors are CR2, with the degrees of freedom of Bell and McCaffrey (2002), as in R's clubSandwich. They
are computed from one small matrix for each cluster, as Niccodemi and others (2020) do. Sums over rows use
`einsum` and not BLAS, whose results depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from prereg.analyses.estimate import Unknown
from prereg.analyses.inference.design import Codes, Design, Floats, Sample
from prereg.analyses.inference.intervals import Interval, NoSpread, from_bounds, no_narrower
from prereg.analyses.inference.jackknife_intervals import has_long_tail
from prereg.analyses.inference.student import Component, pooled, t_interval

_SINGULAR = 1e-9
"""An eigenvalue below this share of the largest is rounding error."""
_MOST_STEPS = 40
_CONVERGED = 1e-9
_NUMBERS_AT_ONCE = 1 << 22

COLLINEAR = "the terms of the regression are collinear: one is constant, or follows from the others"
SEPARATED = "the terms of the regression separate the yeses from the noes, so no odds are finite"


class Fit(NamedTuple):
    """One weighted sum of a regression's coefficients, with what its error is computed from."""

    value: float
    basis: Floats
    """The terms, scaled by the root of each row's weight and made orthonormal. It has a row for each row."""
    direction: Floats
    """The sum's weights in that basis."""
    residuals: Floats
    """They are scaled like the terms."""


def fit_linear(terms: Floats, outcome: Floats, contrast: Floats, counts: Floats) -> Fit:
    """Fit by least squares, with each row counted so many times. Raises Unknown for collinear terms."""
    return _least_squares(terms, outcome, contrast, counts)[0]


def fit_logistic(terms: Floats, outcome: Floats, contrast: Floats, counts: Floats) -> Fit:
    """Fit by maximum likelihood, in Newton's steps. Raises Unknown for collinear terms or separation.

    Under separation the log odds of some rows grow by about one with every step, and so never settle.
    """
    log_odds = np.zeros(len(outcome))
    for step in range(_MOST_STEPS):
        chance_of_yes = expit(log_odds)
        chance_of_no = expit(-log_odds)
        # This is (outcome − chance) / variance, in a form that keeps its digits when a chance is near 1.
        working = log_odds + np.where(outcome == 1, 1 / chance_of_yes, -1 / chance_of_no)
        try:
            fit, fitted = _least_squares(terms, working, contrast, counts * chance_of_yes * chance_of_no)
        except Unknown:
            raise Unknown(SEPARATED if step else COLLINEAR) from None
        if np.abs(fitted - log_odds).max() < _CONVERGED * (1 + np.abs(fitted).max()):
            return fit
        log_odds = fitted.clip(-300, 300)
    raise Unknown(SEPARATED)


def _least_squares(terms: Floats, outcome: Floats, contrast: Floats, weights: Floats) -> tuple[Fit, Floats]:
    """Return the weighted fit, and the fitted values. The terms must be of like size."""
    roots = np.sqrt(weights)
    scaled = terms * roots[:, None]
    sizes, axes = np.linalg.eigh(np.einsum("ij,ik->jk", scaled, scaled))
    if not sizes[0] > _SINGULAR * sizes[-1]:
        raise Unknown(COLLINEAR)
    to_basis = axes / np.sqrt(sizes)
    unscaled_basis = np.einsum("ij,jk->ik", terms, to_basis)
    basis = unscaled_basis * roots[:, None]
    coefficients = np.einsum("ij,i->j", basis, outcome * roots)
    fitted = np.einsum("ij,j->i", unscaled_basis, coefficients)
    direction = np.einsum("j,jk->k", contrast, to_basis)
    value = float((direction * coefficients).sum())
    return Fit(value, basis, direction, (outcome - fitted) * roots), fitted


class _Clusters(NamedTuple):
    """What one kind of unit adds to a fit's variance."""

    robust: Component
    pooled: Component
    """The variance if every unit's residuals were of the size that they have on average."""
    largest: float
    """How far the most influential unit moves the value."""


def interval(fit: Fit, design: Design, rounding: float) -> Interval:
    """Return the t interval. Raises Unknown if it rests on one unit, or on no more spread than `rounding`.

    Where runs cross items their variances are added, so their interaction counts twice and errs wide.
    """
    factors = [_of_clusters(fit, factor.codes) for factor in design.random_factors]
    robust = pooled([factor.robust for factor in factors])
    # The error over the direction's length is the spread of the rows that would give such an error.
    if not robust.error > rounding * np.sqrt(np.square(fit.direction).sum()):
        raise NoSpread
    found = t_interval(fit.value, robust, "cluster-robust t (CR2)")
    if not has_long_tail(Sample(Design.grid(len(fit.residuals)), [fit.residuals])):
        return found

    # The rows that weigh most often lack the long tail, and then look precise. So the error is at least the
    # pooled one (Angrist and Pischke 2009), and each bound allows for one more unit as extreme as any.
    if_alike = t_interval(fit.value, pooled([factor.pooled for factor in factors]))
    largest = max(factor.largest for factor in factors)

    def bounds(tail: float) -> tuple[float, float]:
        low, high = no_narrower(found, if_alike).bounds(tail)
        return low - largest, high + largest

    return from_bounds(f"{found.method}, widened for a long tail", bounds)


def _of_clusters(fit: Fit, clusters: Codes) -> _Clusters:
    order = np.argsort(clusters, kind="stable")
    sizes = np.bincount(clusters)
    starts = np.cumsum(sizes) - sizes
    terms = len(fit.direction)
    row_weights = np.zeros(len(clusters))
    # Clusters of one size stack into one array, which is worked on in pieces that fit in memory.
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        at_once = max(1, _NUMBERS_AT_ONCE // (terms * max(terms, size)))
        for first in range(0, len(rows), at_once):
            some = rows[first : first + at_once]
            row_weights[some] = _adjusted_weights(fit.basis[some], fit.direction)

    # If the rows had independent errors of one size, the clusters' contributions would have the covariance
    # diag(own) − shared sharedᵀ. Satterthwaite's degrees of freedom need only its trace and its norm.
    own = np.bincount(clusters, row_weights**2)
    shared = np.column_stack([np.bincount(clusters, row_weights * term) for term in fit.basis.T])
    lost = np.square(shared).sum(axis=1)
    squares = (own * own - 2 * own * lost).sum() + np.square(np.einsum("ij,ik->jk", shared, shared)).sum()
    expected = own - lost
    moves = np.bincount(clusters, row_weights * fit.residuals)
    robust = Component(float(np.square(moves).sum()), float(expected.sum() ** 2 / squares))

    has_a_say = expected > _SINGULAR * expected.max()
    average_square = (moves[has_a_say] ** 2 / expected[has_a_say]).mean()
    if_alike = Component(float(average_square * expected.sum()), max(int(has_a_say.sum()) - 1, 1))
    return _Clusters(robust, if_alike, float(np.abs(moves).max()))


def _adjusted_weights(bases: Floats, direction: Floats) -> Floats:
    """Return each row's weight in the value, enlarged by as much as fitting shrank its cluster's residuals.

    `bases` is shaped (clusters, rows, terms).
    """
    leverages, axes = np.linalg.eigh(np.einsum("cij,cik->cjk", bases, bases))
    along_axes = np.einsum("cjk,j->ck", axes, direction)
    # A term that only one cluster has, such as its own category, does no harm unless the value rests on it.
    is_absorbed = leverages > 1 - 1e3 * _SINGULAR
    if np.square(along_axes[is_absorbed]).sum() > _SINGULAR * np.square(direction).sum():
        raise Unknown("the statistic rests on a single unit, so it has no interval")
    enlarged = np.where(is_absorbed, 0.0, along_axes / np.sqrt(np.where(is_absorbed, 1.0, 1 - leverages)))
    return np.asarray(np.einsum("cij,cj->ci", bases, np.einsum("cjk,ck->cj", axes, enlarged)))
