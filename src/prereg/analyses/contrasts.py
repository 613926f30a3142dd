"""Estimates that name no units, and so have no interval. They stay in SQL: no numpy, no rows in memory."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.estimation.row_counts import Tally
from prereg.analyses.estimation.selection import aliases, midrank

Number = TypeVar("Number", bound=Any)

# A sum of doubles depends on the order of its terms, which ORDER BY fixes.
_MEAN = "favg(x0 ORDER BY x0)"
_VARIANCE = "var_samp(x0 ORDER BY x0)"
UNDEFINED = "the statistic is not defined on these rows: too few, too large, or all the same"


def aggregates(estimate: Estimate) -> list[str]:
    """What `point` needs to know about each arm."""
    quantile = [f"quantile_cont(x0, {estimate.quantile!r}::DOUBLE)"]
    true = "count_if(typeof(x0) != 'BOOLEAN' OR TRY_CAST(x0 AS BOOLEAN))" if estimate.columns else "count(*)"
    return {
        "mean": [_MEAN, "max(abs(x0))"],
        "rate": [_MEAN],
        "count": [true],
        "median": quantile,
        "quantile": quantile,
        "sd": [_VARIANCE],
        "cohens_d": [_MEAN, _VARIANCE],
        "pearson": ["corr(x0, x1 ORDER BY x0, x1)"],
        "spearman": ["corr(r0, r1 ORDER BY x0, x1)"],
        "auc": ["sum(r0 * x1)", "sum(x1)"],
        "kappa": ["count_if(x0 = x1)", "histogram(x0)", "histogram(x1)"],
    }[estimate.statistic]


def windows(estimate: Estimate) -> list[str]:
    """Midranks r0… of the measured columns within each arm of each group."""
    arm = ["usable", *aliases("g", estimate.by), *aliases("c", estimate.compare)]
    ranked = {"spearman": 2, "auc": 1}.get(estimate.statistic, 0)
    return [f"{midrank(f'x{index}', arm)} AS r{index}" for index in range(ranked)]


def point(estimate: Estimate, arms: Sequence[Tally]) -> float:
    if any(x is None or (isinstance(x, float) and not math.isfinite(x)) for arm in arms for x in arm.summary):
        raise Unknown(UNDEFINED)
    try:
        if estimate.statistic == "cohens_d":
            return float(cohens_d(*((arm.usable, *arm.summary) for arm in arms)))
        return float(contrast(estimate, [_of_arm(estimate.statistic, arm) for arm in arms]))
    except ArithmeticError:
        raise Unknown(UNDEFINED) from None


def contrast(estimate: Estimate, arms: Sequence[Number]) -> Any:
    if estimate.contrast == "ratio":
        return arms[0] / arms[1]
    difference = sum(sign * arm for sign, arm in zip(estimate.signs(), arms, strict=True))
    return without_rounding(difference, sum(abs(arm) / len(arms) for arm in arms))


def without_rounding(value: Any, size: Any) -> Any:
    """0 for what is only rounding error in numbers of this size, lest `x > 0` pass on it."""
    return value * (abs(value) > ROUNDING * size)


def cohens_d(*arms: Sequence[Any]) -> Any:
    """Cohen's (1988) d from two arms' size, mean and variance: the difference over the pooled deviation."""
    (n_a, mean_a, variance_a), (n_b, mean_b, variance_b) = arms
    pooled = ((n_a - 1) * variance_a + (n_b - 1) * variance_b) / (n_a + n_b - 2)
    return without_rounding(mean_a - mean_b, abs(mean_a)) / pooled**0.5


def _of_arm(statistic: str, arm: Tally) -> float:
    n, first = arm.usable, arm.summary[0]
    if statistic == "mean":
        return float(without_rounding(*arm.summary))
    if statistic == "auc":
        positives = arm.summary[1]
        return float((first / positives - (positives + 1) / 2) / (n - positives))
    if statistic == "kappa":
        _, one, other = arm.summary
        chance = sum(count * other.get(category, 0) for category, count in one.items())
        return float((first * n - chance) / (n * n - chance))
    return math.sqrt(first) if statistic == "sd" else float(first)
