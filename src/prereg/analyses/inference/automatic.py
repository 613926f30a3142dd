"""Which interval `auto` gives a mean or a rate. It depends on the design, and hardly on the values."""

import math

import numpy as np

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference import bounded, rates, student
from prereg.analyses.inference.design import Design, Floats, Pairing, sums_by
from prereg.analyses.inference.distributions import stdtrit
from prereg.analyses.inference.intervals import Interval, NoSpread, from_bounds, no_narrower, within
from prereg.analyses.inference.means import interval_of_means
from prereg.analyses.inference.student import Uncertainty

_LOPSIDED = {2: 4, 3: 9}
"""Against so many units, an arm of two or three makes Welch's interval miss over 3.5% in a tail."""
_MUCH_LARGER = 3
"""An arm with so many times the units of another may show a tail that the other lacks."""


def of_mean(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the t interval, with allowances for skew, for few runs, and for arms of very unequal size."""
    found = interval_of_means(estimate, design, values, with_allowances=True)
    if estimate.contrast == "ratio" or design.outer.pairing in (Pairing.ONE_ARM, Pairing.PAIRED):
        return found
    fewest = int(design.outer.per_arm.min())
    most = int(design.outer.per_arm.max())
    centre = float((design.means(values) * estimate.signs()).sum())
    if most >= _LOPSIDED.get(fewest, math.inf):
        uncertainty = student.uncertainty_of_means(design, values, estimate.signs(), allow_for_few_runs=False)
        found = no_narrower(found, _banerjee(centre, uncertainty))
    if design.outer.pairing is Pairing.UNPAIRED and not design.crossed and most >= _MUCH_LARGER * fewest:
        found = _with_tail_of_largest_arm(found, centre, *bounded.by_outer_unit(design, values))
    return found


def _banerjee(centre: float, uncertainty: Uncertainty) -> Interval:
    """Return Banerjee's (1961) interval, in which each part of the variance has its own t.

    Two runs that happen to agree hand Welch's degrees of freedom to the other arm. Here they cannot.
    """

    def bounds(tail: float) -> tuple[float, float]:
        squares = [float(stdtrit(part.df, tail)) ** 2 * part.variance for part in uncertainty.components]
        half_width = math.sqrt(sum(squares))
        return centre - half_width, centre + half_width

    return from_bounds("Banerjee's", bounds)


def _with_tail_of_largest_arm(found: Interval, centre: float, design: Design, values: Floats) -> Interval:
    """If the largest arm has a long tail, take the others to vary at least as much as it does.

    Twenty ratings near a ceiling often lack the few low ones, which five hundred show. Student's pooled
    variance is then right if the arms are alike, and Welch's is not.
    """
    largest = values[design.arm_rows[int(design.outer.per_arm.argmax())]]
    deviations = largest - largest.mean()
    variance = float(np.square(deviations).mean())
    if not variance:
        return found
    skewness = student.sum_of_cubes(deviations) / len(largest) / variance**1.5
    if abs(skewness) <= max(1.0, student.EVIDENT_SKEW / math.sqrt(len(largest))):
        return found
    df = len(values) - design.arms
    pooled_variance = float(np.square(values - design.means(values)[design.arm]).sum()) / df
    error = math.sqrt(pooled_variance * float(np.square(design.weight).sum()))
    return no_narrower(found, student.t_interval(centre, Uncertainty(error, df), "Student's pooled t"))


def of_folds(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return Nadeau and Bengio's (2003) corrected t interval, for the folds of a cross-validation.

    The folds' training sets overlap, so part of the variance stays however often the folds are redrawn.
    """
    if design.outer.pairing not in (Pairing.ONE_ARM, Pairing.PAIRED):
        raise Unknown("the arms of a cross-validation must have the same folds")
    uncertainty = student.uncertainty_of_means(design, values, estimate.signs(), allow_for_few_runs=False)
    if not uncertainty.error > ROUNDING * np.abs(values).max():
        raise NoSpread
    test_over_training = 1 / (estimate.folds - 1)
    error = uncertainty.error * math.sqrt(1 + design.outer.size * test_over_training)
    centre = float((design.means(values) * estimate.signs()).sum())
    return student.t_interval(centre, uncertainty._replace(error=error), "Nadeau–Bengio corrected t")


def are_yeses_and_noes(design: Design, values: Floats) -> bool:
    """Return whether the values are averages of zeros and ones, which a number column may hold too."""
    if values.min() < 0 or values.max() > 1:
        return False
    yeses = values * design.rows
    return bool((np.abs(yeses - np.rint(yeses)) <= ROUNDING * design.rows).all())


def of_scores(estimate: Estimate, design: Design, values: Floats, least: float, most: float) -> Interval:
    """Return the interval of scores that lie from `least` to `most`, as that of a rate on another scale."""
    found = of_rate(estimate, design, np.clip((values - least) / (most - least), 0, 1))
    origin = 0.0 if estimate.compare else least
    span = 1.0 if estimate.contrast == "ratio" else most - least

    def bounds(tail: float) -> tuple[float, float]:
        low, high = found.bounds(tail)
        return origin + span * low, origin + span * high

    return Interval(found.method, bounds, lambda null: found.tails((null - origin) / span))


def of_rate(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the interval of scores from 0 to 1.

    Items differ in kind, so any of them may be the one that always fails, and `bounded` allows for that.
    The same allowance for one of three runs would leave nothing known. Runs are therefore taken to vary as
    the ones seen do, and only the items or rows in them get the allowance.
    """
    if not design.crossed and not estimate.has_runs:
        return bounded.interval(estimate, design, values)
    rows_per_arm = sums_by(design.arm, design.rows.astype(float))
    if design.crossed:
        runs, items = sorted(design.levels, key=lambda factor: factor.size)
        floor = bounded.interval(estimate, design.relabelled([items.codes, runs.codes]), values)
    elif (rows_per_arm > design.outer.per_arm).any():
        floor = rates.of_independent_rows(estimate, design.means(values), rows_per_arm)
    elif rates.is_binary(values):  # Each run is itself one yes or no, such as whether it diverged.
        return bounded.interval(estimate, design, values)
    else:
        return within(of_mean(estimate, design, values), *bounded.range_of(estimate))
    try:
        return no_narrower(within(of_mean(estimate, design, values), *bounded.range_of(estimate)), floor)
    except NoSpread:
        return floor
