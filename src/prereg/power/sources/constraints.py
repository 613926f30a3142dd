"""From what is assumed of estimates to the means and variances of the conditions that they share.

Several estimates may read one condition, such as a control arm, so their assumptions are solved together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prereg.analyses.inference.design import Floats
from prereg.errors import UsageError
from prereg.words import listing

_REFERENCE_MOBILITY = 1e-4
"""How readily a control arm moves, next to a treated one: only when nothing else will do."""
_EVENNESS_WEIGHT = 1e-5
"""How much equal variances count, next to the constraints: only enough to choose among exact solutions."""


class Constraint(NamedTuple):
    """The demand that a weighted sum over the conditions has a given mean, or a given variance."""

    option: str
    """The option that it comes from, for an error's message."""
    weights: Floats
    target: float


class VarianceComponent(NamedTuple):
    """One source of variation: between units, or between runs, between items or left over."""

    own: Floats
    """The variance that each condition has to itself."""
    shared: float
    """The variance of a term that is added to all conditions alike."""


def contrast_weights(
    condition_count: int, arms: Sequence[Sequence[int]], coefficients: Sequence[float]
) -> Floats:
    """Return each condition's weight in a sum of arms' means. An arm is the plain mean of its conditions."""
    weights = np.zeros(condition_count)
    for arm, coefficient in zip(arms, coefficients, strict=True):
        weights[list(arm)] += coefficient / len(arm)
    return weights


def solve_shifts(start: Floats, constraints: Sequence[Constraint], references: Sequence[int]) -> Floats:
    """Return the shifts nearest to `start` that meet every constraint, or raise UsageError if none do.

    The method is weighted minimum-norm least squares, in which the reference conditions hardly move.
    """
    if not constraints:
        return start
    weights = np.array([constraint.weights for constraint in constraints])
    targets = np.array([constraint.target for constraint in constraints])
    mobility = np.ones(len(start))
    mobility[list(references)] = _REFERENCE_MOBILITY
    steps = np.linalg.lstsq(weights * mobility, targets - weights @ start)[0]
    shifts: Floats = start + mobility * steps
    _require_met(constraints, weights @ shifts - targets, "means")
    return shifts


def solve_variances(constraints: Sequence[Constraint], *, is_paired: bool) -> VarianceComponent:
    """Return variances that meet every constraint and are as nearly equal as can be, or raise UsageError.

    Conditions can have a variance in common only if they have their units in common, as `is_paired` says.
    """
    weights = np.array([constraint.weights for constraint in constraints])
    targets = np.array([constraint.target for constraint in constraints])
    condition_count = weights.shape[1]
    # The variance of a weighted sum is Σ w² × own + (Σ w)² × shared. The last unknown is the shared one.
    coefficients = np.column_stack([weights**2, weights.sum(axis=1) ** 2 * is_paired])
    # Most often one variance for all conditions will do, which saves importing the solver.
    equal_variance = targets[0] / coefficients[0, :-1].sum()
    variances = np.append(np.full(condition_count, equal_variance), 0.0)
    if not np.allclose(coefficients @ variances, targets, rtol=1e-9, atol=0):
        variances = _most_even_variances(coefficients, targets)
        _require_met(constraints, coefficients @ variances - targets, "spreads")
    return VarianceComponent(variances[:-1], float(variances[-1]))


def _most_even_variances(coefficients: Floats, targets: Floats) -> Floats:
    """Solve by non-negative least squares, with a slight penalty on unequal and on shared variances."""
    from scipy.optimize import nnls

    unknowns = coefficients.shape[1]
    unevenness = np.eye(unknowns)
    unevenness[:-1, :-1] -= 1 / (unknowns - 1)
    system = np.vstack([coefficients, _EVENNESS_WEIGHT * unevenness])
    variances: Floats = nnls(system, np.append(targets, np.zeros(unknowns)))[0]
    return variances


def _require_met(constraints: Sequence[Constraint], misses: Floats, what: str) -> None:
    tolerance = 1e-5 * max(abs(constraint.target) for constraint in constraints) + 1e-12
    unmet = []
    for constraint, miss in zip(constraints, misses, strict=True):
        if abs(miss) > tolerance:
            unmet.append(constraint.option)
    if unmet:
        raise UsageError(
            f"These estimates share arms, and no {what} of those arms give all of: "
            f"{listing(dict.fromkeys(unmet))}. Change or drop one."
        )
