"""The pairs that two arms' units form, for statistics of the differences within pairs."""

from typing import NamedTuple

import numpy as np

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.estimate import Estimate, Unknown
from prereg.analyses.inference.design import Design, Floats, Sample, joint_codes, shared_by, sums_by
from prereg.analyses.missing import check_missing


class Pairs(NamedTuple):
    """The units that both arms have, as the observations of one arm."""

    design: Design
    gains: Floats
    """The first arm's value less the second's. A gain that is only rounding error is 0."""
    unpaired: int
    """How many units only one arm has."""


def pairs_of(estimate: Estimate, sample: Sample) -> Pairs:
    """Return the pairs, given one value for each unit in each arm. Raises Unknown if too many are missing."""
    design = sample.design
    [values] = sample.columns
    pair = joint_codes(design.outer.codes, design.inner.codes)
    is_complete = np.bincount(pair) == 2
    if not is_complete.any():
        raise Unknown("the arms share no units, so there are no pairs")
    unpaired = len(is_complete) - int(is_complete.sum())
    check_missing(estimate, unpaired, len(is_complete), "pairs")

    gains = sums_by(pair, values * (1 - 2 * design.arm))[is_complete]
    magnitudes = sums_by(pair, np.abs(values))[is_complete] / 2
    units = [shared_by(pair, level.codes)[is_complete] for level in design.levels]
    pairs = Design(np.zeros(len(gains), dtype=np.int8), units)
    return Pairs(pairs, without_rounding(gains, magnitudes), unpaired)
