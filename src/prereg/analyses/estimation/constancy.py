"""Whether units differ by no more than the rounding of their values, in double or in single precision.

An interval from such units would be as narrow as the rounding, and almost any rule would pass on it.
"""

import math

import numpy as np

from prereg.analyses.estimate import ROUNDING, SINGLE_ROUNDING
from prereg.analyses.inference.design import Floats, Sample
from prereg.analyses.inference.distributions import stdtrit
from prereg.analyses.statistics.base import Statistic

_LEAST_SHARE_OF_EFFECT = 1e-4
"""Averaging hides that values were float32, but no measured contrast varies by so little of itself."""
_TYPICAL_QUANTILE = 0.9
"""This quantile stands for the values' size, because an outlier is no guide to the rest."""
_SAMPLED = 200


def has_constant_column(sample: Sample) -> bool:
    """Return whether some column has just one value within each arm."""
    for column in sample.columns:
        arms = (column[rows] for rows in sample.design.arm_rows)
        if all(_is_rounding(float(np.ptp(values)) / 2, values, _TYPICAL_QUANTILE) for values in arms):
            return True
    return False


def has_no_width(statistic: Statistic, sample: Sample, low: float, high: float) -> bool:
    """Return whether the spread of the units that these bounds imply is only rounding."""
    if high - low <= ROUNDING * abs(high):
        return True
    estimate = statistic.estimate
    units = int(sample.design.outer.per_arm.min())
    spread = (high - low) / 2 / float(stdtrit(units - 1, (1 + estimate.level) / 2))
    if statistic.is_smooth:  # A quantile is one unit's value, so its rounding does not average out.
        spread *= math.sqrt(units)
    effect = abs(low + high) / 2
    if estimate.contrast == "ratio":
        return spread <= SINGLE_ROUNDING * effect

    # The remaining tests hold the spread against the values, so the two must be on one scale.
    values = sample.columns[0]
    if statistic.is_unitless or spread > SINGLE_ROUNDING * np.abs(values).max():
        return False
    if estimate.compare and spread <= _LEAST_SHARE_OF_EFFECT * effect:
        return True
    # An estimate of an extreme quantile is as large as the extreme values.
    quantile = max(_TYPICAL_QUANTILE, estimate.quantile, 1 - estimate.quantile)
    return statistic.keeps_unit and _is_rounding(spread, values, quantile)


def _is_rounding(spread: float, values: Floats, quantile: float) -> bool:
    """Return whether a spread is no more than the rounding of values as large as this quantile of them."""
    if spread > SINGLE_ROUNDING * np.abs(values).max():
        return False
    magnitude = float(np.quantile(np.abs(values), quantile, method="higher"))
    if spread <= ROUNDING * magnitude:
        return True
    return spread <= SINGLE_ROUNDING * magnitude and _are_single_precision(values)


def _are_single_precision(values: Floats) -> bool:
    """Return whether the values are float32 numbers, either as stored or as printed."""
    some = values[:: len(values) // _SAMPLED + 1]
    as_stored = some.astype(np.float32)
    as_printed = as_stored.astype(str).astype(float)
    return bool(((some == as_stored) | (some == as_printed)).all())
