"""The interquartile mean, the median of paired differences and pass@k match their references."""

from itertools import combinations

import numpy as np
import pytest
from analyses.tables import numbers, stacked, value
from scipy import stats

RNG = np.random.default_rng(0)
ARMS = {"compare": {"arm": ["a", "b"]}}


@pytest.mark.parametrize("shape", [(1, 3), (1, 8), (3, 7), (5, 26)])
def test_the_interquartile_mean_is_scipys_over_all_rows(shape):
    scores = RNG.lognormal(size=shape)
    found = value(stacked(a=scores), iqm="x", cluster="item", resamples=200)
    assert found.value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


def test_a_trimmed_outlier_has_no_weight_however_large():
    assert value({"x": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 1e300]}, iqm="x").value == 4


def test_the_median_difference_is_of_pairs_and_has_the_sign_tests_interval():
    first, second = RNG.lognormal(size=(2, 25))
    found = value(stacked(a=first, b=second), median_difference="x", cluster="item", **ARMS)
    test = stats.quantile_test(first - second)
    assert numbers(found) == pytest.approx(
        (np.median(first - second), *test.confidence_interval(), test.pvalue)
    )
    assert found.value != pytest.approx(np.median(first) - np.median(second))


def test_differences_that_vary_only_by_rounding_give_no_interval():
    base = RNG.normal(size=30)
    table = stacked(a=np.float32(base + 0.1).astype(float), b=np.float32(base).astype(float))
    found = value(table, median_difference="x", cluster="item", **ARMS)
    assert found.low is None and "do not vary" in found.note


@pytest.mark.parametrize("k", [1, 2, 4])
def test_pass_at_k_is_the_share_of_all_draws_of_k_that_hold_a_right_sample(k):
    problems = [RNG.random(RNG.integers(4, 9)) < RNG.random() for _ in range(12)]
    table = {"problem": np.repeat(range(12), list(map(len, problems))), "right": np.concatenate(problems)}
    expected = np.mean([np.mean(list(map(any, combinations(samples, k)))) for samples in problems])
    found = value(table, pass_at_k="right", k=k, cluster="problem")
    assert (found.value, found.n) == (pytest.approx(expected), 12)


def test_a_problem_with_fewer_samples_than_k_leaves_pass_at_k_unknown():
    table = {"problem": [0, 0, 0, 1, 1], "right": [True, False, False, False, False]}
    found = value(table, pass_at_k="right", k=3, cluster="problem")
    assert numbers(found) == (None,) * 4 and "1 of 2 problems have fewer than k = 3" in found.note
