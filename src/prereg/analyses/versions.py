"""Which version of the methods an estimate gets, when the plan that it is in amends an older one."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from prereg.analyses.estimate import AUTO_VERSION, RANGE_VERSION, Estimate
from prereg.analyses.options import TESTS_OF_UNITS, normalised
from prereg.analyses.statistics import statistic_of


def with_range_version(estimate: Estimate) -> Estimate:
    """Return the estimate under version 3 if that could change its interval, and otherwise as it is."""
    statistic = statistic_of(estimate)
    is_automatic = estimate.interval == "auto" and estimate.cluster is not None
    uses_jackknife = is_automatic and not (statistic.is_mean or statistic.auto_resamples())
    is_contrast = bool(estimate.compare) and not statistic.compares_arms
    if uses_jackknife and is_contrast and math.isfinite(statistic.contrast_range()[0]):
        return replace(estimate, auto_version=RANGE_VERSION)
    return estimate


def as_registered(estimate: Estimate, earlier: Iterable[Estimate]) -> Estimate:
    """Return the estimate under the version of the first earlier one that asks for the same thing.

    An amendment is resolved afresh, and so would move every estimate to the newest version by itself.
    """
    for other in earlier:
        # A column that is declared later may add to the key, which is no change to the estimate.
        if not other.is_version_1 and set(other.row_key) <= set(estimate.row_key):
            same_key = replace(estimate, row_key=other.row_key, auto_version=other.auto_version)
            if _request(same_key) == _request(other):
                return same_key
        if other.is_version_1 and _request(_in_version_1(estimate)) == _request(other):
            return _in_version_1(estimate)
    return estimate


def in_newest_version(estimate: Estimate) -> Estimate:
    """Return the estimate under the newest version, with its parts."""
    parts = [replace(part, auto_version=AUTO_VERSION) for part in estimate.parts]
    weight = "units" if estimate.test in TESTS_OF_UNITS else estimate.weight
    newest = replace(estimate, auto_version=AUTO_VERSION, parts=parts, weight=weight)
    return normalised(newest, estimate.seed or 0)


def _in_version_1(estimate: Estimate) -> Estimate:
    """Version 1 was recorded only where it chose an interval, and had no `weight`: units always counted."""
    chooses_interval = estimate.interval == "auto" and estimate.cluster is not None
    return replace(
        estimate, auto_version=1 if chooses_interval else None, weight="rows", has_runs=False, row_key=[]
    )


def _request(estimate: Estimate) -> Estimate:
    """Return the estimate without what follows from other parts of the plan."""
    parts = [_request(part) for part in estimate.parts]
    columns = [] if parts else estimate.columns
    alone = replace(estimate, family=[], others_in_family=0)
    return replace(alone, source="", unit=None, seed=None, parts=parts, columns=columns)
