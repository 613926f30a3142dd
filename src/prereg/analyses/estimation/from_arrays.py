"""One group's estimate, interval and p-value, from arrays. It needs no table, so simulations call it too."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from prereg.analyses import contrasts as points
from prereg.analyses.estimate import MEANS, Estimate, Function, Unknown, Value
from prereg.analyses.estimation import constancy
from prereg.analyses.estimation.row_counts import check_missing
from prereg.analyses.inference import means, weighted
from prereg.analyses.inference.design import Design, Floats, joint_codes, shared_by, sums_by
from prereg.analyses.inference.exact_rates import sign_tails
from prereg.analyses.inference.intervals import NO_SPREAD, Interval
from prereg.analyses.inference.significance import named_test, p_value
from prereg.analyses.options import ROUGH, by_order_statistics


def infer(
    estimate: Estimate, design: Design, values: Sequence[Floats], function: Function | None = None
) -> Value:
    """`values` has one flat, finite array for each measured column, laid out as `design` says.

    Rows are already averaged within their units, and a rate's lie from 0 to 1. A number
    that the data cannot give is None, with a note.
    """
    described = "" if estimate.cluster is None else design.describe(estimate.cluster)
    found = Value(group={}, n=design.inner.size, design=described)
    with np.errstate(all="ignore"):
        try:
            if estimate.statistic == "improved":
                return _improved(found, estimate, design, values[0])
            value = _point(estimate, design, values, function)
        except Unknown as why:
            return replace(found, note=str(why))
        found = replace(found, value=value)
        if estimate.cluster is None or estimate.interval == "none":
            return found
        return _with_interval(found, value, estimate, design, values, function)


def _point(estimate: Estimate, design: Design, values: Sequence[Floats], function: Function | None) -> float:
    if estimate.statistic in MEANS:
        sizes = np.array([np.abs(values[0][rows]).max() for rows in design.arm_rows])
        value = points.contrast(estimate, list(points.without_rounding(design.means(values[0]), sizes)))
    else:
        value = weighted.statistic(estimate, design, values, function)(np.ones((1, len(design.arm))))[0]
    if not math.isfinite(value):
        raise Unknown(points.UNDEFINED)
    return float(value) + 0.0


def _with_interval(
    found: Value,
    value: float,
    estimate: Estimate,
    design: Design,
    values: Sequence[Floats],
    function: Function | None,
) -> Value:
    """A named test stands or falls by itself: it may give a p-value where there is no interval."""
    for factor, name in zip(design.random, estimate.cluster or ["row"], strict=False):
        if factor.per_arm.min() < 2:
            return replace(found, note=f"an interval needs at least two {name} units in each arm")
    try:
        if constancy.is_constant(estimate, design, values):
            raise Unknown(NO_SPREAD)
        interval = _interval(estimate, design, values, value, function)
        found = _bounded(found, interval, estimate, design, values[0])
        if estimate.test is None:
            return replace(found, p=p_value(estimate, interval.tails))
    except Unknown as why:
        found = replace(found, note=str(why))
    if estimate.test is None or (estimate.test == "t" and found.note == NO_SPREAD):
        return found
    try:
        p = p_value(estimate, named_test(estimate, design, values[0]))
    except Unknown as why:
        return replace(found, note=found.note or str(why))
    return replace(found, p=p, method=f"{found.method}; {estimate.test} test".removeprefix("; "))


def _interval(
    estimate: Estimate, design: Design, values: Sequence[Floats], value: float, function: Function | None
) -> Interval:
    of_means, method = estimate.statistic in MEANS, estimate.interval
    if of_means and method in ("auto", "t"):
        return (means.automatic if method == "auto" else means.student)(estimate, design, values[0])

    from prereg.analyses.inference import bootstrap
    from prereg.analyses.inference import jackknife_intervals as others

    def statistic() -> weighted.Weighted:
        return weighted.statistic(estimate, design, values, function)

    if of_means:
        return bootstrap.of_means(estimate, design, values[0], value, statistic)
    if method == "t":
        return others.student(design, value, statistic())
    if method == "auto" and by_order_statistics(estimate):
        return others.order_statistics(values[0], estimate.quantile)
    if method == "auto" and estimate.statistic not in ROUGH:
        return others.automatic(estimate, design, values, value, statistic())
    return bootstrap.of_any(estimate, design, value, statistic())


def _bounded(found: Value, interval: Interval, estimate: Estimate, design: Design, values: Floats) -> Value:
    bounds = interval.bounds((1 - estimate.level) / 2)
    low, high = (float(bound) + 0.0 if math.isfinite(bound) else None for bound in bounds)
    found = replace(found, low=low, high=high, method=interval.method)
    if low is None or high is None:
        return replace(found, note="too few units to bound the estimate at this level")
    # Tied ratings can truly pin a quantile down. Any other interval without width has merely failed.
    is_exact = interval.method == "order statistics"
    if not is_exact and constancy.has_no_width(estimate, design, values, low, high):
        raise Unknown(NO_SPREAD)
    return found


def _improved(found: Value, estimate: Estimate, design: Design, values: Floats) -> Value:
    """The share that improved is a rate, over pairs. A tie did not improve; a lone unit is missing.

    Ties lower that share whichever arm is better, so without a margin the test is of gains against losses.
    """
    pair = joint_codes(design.outer.codes, design.inner.codes)
    whole = np.bincount(pair) == 2
    unmatched = len(whole) - int(whole.sum())
    if not whole.any():
        raise Unknown("the arms share no units, so there are no pairs")
    check_missing(estimate, unmatched, len(whole), "pairs")
    gain, size = sums_by(pair, values * (1 - 2 * design.arm))[whole], sums_by(pair, np.abs(values))[whole] / 2
    signs = np.sign(points.without_rounding(gain, size))
    units = [shared_by(pair, level.codes)[whole] for level in design.levels]
    pairs = Design(np.zeros_like(units[0], dtype=np.int8), units)
    rate = replace(estimate, statistic="rate", compare={}, margin=estimate.null())
    found = replace(infer(rate, pairs, [(signs > 0) * 1.0]), design=found.design, missing=unmatched)
    if estimate.margin is not None or estimate.interval == "none" or pairs.outer.size < 2:
        return found
    if len(units) == 1:
        p = p_value(rate, lambda _: sign_tails(int((signs > 0).sum()), int((signs < 0).sum())))
        return replace(found, p=p, method=f"{found.method}; sign test".removeprefix("; "))
    # The pairs of one run are not independent, so the design's own test is used, with a tie as half.
    halves = infer(rate, pairs, [(signs + 1) / 2])
    return replace(found, p=halves.p, note=found.note or halves.note)
