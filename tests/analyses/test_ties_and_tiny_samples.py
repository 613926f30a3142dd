"""Ties, tiny samples and rounding noise, none of which may earn a pass."""

from itertools import product

import numpy as np
import pytest
from analyses.tables import apart, compared, numbers, stacked, value
from msgspec.structs import replace
from pytest import approx
from scipy import stats

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def estimate(statistic, arms=2, **keys):
    compare = {"arm": ["a", "b"]} if arms == 2 else {}
    return Estimate(source="", statistic=statistic, columns=["x"], cluster=["u"], compare=compare, **keys)


def answers(yes, size):
    return np.arange(size) < yes


def test_identical_arms_show_no_improvement():
    found = compared(stacked(a=np.arange(20.0), b=np.arange(20.0)), improved="x")
    assert (found.value, found.p) == (0, 1)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_improved_is_a_sign_test_on_untied_pairs_unless_it_has_a_margin(alternative):
    columns = stacked(a=np.repeat([1, -1, 0], [12, 3, 25]), b=np.zeros(40, dtype=int))
    found = compared(columns, improved="x", alternative=alternative)
    assert (found.value, found.p) == approx((0.3, stats.binomtest(12, 15, alternative=alternative).pvalue))
    assert compared(columns, improved="x", margin=0.5).p == approx(2 * stats.norm.sf(0.2 / 0.5 * 40**0.5))


def test_improved_over_runs_is_not_misled_by_ties_or_by_a_runs_own_effect(rng):
    design, improved = Design.grid(5, 40, arms=2), replace(estimate("improved"), cluster=["run", "item"])
    samples = (np.rint(rng.normal(0, 0.3, (2, 5, 1)) + rng.normal(0, 0.6, (2, 5, 40))) for _ in range(400))
    assert np.mean([infer(improved, design, [x.ravel()]).p < 0.05 for x in samples]) < 0.08


@pytest.mark.parametrize(("statistic", "arms", "size"), [("cohens_d", 2, 20), ("sd", 1, 12), ("sd", 2, 20)])
def test_normal_data_is_seldom_widened_for_skew(rng, statistic, arms, size):
    design = Design.grid(size, arms=arms, unpaired=[0])
    samples = (rng.normal(size=arms * size) + design.arm for _ in range(300))
    assert np.mean(["skew" in infer(estimate(statistic, arms), design, [x]).method for x in samples]) < 0.1


@pytest.mark.parametrize("contrast", ["difference", "ratio"])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_tiny_unpaired_rates_have_fishers_p_value(size, contrast):
    first, second = (size, 0) if contrast == "difference" else (size, 1)
    found = compared(apart(stacked(a=answers(first, size), b=answers(second, size))), contrast=contrast)
    assert found.p == approx(stats.fisher_exact([[first, 0], [second, size - second]]).pvalue)
    assert (found.low > (contrast == "ratio")) == (found.p < 0.05)


@pytest.mark.parametrize(("gained", "size"), [(4, 4), (5, 5), (6, 6), (4, 600)])
def test_few_discordant_pairs_have_mcnemars_exact_p_value(gained, size):
    found = compared(stacked(a=answers(gained, size), b=answers(0, size)))
    assert found.p == approx(2 * 0.5**gained)
    assert (found.low > 0) == (found.p < 0.05)


@pytest.mark.parametrize(("yes", "size"), [(4, 4), (0, 5), (8, 15)])
def test_a_rate_of_few_units_has_the_exact_interval(yes, size):
    found = value({"x": answers(yes, size)}, rate="x", cluster="rows")
    assert (found.low, found.high) == approx(tuple(stats.binomtest(yes, size).proportion_ci()))


@pytest.mark.parametrize("sizes", [(2, 2), (3, 3), (3, 8), (10, 10)])
def test_tiny_unpaired_rates_hold_each_tail_at_any_true_rates(sizes):
    design = Design(np.repeat([0, 1], sizes), [np.arange(sum(sizes))])
    tables = np.array(list(product(*(range(size + 1) for size in sizes))))
    found = [
        infer(estimate("rate"), design, [np.concatenate([*map(answers, yes, sizes)]) * 1.0]) for yes in tables
    ]
    low, high, p = np.array([numbers(each)[1:] for each in found]).T
    assert (((low > 0) | (high < 0)) == (p < 0.05)).all()
    for rates in product(np.linspace(0.1, 0.9, 9), repeat=2):
        chances, truth = stats.binom.pmf(tables, sizes, rates).prod(axis=1), rates[0] - rates[1]
        assert max(chances @ (low > truth), chances @ (high < truth)) < (0.025 if truth == 0 else 0.05)


def test_three_pairs_give_a_median_no_interval_that_its_p_value_cannot_match():
    columns = stacked(a=[10.0, 11.0, 13.0], b=[0.0, 0.1, 0.5])
    found = compared(columns, median="x")
    assert numbers(found) == (approx(10.9), None, None, approx(2 / 28))
    assert "too few units" in found.note
    assert compared(columns, median="x", level=0.9).low > 0


@pytest.mark.parametrize(
    "keys", [{}, {"test": "t"}, {"interval": "bca"}, {"median": "x"}, {"sd": "x"}, {"interval": "percentile"}]
)
@pytest.mark.parametrize("kind", ["stored", "printed", "large", "rollouts"])
def test_a_constant_shift_with_rounding_noise_has_no_interval(rng, keys, kind):
    b = rng.normal(1e6 * (kind == "large"), 1, (3 if kind == "rollouts" else 1, 20))
    arms = np.array([b + 0.1, b]).astype(float if kind == "large" else np.float32)
    a, b = (arms.astype(str) if kind == "printed" else arms).astype(float)
    found = compared(stacked(a=a, b=b), **keys)
    if (kind, keys) != ("rollouts", {"sd": "x"}):
        assert numbers(found)[1:] == (None, None, None)


@pytest.mark.parametrize("keys", [{}, {"median": "x"}])
def test_a_real_spread_keeps_its_interval_beside_a_large_offset_or_outlier(rng, keys):
    b, gain = rng.normal(size=40), rng.normal(1, 0.1, 40)
    outlier = np.float32(np.append(b[1:], 2.0**30)).astype(float)
    for a, base in ((b + 1e9 + gain, b + 1e9), (np.float32(outlier + gain).astype(float), outlier)):
        assert compared(stacked(a=a, b=base), **keys).low > 0


def test_units_that_vary_only_by_rounding_have_no_correlation():
    columns = {"x": [0.3, 0.3, 0.1 + 0.2, 0.1 + 0.2], "y": [1.0, 2.0, 3.0, 4.0]}
    assert value(columns, pearson=["x", "y"], cluster="rows").value is None
    assert value(columns, sd="x", cluster="rows").value == 0


def test_without_units_a_small_spread_of_large_values_counts_as_stored_ledgers_have_it():
    steps = np.array([0.0, 1.0, 3.0, 4.0]) * 2**16
    columns = {"x": (2.0**60 + steps).tolist(), "y": steps.tolist()}
    assert value(columns, sd="x").value == approx(steps.std(ddof=1), rel=0.01)
    assert value(columns, pearson=["x", "y"], old=True).value == approx(1, rel=0.01)
    arms = stacked(a=2.0**60 + steps, b=2.0**60 - 2**24 + steps)
    distance = value(arms, cohens_d="x", compare={"arm": ["a", "b"]}, old=True).value
    assert distance == approx(2**24 / steps.std(ddof=1), rel=0.01)


def test_without_units_version_1_ranks_values_exactly_as_they_are():
    x, y = [0.1, 0.3, 0.1 + 0.2, 0.5], [1.0, 3.0, 2.0, 4.0]
    assert value({"x": x, "y": y}, spearman=["x", "y"], old=True).value == approx(
        stats.spearmanr(x, y).statistic
    )
