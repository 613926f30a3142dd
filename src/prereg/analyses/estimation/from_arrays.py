"""One group's value, interval and p-value, from arrays. This needs no table, so simulations call it too."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import UNDEFINED, Estimate, Function, Unknown, Value
from prereg.analyses.inference.design import Design, Floats, Sample
from prereg.analyses.statistics import statistic_of


def infer(
    estimate: Estimate, design: Design, columns: Sequence[Floats], function: Function | None = None
) -> Value:
    """Return the estimate on one group. A number that the data cannot give is None, with a note.

    `columns` has one flat, finite array for each measured column, laid out as `design` says. Rows are
    already averaged within their units if the statistic asks for that, and a rate's lie from 0 to 1.
    """
    with np.errstate(all="ignore"):
        try:
            result = statistic_of(estimate).infer(Sample(design, columns, function), _standard_inference)
        except Unknown as reason:
            result = Value(group={}, n=design.inner.size, note=str(reason))
    if estimate.cluster is None:
        return result
    return replace(result, design=design.describe(estimate.cluster))


def _standard_inference(estimate: Estimate, sample: Sample) -> Value:
    statistic = statistic_of(estimate)
    value = statistic.value(sample)
    if not math.isfinite(value):
        return Value(group={}, n=sample.design.inner.size, note=UNDEFINED)
    value += 0.0  # This turns −0.0 into 0.0.
    result = Value(group={}, value=value, n=sample.design.inner.size)
    if estimate.cluster is None or estimate.interval == "none":
        return result

    # Intervals need scipy, whose import would add a quarter to a short run that has none.
    from prereg.analyses.estimation.uncertainty import with_interval_and_test

    return with_interval_and_test(result, value, statistic, sample)
