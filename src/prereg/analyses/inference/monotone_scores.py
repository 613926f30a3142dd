"""The score intervals of `rates`, mended where a better result could get a worse bound.

With few answers those are held against an exact test, which leaves two kinds of step. Both are evened out
by widening, so no interval here is narrower than the one in `rates`.
"""

import numpy as np

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import rates
from prereg.analyses.inference.design import Design, Floats, Pairing, sums_by
from prereg.analyses.inference.intervals import Interval

_UNEQUAL = 1.25
"""Beyond this ratio of sizes, an answer in the larger arm may move a bound less than the exact test does."""
_MOST_TIES = 2
"""Counting this many ties as gains, or as losses, leaves no step in any table of under 20 pairs at 0.95."""


def interval(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the score interval of one or two arms, in which each unit has one yes or no."""
    sizes = design.outer.per_arm
    own = rates.score_interval(estimate, design, values, always_exact=sizes.max() > _UNEQUAL * sizes.min())
    is_paired_difference = design.outer.pairing is Pairing.PAIRED and estimate.contrast == "difference"
    if not is_paired_difference or sizes.min() >= rates.FEW_UNITS:
        return own

    # The exact test speaks only of differences that the disagreeing pairs could make. More such pairs widen
    # that range, so each bound is also no better than it would be if a few ties had gone its way.
    ties = np.flatnonzero(sums_by(design.outer.codes, values) != 1)[:_MOST_TIES]
    with_gains = [own]
    with_losses = [own]
    for count in range(1, len(ties) + 1):
        is_turned = np.isin(design.outer.codes, ties[:count])
        with_gains.append(rates.score_interval(estimate, design, np.where(is_turned, 1 - design.arm, values)))
        with_losses.append(rates.score_interval(estimate, design, np.where(is_turned, design.arm, values)))

    def bounds(tail: float) -> tuple[float, float]:
        low = min(each.bounds(tail)[0] for each in with_gains)
        return low, max(each.bounds(tail)[1] for each in with_losses)

    def tails(null: float) -> tuple[float, float]:
        greater = max(each.tails(null)[0] for each in with_gains)
        return greater, max(each.tails(null)[1] for each in with_losses)

    return Interval(own.method, bounds, tails)
