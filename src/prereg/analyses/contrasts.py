"""How the arms' numbers become one. These functions take plain numbers or numpy arrays alike."""

from collections.abc import Sequence
from typing import Any

from prereg.analyses.estimate import ROUNDING, Estimate


def contrast(estimate: Estimate, arms: Sequence[Any]) -> Any:
    """Return the estimate's ratio or difference of the arms' numbers. One arm gives its own number."""
    if estimate.contrast == "ratio":
        return arms[0] / arms[1]
    difference = sum(sign * arm for sign, arm in zip(estimate.signs(), arms, strict=True))
    magnitude = sum(abs(arm) / len(arms) for arm in arms)
    return without_rounding(difference, magnitude)


def without_rounding(value: Any, magnitude: Any) -> Any:
    """Return `value`, or 0 if it is only rounding error in numbers of this magnitude.

    Otherwise a rule such as `x > 0` could pass on that error.
    """
    return value * (abs(value) > ROUNDING * magnitude)
