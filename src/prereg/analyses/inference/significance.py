"""P-values: from an interval's own test, or from one that the plan names."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference import draws, means, rates
from prereg.analyses.inference import exact_rates as conditional
from prereg.analyses.inference.design import Design, Floats

Tails = Callable[[float], tuple[float, float]]


def p_value(estimate: Estimate, tails: Tails) -> float:
    """Equivalence is Schuirmann's (1987) two one-sided tests, at the margin and at its mirror image."""
    null = estimate.null()
    greater, less = tails(null)
    if estimate.alternative == "equivalent":
        mirror = 1 / null if estimate.contrast == "ratio" else 2 * estimate.no_effect() - null
        greater = tails(mirror)[0]
    if math.isnan(greater + less):
        raise Unknown("the test is not defined on these units")
    chosen = {"greater": greater, "less": less, "equivalent": max(greater, less)}
    return min(1.0, chosen.get(estimate.alternative, 2 * min(greater, less)))


def named_test(estimate: Estimate, design: Design, values: Floats) -> Tails:
    if estimate.test == "t":
        return means.student(estimate, design, values).tails
    pairing = design.outer.pairing
    if pairing == "partly paired" or (estimate.test == "mcnemar" and pairing != "paired"):
        raise Unknown(f"the {estimate.test} test does not fit units that are {pairing}")
    if estimate.test == "mcnemar":
        return _mcnemar(design, values)
    arms = [values[rows[np.argsort(design.outer.codes[rows])]] for rows in design.arm_rows]
    size = float(np.abs(values).max()) or 1.0

    def tails(null: float) -> tuple[float, float]:
        samples = [arms[0] - null - arms[1]] if pairing == "paired" else [arms[0] - null, *arms[1:]]
        # Whole multiples of the rounding error, so that 0.3 − 0.2 ties with 0.2 − 0.1.
        unit = 10.0 ** math.ceil(math.log10(max(size, abs(null)))) * ROUNDING
        samples = [np.rint(sample / unit) for sample in samples]
        return _wilcoxon(samples) if estimate.test == "wilcoxon" else _permutation(estimate, samples)

    return tails


def _mcnemar(design: Design, values: Floats) -> Tails:
    """McNemar's (1947) test in its exact form: a sign test on the pairs that disagree."""
    if not rates.is_binary(values):
        raise Unknown("McNemar's test needs one yes or no for each unit in each arm")
    _, lost, gained, _ = rates.pair_counts(design, values)
    return lambda _: conditional.sign_tails(gained, lost)


def _wilcoxon(samples: list[Floats]) -> tuple[float, float]:
    """Wilcoxon's (1945) signed-rank test, without the zeros; for unpaired arms, his rank-sum test."""
    from scipy import stats

    if len(samples) == 1 and not samples[0].any():
        return 1.0, 1.0
    test: Any = stats.wilcoxon if len(samples) == 1 else stats.mannwhitneyu
    with warnings.catch_warnings(action="ignore"):
        greater, less = (float(test(*samples, alternative=side).pvalue) for side in ("greater", "less"))
    return greater, less


def _permutation(estimate: Estimate, samples: list[Floats]) -> tuple[float, float]:
    """Fisher's (1935) test of the mean: flips the differences' signs, or deals unpaired units anew.

    Exact if there are no more arrangements than resamples. Otherwise the data counts as one more
    arrangement (Phipson and Smyth 2010); scipy's sampled test would tie the result to its version.
    """
    pooled, first = np.concatenate(samples), len(samples[0])
    size, flips = len(pooled), len(samples) == 1
    fewer = min(first, size - first, 32)
    exact = (2 ** min(size, 32) if flips else math.comb(size, fewer)) <= estimate.resamples
    # Either statistic rises with the sum of the values that are kept, or dealt to the first arm.
    if exact:
        totals = _all_sums(pooled, None if flips else first)
    else:
        source, parts = draws.bits((estimate.seed or 0, 0, 0, 0)), []
        for rows in draws.chunks(estimate.resamples, size):
            keys = source.random_raw((rows.stop - rows.start, size))
            cut = np.uint64(2**63) if flips else np.partition(keys, first, axis=1)[:, first : first + 1]
            parts.append(((keys < cut) * pooled).sum(axis=1))
        totals = np.concatenate([[samples[0].sum()], *parts])
    # Each value was rounded by up to half a unit, and so sums that should tie may differ by this.
    observed, slack = samples[0].sum(), size
    return float((totals >= observed - slack).mean()), float((totals <= observed + slack).mean())


def _all_sums(values: Floats, count: int | None) -> Floats:
    """The sum of every subset, or of each with `count` members."""
    if count is not None and 2 * count > len(values):
        return float(values.sum()) - _all_sums(values, len(values) - count)
    by_count = [np.zeros(1)] + [np.zeros(0)] * (len(values) if count is None else count)
    for value in values:
        for members in range(len(by_count) - 1, 0, -1):
            by_count[members] = np.concatenate([by_count[members], by_count[members - 1] + value])
    return np.concatenate(by_count) if count is None else by_count[count]
