"""Score intervals for rates. Unlike t intervals they keep a width when every answer is the same."""

import math

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import exact_rates as conditional
from prereg.analyses.inference.design import Design, Floats, means_by, shared_by, sums_by
from prereg.analyses.inference.intervals import Bounds, Interval, inverted, solve

# These belong to version 1 of `auto`.
FEW_UNITS = 20
"""With fewer in an arm, a score interval may be no narrower than an exact one."""
FEW_EXPECTED = 5
"""Nor may it if a count that the test turns on is expected to be below this (Cochran 1954)."""


def score_interval(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Each outer unit is one trial. That errs on the wide side if its value is a share, not a yes or no."""
    if len(design.levels) > 1:
        values = means_by(design.run, values)
        design = Design(shared_by(design.run, design.arm), [shared_by(design.run, design.outer.codes)])
    rates, sizes = design.means(values).tolist(), design.outer.per_arm.tolist()
    if design.arms == 1:
        return _wilson(rates[0], sizes[0])
    is_ratio = estimate.contrast == "ratio"

    def hybrid(correlation: float, least_p: float = 0.0) -> Interval:
        if is_ratio:
            return inverted("Donner–Zou score", _ratio(rates, sizes, correlation), least_p)
        return inverted("Newcombe score", _newcombe(rates, sizes, estimate.signs(), correlation), least_p)

    if design.arms > 2 or not is_binary(values):
        # No exact test fits, but units that all agree show no more than as many tosses of a coin.
        return hybrid(0.0, 0.5**design.outer.size)
    _, lost, gained, both = table = pair_counts(design, values)
    is_paired = design.outer.pairing == "paired"
    if is_paired and not is_ratio:
        found = _tango(gained, lost, sizes[0])
    else:
        found = hybrid(_phi(*table) * sum(table) / math.sqrt(sizes[0] * sizes[1]))
    total = int(values.sum())
    expected = (gained + lost) / 2 if is_paired else min(total, sum(sizes) - total) * min(sizes) / sum(sizes)
    if min(sizes) >= FEW_UNITS and expected >= FEW_EXPECTED:
        return found
    if is_paired:
        exact = conditional.mcnemar(gained, lost, both)
    else:
        exact = conditional.fisher(round(rates[0] * sizes[0]), total, sizes)
    return conditional.no_narrower(found, exact, total, sizes, is_ratio)


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def pair_counts(design: Design, values: Floats) -> list[int]:
    """Of the units in both arms: how many are yes in neither, the second only, the first only, and both."""
    kinds = sums_by(design.outer.codes, values * (2 - design.arm))[design.outer.member.all(axis=0)]
    return [int(count) for count in np.bincount(kinds.astype(np.intp), minlength=4)]


def _limits(rate: float, size: int, tail: float) -> tuple[float, float]:
    z = -float(ndtri(tail))
    centre, reach = rate + z * z / (2 * size), z * math.sqrt((rate * (1 - rate) + z * z / (4 * size)) / size)
    low, high = ((centre + side * reach) / (1 + z * z / size) for side in (-1, 1))
    # Rounding must not lift the bound of no successes above 0, where `low > 0` would pass.
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


def _arm_limits(rate: float, size: int, tail: float) -> tuple[float, float]:
    return _limits(rate, size, tail) if size >= FEW_UNITS else _wilson(rate, size).bounds(tail)


def _z_tails(excess: float, variance: float) -> tuple[float, float]:
    z = excess / math.sqrt(variance) if variance > 0 else math.copysign(math.inf, excess) if excess else 0.0
    return float(ndtr(-z)), float(ndtr(z))


def _wilson(rate: float, size: int) -> Interval:
    """Wilson's (1927) interval, and the score test that it inverts.

    With up to three successes its lower bound is too high (Brown, Cai and DasGupta 2001), so that
    bound may be no higher than Clopper and Pearson's exact one; and likewise with three failures,
    and with few units.
    """
    successes, failures = rate * size, (1 - rate) * size
    few = 3.5 if size >= FEW_UNITS else math.inf
    few_successes, few_failures = 0 < successes < few, 0 < failures < few

    def bounds(tail: float) -> tuple[float, float]:
        low, high = _limits(rate, size, tail)
        return (
            min(low, float(betaincinv(successes, failures + 1, tail))) if few_successes else low,
            max(high, 1 - float(betaincinv(failures, successes + 1, tail))) if few_failures else high,
        )

    def tails(null: float) -> tuple[float, float]:
        greater, less = _z_tails(rate - null, null * (1 - null) / size)
        if few_successes and 0 < null < 1:
            greater = max(greater, float(betainc(successes, failures + 1, null)))
        if few_failures and 0 < null < 1:
            less = max(less, float(betainc(failures, successes + 1, 1 - null)))
        return greater, less

    method = "Wilson score" if size >= FEW_UNITS else "Wilson score, no narrower than the exact interval"
    return Interval(method, bounds, tails)


def _tango(gained: int, lost: int, size: int) -> Interval:
    """Tango's (1998) interval for paired rates. At a null of 0 its test is McNemar's, uncorrected."""
    difference = (gained - lost) / size

    def tails(null: float) -> tuple[float, float]:
        linear = (2 * size - gained + lost) * null - gained - lost
        root = math.sqrt(max(linear**2 + 8 * size * lost * null * (1 - null), 0.0))
        return _z_tails(difference - null, ((root - linear) / (2 * size) + null * (1 - null)) / size)

    def bounds(tail: float) -> tuple[float, float]:
        low = solve(lambda null: tails(null)[0] < tail, -1.0, difference)
        return low, solve(lambda null: tails(null)[1] > tail, difference, 1.0)

    return Interval("Tango score", bounds, tails)


def _phi(neither: int, second: int, first: int, both: int) -> float:
    """The pairs' correlation, shrunk as Newcombe (1998) does so that it never reaches 1."""
    excess = float(neither * both - first * second)
    if excess > 0:
        excess = max(excess - (neither + second + first + both) / 2, 0.0)
    margins = (neither + second) * (first + both) * (neither + first) * (second + both)
    return excess / math.sqrt(margins) if margins else 0.0


def _newcombe(rates: list[float], sizes: list[int], signs: tuple[int, ...], correlation: float) -> Bounds:
    """Newcombe's (1998) hybrid interval: the arms' Wilson errors, added in quadrature."""
    difference = sum(sign * rate for sign, rate in zip(signs, rates, strict=True))

    def bounds(tail: float) -> tuple[float, float]:
        errors = [
            [abs(limit - rate) for limit in _arm_limits(rate, size, tail)][::sign]
            for rate, size, sign in zip(rates, sizes, signs, strict=True)
        ]
        down, up = (
            math.sqrt(sum(error**2 for error in side) - 2 * correlation * side[0] * side[1])
            for side in zip(*errors, strict=True)
        )
        return difference - down, difference + up

    return bounds


def _ratio(rates: list[float], sizes: list[int], correlation: float) -> Bounds:
    """Donner and Zou's (2012) interval: the ratios r for which Newcombe's interval of a − r·b holds 0."""
    top, bottom = rates

    def root(top_limit: float, bottom_limit: float) -> float:
        middle = top * bottom - correlation * abs((top_limit - top) * (bottom_limit - bottom))
        ends = top_limit * (2 * top - top_limit) * bottom_limit * (2 * bottom - bottom_limit)
        return middle + math.sqrt(max(middle**2 - ends, 0.0))

    def bounds(tail: float) -> tuple[float, float]:
        top_low, top_high = _arm_limits(top, sizes[0], tail)
        low, high = _arm_limits(bottom, sizes[1], tail)
        least = top_low * (2 * top - top_low) / root(top_low, high) if top else 0.0
        return least, root(top_high, low) / (low * (2 * bottom - low))

    return bounds
