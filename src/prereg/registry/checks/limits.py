"""The best that an estimate's interval and p-value can do with so many units, whatever the data.

Pairs allow fewer rearrangements than unpaired arms do, so their smallest p-value is larger. Where only
the data will tell whether arms are paired, `assume_paired=False` gives a limit that is sure to hold,
and `assume_paired=True` one that is likely to.
"""

import math

from prereg.analyses.estimate import MOST_ENUMERATED, Estimate
from prereg.analyses.options import is_bootstrapped
from prereg.analyses.rules.ranges import Range, of_estimate
from prereg.analyses.statistics import statistic_of
from prereg.registry.checks.sizes import GroupSize

_PLENTY_OF_UNITS = 500
"""With this many units an arm, a test by rearrangement has no limit that matters."""


def units_needed(estimate: Estimate, attribute: str) -> int:
    """Return how many units each arm needs for this attribute to be known at all."""
    if estimate.interval != "auto":
        return 2
    return statistic_of(estimate).units_needed(attribute)


def least_p(estimate: Estimate, sizes: list[GroupSize], assume_paired: bool = False) -> float:
    """Return the smallest p-value that any group can have."""
    tail = _least_tail_of_any(estimate, sizes, assume_paired)
    if estimate.test == "permutation":
        tail = max(tail, 1 / (estimate.resamples + 1))
    tails = 2 if estimate.alternative == "two-sided" else 1
    return min(1.0, tail * tails)


def has_resampled_p(estimate: Estimate) -> bool:
    """Return whether the estimate's p-value is a share of resamples."""
    if estimate.test is None:
        return is_bootstrapped(estimate) and statistic_of(estimate).exact_test_chance() is None
    return estimate.test == "permutation"


def lacks_resamples(estimate: Estimate, sizes: list[GroupSize]) -> bool:
    """Return whether it is the number of resamples, and not of units, that limits the p-value."""
    tail = _least_tail_of_any(estimate, sizes, assume_paired=True)
    return has_resampled_p(estimate) and tail < 1 / estimate.resamples


def least_bootstrap_tail(estimate: Estimate, size: GroupSize, assume_paired: bool) -> float:
    """Return the smallest tail that a bootstrap can show, which is 1 / (its resamples + 1)."""
    return 1 / (_most_resamples(estimate, size, assume_paired) + 1)


def _most_resamples(estimate: Estimate, size: GroupSize, assume_paired: bool) -> int:
    """A bootstrap takes the plan's number of resamples, except that it enumerates all nⁿ of a few units."""
    if max(size.arms) > MOST_ENUMERATED:
        return estimate.resamples
    is_one_pool = len(size.arms) == 1 or size.is_paired(assume_paired)
    units = max(size.arms) if is_one_pool else min(sum(size.arms), MOST_ENUMERATED)
    enumerated: int = units**units
    if is_one_pool and estimate.has_one_level():
        return enumerated
    # Only the data will tell which of the two it does.
    return max(estimate.resamples, enumerated)


def _least_tail_of_any(estimate: Estimate, sizes: list[GroupSize], assume_paired: bool) -> float:
    return min((_least_tail(estimate, size, assume_paired) for size in sizes), default=0.0)


def _least_tail(estimate: Estimate, size: GroupSize, assume_paired: bool) -> float:
    """Return the smallest one-sided p-value of one group, or 0 if its method has no such limit."""
    chance_per_unit = statistic_of(estimate).exact_test_chance()
    if chance_per_unit is not None:
        return chance_per_unit**size.smallest_arm
    if estimate.test is None and is_bootstrapped(estimate):
        return least_bootstrap_tail(estimate, size, assume_paired)
    if estimate.test in (None, "t") or not 0 < size.smallest_arm < _PLENTY_OF_UNITS:
        return 0.0
    return _least_rearrangement_tail(estimate, size, assume_paired)


def _least_rearrangement_tail(estimate: Estimate, size: GroupSize, assume_paired: bool) -> float:
    """Return the chance of the most extreme arrangement, for a permutation, Wilcoxon or McNemar test."""
    by_flipping_signs = 0.5**size.smallest_arm
    if len(size.arms) == 1 or size.is_paired(assume_paired) or estimate.test == "mcnemar":
        return by_flipping_signs
    total = sum(size.arms)
    by_dealing_units = 1 / math.comb(total, size.arms[0])
    if estimate.test == "wilcoxon":
        # With ties the rank-sum test is a normal approximation, whose z cannot exceed √(N − 1).
        by_dealing_units = min(by_dealing_units, math.erfc(math.sqrt((total - 1) / 2)) / 2)
    if size.paired is False:
        return by_dealing_units
    return min(by_dealing_units, by_flipping_signs)


def has_score_interval(estimate: Estimate) -> bool:
    """Return whether the estimate gets a score interval, provided that each unit has one yes or no."""
    is_simple = len(estimate.cluster or ()) < 2 and len(estimate.compare) < 2 and estimate.contrast != "ratio"
    return statistic_of(estimate).is_share and estimate.interval == "auto" and is_simple


def easily_reached(estimate: Estimate, attribute: str, size: GroupSize) -> Range:
    """Return a range that lies inside `reachable` and needs no numpy, by Hoeffding's and Wilson's bounds."""
    possible = of_estimate(estimate, "value")
    width = possible.most - possible.least
    if attribute == "p":
        gap = _largest_gap_from_null(estimate, possible) / width
        return Range(least=min(2 * math.exp(-size.smallest_arm * gap**2 / 2), 1.0))
    # An interval on the most extreme answers falls short of the end of the range by no more than this.
    shortfall = width * min(2 * math.log(2 / (1 - estimate.level)) / size.smallest_arm, 1.0)
    if attribute == "low":
        return Range(most=possible.most - shortfall)
    return Range(least=possible.least + shortfall)


def _largest_gap_from_null(estimate: Estimate, possible: Range) -> float:
    """Return how far the value can lie from the null, in a direction that the test looks in."""
    null = statistic_of(estimate).null()
    gaps = [0.0]
    if estimate.alternative != "less":
        gaps.append(possible.most - null)
    if estimate.alternative != "greater":
        gaps.append(null - possible.least)
    return max(gaps)


def reachable(estimate: Estimate, attribute: str, sizes: list[GroupSize], assume_paired: bool) -> Range:
    """Return what a yes/no estimate's attribute can be, by running it on the most extreme answers."""
    designs = set()
    for size in sizes:
        designs.add((size.arms, statistic_of(estimate).needs_pairs or size.is_paired(assume_paired)))
        if size.paired is None:
            designs.add((size.arms, True))
    extremes = []
    for arms, is_paired in designs:
        for extreme in _on_extreme_answers(estimate, attribute, arms, is_paired):
            if extreme is None:
                return Range()
            extremes.append(extreme)
    return Range(most=max(extremes)) if attribute == "low" else Range(least=min(extremes))


def _on_extreme_answers(
    estimate: Estimate, attribute: str, arms: tuple[int, ...], is_paired: bool
) -> list[float | None]:
    """Return the attribute when the first arm says yes throughout and the other no, and the reverse."""
    import numpy as np

    from prereg.analyses.estimation.from_arrays import infer
    from prereg.analyses.inference.design import Design

    if is_paired:
        arm = np.repeat(np.arange(len(arms)), min(arms))
        unit = np.tile(np.arange(min(arms)), len(arms))
    else:
        arm = np.repeat(np.arange(len(arms)), arms)
        unit = np.arange(len(arm))
    design = Design(arm, [unit])
    results = []
    for arm_that_says_yes in (0, 1):
        answers = (arm == arm_that_says_yes).astype(float)
        results.append(getattr(infer(estimate, design, [answers]), attribute))
    return results
