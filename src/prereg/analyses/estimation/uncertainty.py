"""Adding an interval and a p-value to a value, or a note that says why there is none."""

import math

from msgspec.structs import replace

from prereg.analyses.estimate import Unknown, Value
from prereg.analyses.estimation.constancy import has_constant_column, has_no_width
from prereg.analyses.inference.design import Sample
from prereg.analyses.inference.intervals import Interval, NoSpread, Tails
from prereg.analyses.inference.significance import named_test, p_value
from prereg.analyses.statistics.base import Statistic


def with_interval_and_test(result: Value, value: float, statistic: Statistic, sample: Sample) -> Value:
    """Return `result`, which holds `value`, with whatever bounds and p-value the sample gives.

    A test that the plan names stands or falls by itself, and may give a p-value where there is no interval.
    """
    estimate = statistic.estimate
    for factor, name in zip(sample.design.random_factors, estimate.cluster or ["row"], strict=False):
        if factor.per_arm.min() < 2:
            return replace(result, note=f"an interval needs at least two {name} units in each arm")

    lacks_spread = False
    try:
        if statistic.needs_spread and has_constant_column(sample):
            raise NoSpread
        interval = statistic.interval(sample, value)
        result = _with_bounds(result, interval, statistic, sample)
        if estimate.test is None:
            return replace(result, p=_p_value(statistic, interval.tails))
    except Unknown as reason:
        result = replace(result, note=str(reason))
        lacks_spread = isinstance(reason, NoSpread)

    # A t test would take the rounding error for spread, just as the interval would have.
    if estimate.test is None or (estimate.test == "t" and lacks_spread):
        return result
    try:
        p = _p_value(statistic, named_test(estimate, sample.design, sample.columns[0]))
    except Unknown as reason:
        return replace(result, note=result.note or str(reason))
    return result.with_test(p, estimate.test)


def _with_bounds(result: Value, interval: Interval, statistic: Statistic, sample: Sample) -> Value:
    """Return `result` with the interval's bounds. Raises Unknown if only rounding error parts them."""
    low, high = map(_finite_or_none, interval.bounds((1 - statistic.estimate.level) / 2))
    method = interval.method
    if statistic.estimate.others_in_family:
        method += f", widened for a family of {statistic.estimate.others_in_family + 1:,}"
    result = replace(result, low=low, high=high, method=method)
    if low is None or high is None:
        return replace(result, note="too few units to bound the estimate at this level")
    if not interval.may_be_one_value and has_no_width(statistic, sample, low, high):
        raise NoSpread
    return result


def _finite_or_none(bound: float) -> float | None:
    return float(bound) + 0.0 if math.isfinite(bound) else None  # Adding 0.0 turns −0.0 into 0.0.


def _p_value(statistic: Statistic, tails: Tails) -> float:
    return p_value(statistic.estimate, tails, statistic.null(), statistic.no_effect())
