"""One group's estimate, interval and p-value from arrays."""

from collections.abc import Callable, Sequence
from typing import Any

from prereg.analyses import student
from prereg.analyses.design import Design, Floats
from prereg.analyses.intervals import NO_SPREAD, ROUNDING
from prereg.analyses.points import contrast
from prereg.analyses.spec import MEANS, Estimate, Unknown, Value


def infer(
    estimate: Estimate, design: Design, values: Sequence[Floats], function: Callable[..., Any] | None = None
) -> Value:
    if estimate.statistic not in MEANS or estimate.contrast != "difference":
        raise Unknown("only differences of means have intervals so far")
    value = float(contrast(estimate, list(design.means(values[0]))))
    found: dict[str, Any] = {
        "value": value,
        "n": design.inner.size,
        "design": design.describe(estimate.cluster or ()),
    }
    if min(factor.per_arm.min() for factor in design.random) < 2:
        return Value(group={}, note="an interval needs two units in each arm", **found)
    spread = student.spread_of_means(design, values[0], estimate.signs())
    if not spread.error > ROUNDING * abs(values[0]).max():
        return Value(group={}, note=NO_SPREAD, **found)
    interval = student.t_interval(value, spread, allow_for_skew=estimate.interval == "auto")
    low, high = interval.bounds((1 - estimate.level) / 2)
    p = min(1.0, 2 * min(interval.tails(estimate.null())))
    return Value(group={}, low=low, high=high, p=p, method=interval.method, **found)
