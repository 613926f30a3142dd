"""Intervals for statistics other than means, without resampling."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc, expit, logit

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.estimation.observations import CATEGORICAL
from prereg.analyses.inference import jackknife
from prereg.analyses.inference.design import Design, Floats
from prereg.analyses.inference.intervals import NO_SPREAD, Interval, inverted
from prereg.analyses.inference.student import Spread, t_interval
from prereg.analyses.inference.weighted import Weighted


class _Scale(NamedTuple):
    """A scale on which a bounded statistic is nearer to normal."""

    name: str
    least: float
    most: float
    forward: Callable[[float], Any]
    back: Callable[[float], Any]
    slope: Callable[[float], float]


_FISHER = _Scale("Fisher's z", -1.0, 1.0, np.arctanh, np.tanh, lambda x: 1 / (1 - x * x))
_LOG = _Scale("the log", 0.0, math.inf, np.log, np.exp, lambda x: 1 / x)
_LOGIT = _Scale("the logit", 0.0, 1.0, logit, expit, lambda x: 1 / (x * (1 - x)))
_SCALES = {"pearson": _FISHER, "spearman": _FISHER, "kappa": _FISHER, "auc": _LOGIT, "sd": _LOG}


def student(design: Design, value: float, statistic: Weighted) -> Interval:
    return t_interval(value, _spread(design, value, statistic), "jackknife t")


def automatic(
    estimate: Estimate, design: Design, values: Sequence[Floats], value: float, statistic: Weighted
) -> Interval:
    """Version 1 of `auto` for smooth statistics: a jackknife t interval, on a scale that has no edge."""
    name = estimate.statistic
    if design.arms == 1 and name == "spearman" and len(design.levels) == 1:
        return _spearman(design, value, statistic)
    if design.arms == 1 and name in ("kappa", "auc") and value >= 1 - ROUNDING:
        return _perfect(name, design, values)
    spread = _spread(design, value, statistic)
    scale = _SCALES.get(name) if design.arms == 1 or estimate.contrast == "ratio" else None
    # A unit's influence on a spread or a correlation is skewed even if the units are normal, so it is
    # the values that must show a long tail.
    is_skewed = name in CATEGORICAL or _is_not_normal(design, values)
    if scale is None:
        return t_interval(value, spread, "jackknife t", allow_for_skew=is_skewed)
    if not scale.least < value < scale.most:
        raise Unknown(NO_SPREAD)
    spread = spread._replace(error=spread.error * scale.slope(value))
    centre = scale.forward(value)
    if scale is _LOG and design.arms == 1:
        # A sample that lacks its tails understates both the deviation and the jackknife's error of it.
        spread = spread._replace(error=max(spread.error, 1 / math.sqrt(2 * (len(design.arm) - 1))))
        # On normal data this is Bonett's (2006) shift of 1 / n, which evens out the two tails.
        centre += spread.error * min(2 * spread.error, 0.5)
    method = f"jackknife t on {scale.name}"
    return _back(t_interval(centre, spread, method, is_skewed and scale is _LOG), scale)


def _is_not_normal(design: Design, values: Sequence[Floats]) -> bool:
    """Jarque and Bera's (1980) test, over every arm and column. Short tails do not count.

    At a nominal 15% it fires on 4–8% of small normal samples, and misses fewer long tails than at 5%.
    """
    total = 0.0
    for sample in (column[rows] for column in values for rows in design.arm_rows):
        if deviation := sample.std():
            z = (sample - sample.mean()) / deviation
            squares = z * z
            total += len(z) / 6 * ((squares * z).mean() ** 2 + max((squares**2).mean() - 3, 0.0) ** 2 / 4)
    return bool(chdtrc(2 * len(values) * design.arms, total) < 0.15)


def order_statistics(values: Floats, q: float) -> Interval:
    """The exact interval for a quantile (Thompson 1936), which assumes nothing but independence.
    With too few units, a bound is infinite."""
    ordered, size = np.sort(values), len(values)
    if ordered[-1] - ordered[0] <= ROUNDING * np.abs(ordered).max():
        raise Unknown(NO_SPREAD)
    padded = np.concatenate([[-math.inf], ordered, [math.inf]])

    def rank(tail: float, share: float) -> int:
        return bisect_right(range(size), tail, key=lambda below: float(bdtr(below, size, share)))

    def tails(null: float) -> tuple[float, float]:
        slack = ROUNDING * abs(null)
        at_most, below = int((ordered <= null + slack).sum()), int((ordered < null - slack).sum())
        return float(bdtr(at_most, size, q)), float(bdtrc(below - 1, size, q))

    return Interval(
        "order statistics",
        lambda tail: (float(padded[rank(tail, q)]), float(padded[size + 1 - rank(tail, 1 - q)])),
        tails,
    )


def _spread(design: Design, value: float, statistic: Weighted) -> Spread:
    spread = jackknife.spread(design, statistic)
    if not spread.error > ROUNDING * abs(value):
        raise Unknown(NO_SPREAD)
    return spread


def _back(found: Interval, scale: _Scale) -> Interval:
    def bounds(tail: float) -> tuple[float, float]:
        low, high = found.bounds(tail)
        return float(scale.back(low)), float(scale.back(high))

    def tails(null: float) -> tuple[float, float]:
        if scale.least < null < scale.most:
            return found.tails(float(scale.forward(null)))
        return (0.0, 1.0) if null <= scale.least else (1.0, 0.0)

    return Interval(found.method, bounds, tails)


def _spearman(design: Design, value: float, statistic: Weighted) -> Interval:
    """Bonett and Wright's (2000) interval, with the jackknife's error where that is larger.

    Perfect agreement has an infinite z, so it takes the far bound of ranks that are one swap from perfect.
    """
    size = design.outer.size
    if size < 4:
        raise Unknown("an interval for a rank correlation needs four units")
    perfect = abs(value) >= 1 - ROUNDING
    near = math.copysign(1 - 12 / (size**3 - size), value) if perfect else value
    near = float(np.clip(near, ROUNDING - 1, 1 - ROUNDING))
    error = math.sqrt((1 + near**2 / 2) / (size - 3))
    error = max(error, jackknife.spread(design, statistic).error * _FISHER.slope(near))
    found = _back(t_interval(math.atanh(near), Spread(error, math.inf), "Fisher's z"), _FISHER)
    if not perfect:
        return found

    def bounds(tail: float) -> tuple[float, float]:
        low, high = found.bounds(tail)
        return (low, 1.0) if value > 0 else (-1.0, high)

    return inverted(found.method, bounds)


def _perfect(name: str, design: Design, values: Sequence[Floats]) -> Interval:
    """Nothing varies, yet n independent successes in n still bound their chance (Clopper and Pearson 1934).

    A success is a unit on which raters agree or, for an AUC, a positive and a negative in the right order.
    """
    if name == "auc":
        classes = [values[1] == label for label in (0, 1)]
        trials = min(len(np.unique(level.codes[rows])) for level in design.random for rows in classes)
        room = 1.0
    else:
        trials = min(level.size for level in design.random)
        room = 1 - float(np.square(np.unique(values[0], return_counts=True)[1] / len(values[0])).sum())
    least = 0.0 if name == "auc" else -1.0
    return Interval(
        "exact bound",
        lambda tail: (max(1 - (1 - tail ** (1 / trials)) / room, least), 1.0),
        lambda null: (min(max(1 - (1 - null) * room, 0.0), 1.0) ** trials, float(null <= 1)),
    )
