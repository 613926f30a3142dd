"""P-values corrected for multiple tests. Pure Python, because every audit calls it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value


def adjusted(
    name: str, estimates: Mapping[str, Estimate], values: Mapping[str, list[Value] | None]
) -> list[Value]:
    """The values of estimate `name`, with `p_adjusted` filled in if it asks for a correction."""
    estimate, own = estimates[name], values.get(name) or []
    if estimate.adjust is None:
        return own
    # A member with no values has an unknown number of groups, so the family's size is unknown too.
    others = [values.get(member) for member in estimate.family if member != name]
    if not all(others):
        return [replace(value, p_adjusted=None) for value in own]
    family = [*own, *(value for member in others for value in member or ())]
    # An unknown p counts as 1: both corrections are monotone, so no true value would give a larger result.
    correct = {"holm": holm, "bh": benjamini_hochberg}[estimate.adjust]
    corrected = correct([1.0 if value.p is None else value.p for value in family])
    return [
        replace(value, p_adjusted=None if value.p is None else p)
        for value, p in zip(own, corrected, strict=False)
    ]


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down: holds the chance of any false rejection, under any dependence."""
    rising = sorted(ps)
    steps = accumulate((p * (len(ps) - rank) for rank, p in enumerate(rising)), max)
    corrected = dict(zip(rising, steps, strict=True))
    return [min(1.0, corrected[p]) for p in ps]


def benjamini_hochberg(ps: Sequence[float]) -> list[float]:
    """Benjamini and Hochberg's (1995) step-up: holds the false discovery rate unless tests are
    negatively dependent."""
    falling = sorted(ps, reverse=True)
    steps = accumulate((p * len(ps) / (len(ps) - rank) for rank, p in enumerate(falling)), min)
    corrected = dict(zip(falling, steps, strict=True))
    return [min(1.0, corrected[p]) for p in ps]
