"""Bootstraps agree with scipy, and depend on nothing but the data and the seed."""

from itertools import product

import numpy as np
import pytest
from analyses.tables import apart, compared, numbers, stacked, value
from pytest import approx
from scipy import stats

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference import bootstrap, draws
from prereg.analyses.inference.design import Design, Sample
from prereg.analyses.statistics import statistic_of

RNG = np.random.default_rng(4)
A, B = RNG.lognormal(0.5, 0.7, 90), RNG.lognormal(0, 0.5, 90)


def assert_close(found, expected):
    low, high = expected.confidence_interval
    assert (found.low, found.high) == approx((low, high), abs=0.04 * (high - low))


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("keys", "statistic"),
    [
        ({}, lambda a, b, axis: a.mean(axis) - b.mean(axis)),
        ({"contrast": "ratio"}, lambda a, b, axis: a.mean(axis) / b.mean(axis)),
        ({"sd": "x"}, lambda a, b, axis: a.std(axis, ddof=1) - b.std(axis, ddof=1)),
    ],
)
def test_contrasts_match_scipy(method, paired, keys, statistic):
    columns = stacked(a=A, b=B)
    found = compared(columns if paired else apart(columns), interval=method, **keys)
    assert_close(found, stats.bootstrap((A, B), statistic, paired=paired, method=method, rng=0))


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_the_p_value_at_a_bound_is_the_level(method):
    found = compared(stacked(a=A, b=B), interval=method)
    for bound in (found.low, found.high):
        assert compared(stacked(a=A, b=B), interval=method, margin=bound).p == approx(0.05, abs=0.002)


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(size=20),
        RNG.lognormal(size=601),
        np.append(RNG.normal(size=256), 50.0),
        RNG.choice([0.0, 0.2, 0.5], 300),
        np.append(np.zeros(999), 7.0),
        RNG.integers(1, 6, 50_000) * 1.0,
    ],
)
def test_every_route_gives_sums_with_the_exact_moments(values):
    sums, size = draws.resampled_sums(values, 40_000, (0,)), len(values)
    deviation = values.std() * size**0.5
    assert sums.mean() == approx(values.sum(), abs=0.02 * deviation)
    assert sums.std() == approx(deviation, rel=0.02)
    assert stats.skew(sums) == approx(stats.skew(values) / size**0.5, abs=0.06)


def test_resampled_yes_no_scores_are_binomial():
    sums = draws.resampled_sums((np.arange(600) < 60) * 1.0, 100_000, (0,))
    counts = np.arange(40, 80)
    assert (sums[:, None] <= counts).mean(axis=0) == approx(stats.binom.cdf(counts, 600, 0.1), abs=0.006)


def test_runs_and_items_match_a_plain_loop():
    rng = np.random.default_rng(5)
    a, b = rng.normal(0, 0.3, (2, 4, 1)) + rng.normal(size=(2, 1, 30)) + rng.normal(size=(2, 4, 30))
    items = rng.integers(30, size=(20_000, 1, 30))
    means = [grid[rng.integers(4, size=(20_000, 4, 1)), items].mean(axis=(1, 2)) for grid in (a, b)]
    found = compared(apart(stacked(a=a, b=b), "run"), ["run", "item"], interval="percentile")
    assert (found.low, found.high) == approx(np.quantile(means[0] - means[1], [0.025, 0.975]), abs=0.05)


def test_the_matrix_product_equals_the_general_route_on_unbalanced_cells():
    rng = np.random.default_rng(6)
    full, kept = Design.grid(3, 40, arms=2), rng.random(240) < 0.8
    design, x = (
        Design(full.arm[kept], [level.codes[kept] for level in full.levels]),
        rng.normal(size=kept.sum()),
    )
    estimate = Estimate(
        source="", statistic="mean", columns=["x"], compare={"arm": ["a", "b"]}, resamples=200
    )
    general = bootstrap._resample(estimate, design, statistic_of(estimate).weighted(Sample(design, [x])))
    assert bootstrap._resample_grid(estimate, design, x) == approx(general, abs=1e-10)


@pytest.mark.parametrize(
    "keys",
    [
        {"interval": "bca"},
        {"interval": "percentile", "cluster": ["run", "item"]},
        {"median": "x", "cluster": ["run", "item"]},
        {"test": "permutation"},
    ],
)
def test_results_depend_on_the_seed_and_not_on_the_chunk_size(keys, monkeypatch):
    columns = stacked(a=A[:63].reshape(3, 21) - 0.7, b=B[:63].reshape(3, 21))
    before = compared(columns, resamples=500, **keys)
    assert compared(columns, resamples=500, seed=1, **keys) != before
    monkeypatch.setattr(draws, "CHUNK", 300)
    monkeypatch.setattr(draws, "_MOST_CACHED", 0)
    assert compared(columns, resamples=500, **keys) == before


@pytest.mark.parametrize("cluster", ["item", ["run", "item"]])
@pytest.mark.parametrize("size", [49, 77, 301])
def test_a_bound_of_zero_is_not_lifted_by_rounding(cluster, size):
    columns = stacked(a=np.tile(np.arange(size) == 3, (3, 1)) * 0.1 + 0.7, b=np.full((3, size), 0.7))
    assert compared(columns, cluster, interval="percentile", resamples=500).low == 0


def test_a_few_units_are_enumerated_so_that_no_seed_decides():
    every = np.mean(list(product(A[:5], repeat=5)), axis=1)
    for seed in (0, 1):
        found = value({"x": A[:5]}, mean="x", cluster="rows", interval="percentile", seed=seed)
        assert (found.low, found.high) == approx(np.quantile(every, [0.025, 0.975]))


def test_too_many_undefined_resamples_give_no_interval():
    found = value({"x": A[:3], "y": B[:3]}, pearson=["x", "y"], cluster="rows", interval="percentile")
    assert found.value is not None and found.low is None and "not defined on" in found.note


def test_a_custom_statistic_sees_the_same_resamples_as_a_built_in():
    keys = {"interval": "percentile", "resamples": 300}
    own = compared(stacked(a=A, b=B), custom="x", function="f.py:f", custom_function=np.median, **keys)
    assert numbers(own) == approx(numbers(compared(stacked(a=A, b=B), median="x", **keys)))


def test_seeded_results_are_those_of_earlier_releases():
    """Ledgers hold such numbers, and `verify --recompute` must go on finding them."""
    steps = np.arange(300)
    found = [
        value({"x": x}, mean="x", cluster="rows", interval="percentile", seed=42).low
        for x in (np.sqrt(steps[:20]), np.sqrt(steps), steps % 5 * 1.0)
    ]
    assert found == approx([2.3320251041047966, 11.04875035250726, 1.84], rel=1e-9)
