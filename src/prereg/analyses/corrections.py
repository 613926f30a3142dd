"""P-values and intervals corrected for multiple tests. This is pure Python, because every audit calls it."""

import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value


def adjusted(
    name: str, estimates: Mapping[str, Estimate], values: Mapping[str, list[Value] | None]
) -> list[Value]:
    """Return the values of the estimate `name`, with `p_adjusted` filled in if it asks for a correction."""
    estimate = estimates[name]
    own = values.get(name) or []
    if estimate.adjust is None:
        return own

    family = list(own)
    for member in estimate.family:
        if member == name:
            continue
        theirs = values.get(member)
        if not theirs:
            # A member with no values has an unknown number of groups, so the family's size is unknown too.
            return [replace(value, p_adjusted=None) for value in own]
        family += theirs

    # An unknown p counts as 1. Both corrections are monotone, so no true value would give a larger result.
    p_values = [1.0 if value.p is None else value.p for value in family]
    correct = {"holm": holm, "bh": benjamini_hochberg}[estimate.adjust]
    results = []
    for value, corrected in zip(own, correct(p_values), strict=False):
        results.append(replace(value, p_adjusted=None if value.p is None else corrected))
    return results


def adjusts_intervals(estimate: Estimate) -> bool:
    """Return whether the estimate's intervals allow for its family. Version 1 corrected only p-values."""
    return estimate.adjust is not None and not estimate.is_version_1


def at_family_level(estimate: Estimate, groups: int) -> Estimate:
    """Return the estimate as each of its groups is computed, given how many there are.

    The level is Bonferroni's, at which all of a family's intervals hold together however they depend on each
    other. Holm's and Benjamini and Hochberg's steps give no bounds that could be held against any threshold.
    """
    family_size = groups + estimate.others_in_family
    if not adjusts_intervals(estimate) or family_size < 2:
        return estimate
    return replace(estimate, level=1 - (1 - estimate.level) / family_size, others_in_family=family_size - 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's (1979) step-down correction.

    It limits the chance of any false rejection, however the tests depend on each other.
    """
    corrected = {}
    largest = 0.0
    for rank, p in enumerate(sorted(p_values)):
        largest = max(largest, p * (len(p_values) - rank))
        corrected[p] = min(1.0, largest)
    return [corrected[p] for p in p_values]


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Apply Benjamini and Hochberg's (1995) step-up correction.

    It limits the false discovery rate, unless the tests are negatively dependent.
    """
    corrected = {}
    smallest = math.inf
    for rank, p in enumerate(sorted(p_values, reverse=True)):
        smallest = min(smallest, p * len(p_values) / (len(p_values) - rank))
        corrected[p] = min(1.0, smallest)
    return [corrected[p] for p in p_values]
