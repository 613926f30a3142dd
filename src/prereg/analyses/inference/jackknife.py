"""Errors of statistics that are not means, from leaving out one unit at a time (Tukey 1958)."""

import math
from collections.abc import Iterator

import numpy as np

from prereg.analyses.estimate import Unknown
from prereg.analyses.inference import draws
from prereg.analyses.inference.design import Design, Floats
from prereg.analyses.inference.student import Component, Spread, cubes, pooled
from prereg.analyses.inference.weighted import Weighted

_MOST_UNITS = 1000
_GROUPS = 200


def influences(design: Design, statistic: Weighted) -> Iterator[Floats]:
    """For each pool of units, how far each one's absence lowers the statistic, centred.

    Leaving out each of n units costs n², so large pools leave out 200 groups in turn (Kott 2001).
    """
    for factor in design.random:
        for pool in factor.pools:
            size = len(pool) if len(pool) <= _MOST_UNITS else _GROUPS
            group = np.full(factor.size, -1, dtype=np.int16)
            # Neighbours may be alike, so groups are shuffled; always the same way, so no seed is needed.
            order = np.argsort(draws.bits((0,)).random_raw(len(pool)), kind="stable")
            group[pool[order]] = np.arange(len(pool)) % size
            own, absent = group[factor.codes], np.arange(size)[:, None]
            weights = ((own != absent[rows]).astype(float) for rows in draws.chunks(size, len(own)))
            found = np.concatenate(list(map(statistic, weights)))
            if not np.isfinite(found).all():
                raise Unknown("the statistic rests on a single unit, so it has no interval")
            yield found.mean() - found


def spread(design: Design, statistic: Weighted) -> Spread:
    """The sum of each pool's variance. Where runs cross items their interaction counts twice, which
    errs on the wide side."""
    pools = [found * math.sqrt(1 - 1 / len(found)) for found in influences(design, statistic)]
    parts = [Component(float(np.square(units).sum()), len(units) - 1) for units in pools]
    return pooled(parts, sum(map(cubes, pools)))
