"""The best that a yes/no estimate's interval and p-value can do, found by running it on the best data."""

import math

from prereg.analyses.ranges import Range, of_estimate
from prereg.analyses.spec import Estimate
from prereg.registry.checks.sizes import Size


def has_score_interval(estimate: Estimate) -> bool:
    """Provided that each unit has one yes or no."""
    is_simple = len(estimate.cluster or ()) < 2 and len(estimate.compare) < 2 and estimate.contrast != "ratio"
    return estimate.statistic in ("rate", "improved") and estimate.interval == "auto" and is_simple


def easily_reached(estimate: Estimate, attribute: str, size: Size) -> Range:
    """A cheap range that lies inside `reachable`, by Hoeffding's and Wilson's bounds."""
    (least, most), units = of_estimate(estimate, "value")[:2], min(size.arms)
    if attribute == "p":
        gaps = {"greater": most - estimate.null(), "less": estimate.null() - least}
        gap = max(gaps.get(estimate.alternative, max(gaps.values())), 0.0) / (most - least)
        return Range(min(2 * math.exp(-units * gap**2 / 2), 1.0))
    short = (most - least) * min(2 * math.log(2 / (1 - estimate.level)) / units, 1.0)
    return Range(most=most - short) if attribute == "low" else Range(least + short)


def reachable(estimate: Estimate, attribute: str, sizes: list[Size], surely: bool) -> Range:
    """Arms that may or may not share their units count as sharing them unless the bound must be sure."""
    import numpy as np

    from prereg.analyses.design import Design
    from prereg.analyses.inference import infer

    found = []
    for arms, paired in {(size.arms, size.paired) for size in sizes}:
        shared = estimate.statistic == "improved" or bool(paired) or (paired is None and not surely)
        for is_shared in {shared, bool(paired is None or shared)}:
            counts = [min(arms)] * len(arms) if is_shared else arms
            arm = np.repeat(np.arange(len(arms)), counts)
            design = Design(arm, [np.arange(len(arm)) % counts[0] if is_shared else np.arange(len(arm))])
            found += [getattr(infer(estimate, design, [(arm == yes) * 1.0]), attribute) for yes in (0, 1)]
    if None in found:
        return Range()
    return Range(most=max(found)) if attribute == "low" else Range(min(found))
