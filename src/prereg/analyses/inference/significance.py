"""P-values, from an interval's own test or from a test that the plan names."""

import math
import warnings
from typing import Any

import numpy as np

from prereg.analyses.estimate import ROUNDING, Estimate, Unknown
from prereg.analyses.inference import exact_rates, means, rates
from prereg.analyses.inference.design import Design, Floats, Pairing
from prereg.analyses.inference.intervals import Tails

_MOST_COUNTED = 32
"""Beyond so many units there are more arrangements than any plan has resamples, so counting stops."""


def p_value(estimate: Estimate, tails: Tails, null: float, no_effect: float) -> float:
    """Return the p-value for the estimate's `alternative`. Raises Unknown if the test gives none.

    Equivalence is Schuirmann's (1987) two one-sided tests, at `null` and at its mirror image in `no_effect`.
    """
    greater, less = tails(null)
    if estimate.alternative == "equivalent":
        mirror = 1 / null if estimate.contrast == "ratio" else 2 * no_effect - null
        greater, _ = tails(mirror)
    if math.isnan(greater + less):
        raise Unknown("the test is not defined on these units")
    by_alternative = {
        "two-sided": 2 * min(greater, less),
        "greater": greater,
        "less": less,
        "equivalent": max(greater, less),
    }
    return min(1.0, by_alternative[estimate.alternative])


def named_test(estimate: Estimate, design: Design, values: Floats) -> Tails:
    """Return the test of means that the estimate names. Raises Unknown if it does not fit the design."""
    if estimate.test == "t":
        return means.interval_of_means(estimate, design, values).tails
    pairing = design.outer.pairing
    if pairing is Pairing.PARTLY or (estimate.test == "mcnemar" and pairing is not Pairing.PAIRED):
        raise Unknown(f"the {estimate.test} test does not fit units that are {pairing}")
    if estimate.test == "mcnemar":
        return _mcnemar(design, values)

    def tails(null: float) -> tuple[float, float]:
        samples = _samples_under_null(design, values, null)
        if estimate.test == "wilcoxon":
            return _wilcoxon(samples)
        return _permutation(estimate, samples)

    return tails


def _samples_under_null(design: Design, values: Floats, null: float) -> list[Floats]:
    """Return one sample that the null says is centred on 0, or two unpaired ones that it says are alike.

    The values are whole multiples of their rounding error, so that 0.3 − 0.2 ties with 0.2 − 0.1.
    """
    samples = [values[rows[np.argsort(design.outer.codes[rows])]] for rows in design.arm_rows]
    samples[0] = samples[0] - null
    if design.outer.pairing is Pairing.PAIRED:
        samples = [samples[0] - samples[1]]
    magnitude = max(float(np.abs(values).max()) or 1.0, abs(null))
    step = 10.0 ** math.ceil(math.log10(magnitude)) * ROUNDING
    return [np.rint(sample / step) for sample in samples]


def _mcnemar(design: Design, values: Floats) -> Tails:
    """Return McNemar's (1947) test in its exact form, which is a sign test of the pairs that disagree."""
    if not rates.is_binary(values):
        raise Unknown("McNemar's test needs one yes or no for each unit in each arm")
    pairs = rates.pair_counts(design, values)
    return lambda _null: exact_rates.sign_tails(pairs.first_only, pairs.second_only)


def _wilcoxon(samples: list[Floats]) -> tuple[float, float]:
    """Run Wilcoxon's (1945) signed-rank test without the zeros or, on two samples, his rank-sum test."""
    from scipy import stats

    if len(samples) == 1 and not samples[0].any():
        return 1.0, 1.0
    test: Any = stats.wilcoxon if len(samples) == 1 else stats.mannwhitneyu
    with warnings.catch_warnings(action="ignore"):
        greater = test(*samples, alternative="greater")
        less = test(*samples, alternative="less")
    return float(greater.pvalue), float(less.pvalue)


def _permutation(estimate: Estimate, samples: list[Floats]) -> tuple[float, float]:
    """Run Fisher's (1935) test of the mean, which flips one sample's signs or deals two samples anew.

    Either way, an arrangement picks a subset of the values (those that keep their sign, or that go to
    the first arm), and the mean rises with that subset's sum. The test is exact if there are no more
    arrangements than resamples. Otherwise the data counts as one more of them (Phipson and Smyth 2010).
    """
    values = np.concatenate(samples)
    observed = samples[0].sum()
    if len(samples) == 1:
        subset_size = None
        arrangements = 2 ** min(len(values), _MOST_COUNTED)
    else:
        subset_size = len(samples[0])
        arrangements = math.comb(len(values), min(*map(len, samples), _MOST_COUNTED))

    if arrangements <= estimate.resamples:
        sums = _all_subset_sums(values, subset_size)
    else:
        sums = np.append(observed, _random_subset_sums(estimate, values, subset_size))
    # Each value was rounded by up to a half, so sums that should tie may differ by this much.
    slack = len(values)
    return float((sums >= observed - slack).mean()), float((sums <= observed + slack).mean())


def _random_subset_sums(estimate: Estimate, values: Floats, subset_size: int | None) -> Floats:
    """Return the sums of random subsets, of any size if `subset_size` is None.

    scipy's sampled test would tie the result to its version.
    """
    from prereg.analyses.inference import draws  # It imports numpy.random, which no other test needs.

    source = draws.random_bits((estimate.seed or 0, 0, 0, 0))
    sums = []
    for rows in draws.chunks(estimate.resamples, len(values)):
        keys = source.random_raw((rows.stop - rows.start, len(values)))
        if subset_size is None:
            is_picked = keys < np.uint64(2**63)
        else:
            is_picked = keys < np.partition(keys, subset_size, axis=1)[:, [subset_size]]
        sums.append((is_picked * values).sum(axis=1))
    return np.concatenate(sums)


def _all_subset_sums(values: Floats, subset_size: int | None) -> Floats:
    """Return the sum of every subset of this size, or of any size if it is None."""
    if subset_size is not None and 2 * subset_size > len(values):
        return float(values.sum()) - _all_subset_sums(values, len(values) - subset_size)
    largest = len(values) if subset_size is None else subset_size
    by_size = [np.zeros(1)] + [np.zeros(0)] * largest
    for value in values:
        for size in range(largest, 0, -1):
            by_size[size] = np.concatenate([by_size[size], by_size[size - 1] + value])
    return np.concatenate(by_size) if subset_size is None else by_size[subset_size]
