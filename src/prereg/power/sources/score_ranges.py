"""Simulated scores that must keep to a range, as a rate's must. Their interval relies on it.

Normal noise would take such a score out of its range. So it is drawn as a *share* of the range, by a probit
model: share = Φ((h + noise) / √(1 − v)), where h is the probit of the mean share and v is the noise's
variance. The mean is then exact whatever v is. At v = 1, every share is 0 or 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from prereg.analyses.inference.design import Codes, Floats
from prereg.analyses.inference.distributions import ndtri
from prereg.analyses.statistics import statistic_of
from prereg.power.sources.leaves import Leaves, measured_columns
from prereg.registry.format.phase import Phase

_TINY = 1e-12
_ANGLES = np.linspace(0, math.pi / 2, 1025)


class ScoreRange(NamedTuple):
    """The least and the most that a column's values can be."""

    least: float
    most: float

    @property
    def span(self) -> float:
        return self.most - self.least

    def share_of(self, scores: Any) -> Any:
        """Return how far up the range each score is, from 0 to 1."""
        return (scores - self.least) / self.span

    def score_at(self, shares: Floats) -> Floats:
        return self.least + self.span * shares


YES_OR_NO = ScoreRange(0.0, 1.0)


def stated_ranges(leaves: Leaves) -> dict[str, ScoreRange]:
    """Return the range of each column that some estimate reads as a rate, or as a mean with `range`."""
    ranges = {}
    for leaf in leaves.values():
        statistic = statistic_of(leaf)
        if statistic.is_mean and math.isfinite(statistic.most):
            ranges[leaf.columns[0]] = ScoreRange(statistic.least, statistic.most)
    return ranges


def column_ranges(phase: Phase, leaves: Leaves) -> dict[str, ScoreRange]:
    """Return the stated ranges, and that of each other measured column that is boolean."""
    booleans = [column for column in measured_columns(leaves) if phase.types()[column] == "boolean"]
    return dict.fromkeys(booleans, YES_OR_NO) | stated_ranges(leaves)


def shifted_shares(
    rng: np.random.Generator,
    shares: Floats,
    means: Floats,
    shifts: Floats,
    condition: Codes,
    answers: Codes | None,
) -> Floats:
    """Return shares whose conditions' `means` have moved by `shifts`.

    A share rises by turning a part of its noes into yeses, and falls by the reverse. If it averages so many
    `answers`, whole ones are turned at random.
    """
    room_to_move = np.where(shifts > 0, 1 - means, means)
    part_to_turn = np.minimum(np.abs(shifts) / np.maximum(room_to_move, _TINY), 1.0)[condition]
    direction = np.sign(shifts[condition])
    turnable = np.nan_to_num(np.where(direction > 0, 1 - shares, shares))
    if answers is None:
        return np.asarray(shares + direction * turnable * part_to_turn)
    turned = rng.binomial(np.rint(turnable * answers).astype(int), part_to_turn)
    return np.asarray(shares + direction * turned / answers)


def shares_from_noise(means: Floats, noise: Floats, variances: Floats) -> Floats:
    """Return shares with these means, given normal noise on the probit scale that has these variances."""
    from scipy import special

    # Fitted variances can add up to a little over 1. The centre then moves out, to keep the mean.
    centres = special.ndtri(np.clip(means, _TINY, 1 - _TINY)) * np.sqrt(np.maximum(variances, 1.0))
    return np.asarray(special.ndtr((centres + noise) / np.sqrt(np.maximum(1 - variances, _TINY))))


def probit_slope(mean: float) -> float:
    """Return how far the probit moves for each small step of a share with this mean."""
    return math.sqrt(2 * math.pi) * math.exp(_probit(mean) ** 2 / 2)


def on_probit_scale(covariances: Sequence[float], first_mean: float, second_mean: float) -> list[float]:
    """Return the covariances of noise that give two shares these ones. The last is that of the residual.

    The shares of one run have only the run's term in common, and likewise for an item. A residual never
    comes without those, so it gets what they leave of the total.
    """
    shared = [_tetrachoric(covariance, first_mean, second_mean) for covariance in covariances[:-1]]
    return [*shared, _tetrachoric(sum(covariances), first_mean, second_mean) - sum(shared)]


def _probit(mean: float) -> float:
    return ndtri(min(max(mean, _TINY), 1 - _TINY))


@lru_cache(maxsize=4096)
def _tetrachoric(covariance: float, first_mean: float, second_mean: float) -> float:
    """Return the r at which Φ₂(h, k; r) − Φ(h) Φ(k) is this covariance, or ±1 if none is large enough.

    That difference is the integral of the bivariate normal density over r, which is smooth in arcsin r.
    """
    if abs(covariance) < _TINY:
        return 0.0
    sign = math.copysign(1.0, covariance)
    h = _probit(first_mean)
    k = _probit(second_mean) * sign
    middles = (_ANGLES[1:] + _ANGLES[:-1]) / 2
    heights = np.exp((2 * h * k * np.sin(middles) - h * h - k * k) / (2 * np.cos(middles) ** 2))
    reached = np.append(0.0, np.cumsum(heights * np.diff(_ANGLES))) / (2 * math.pi)
    return sign * math.sin(np.interp(abs(covariance), reached, _ANGLES))
