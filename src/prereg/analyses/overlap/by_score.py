"""Pairing rows by their scores alone, for tables whose labels and order have changed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.overlap.limits import (
    LEAST_SHARE,
    LEAST_SURPRISE,
    NOISE,
    is_beyond_chance,
    spread_within,
)
from prereg.analyses.overlap.scores import MOST_UNITS, Arm, Floats, runs

_TOLERANCES = (0.0, 1e-4 * NOISE, 1e-3 * NOISE, 1e-2 * NOISE, 1e-1 * NOISE, NOISE)
"""The distances within which two scores are the same, as shares of the scores' spread."""
_LEAST_AGREEMENT = 0.5
"""Two models often give some prompts the very same score. A copy has most of the smaller table's."""


class _Sought(NamedTuple):
    """What is known of one new arm at one tolerance, before any earlier table is looked at."""

    scores: Floats
    """Some distinct scores that no other arm has. One that two share says nothing of their contrast."""
    rows: int
    """The rows that these were taken from."""
    chance: float
    """How often a fresh score would equal just one of the arm's."""


class Nearest:
    """Pairs each score of some new arms with an earlier one that is next to equal, in any arm."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        self._arms = arms
        spread = spread_within([_sample(arm.ordered) for arm in arms])
        self._tolerances = [share * spread for share in _TOLERANCES]
        self._sought = [[self._seek(arm, tolerance) for arm in arms] for tolerance in self._tolerances]

    def _seek(self, arm: Arm, tolerance: float) -> _Sought:
        sample = _sample(arm.ordered)
        scores = sample[np.diff(sample, prepend=-np.inf) > tolerance]
        for other in self._arms:
            if other is not arm:
                scores = scores[_count_near(other.ordered, scores, tolerance) == 0]
        if arm.ordered[0] == arm.ordered[-1]:
            scores = sample[:1]
        return _Sought(scores, len(sample), _chance_of_one(arm.ordered, tolerance))

    def known_share(self, old: Arm) -> float | None:
        """Return the least share of an arm that `old` holds, or None if it is too little or may be chance."""
        most_pairs = len(old.scores) / len(self._arms)
        for tolerance, arms in zip(self._tolerances, self._sought, strict=True):
            shares, surprises = [], []
            for arm, sought in zip(self._arms, arms, strict=True):
                counts = _count_near(old.ordered, sought.scores, tolerance)
                share = np.count_nonzero(counts) / max(len(counts), 1)
                if share < max(LEAST_SHARE, _LEAST_AGREEMENT * min(1, most_pairs / len(arm.scores))):
                    break
                shares.append(share)
                surprises.append(_surprise(sought, counts, old.ordered, tolerance))
                if len(shares) == 1 and surprises[0] < LEAST_SURPRISE / len(arms):
                    break
            else:
                if is_beyond_chance([arm.ordered for arm in self._arms], surprises):
                    return float(min(shares))
        return None


def _surprise(sought: _Sought, counts: NDArray[np.intp], old: Floats, tolerance: float) -> float:
    """Return the surprise of so many new scores being near just one old score, by Chernoff's bound."""
    rate = np.count_nonzero(counts == 1) / sought.rows
    chance = max(sought.chance, 1 / len(old))
    if rate > chance:
        chance = max(chance, _chance_of_one(old, tolerance))
    if rate > chance:
        chance = max(chance, _hits_a_step_away(sought.scores, old, tolerance) / sought.rows)
    if rate <= chance:
        return 0.0
    of_misses = (1 - rate) * math.log((1 - rate) / (1 - chance)) if rate < 1 else 0.0
    return sought.rows * (rate * math.log(rate / chance) + of_misses)


def _hits_a_step_away(scores: Floats, old: Floats, tolerance: float) -> int:
    """Return how many scores would be near just one old score if all were moved by a usual gap.

    Where the old scores are dense, or fill a grid as ranks and token counts do, that is as many as before.
    """
    gaps = np.diff(old)
    gaps = np.sort(gaps[gaps > tolerance])
    if not len(gaps):
        return len(scores)
    gap = float(gaps[len(gaps) // 2])
    step = gap * max(1, math.ceil(3 * tolerance / gap))
    hits = int(np.count_nonzero(_count_near(old, scores + step, tolerance or step * 1e-6) == 1))
    return hits - 1  # The two scores whose gap it is would hit in any table.


def _chance_of_one(ordered: Floats, tolerance: float) -> float:
    """Return how often a fresh score is near just one of these, by leaving each out in turn (Good-Turing)."""
    counts = _count_near(ordered, _sample(ordered), tolerance)
    return int(np.count_nonzero(counts == 2)) / len(counts)


def _count_near(ordered: Floats, scores: Floats, tolerance: float) -> NDArray[np.intp]:
    return ordered.searchsorted(scores + tolerance, "right") - ordered.searchsorted(scores - tolerance)


def _sample(ordered: Floats) -> Floats:
    return ordered[:: 1 + len(ordered) // MOST_UNITS]


class Ranks(NamedTuple):
    """The scores of a new arm and of an earlier one with as many rows, paired by their rank."""

    old: Floats
    new: Floats


def pair_by_rank(new: Arm, old: Arm, rises: bool) -> Ranks | None:
    """Return the pairs of two arms, or None if their sizes differ or a glance shows their shapes to."""
    if len(new.scores) != len(old.scores):
        return None
    ranks = Ranks(old.ordered if rises else old.ordered[::-1], new.ordered)
    old_range, new_range = ranks.old[-1] - ranks.old[0], ranks.new[-1] - ranks.new[0]
    third = len(ranks.new) // 3
    miss = (ranks.old[third] - ranks.old[0]) * new_range - (ranks.new[third] - ranks.new[0]) * old_range
    return ranks if abs(miss) <= NOISE * abs(old_range * new_range) else None


def is_rescaled(arms: Sequence[Ranks]) -> bool:
    """Return whether one straight line takes each arm's old scores to its new ones, beyond chance."""
    old = np.concatenate([arm.old for arm in arms])
    new = np.concatenate([arm.new for arm in arms])
    old, new = old - old.mean(), new - new.mean()
    if not (old.any() and new.any()):
        return False
    misses = new - old * (old @ new) / (old @ old)
    # Two large samples have nearly the same quantiles. So noise must be small beside the gaps between scores.
    gaps = np.concatenate([np.diff(arm.new) for arm in arms])
    if not gaps.any() or np.abs(misses).max() > NOISE * np.median(gaps[gaps > 0]):
        return False
    return is_beyond_chance([arm.new for arm in arms], [_surprise_of_counts(arm.new) for arm in arms])


def _surprise_of_counts(ordered: Floats) -> float:
    """Return the surprise of a fresh sample having each score just as many times.

    Two samples agree on a count of c with a probability near 1 / sqrt(4 pi c), and their total is fixed.
    Ranks and balanced designs agree by construction, so a score counts only if it breaks their pattern.
    """
    starts, counts = runs(ordered)
    gaps = np.diff(ordered[starts])
    is_regular = np.zeros(len(counts), dtype=bool)
    is_regular[1:-1] = np.isclose(gaps[1:], gaps[:-1], atol=0) & (counts[1:-1] == counts[:-2])
    return float(np.log(4 * math.pi * counts[~is_regular]).sum() - math.log(4 * math.pi * len(ordered))) / 2
