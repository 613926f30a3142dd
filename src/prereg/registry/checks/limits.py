"""The best that an estimate's interval and p-value can do with so many units, whatever the data."""

import math

from prereg.analyses.estimate import MOST_ENUMERATED, Estimate
from prereg.analyses.options import is_bootstrapped
from prereg.analyses.rules.ranges import Range, of_estimate
from prereg.analyses.statistics import statistic_of
from prereg.registry.checks.sizes import Size


def units_needed(estimate: Estimate, attribute: str) -> int:
    """In each arm, for this attribute to be known at all."""
    if estimate.interval != "auto":
        return 2
    return statistic_of(estimate).units_needed(attribute)


def least_p(estimate: Estimate, sizes: list[Size], surely: bool = True) -> float:
    """The smallest p-value that any group can have. For `surely`, see `Size.is_paired`."""
    tail = min((_least_tail(estimate, size, surely) for size in sizes), default=0.0)
    if estimate.test == "permutation":
        tail = max(tail, 1 / (estimate.resamples + 1))
    return min(1.0, tail * (2 if estimate.alternative == "two-sided" else 1))


def has_resampled_p(estimate: Estimate) -> bool:
    """Whether its p-value is a share of resamples."""
    if estimate.test is None:
        return is_bootstrapped(estimate) and statistic_of(estimate).exact_test_chance() is None
    return estimate.test == "permutation"


def lacks_resamples(estimate: Estimate, sizes: list[Size]) -> bool:
    """Whether it is the number of resamples, and not of units, that limits its p-value."""
    least = min((_least_tail(estimate, size, surely=False) for size in sizes), default=0.0)
    return has_resampled_p(estimate) and least < 1 / estimate.resamples


def least_share(estimate: Estimate, size: Size, surely: bool) -> float:
    """A bootstrap's least tail. Few units in one pool give every resample, and others the plan's number."""
    most = estimate.resamples
    if max(size.arms) <= MOST_ENUMERATED:
        is_one_pool = len(size.arms) == 1 or size.is_paired(surely)
        units = max(size.arms) if is_one_pool else min(sum(size.arms), MOST_ENUMERATED)
        most = units**units if is_one_pool and estimate.has_one_level() else max(most, units**units)
    return 1 / (most + 1)


def _least_tail(estimate: Estimate, size: Size, surely: bool) -> float:
    chance = statistic_of(estimate).exact_test_chance()
    if chance is not None:
        return chance ** min(size.arms)
    if estimate.test is None and is_bootstrapped(estimate):
        return least_share(estimate, size, surely)
    if estimate.test in (None, "t") or not 0 < min(size.arms) < 500:
        return 0.0
    flipped = 0.5 ** min(size.arms)
    if len(size.arms) == 1 or size.is_paired(surely) or estimate.test == "mcnemar":
        return flipped
    total = sum(size.arms)
    dealt = 1 / math.comb(total, size.arms[0])
    if estimate.test == "wilcoxon":
        # With ties the rank-sum test is a normal approximation, whose z cannot exceed √(N − 1).
        dealt = min(dealt, math.erfc(math.sqrt((total - 1) / 2)) / 2)
    return dealt if size.paired is False else min(dealt, flipped)


def has_score_interval(estimate: Estimate) -> bool:
    """Provided that each unit has one yes or no."""
    is_simple = len(estimate.cluster or ()) < 2 and len(estimate.compare) < 2 and estimate.contrast != "ratio"
    return statistic_of(estimate).is_share and estimate.interval == "auto" and is_simple


def easily_reached(estimate: Estimate, attribute: str, size: Size) -> Range:
    """A cheap range that lies inside `reachable`, by Hoeffding's and Wilson's bounds."""
    (least, most), units = of_estimate(estimate, "value")[:2], min(size.arms)
    if attribute == "p":
        null = statistic_of(estimate).null()
        gaps = {"greater": most - null, "less": null - least}
        gap = max(gaps.get(estimate.alternative, max(gaps.values())), 0.0) / (most - least)
        return Range(min(2 * math.exp(-units * gap**2 / 2), 1.0))
    short = (most - least) * min(2 * math.log(2 / (1 - estimate.level)) / units, 1.0)
    return Range(most=most - short) if attribute == "low" else Range(least + short)


def reachable(estimate: Estimate, attribute: str, sizes: list[Size], surely: bool) -> Range:
    """What a yes/no estimate's attribute can be, found by running it on the most extreme answers."""
    import numpy as np

    from prereg.analyses.estimation.from_arrays import infer
    from prereg.analyses.inference.design import Design

    found = []
    for size in {Size(size.arms, size.paired, "") for size in sizes}:  # groups of one size are tried once
        arms, shared = size.arms, statistic_of(estimate).needs_pairs or size.is_paired(surely)
        for is_shared in {shared, True} if size.paired is None else {shared}:
            counts = [min(arms)] * len(arms) if is_shared else arms
            arm = np.repeat(np.arange(len(arms)), counts)
            design = Design(arm, [np.arange(len(arm)) % counts[0] if is_shared else np.arange(len(arm))])
            found += [getattr(infer(estimate, design, [(arm == yes) * 1.0]), attribute) for yes in (0, 1)]
    if None in found:
        return Range()
    return Range(most=max(found)) if attribute == "low" else Range(min(found))
