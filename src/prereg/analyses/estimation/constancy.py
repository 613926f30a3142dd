"""Whether units differ by no more than the rounding of their values, in double or in single precision."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from prereg.analyses.estimate import MEANS, ROUNDING, Estimate
from prereg.analyses.inference.design import Design, Floats
from prereg.analyses.options import QUANTILES, ROUGH

_SINGLE = 2.0**-23
"""The widest gap between neighbouring float32 numbers, as a share of their size."""
_OF_THE_EFFECT = 1e-4
"""Averaging hides that values were float32, but no measured contrast varies by so little of itself."""
_SAMPLED = 200


def is_constant(estimate: Estimate, design: Design, values: Sequence[Floats]) -> bool:
    """Whether some column has one value in each arm. Rates and categories have exact bounds even then."""
    return estimate.statistic not in ("rate", "kappa", "auc", "custom") and any(
        all(_is_rounding(float(np.ptp(arm)) / 2, arm) for arm in (column[rows] for rows in design.arm_rows))
        for column in values
    )


def has_no_width(estimate: Estimate, design: Design, values: Floats, low: float, high: float) -> bool:
    """Whether the spread of the units that these bounds imply is only rounding."""
    if high - low <= ROUNDING * abs(high):
        return True
    units, statistic = int(design.outer.per_arm.min()), estimate.statistic
    spread = (high - low) / 2 / float(stdtrit(units - 1, (1 + estimate.level) / 2))
    # A quantile is one unit's value, so its rounding does not average out.
    spread *= 1 if statistic in ROUGH else math.sqrt(units)
    effect = abs(low + high) / 2
    if estimate.contrast == "ratio":
        return spread <= _SINGLE * effect
    if statistic not in (*MEANS, *ROUGH, "sd") or spread > _SINGLE * np.abs(values).max():
        return False
    if estimate.compare and spread <= _OF_THE_EFFECT * effect:
        return True
    share = max(0.9, estimate.quantile, 1 - estimate.quantile) if statistic in QUANTILES else 0.9
    return statistic != "custom" and _is_rounding(spread, values, share)


def _is_rounding(spread: float, values: Floats, share: float = 0.9) -> bool:
    if spread > _SINGLE * np.abs(values).max():
        return False
    size = float(np.quantile(np.abs(values), share, method="higher"))  # an outlier is no guide to the rest
    return spread <= ROUNDING * size or (spread <= _SINGLE * size and _is_single(values))


def _is_single(values: Floats) -> bool:
    """Whether they are float32 numbers, as stored or as printed."""
    some = values[:: len(values) // _SAMPLED + 1]
    single = some.astype(np.float32)
    return bool(((some == single) | (some == single.astype(str).astype(float))).all())
