"""The error of any smooth statistic, found by leaving out one unit at a time (Tukey 1958)."""

import math

import numpy as np

from prereg.analyses.estimate import Unknown
from prereg.analyses.inference import draws
from prereg.analyses.inference.design import Codes, Design, Factor, Floats
from prereg.analyses.inference.student import Component, Uncertainty, pooled, sum_of_cubes
from prereg.analyses.inference.weighted import Weighted

# Leaving out each of n units costs n², so a larger pool leaves out blocks of units in turn (Kott 2001).
_MOST_UNITS = 1000
_BLOCKS = 200


def uncertainty(design: Design, statistic: Weighted) -> Uncertainty:
    """Return the statistic's uncertainty, as the sum of each pool's variance.

    Where runs cross items their interaction counts twice, which errs on the wide side.
    """
    components = []
    third_moment = 0.0
    for pool in influences(design, statistic):
        contributions = pool * math.sqrt(1 - 1 / len(pool))
        components.append(Component(float(np.square(contributions).sum()), len(pool) - 1))
        third_moment += sum_of_cubes(contributions)
    return pooled(components, third_moment)


def influences(design: Design, statistic: Weighted) -> list[Floats]:
    """Return, for each pool of units, how much more than average each one's absence lowers the statistic.

    Raises Unknown if the statistic is not defined without some unit.
    """
    pools = []
    for factor in design.random_factors:
        for pool in factor.pools:
            values = _without_each(factor, pool, statistic)
            if not np.isfinite(values).all():
                raise Unknown("the statistic rests on a single unit, so it has no interval")
            pools.append(values.mean() - values)
    return pools


def _without_each(factor: Factor, pool: Codes, statistic: Weighted) -> Floats:
    """Return the statistic without each of the pool's units in turn, or each block of them."""
    blocks = len(pool) if len(pool) <= _MOST_UNITS else _BLOCKS
    order = draws.fixed_shuffle(len(pool))  # Neighbours may be alike, and must not share a block.
    block_of_unit = np.full(factor.size, -1, dtype=np.int16)
    block_of_unit[pool[order]] = np.arange(len(pool)) % blocks
    block_of_observation = block_of_unit[factor.codes]

    left_out = np.arange(blocks)[:, None]
    values = []
    for rows in draws.chunks(blocks, len(block_of_observation)):
        weights = (block_of_observation != left_out[rows]).astype(float)
        values.append(statistic(weights))
    return np.concatenate(values)
