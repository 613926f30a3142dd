"""One group's value, interval and p-value, from arrays. This needs no table, so simulations call it too."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimate import UNDEFINED, Estimate, Function, Unknown, Value
from prereg.analyses.estimation.constancy import has_constant_column
from prereg.analyses.estimation.uncertainty import with_interval_and_test
from prereg.analyses.inference.design import Design, Floats, Sample, joint_codes
from prereg.analyses.missing import for_arm
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import label_text


def infer(
    estimate: Estimate, design: Design, columns: Sequence[Floats], function: Function | None = None
) -> Value:
    """Return the estimate on one group. A number that the data cannot give is None, with a note.

    `columns` has one flat, finite array for each measured column, laid out as `design` says. Rows are
    already averaged within their units if the statistic asks for that, and a rate's lie from 0 to 1.
    """
    statistic = statistic_of(estimate)
    design = _as_stated(estimate, design)
    with np.errstate(all="ignore"):
        try:
            if statistic.checks_design and estimate.cluster is not None:
                _check_two_units(estimate, design)
            result = statistic.infer(Sample(design, columns, function), _standard_inference)
        except Unknown as reason:
            result = Value(group={}, n=design.inner.size, note=str(reason))
    if estimate.cluster is None:
        return result
    return replace(result, design=_describe(estimate, design))


def _as_stated(estimate: Estimate, design: Design) -> Design:
    """Return the design with the units that the plan says it has, where the labels alone would mislead."""
    units = [level.codes for level in design.levels]
    if estimate.folds:  # Each fold of each round is a model of its own.
        return design.relabelled([joint_codes(*units)])
    if not estimate.unpaired:
        return design
    for level, name in enumerate((estimate.cluster or ())[: len(units)]):
        if name in estimate.unpaired:
            units[level] = joint_codes(design.arm, units[level])
    return design.relabelled(units)


def _check_two_units(estimate: Estimate, design: Design) -> None:
    """Raise Unknown if some arm has one independent unit, whose luck cannot be told from an effect."""
    for factor, name in zip(design.random_factors, estimate.cluster or ["row"], strict=False):
        if factor.per_arm.min() >= 2:
            continue
        note = f"one {name} unit{for_arm(estimate, int(factor.per_arm.argmin()))} decides nothing"
        if factor is design.outer and design.arms == 2 and factor.per_arm.max() > 1:
            note += ". If that arm is one fixed model, say so with `fixed`"
        raise Unknown(note)


def _describe(estimate: Estimate, design: Design) -> str:
    words = design.describe(estimate.cluster or [])
    fixed = list(estimate.fixed)
    for column, [label] in estimate.fixed_arm.items():
        fixed.append(f"{column}={label_text(label)}")
    return f"{words}, with {' and '.join(fixed)} fixed" if fixed else words


def _standard_inference(estimate: Estimate, sample: Sample) -> Value:
    statistic = statistic_of(estimate)
    value = statistic.value(sample)
    if not math.isfinite(value) or (statistic.divides_by_spread and has_constant_column(sample)):
        return Value(group={}, n=sample.design.inner.size, note=UNDEFINED)
    value += 0.0  # This turns −0.0 into 0.0.
    result = Value(group={}, value=value, n=sample.design.inner.size)
    if estimate.cluster is None or estimate.interval == "none":
        return result

    return with_interval_and_test(result, value, statistic, sample)
