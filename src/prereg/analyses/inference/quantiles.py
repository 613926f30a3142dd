"""The interval of a quantile of rows that come in units."""

import math
from bisect import bisect_left

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import ROUNDING, Estimate
from prereg.analyses.inference import automatic
from prereg.analyses.inference.design import Design, Floats, means_by
from prereg.analyses.inference.intervals import Interval


def of_clustered_rows(estimate: Estimate, design: Design, values: Floats) -> Interval:
    """Return the values below which the share of rows may be q, by the interval of that rate.

    This is Francisco and Fuller's (1991) inversion of a test. The design has one arm and one level.
    """
    unit = design.outer.codes
    units = Design(
        np.zeros(design.outer.size, dtype=np.int8), [np.arange(design.outer.size)], np.bincount(unit)
    )
    rate = replace(estimate, statistic="rate")
    distinct = np.unique(values)
    slack = ROUNDING * float(np.median(np.abs(values)))

    def tails_of_share(is_below: Floats) -> tuple[float, float]:
        return automatic.of_rate(rate, units, means_by(unit, is_below)).tails(estimate.quantile)

    def greater(null: float) -> float:
        """The quantile is above the null value if too few rows are at most that."""
        return tails_of_share((values <= null + slack).astype(float))[1]

    def less(null: float) -> float:
        return tails_of_share((values < null - slack).astype(float))[0]

    def bounds(tail: float) -> tuple[float, float]:
        candidates = np.concatenate([[-math.inf], distinct, [math.inf]]).tolist()
        low = bisect_left(candidates, True, key=lambda null: greater(null) > tail)
        high = bisect_left(candidates, True, key=lambda null: less(null) <= tail) - 1
        return candidates[low], candidates[high]

    return Interval(
        "Francisco–Fuller", bounds, lambda null: (greater(null), less(null)), may_be_one_value=True
    )
