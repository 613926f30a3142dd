"""t intervals, built from each unit's contribution to an estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prereg.analyses.inference.design import Design, Factor, Floats, joint_codes, shared_by, sums_by
from prereg.analyses.inference.distributions import stdtr, stdtrit
from prereg.analyses.inference.intervals import Interval

# Every version of `auto` uses these; benchmarks/calibration.py measures what they give.
MATERIAL_SKEW = 0.07
"""Below this skewness of the estimate, a t tail of 2.5% is off by less than 0.6 points."""
EVIDENT_SKEW = 2 * math.sqrt(6)
"""Divided by the number of units, this is two standard errors of that skewness on normal data."""
SKEW_ALLOWANCE = 2.0
"""The samples that mislead lack their long tail and understate their skewness, so it is multiplied."""
FEW_RUNS_ALLOWANCE = 4.0
"""Divided by df², this is the share added to a factor's variance when degrees of freedom are pooled."""


class Component(NamedTuple):
    """An independent part of an estimate's variance, with its degrees of freedom."""

    variance: float
    df: float


class Uncertainty(NamedTuple):
    """What a t interval needs to know about how an estimate varies from sample to sample."""

    error: float
    """The standard error."""
    df: float
    skew: float = 0.0
    """The skewness of the estimate, which is that of the units over the root of their number."""
    components: Sequence[Component] = ()
    """The parts whose variances were added, before any was taken out again."""


def t_interval(
    centre: float, uncertainty: Uncertainty, method: str = "t", allow_for_skew: bool = False
) -> Interval:
    """Return Student's interval. If asked, move its bound out on the side of a long tail, and never in.

    The allowance is the first Cornish–Fisher term of the studentised mean (Johnson 1978), which is
    skew × (2t² + 1) / 6. It is made only when the skew is both material and evident.
    """
    error, df, skew, _ = uncertainty
    if not allow_for_skew or abs(skew) <= max(MATERIAL_SKEW, EVIDENT_SKEW / (df + 1)):
        skew = 0.0
    allowance_below = SKEW_ALLOWANCE * max(-skew, 0.0) / 6
    allowance_above = SKEW_ALLOWANCE * max(skew, 0.0) / 6

    def bounds(tail: float) -> tuple[float, float]:
        t = -float(stdtrit(df, tail))
        bend = 2 * t * t + 1
        return centre - error * (t + allowance_below * bend), centre + error * (t + allowance_above * bend)

    def tail_beyond(distance: float, allowance: float) -> float:
        # This solves distance = t + allowance × (2t² + 1) for t.
        excess = distance - allowance
        t = 2 * excess / (1 + math.sqrt(1 + 8 * allowance * max(excess, 0.0)))
        return float(stdtr(df, -t))

    def tails(null: float) -> tuple[float, float]:
        distance = (centre - null) / error
        return tail_beyond(distance, allowance_below), tail_beyond(-distance, allowance_above)

    return Interval(f"{method}, widened for skew" if skew else method, bounds, tails)


def contributions(design: Design, values: Floats, coefficients: Sequence[float]) -> Floats:
    """Return how far each observation moves the sum of `coefficients` times the arms' means."""
    moves: Floats = values - design.means(values)[design.arm]
    moves *= design.weight
    moves *= np.asarray(coefficients)[design.arm]
    return moves


def uncertainty_of_means(
    design: Design, values: Floats, coefficients: Sequence[float], allow_for_few_runs: bool
) -> Uncertainty:
    """Return the cluster-robust (CR2; Bell and McCaffrey 2002) error of a weighted sum of the arms' means.

    It is the paired t's when the arms share all units and Welch's when they share none, and it uses
    every unit in between. It assumes that the units are independent draws.
    """
    outer = design.outer
    moves = contributions(design, values, list(_bessel(outer) * coefficients))
    if design.sizes is not None:
        moves *= _leverage_correction(design, outer)
    runs = sums_by(outer.codes, moves)
    run_components = _components(design, outer, runs)
    if not design.crossed:
        return pooled(run_components, sum_of_cubes(runs))

    items, interaction = _items_within_runs(design, values, coefficients)
    factors = [run_components, _components(design, design.inner, items)]
    return _two_way(factors, interaction, sum_of_cubes(runs) + sum_of_cubes(items), allow_for_few_runs)


def pooled(
    components: Sequence[Component], third_moment: float = 0.0, variance: float | None = None
) -> Uncertainty:
    """Combine components, with Satterthwaite's (1946) degrees of freedom.

    Give `variance` if it is not the plain sum of the components.
    """
    if variance is None:
        variance = _total_variance(components)
    if not 0 < variance < math.inf:
        return Uncertainty(variance, 1.0)
    df = 1 / sum((component.variance / variance) ** 2 / component.df for component in components)
    error = math.sqrt(variance)
    return Uncertainty(error, max(df, 1.0), third_moment / variance / error, components)


def sum_of_cubes(units: Floats) -> float:
    """Return the third moment of an estimate, given each unit's contribution to it."""
    return float((units * units * units).sum())


def _total_variance(components: Sequence[Component]) -> float:
    return sum(component.variance for component in components)


def _bessel(factor: Factor) -> Floats:
    """Return, for each arm, the multiplier of its deviations that makes their variance unbiased."""
    return np.sqrt(factor.per_arm / (factor.per_arm - 1))


def _leverage_correction(design: Design, factor: Factor) -> Floats:
    """Return what turns each observation's deviation into the jackknife's (CR3; Bell and McCaffrey 2002).

    A large unit pulls the mean towards itself, and so hides its own deviation. For equal units this is 1.
    """
    unit_in_arm = joint_codes(design.arm, factor.codes)
    share = sums_by(unit_in_arm, design.weight)[unit_in_arm]
    return np.asarray((1 - 1 / factor.per_arm)[design.arm] / (1 - share))


def _components(design: Design, factor: Factor, units: Floats) -> list[Component]:
    """Return a component for each stratum. It bears its share of the degree of freedom that a mean took.

    Units of unequal size are worth fewer (Kish 1965).
    """
    shares = None if design.sizes is None else sums_by(factor.codes, design.weight)
    components = []
    for stratum in factor.strata:
        is_in_arm = factor.member[:, stratum[0]]
        df = len(stratum) * (1 - 1 / factor.per_arm[is_in_arm].min())
        if shares is not None:
            df *= shares[stratum].mean() ** 2 / np.square(shares[stratum]).mean()
        components.append(Component(float(np.square(units[stratum]).sum()), df))
    return components


def _items_within_runs(
    design: Design, values: Floats, coefficients: Sequence[float]
) -> tuple[Floats, Component]:
    """Return each item's contribution, and the variance of the interaction of runs with items."""
    outer = design.outer
    inner = design.inner
    within_run = values - design.run_means(values)[design.run]
    within_run *= design.weight * (_bessel(inner) * coefficients)[design.arm]

    # A crossing is one run with one item. A column holds an item's crossings with one stratum of runs.
    crossing = joint_codes(outer.codes, inner.codes)
    crossings = sums_by(crossing, within_run)
    items = sums_by(inner.codes, within_run)
    del within_run  # At ten million rows, each such array is 80 MB.
    column = shared_by(crossing, joint_codes(inner.codes, outer.pattern.astype(np.int16)[outer.codes]))

    runs = np.bincount(column)
    squares = sums_by(column, crossings**2)
    totals = sums_by(column, crossings)
    # An item that only one run answered cannot be told apart from that run's noise.
    noise = np.where(runs > 1, (runs * squares - totals**2) / np.maximum(runs - 1, 1), squares)
    df = len(crossings) - len(runs) - outer.size + len(outer.strata)
    return items, Component(max(float(noise.sum()), 0.0), max(df, 1))


def _two_way(
    factors: list[list[Component]], interaction: Component, third_moment: float, allow_for_few_runs: bool
) -> Uncertainty:
    """Add the variances of runs and items, less their interaction, which both include (Clark 1973).

    On a full grid these are the mean squares of a two-way analysis of variance. Neither runs nor
    items may count for less than the interaction, since no variance is negative.
    """
    variance = sum(max(_total_variance(factor), interaction.variance) for factor in factors)
    variance -= interaction.variance
    uncertainty = pooled([*factors[0], *factors[1], interaction], third_moment, variance)
    uncertainty = uncertainty._replace(components=[*factors[0], *factors[1]])
    if not allow_for_few_runs:
        return uncertainty

    # Three runs that happen to agree both shrink the error and hand the degrees of freedom to the
    # items, and Satterthwaite's interval then misses 4% of the time in each tail.
    inflated = [interaction]
    for factor in factors:
        extra = FEW_RUNS_ALLOWANCE / sum(component.df for component in factor) ** 2
        for component in factor:
            inflated.append(Component(component.variance * (1 + extra), component.df))
        variance += extra * _total_variance(factor)
    return uncertainty._replace(df=min(uncertainty.df, pooled(inflated, variance=variance).df))
