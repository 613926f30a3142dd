"""Pairing rows by their unit's labels or by their order, and asking whether one monotone map relates them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.overlap.limits import (
    LEAST_SHARE,
    LEAST_SURPRISE,
    NOISE,
    is_beyond_chance,
    spread,
    spread_within,
)
from prereg.analyses.overlap.scores import MOST_UNITS, Arm, Columns, Floats, Keys, NewScores, runs

_NOISE_IN_CONTRAST = 0.1
"""What the map leaves over, as a share of the spread of the difference between two arms within a unit."""
_MOST_SURPRISE_OF_A_TIE = -math.log(0.87)
"""A prompt can all but fix a coarse score, so with no contrast to go by it takes a hundred of them."""
_LEAST_STEP = 5 * NOISE
"""A smaller step between two rows, as a share of the scores' spread, may be only noise."""
_GLANCE = 64
_MOST_UNDONE = 0.25


class Naming(NamedTuple):
    """The columns that name a unit in each table. With none, a row's place in its arm names it."""

    new: Columns = ()
    old: Columns = ()
    largest_key: int = 0


class Pairs(NamedTuple):
    """The units that a new arm and an earlier one both have, each with its mean score in both."""

    keys: Keys
    old: Floats
    new: Floats
    old_places: NDArray[np.intp]
    new_places: NDArray[np.intp]
    share: float
    """The share of the new arm's rows that these units have."""
    rows_in_a_unit: float


def namings(new: NewScores, old: Arm) -> Iterator[Naming]:
    """Yield each way in which the units of two tables might be the same."""
    yield Naming()
    for columns, largest_key in new.largest_keys.items():
        for old_columns in old.namings:
            if len(columns) == len(old_columns):
                yield Naming(columns, old_columns, largest_key)


def pair(new: Arm, old: Arm, naming: Naming) -> Pairs | None:
    """Return the pairs of two arms, or None if they are too few or a glance shows them to be unrelated."""
    if naming.new:
        ours = new.units(naming.new, naming.largest_key)
        theirs = old.units(naming.old, naming.largest_key)
        if not len(theirs.keys):
            return None
        nearest = np.minimum(np.searchsorted(theirs.keys, ours.keys), len(theirs.keys) - 1)
        here = np.flatnonzero(theirs.keys[nearest] == ours.keys)
        there = nearest[here]
        if not len(here) or _is_plainly_unrelated(theirs.means[there], ours.means[here]):
            return None
        rows = int(ours.sizes[here].sum())
        pairs = Pairs(
            keys=ours.keys[here],
            old=theirs.means[there],
            new=ours.means[here],
            old_places=theirs.places[there],
            new_places=ours.places[here],
            share=min(rows, int(theirs.sizes[there].sum())) / int(ours.sizes.sum()),
            rows_in_a_unit=rows / len(here),
        )
    else:
        rows = min(len(new.scores), len(old.scores))
        places = np.arange(min(rows, MOST_UNITS))
        old_scores, new_scores = old.scores[: len(places)], new.scores[: len(places)]
        if _is_plainly_unrelated(old_scores, new_scores):
            return None
        keys = places.astype(np.uint64)
        pairs = Pairs(keys, old_scores, new_scores, places, places, rows / len(new.scores), 1.0)
    return pairs if pairs.share >= LEAST_SHARE else None


def _is_plainly_unrelated(old: Floats, new: Floats) -> bool:
    """Return whether the first few new scores, in the order of the old, go both up and down a lot."""
    in_order = new[:_GLANCE][old[:_GLANCE].argsort()]
    steps = in_order[1:] - in_order[:-1]
    travel = np.abs(steps).sum()
    if abs(steps.sum()) >= _MOST_UNDONE * travel:
        return False
    # Where the old scores are the coarser, the map may go from the new to the old.
    in_order = old[:_GLANCE][new[:_GLANCE].argsort()]
    steps = in_order[1:] - in_order[:-1]
    return bool(abs(steps.sum()) < _MOST_UNDONE * np.abs(steps).sum())


def known_share(arms: Sequence[Pairs]) -> float | None:
    """Return the least share of an arm that is known, if one map relates the pairs of all these arms."""
    old = [arm.old for arm in arms]
    new = [arm.new for arm in arms]
    if _has_one_arm_changed(arms):
        return None
    # The earlier table may be the rounded one, so the map may go either way.
    if _is_image(arms, old, new) or (_is_image(arms, new, old) and not all(map(_may_be_gain, arms))):
        return min(arm.share for arm in arms)
    return None


def _may_be_gain(arm: Pairs) -> bool:
    """Return whether the old scores are yes/no, and the new ones a difference between them and a rate.

    Its sign gives away the old answer, such as a baseline's or a gold label, however fresh the rate is.
    """
    if len(np.unique(arm.old)) > 2:
        return False
    is_yes = arm.old > arm.old.min()
    return any(np.allclose(rates, rates.clip(0, 1)) for rates in (is_yes + arm.new, is_yes - arm.new))


def is_unchanged(arms: Sequence[Pairs]) -> bool:
    """Return whether every arm's scores are as they were, but for noise."""
    return all(_size(arm.new - arm.old) <= NOISE * spread(arm.new) for arm in arms)


def _has_one_arm_changed(arms: Sequence[Pairs]) -> bool:
    """Return whether one arm is as it was and another is not.

    Where arms lie far apart, a monotone map can move one and leave the other. That is a new treatment.
    """
    noise = NOISE * spread_within([arm.new for arm in arms])
    changes = [_size(arm.new - arm.old) for arm in arms if arm.new.min() < arm.new.max()]
    return bool(changes) and min(changes) <= noise and max(changes) > 3 * noise


def _is_image(arms: Sequence[Pairs], sources: list[Floats], images: list[Floats]) -> bool:
    """Return whether one monotone map takes each arm's sources to its images, beyond chance."""
    surprises = [_surprise(arm, scores) for arm, scores in zip(arms, images, strict=True)]
    if not is_beyond_chance(images, surprises):
        return False

    # Two models agree on which prompts are hard. They do not agree on how the arms differ within each.
    noise = NOISE * spread_within(images)
    contrast = _contrast(arms, images)
    all_images = np.concatenate(images)
    if contrast is None:
        distinct = len(np.unique(all_images))
        surprise = distinct * math.log(2) + (len(all_images) - distinct) * _MOST_SURPRISE_OF_A_TIE
    else:
        surprise = _log_arrangements(contrast)
        noise = min(noise, _NOISE_IN_CONTRAST * spread(contrast))
    # Noise in rows averages out in a unit's mean, and so do the differences between two fresh samples.
    noise /= math.sqrt(min(arm.rows_in_a_unit for arm in arms))
    noise += 1e-12 * float(np.abs(all_images).mean())
    return surprise >= LEAST_SURPRISE and _is_monotone(np.concatenate(sources), all_images, noise)


def _contrast(arms: Sequence[Pairs], scores: list[Floats]) -> Floats | None:
    """Return each unit's difference between the first two arms, or None if they share few units."""
    if len(arms) < 2:
        return None
    _, first, second = np.intersect1d(arms[0].keys, arms[1].keys, assume_unique=True, return_indices=True)
    if 2 * len(first) < min(len(scores[0]), len(scores[1])):
        return None
    return scores[0][first] - scores[1][second]


def _surprise(arm: Pairs, scores: Floats) -> float:
    """Return the surprise of fresh scores falling into this very order.

    Any two sorted tables are in the same order, as are two learning curves. So the order counts for no more
    than its ups and downs from row to row, in whichever table has more of them. A step that is small
    enough to be noise counts only if the two tables never go different ways.
    """
    least_step = _LEAST_STEP * spread(scores)
    of_turns = 0.0
    for places in (arm.old_places, arm.new_places):
        order = np.argsort(places)
        steps = np.diff(scores[order])
        agreement = np.sign(np.diff(arm.old[order])) * np.sign(np.diff(arm.new[order]))
        always_agree = (agreement >= 0).all() or (agreement <= 0).all()
        is_counted = (np.abs(steps) > least_step) | (always_agree & (agreement != 0))
        of_turns = max(of_turns, _log_arrangements(np.sign(steps[is_counted])))
    return min(_log_arrangements(scores), of_turns)


def _log_arrangements(values: Floats) -> float:
    """Return the log of the number of distinct orders that these values can be put in."""
    _, counts = runs(np.sort(values))
    return math.lgamma(len(values) + 1) - sum(math.lgamma(count + 1) for count in counts[counts > 1])


def _is_monotone(sources: Floats, images: Floats, noise: float) -> bool:
    """Return whether a rising or a falling function gives the images, but for noise of this size."""
    from scipy.optimize import isotonic_regression  # It is slow to load, and unrelated tables never get here.

    order = np.argsort(sources, kind="stable")
    sources, images = sources[order], images[order]
    starts, sizes = runs(sources)
    means = np.add.reduceat(images, starts) / sizes
    fits = [isotonic_regression(means, weights=sizes, increasing=rises).x for rises in (True, False)]
    if min(_size(images - np.repeat(fit, sizes)) for fit in fits) > noise:
        return False

    # A few scores that are merely correlated can be in the same order. So most must also lie on the line
    # between their neighbours, but for rounding.
    points = sources[starts]
    along = (points[1:-1] - points[:-2]) / (points[2:] - points[:-2])
    misses = np.abs(means[1:-1] - means[:-2] - along * (means[2:] - means[:-2]))
    misses = misses[sizes[1:-1] == 1]  # Rows with one source have already had to agree with each other.
    steps = np.diff(np.unique(images))
    rounding = float(steps.min()) if len(steps) else 0.0
    return int((misses > max(2 * noise, rounding)).sum()) <= len(images) / 4


def _size(errors: Floats) -> float:
    return math.sqrt(float(np.mean(errors**2)))
