"""Intervals for scores from 0 to 1, in which a worse result never gives a better bound.

A t interval fails near an edge, because a sample that lacks the rare bad unit also looks precise. Three
published bounds are combined here. Each rises with every unit's score, so their least and greatest do too.

1. Rubin's (1981) Bayesian bootstrap, with half a unit more that is as extreme as any seen. It is about as
   wide as a t interval, and follows skew. On yeses and noes it would be Jeffreys's interval.
2. Gaffke's (2005) bound, which adds a whole unit at the very end of the range. It assumes nothing, and on
   yeses and noes it is Clopper and Pearson's. It is too wide to use throughout, so it reaches only as far
   as the estimate would move if every arm were `_NEAR_EDGE` units' worth from the edge.
3. The score intervals of `monotone_scores`. Rounding every score down, or every one up, gives yeses and
   noes, and a bound must lie between those two results. Scores that are all 0 or 1 thus get just that.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prereg.analyses.contrasts import contrast
from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import monotone_scores, rates
from prereg.analyses.inference.design import Design, Floats, Pairing, shared_by, sums_by
from prereg.analyses.inference.distributions import ndtr, ndtri
from prereg.analyses.inference.intervals import LARGEST_Z, Interval
from prereg.analyses.inference.saddlepoint import crossing, deviations_above_zero

METHOD = "Bayesian bootstrap, with Gaffke's bound near an edge"

_NEAR_EDGE = 10
"""With fewer events than about this, the usual approximations of a rate fail (Brown and others 2001)."""
_LOWER, _UPPER = -1, 1


def interval(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the interval of a rate, or of a contrast of rates. Each outer unit is one independent draw."""
    design, values = by_outer_unit(design, values)
    has_score_interval = design.sizes is None and design.arms <= 2
    if has_score_interval and rates.is_binary(values):
        return monotone_scores.interval(estimate, design, values)

    if design.outer.pairing is Pairing.UNPAIRED:
        found = _of_independent_arms(estimate, design, values)
    else:
        found = _SharedUnits(estimate, design, values).interval()
    if not has_score_interval or estimate.contrast == "ratio":
        return found
    is_subtracted = design.arm == 1
    worse = np.where(is_subtracted, np.ceil(values), np.floor(values))
    better = np.where(is_subtracted, np.floor(values), np.ceil(values))
    return _between(found, *(monotone_scores.interval(estimate, design, each) for each in (worse, better)))


def range_of(estimate: Estimate) -> tuple[float, float]:
    """Return the least and the most that the estimate's contrast of rates can be."""
    if estimate.contrast == "ratio":
        return 0.0, math.inf
    return float(-estimate.signs().count(-1)), float(estimate.signs().count(1))


def by_outer_unit(design: Design, values: Floats) -> tuple[Design, Floats]:
    """Return the design and the values with one observation for each outer unit in each arm."""
    if len(design.levels) == 1:
        return design, values
    sizes = np.rint(sums_by(design.run, design.rows.astype(float))).astype(np.int64)
    units = [shared_by(design.run, design.outer.codes)]
    of_outer_units = Design(shared_by(design.run, design.arm), units, sizes, design.weighs_rows)
    return of_outer_units, design.run_means(values)


def _between(found: Interval, worse: Interval, better: Interval) -> Interval:
    """Return the interval with each bound held between those of a worse result and a better one."""

    def bounds(tail: float) -> tuple[float, float]:
        lows, highs = zip(found.bounds(tail), worse.bounds(tail), better.bounds(tail), strict=True)
        return sorted(lows)[1], sorted(highs)[1]

    def tails(null: float) -> tuple[float, float]:
        greater, less = zip(found.tails(null), worse.tails(null), better.tails(null), strict=True)
        return sorted(greater)[1], sorted(less)[1]

    return Interval(found.method, bounds, tails)


class _SharedUnits:
    """One arm, or arms that share units. The estimate is Σ numerators / Σ denominators over the units."""

    def __init__(self, estimate: Estimate, design: Design, values: Floats) -> None:
        self._estimate = estimate
        self._is_ratio = estimate.contrast == "ratio"
        self._means = design.means(values)
        self._signs = np.array(estimate.signs())
        self._least, self._most = range_of(estimate)
        # Units of unequal size are worth fewer (Kish 1965). This is the share of one, for each arm.
        self._unit_share = sums_by(design.arm, np.square(design.weight))

        numerators, denominators = self._terms(design, values)
        self._shapes = np.ones(len(numerators))
        if design.sizes is None:  # Rollouts leave few distinct units, and gamma variables add up.
            distinct, counts = np.unique(numerators + 1j * denominators, return_counts=True)
            numerators, denominators, self._shapes = distinct.real, distinct.imag, counts.astype(float)
        self._numerators = numerators
        self._denominators = denominators

    def _terms(self, design: Design, values: Floats) -> tuple[Floats, Floats]:
        units = design.outer.codes
        if self._is_ratio:
            shares = design.weight * values
            return sums_by(units, shares * (design.arm == 0)), sums_by(units, shares * (design.arm == 1))
        # Where a unit weighs more in one arm than in another, their common level must not count as spread.
        level = float(self._means.mean()) if design.arms > 1 else 0.0
        numerators = sums_by(units, design.weight * self._signs[design.arm] * (values - level))
        return numerators, sums_by(units, design.weight) / design.arms

    def interval(self) -> Interval:
        def bounds(tail: float) -> tuple[float, float]:
            z = -float(ndtri(tail))
            return self.bound(_LOWER, z), self.bound(_UPPER, z)

        def tails(null: float) -> tuple[float, float]:
            return float(ndtr(-self._z(_LOWER, null))), float(ndtr(-self._z(_UPPER, null)))

        return Interval(METHOD, bounds, tails)

    def bound(self, side: int, z: float) -> float:
        """Return the bound on this side that is as sure as z normal deviations are."""
        bound = self._solve(partial(self._bootstrap_z, side), side, z)
        reach = self._reach(side)
        if side * (reach - bound) <= 0 or self._gaffke_z(side, bound) >= z:
            return bound
        if math.isfinite(reach) and self._gaffke_z(side, reach) <= z:
            return reach
        return self._solve(partial(self._gaffke_z, side), side, z)

    def _z(self, side: int, null: float) -> float:
        """Return how surely the bound on this side excludes the null value, in normal deviations."""
        z = self._bootstrap_z(side, null)
        if side * (self._reach(side) - null) >= 0:
            return min(z, self._gaffke_z(side, null))
        return z

    def _bootstrap_z(self, side: int, null: float) -> float:
        coefficients = self._coefficients(side, null)
        return deviations_above_zero(
            np.append(coefficients, coefficients.min()), np.append(self._shapes, 0.5)
        )

    def _gaffke_z(self, side: int, null: float) -> float:
        if self._is_ratio:  # The unit has a yes in one arm and a no in the other.
            worst = -1.0 if side == _UPPER else -null
        else:
            worst = null - self._most if side == _UPPER else self._least - null
        coefficients = np.append(self._coefficients(side, null), worst * self._unit_share.max())
        return deviations_above_zero(coefficients, np.append(self._shapes, 1.0))

    def _coefficients(self, side: int, null: float) -> Floats:
        """Return how much each unit speaks for the null value's lying beyond the estimate, on this side."""
        return side * (null * self._denominators - self._numerators)

    def _reach(self, side: int) -> float:
        """Return how far Gaffke's bound may go."""
        margin = np.minimum(_NEAR_EDGE * self._unit_share, 1.0)
        is_raised = self._signs == side
        moved = np.where(is_raised, np.maximum(self._means, margin), np.minimum(self._means, 1 - margin))
        return float(contrast(self._estimate, list(moved)))

    def _solve(self, z_at: Callable[[float], float], side: int, z: float) -> float:
        """Return the null value at which `z_at` reaches z, or the end of the range if it never does."""
        if self._is_ratio:
            # The search is over ratio / (1 + ratio), whose range has ends.
            def excess(share: float) -> float:
                return z_at(share / (1 - share)) - z

            inside, outside = (1e-9, 1 - 1e-9)[::side]
            if excess(outside) < 0:
                return math.inf if side == _UPPER else 0.0
            share = crossing(excess, inside, outside, guess=float(self._means[0] / self._means.sum()))
            return share / (1 - share)

        inside, outside = (self._least, self._most)[::side]
        if z_at(outside) < z:
            return outside
        value = float((self._means * self._signs).sum())
        error = math.sqrt(float((self._shapes * np.square(self._coefficients(side, value))).sum()))
        guess = value + side * (z * error + float(self._unit_share.max()) / 2)
        return crossing(lambda null: z_at(null) - z, inside, outside, guess)


class _Arm(NamedTuple):
    """An arm that shares no units, in the form that `rates` combines."""

    rate: float
    units: _SharedUnits

    def bounds(self, tail: float) -> tuple[float, float]:
        low, high = self.units.interval().bounds(tail)
        return min(low, self.rate), max(high, self.rate)


def _of_independent_arms(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the interval that is recovered from each arm's own (Zou and Donner 2008)."""
    alone = replace(estimate, compare={}, contrast="difference")
    arms = []
    for rate, rows in zip(design.means(values), design.arm_rows, strict=True):
        own = Design(np.zeros_like(rows), [design.outer.codes[rows]], design.rows[rows], design.weighs_rows)
        arms.append(_Arm(float(rate), _SharedUnits(alone, own, values[rows])))
    if estimate.contrast == "ratio":
        bounds = rates.donner_zou(arms[0], arms[1], correlation=0.0)
    else:
        bounds = rates.newcombe(arms, estimate.signs(), correlation=0.0)
    value = float(contrast(estimate, [arm.rate for arm in arms]))

    def tails(null: float) -> tuple[float, float]:
        side = _UPPER if null >= value else _LOWER

        def excess(z: float) -> float:
            low, high = bounds(float(ndtr(-z)))
            return high - null if side == _UPPER else null - low

        z = LARGEST_Z
        if excess(z) > 0:
            z = 0.0 if excess(0.0) >= 0 else crossing(excess, 0.0, z, guess=2.0, tolerance=1e-6)
        return float(ndtr(side * z)), float(ndtr(-side * z))

    return Interval(f"{METHOD}, combined by Zou and Donner's method", bounds, tails)
