"""Score intervals for rates. Unlike t intervals they keep a width when every answer is the same."""

import math

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from prereg.analyses.design import Design, Floats, each, sums
from prereg.analyses.intervals import Interval, inverted, solve
from prereg.analyses.spec import Estimate


def score_interval(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Each outer unit is one trial. That errs on the wide side if its value is a share, not a yes or no."""
    if len(design.levels) > 1:
        values = sums(design.run, values) / np.bincount(design.run)
        design = Design(each(design.run, design.arm), [each(design.run, design.outer.codes)])
    rates, sizes = design.means(values).tolist(), design.outer.per_arm.tolist()
    if design.arms == 1:
        return _wilson(rates[0], sizes[0])
    correlation = 0.0
    if design.arms == 2 and is_binary(values):
        table = pair_counts(design, values)
        if design.outer.pairing == "paired" and estimate.contrast == "difference":
            return _tango(table[2], table[1], sizes[0])
        correlation = _phi(*table) * sum(table) / math.sqrt(sizes[0] * sizes[1])
    if estimate.contrast == "ratio":
        return _ratio(rates, sizes, correlation)
    return _newcombe(rates, sizes, estimate.signs(), correlation)


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def pair_counts(design: Design, values: Floats) -> list[int]:
    """Of the units in both arms: how many are yes in neither, the second only, the first only, and both."""
    kinds = sums(design.outer.codes, values * (2 - design.arm))[design.outer.member.all(axis=0)]
    return [int(count) for count in np.bincount(kinds.astype(np.intp), minlength=4)]


def _limits(rate: float, size: int, tail: float) -> tuple[float, float]:
    z = -float(ndtri(tail))
    centre, reach = rate + z * z / (2 * size), z * math.sqrt((rate * (1 - rate) + z * z / (4 * size)) / size)
    low, high = ((centre + side * reach) / (1 + z * z / size) for side in (-1, 1))
    # Rounding must not lift the bound of no successes above 0, where `low > 0` would pass.
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


def _z_tails(excess: float, variance: float) -> tuple[float, float]:
    z = excess / math.sqrt(variance) if variance > 0 else math.copysign(math.inf, excess) if excess else 0.0
    return float(ndtr(-z)), float(ndtr(z))


def _wilson(rate: float, size: int) -> Interval:
    """Wilson's (1927) interval, and the score test that it inverts.

    With up to three successes its lower bound is too high (Brown, Cai and DasGupta 2001), so that
    bound may be no higher than Clopper and Pearson's exact one; and likewise with three failures.
    """
    successes, failures = rate * size, (1 - rate) * size
    few_successes, few_failures = (0 < count < 3.5 for count in (successes, failures))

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

    return Interval("Wilson score", bounds, tails)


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


def _newcombe(rates: list[float], sizes: list[int], signs: tuple[int, ...], correlation: float) -> Interval:
    """Newcombe's (1998) hybrid interval: the arms' Wilson errors, added in quadrature."""
    difference = sum(sign * rate for sign, rate in zip(signs, rates, strict=True))

    def bounds(tail: float) -> tuple[float, float]:
        errors = [
            [abs(limit - rate) for limit in _limits(rate, size, tail)][::sign]
            for rate, size, sign in zip(rates, sizes, signs, strict=True)
        ]
        down, up = (
            math.sqrt(sum(error**2 for error in side) - 2 * correlation * side[0] * side[1])
            for side in zip(*errors, strict=True)
        )
        return difference - down, difference + up

    return inverted("Newcombe score", bounds)


def _ratio(rates: list[float], sizes: list[int], correlation: float) -> Interval:
    """Donner and Zou's (2012) interval: the ratios r for which Newcombe's interval of a − r·b holds 0."""
    top, bottom = rates

    def root(top_limit: float, bottom_limit: float) -> float:
        middle = top * bottom - correlation * abs((top_limit - top) * (bottom_limit - bottom))
        ends = top_limit * (2 * top - top_limit) * bottom_limit * (2 * bottom - bottom_limit)
        return middle + math.sqrt(max(middle**2 - ends, 0.0))

    def bounds(tail: float) -> tuple[float, float]:
        (top_low, top_high), (low, high) = _limits(top, sizes[0], tail), _limits(bottom, sizes[1], tail)
        least = top_low * (2 * top - top_low) / root(top_low, high) if top else 0.0
        return least, root(top_high, low) / (low * (2 * bottom - low))

    return inverted("Donner–Zou score", bounds)
