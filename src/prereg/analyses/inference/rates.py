"""Score intervals for rates. Unlike t intervals, they keep a width when every answer is the same."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import exact_rates
from prereg.analyses.inference.design import Design, Floats, Pairing, shared_by, sums_by
from prereg.analyses.inference.distributions import ndtr, ndtri
from prereg.analyses.inference.intervals import Bounds, Interval, bisect, from_bounds

# Every version of `auto` uses these.
FEW_UNITS = 20
"""With fewer units than this in an arm, a score interval may be no narrower than an exact one."""
FEW_EXPECTED = 5
"""Nor may it be if a count that the test turns on is expected to be below this (Cochran 1954)."""
FEW_EVENTS = 3.5
"""With fewer successes than this, Wilson's lower bound is too high (Brown, Cai and DasGupta 2001)."""


class PairCounts(NamedTuple):
    """Of the units that are in both arms, how many have a yes in which of them."""

    neither: int
    second_only: int
    first_only: int
    both: int


class BoundedRate(Protocol):
    """One arm's rate and its own bounds, from which those of a contrast are built."""

    @property
    def rate(self) -> float: ...

    def bounds(self, tail: float) -> tuple[float, float]: ...


class _ArmRate(NamedTuple):
    rate: float
    size: int

    def bounds(self, tail: float) -> tuple[float, float]:
        if self.size >= FEW_UNITS:
            return _plain_wilson_bounds(self, tail)
        return _wilson(self).bounds(tail)


def is_binary(values: Floats) -> bool:
    """Return whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())


def pair_counts(design: Design, values: Floats) -> PairCounts:
    """Count the pairs of each kind. The design has two arms, and the values are 0 or 1."""
    # A yes is worth 2 in the first arm and 1 in the second, so a unit's sum is its place in PairCounts.
    kinds = sums_by(design.outer.codes, values * (2 - design.arm))
    is_in_both = design.outer.member.all(axis=0)
    return PairCounts(*np.bincount(kinds[is_in_both].astype(np.intp), minlength=4).tolist())


def score_interval(
    estimate: Estimate, design: Design, values: Floats, always_exact: bool = False
) -> Interval:
    """Return the score interval of a rate, or of a contrast of rates.

    Each outer unit is one trial. That errs on the wide side if its value is a share, and not a yes or no.
    With `always_exact`, two arms are held against an exact test however many answers they have.
    """
    if len(design.levels) > 1:
        values = design.run_means(values)
        design = Design(shared_by(design.run, design.arm), [shared_by(design.run, design.outer.codes)])
    arms = list(map(_ArmRate, design.means(values).tolist(), design.outer.per_arm.tolist()))
    if len(arms) == 1:
        return _wilson(arms[0])
    if len(arms) == 2 and is_binary(values):
        return _two_binary_arms(estimate, design, values, arms, always_exact)
    # No exact test fits, but units that all agree show no more than as many tosses of a coin would.
    return _hybrid(estimate, arms, correlation=0.0, least_p=0.5**design.outer.size)


def of_independent_rows(estimate: Estimate, rates: Floats, rows: Floats) -> Interval:
    """Return the score interval that arms with these rates would have if each row were one trial."""
    arms = [_ArmRate(float(rate), int(size)) for rate, size in zip(rates, rows, strict=True)]
    return _wilson(arms[0]) if len(arms) == 1 else _hybrid(estimate, arms, correlation=0.0)


def _two_binary_arms(
    estimate: Estimate, design: Design, values: Floats, arms: list[_ArmRate], always_exact: bool
) -> Interval:
    """Return the score interval of two rates, held against an exact test if there are few answers."""
    first, second = arms
    pairs = pair_counts(design, values)
    is_ratio = estimate.contrast == "ratio"
    is_paired = design.outer.pairing is Pairing.PAIRED
    if is_paired and not is_ratio:
        interval = _tango(pairs.first_only, pairs.second_only, first.size)
    else:
        correlation = _phi(pairs) * sum(pairs) / math.sqrt(first.size * second.size)
        interval = _hybrid(estimate, arms, correlation)

    margins = exact_rates.Margins(first.size, second.size, yeses=int(values.sum()))
    smaller_arm = min(first.size, second.size)
    units = first.size + second.size
    if is_paired:
        expected = (pairs.first_only + pairs.second_only) / 2
    else:
        expected = min(margins.yeses, units - margins.yeses) * smaller_arm / units
    if smaller_arm >= FEW_UNITS and expected >= FEW_EXPECTED and not always_exact:
        return interval

    if is_paired:
        test = exact_rates.mcnemar(pairs.first_only, pairs.second_only, pairs.both)
    else:
        test = exact_rates.fisher(round(first.rate * first.size), margins)
    return exact_rates.no_narrower(interval, test, margins, is_ratio)


def _wilson(arm: _ArmRate) -> Interval:
    """Return Wilson's (1927) interval, and the score test that it inverts.

    With few successes or few units, the lower bound may be no higher than Clopper and Pearson's exact
    one. The same goes for failures and the upper bound.
    """
    rate, size = arm
    successes = rate * size
    failures = (1 - rate) * size
    few = FEW_EVENTS if size >= FEW_UNITS else math.inf
    has_few_successes = 0 < successes < few
    has_few_failures = 0 < failures < few
    if has_few_successes or has_few_failures:
        from scipy.special import betainc, betaincinv  # Few intervals need these, and the import is slow.

    def bounds(tail: float) -> tuple[float, float]:
        low, high = _plain_wilson_bounds(arm, tail)
        if has_few_successes:
            low = min(low, float(betaincinv(successes, failures + 1, tail)))
        if has_few_failures:
            high = max(high, 1 - float(betaincinv(failures, successes + 1, tail)))
        return low, high

    def tails(null: float) -> tuple[float, float]:
        greater, less = normal_tails(rate - null, null * (1 - null) / size)
        if has_few_successes and 0 < null < 1:
            greater = max(greater, float(betainc(successes, failures + 1, null)))
        if has_few_failures and 0 < null < 1:
            less = max(less, float(betainc(failures, successes + 1, 1 - null)))
        return greater, less

    method = "Wilson score" if size >= FEW_UNITS else "Wilson score, no narrower than the exact interval"
    return Interval(method, bounds, tails)


def _plain_wilson_bounds(arm: _ArmRate, tail: float) -> tuple[float, float]:
    rate, size = arm
    z = -float(ndtri(tail))
    centre = rate + z * z / (2 * size)
    half_width = z * math.sqrt((rate * (1 - rate) + z * z / (4 * size)) / size)
    shrinkage = 1 + z * z / size
    # Rounding must not lift the bound of no successes above 0, where `low > 0` would pass.
    low = (centre - half_width) / shrinkage if rate > 0 else 0.0
    high = (centre + half_width) / shrinkage if rate < 1 else 1.0
    return low, high


def normal_tails(excess: float, variance: float) -> tuple[float, float]:
    """Return a z test's two one-sided p-values, given how far the estimate is above the null value."""
    if variance > 0:
        z = excess / math.sqrt(variance)
    elif excess:
        z = math.copysign(math.inf, excess)
    else:
        z = 0.0
    return float(ndtr(-z)), float(ndtr(z))


def _tango(gained: int, lost: int, size: int) -> Interval:
    """Return Tango's (1998) interval for paired rates. At a null of 0 its test is McNemar's, uncorrected."""
    difference = (gained - lost) / size

    def tails(null: float) -> tuple[float, float]:
        # The likeliest chance of a loss, if the null is true, is the root of a quadratic.
        linear = (2 * size - gained + lost) * null - gained - lost
        root = math.sqrt(max(linear**2 + 8 * size * lost * null * (1 - null), 0.0))
        variance = ((root - linear) / (2 * size) + null * (1 - null)) / size
        return normal_tails(difference - null, variance)

    def bounds(tail: float) -> tuple[float, float]:
        low = bisect(lambda null: tails(null)[0] < tail, -1.0, difference)
        high = bisect(lambda null: tails(null)[1] > tail, difference, 1.0)
        return low, high

    return Interval("Tango score", bounds, tails)


def _phi(pairs: PairCounts) -> float:
    """Return the pairs' correlation, shrunk as Newcombe (1998) does so that it never reaches 1."""
    neither, second, first, both = pairs
    excess = float(neither * both - first * second)
    if excess > 0:
        excess = max(excess - sum(pairs) / 2, 0.0)
    margins = (neither + second) * (first + both) * (neither + first) * (second + both)
    return excess / math.sqrt(margins) if margins else 0.0


def _hybrid(estimate: Estimate, arms: list[_ArmRate], correlation: float, least_p: float = 0.0) -> Interval:
    """Return an interval for a contrast that is built from each arm's own score interval."""
    if estimate.contrast == "ratio":
        return from_bounds("Donner–Zou score", donner_zou(arms[0], arms[1], correlation), least_p)
    return from_bounds("Newcombe score", newcombe(arms, estimate.signs(), correlation), least_p)


def newcombe(arms: Sequence[BoundedRate], signs: tuple[int, ...], correlation: float) -> Bounds:
    """Return Newcombe's (1998) bounds for a difference: the arms' own errors, added in quadrature."""
    difference = sum(sign * arm.rate for sign, arm in zip(signs, arms, strict=True))

    def combined(errors: list[float]) -> float:
        return math.sqrt(sum(error**2 for error in errors) - 2 * correlation * errors[0] * errors[1])

    def bounds(tail: float) -> tuple[float, float]:
        downward = []
        upward = []
        for arm, sign in zip(arms, signs, strict=True):
            low, high = arm.bounds(tail)
            if sign < 0:  # An arm that is subtracted lowers the difference by being high.
                low, high = high, low
            downward.append(abs(low - arm.rate))
            upward.append(abs(high - arm.rate))
        return difference - combined(downward), difference + combined(upward)

    return bounds


def donner_zou(numerator: BoundedRate, denominator: BoundedRate, correlation: float) -> Bounds:
    """Return Donner and Zou's (2012) bounds: the ratios r for which Newcombe's of a − r·b hold 0."""
    top = numerator.rate
    bottom = denominator.rate

    def root(top_bound: float, bottom_bound: float) -> float:
        middle = top * bottom - correlation * abs((top_bound - top) * (bottom_bound - bottom))
        ends = top_bound * (2 * top - top_bound) * bottom_bound * (2 * bottom - bottom_bound)
        return middle + math.sqrt(max(middle**2 - ends, 0.0))

    def bounds(tail: float) -> tuple[float, float]:
        top_low, top_high = numerator.bounds(tail)
        bottom_low, bottom_high = denominator.bounds(tail)
        low = top_low * (2 * top - top_low) / root(top_low, bottom_high) if top else 0.0
        high = root(top_high, bottom_low) / (bottom_low * (2 * bottom - bottom_low))
        return low, high

    return bounds
