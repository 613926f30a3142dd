"""Signs that an estimate's units have a long tail, more of which the sample may have missed.

No interval can allow for a kind of unit that it has not seen, such as a seed that diverges. But one unit
that stands far apart from the rest shows that such units exist. None of this enters a verdict.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import TypedLabels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from prereg.analyses.inference.design import Design, Floats

_LEVEL = 0.01
"""The share of samples of normal units that show a sign by chance."""
_LEAST_SHARE = 0.2
"""Among many units, one may be a clear outlier and still hardly matter to the interval."""


class TailSign(Struct):
    """One unit that stands apart in one group of an estimate."""

    group: TypedLabels
    unit: str
    """The units' column, or `row`."""
    units: int
    share: float
    """The unit's share of the squared deviations of all of them."""
    shift: float
    """How far that unit moves the estimate."""


def find_tail_signs(connection: DuckDBPyConnection, estimate: Estimate, table: str) -> list[TailSign]:
    """Return the signs in a mean, or a difference of means, that has an interval."""
    statistic = statistic_of(estimate)
    if estimate.cluster is None or not statistic.is_mean or estimate.contrast == "ratio":
        return []
    if math.isfinite(statistic.most) and not estimate.has_runs and not estimate.is_version_1:
        return []  # Its interval already allows for a unit at the end of the range.

    from prereg.analyses.estimation.observations import read_observations, without_missing
    from prereg.analyses.estimation.row_counts import RowCounts

    signs = []
    for leaf in estimate.leaves():
        counts = RowCounts(connection, leaf, table)
        contrast = {estimate.by[-1]: leaf.sides()[0][0]} if estimate.versus else {}
        for group, observations in read_observations(connection, leaf, table, counts.groups).items():
            try:
                counts.check(group)
                usable = without_missing(leaf, observations)
            except Unknown:
                continue
            labels = dict(zip(leaf.by, group, strict=True)) | contrast
            signs += _signs_in_group(leaf, labels, usable.design(leaf), usable.columns[0])
    return signs


def _signs_in_group(leaf: Estimate, group: TypedLabels, design: Design, values: Floats) -> list[TailSign]:
    """Look at each set of units that are in the same arms, by Grubbs's (1950) test of the most extreme."""
    import numpy as np

    from prereg.analyses.inference.design import sums_by
    from prereg.analyses.inference.distributions import stdtr
    from prereg.analyses.inference.student import contributions

    moves = contributions(design, values, leaf.signs())
    signs = []
    for factor, name in zip(design.random_factors, leaf.cluster or ["row"], strict=False):
        by_unit = sums_by(factor.codes, moves)
        for stratum in factor.strata:
            units = by_unit[stratum] - by_unit[stratum].mean()
            size = len(units)
            extreme = float(units[np.abs(units).argmax()])
            if size < 3 or abs(extreme) * size <= ROUNDING * np.abs(values).max():
                continue
            share = min(extreme**2 / float(np.square(units).sum()) * size / (size - 1), 1.0)
            t = math.sqrt((size - 2) * share / max(1 - share, ROUNDING))
            if share >= _LEAST_SHARE and 2 * size * stdtr(size - 2, -t) < _LEVEL:
                signs.append(TailSign(group, name, size, share, extreme * size / (size - 1)))
    return signs
