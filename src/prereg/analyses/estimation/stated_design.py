"""Holding the design that a plan states against the rows that its table has."""

from __future__ import annotations

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.estimate import Estimate, Unknown
from prereg.analyses.estimation.observations import Observations
from prereg.analyses.inference.design import Codes, Design, joint_codes, shared_by
from prereg.analyses.missing import for_arm

_FEWEST_DISTINCT = 12
"""With so many distinct rows, the chance that each occurs an even number of times is 1 in 4,096."""


class LackingUnits(Unknown):
    """One arm lacks more of the units that it should share with another than the plan allows."""

    def __init__(self, note: str, count: int) -> None:
        super().__init__(note)
        self.count = count


def with_fixed_arm_in_every_run(estimate: Estimate, observations: Observations) -> Observations:
    """Return the observations with a fixed arm's one run copied into each of the other arm's runs.

    The arms are then paired by run, and only one of them varies from run to run.
    """
    if not estimate.fixed_arm:
        return observations
    is_fixed = _is_in_fixed_arm(estimate, observations)
    runs = np.unique(observations.units[0][~is_fixed])
    own = np.flatnonzero(~is_fixed)
    fixed = np.flatnonzero(is_fixed)
    copied = observations.subset(np.concatenate([own, np.tile(fixed, len(runs))]))
    copied.units[0][len(own) :] = np.repeat(runs, len(fixed))
    return copied


def fixed_arm_note(estimate: Estimate, observations: Observations) -> str | None:
    """Return a note if a fixed arm's score is a mean of rows, whose noise the runs alone would not show."""
    if not estimate.fixed_arm or len(observations.units) > 1:
        return None
    if observations.sizes[_is_in_fixed_arm(estimate, observations)].max() == 1:
        return None
    return "the fixed arm has several rows, which vary too. Add their units, as in cluster: [seed, item]"


def _is_in_fixed_arm(estimate: Estimate, observations: Observations) -> NDArray[np.bool_]:
    [(column, [label])] = estimate.fixed_arm.items()
    return np.asarray(observations.arm == estimate.compare[column].index(label))


def count_lacking_units(estimate: Estimate, design: Design) -> int:
    """Return how many units an arm lacks of those that it should share. Raises LackingUnits if too many.

    Arms that share some units were meant to share all. The others were dropped, perhaps for their scores.
    """
    most_lacking = 0
    for arm, other in _compared_arms(estimate):
        for noun, lacking, total in _shortfalls(estimate, design, arm, other):
            most_lacking = max(most_lacking, lacking)
            if lacking / total > estimate.max_missing:
                raise LackingUnits(
                    f"{lacking:,} of {total:,} {noun}{for_arm(estimate, arm)} are missing;"
                    f" max_missing is {estimate.max_missing:g}. Arms that share some labels are paired,"
                    " unless the plan says `unpaired` or `fixed`",
                    lacking,
                )
    return most_lacking


def _compared_arms(estimate: Estimate) -> list[tuple[int, int]]:
    """Return each pair of arms that differ in one compared column, both ways round."""
    pairs = []
    for (arm, labels), (other, other_labels) in permutations(enumerate(estimate.sides()), 2):
        if sum(own != others for own, others in zip(labels, other_labels, strict=True)) == 1:
            pairs.append((arm, other))
    return pairs


def _shortfalls(estimate: Estimate, design: Design, arm: int, other: int) -> list[tuple[str, int, int]]:
    """Return each kind of thing that the arms share, with how many `arm` lacks, and out of how many."""
    cluster = estimate.cluster or []
    shortfalls = []
    for name, factor in zip(cluster, design.levels, strict=False):
        own, others = factor.member[arm], factor.member[other]
        if name not in estimate.unpaired and (own & others).any():
            shortfalls.append((f"{name} units", int((others & ~own).sum()), int((own | others).sum())))

    # Each run may drop other items, so that no item is absent from the whole arm.
    if design.crossed and shortfalls and cluster[-1] not in estimate.unpaired:
        cells = design.outer.per_arm * design.inner.per_arm
        filled = _filled_cells(design)
        expected = int(filled[other] * cells[arm] // cells[other])
        if expected > filled[arm] and (design.inner.member[arm] & design.inner.member[other]).any():
            shortfalls.append((f"pairs of {' and '.join(cluster)}", expected - int(filled[arm]), expected))
    return shortfalls


def _filled_cells(design: Design) -> Codes:
    """Return how many combinations of a run and an item each arm has."""
    cell = joint_codes(design.run, design.inner.codes)
    return np.bincount(shared_by(cell, design.arm))


def duplicates_note(estimate: Estimate, observations: Observations) -> str | None:
    """Return a note if every row of some arm occurs several times over, as when a file is appended twice."""
    for arm in range(len(estimate.signs())):
        is_in_arm = observations.arm == arm
        # The rows are sorted by their values, so equal ones are neighbours.
        is_new = np.zeros(int(is_in_arm.sum()), dtype=bool)
        is_new[0] = True
        for column in observations.columns:
            values = np.nan_to_num(column[is_in_arm], nan=np.inf)
            is_new[1:] |= values[1:] != values[:-1]
        counts = np.diff(np.flatnonzero(is_new), append=len(is_new))
        copies = int(np.gcd.reduce(counts))
        if copies > 1 and len(counts) >= _FEWEST_DISTINCT:
            return (
                f"each row{for_arm(estimate, arm)} occurs {copies:,} times, so the rows are not independent"
            )
    return None
