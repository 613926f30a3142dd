"""Means and rates in each design, against scipy and statsmodels."""

import numpy as np
import pytest
from analyses.tables import apart, compared, numbers, stacked, value
from pytest import approx
from scipy import stats

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design

RUNS = ["run", "item"]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def of_test(result, level=0.95):
    low, high = result.confidence_interval(level)
    return approx(((low + high) / 2, low, high, result.pvalue))


def test_one_arm_matches_the_one_sample_t(rng):
    x = rng.normal(0.3, size=25)
    found = value({"x": x}, mean="x", cluster="rows", interval="t", level="0.9")
    assert numbers(found) == of_test(stats.ttest_1samp(x, 0), 0.9)
    assert (found.n, found.design) == (25, "independent rows")


def test_shared_units_are_paired_after_their_rows_are_averaged(rng):
    a, b = rng.normal(size=(2, 4, 30))
    found = compared(stacked(a=a, b=b))
    assert numbers(found) == of_test(stats.ttest_rel(a.mean(axis=0), b.mean(axis=0)))
    assert (found.n, found.design, found.method) == (30, "paired by item", "t")


@pytest.mark.parametrize("cluster", ["item", "rows"])
def test_separate_units_match_welch(rng, cluster):
    a, b = rng.normal(size=12), rng.normal(0, 3, 31)
    found = compared(apart(stacked(a=a, b=b)), cluster, interval="t")
    assert numbers(found) == of_test(stats.ttest_ind(a, b, equal_var=False))
    assert found.n == 43


def test_partly_paired_uses_every_unit_and_matches_cluster_robust_regression(rng):
    from statsmodels.api import OLS

    item, first = np.r_[0:200, 100:300], np.repeat([1.0, 0.0], 200)
    x = rng.normal(size=300)[item] + rng.normal(0, 0.3, 400)
    found = compared({"arm": np.where(first, "a", "b"), "item": item, "x": x}, interval="t", max_missing=0.5)
    fit = OLS(x, np.c_[first, np.ones(400)]).fit(cov_type="cluster", cov_kwds={"groups": item}, use_t=True)
    assert found.value == approx(fit.params[0])
    assert found.high - found.low == approx(np.ptp(fit.conf_int()[0]), rel=0.005)
    assert (found.n, found.design) == (300, "partly paired by item (100 of 300 in every arm)")


@pytest.mark.parametrize("interval", ["t", "percentile", "bca"])
def test_a_lone_unpaired_unit_widens_the_interval(rng, interval):
    a, b = rng.normal(0, 0.1, (2, 20))
    found = compared(stacked(a=np.append(a, 100.0), b=b), interval=interval, max_missing=0.05)
    assert found.value == approx((a.sum() + 100) / 21 - b.mean())
    assert found.low < 0.2


def test_difference_of_differences_is_a_t_test_on_each_units_own(rng):
    a, b = rng.normal(size=(2, 2, 20))
    found = value(stacked(a=a, b=b), mean="x", compare={"arm": ["a", "b"], "run": ["1", "0"]}, cluster="item")
    assert numbers(found) == of_test(stats.ttest_rel(a[1] - a[0], b[1] - b[0]))


def test_runs_crossed_with_items_match_two_way_anova(rng):
    from pandas import DataFrame
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    a, b = rng.normal(size=(2, 4, 1)) + rng.normal(size=(2, 1, 15)) + rng.normal(size=(2, 4, 15))
    table = anova_lm(ols("x ~ C(run) + C(item)", DataFrame(stacked(d=a - b))).fit())
    squares = table.mean_sq.to_numpy() * [1, 1, -1] / 60
    df = squares.sum() ** 2 / (squares**2 / table.df).sum()
    found = compared(stacked(a=a, b=b), RUNS, interval="t")
    assert (found.low, found.high) == approx(stats.t.interval(0.95, df, (a - b).mean(), squares.sum() ** 0.5))
    assert (found.n, found.design) == (15, "paired by run, crossed with item (paired)")


def test_an_effect_of_items_is_not_averaged_away_by_runs(rng):
    effects = rng.normal(size=40)
    a, b = effects + rng.normal(0, 0.01, (3, 40)), rng.normal(0, 0.01, (3, 40))
    found = compared(apart(stacked(a=a, b=b), "run"), RUNS)
    assert (found.low, found.high) == approx(stats.ttest_1samp(effects, 0).confidence_interval(), abs=0.01)


def test_items_nested_in_unequal_runs_leave_a_t_test_on_the_runs(rng):
    run = np.repeat(range(4), [3, 30, 8, 5])
    x = rng.normal(size=46)
    found = value({"run": run, "item": range(46), "x": x}, mean="x", cluster=RUNS, weight="units")
    assert numbers(found) == of_test(stats.ttest_1samp([x[run == r].mean() for r in range(4)], 0))
    assert (found.n, found.design) == (46, "clustered by run, with item nested in it")


def test_under_version_1_one_run_an_arm_gives_a_value_but_no_interval(rng):
    found = compared(stacked(a=rng.normal(size=50), b=rng.normal(size=50)), RUNS, old=True)
    assert found.value is not None and numbers(found)[1:] == (None, None, None)
    assert "two run units" in found.note


def test_a_ratios_bounds_are_where_the_t_test_just_rejects(rng):
    b = rng.normal(5, 1, 20)
    a = 2 * b + rng.normal(size=20)
    found = compared(stacked(a=a, b=b), contrast="ratio", interval="t")
    assert found.value == approx(a.mean() / b.mean())
    assert [stats.ttest_rel(a, r * b).pvalue for r in (found.low, found.high)] == approx([0.05, 0.05])
    assert found.p == approx(stats.ttest_rel(a, b).pvalue)


def test_a_ratio_whose_denominator_may_be_zero_has_no_bounds(rng):
    found = compared(stacked(a=rng.normal(5, 1, 20), b=np.linspace(-1, 1.1, 20)), contrast="ratio")
    assert (found.low, found.high) == (None, None) and "denominator" in found.note


def test_auto_widens_only_the_side_of_a_long_tail(rng):
    columns = {"x": rng.lognormal(size=200)}
    auto, plain = (value(columns, mean="x", cluster="rows", interval=name) for name in ("auto", "t"))
    assert auto.low == plain.low and auto.high > plain.high
    assert value(columns, mean="x", cluster="rows", margin=auto.high).p == approx(0.05)


@pytest.mark.slow
def test_auto_holds_its_tail_on_skewed_data_where_t_does_not(rng):
    design, samples = Design.grid(600), rng.lognormal(size=(2000, 600))

    def misses(interval):
        estimate = Estimate(source="", statistic="mean", columns=["x"], cluster=[], interval=interval)
        return np.mean([infer(estimate, design, [x]).high < np.exp(0.5) for x in samples])

    assert misses("auto") < 0.035 < misses("t")


@pytest.mark.parametrize("interval", ["auto", "t", "percentile", "bca"])
def test_constant_data_gives_no_interval(interval):
    b = np.arange(100) / 10
    for columns in (stacked(a=np.ones(30), b=np.zeros(30)), stacked(a=b + 0.7, b=b)):
        found = compared(columns, interval=interval)
        assert found.value > 0 and numbers(found)[1:] == (None, None, None)
        assert "do not vary" in found.note


@pytest.mark.parametrize("cluster", [None, "rows"])
def test_rounding_error_is_no_effect(cluster):
    assert compared(stacked(a=[0.1, 0.2], b=[0.15, 0.15]), cluster).value == 0
    assert compared(stacked(a=[1.0, 2.0], b=[0.1, 0.2, -0.3]), cluster, contrast="ratio").value is None


def answers(yes, size):
    return np.arange(size) < yes


@pytest.mark.parametrize("yes", [0, 5, 25, 50])
def test_a_rate_has_wilsons_interval(yes):
    found = value({"x": answers(yes, 50)}, mean="x", cluster="rows")
    expected = stats.binomtest(yes, 50).proportion_ci(method="wilson")
    assert (found.low, found.high) == approx(tuple(expected), rel=1e-9, abs=0)


def test_a_rare_rates_lower_bound_is_exact():
    found = value({"x": answers(1, 50)}, rate="x", cluster="rows")
    assert found.low == approx(stats.binomtest(1, 50).proportion_ci().low)
    assert value({"x": answers(1, 50)}, rate="x", cluster="rows", margin=found.low).p == approx(0.05)


def test_unpaired_rates_have_newcombes_interval():
    from statsmodels.stats.proportion import confint_proportions_2indep

    found = compared(apart(stacked(a=answers(56, 70), b=answers(48, 80))))
    assert (found.low, found.high) == approx(confint_proportions_2indep(56, 70, 48, 80, method="newcomb"))


def test_a_ratio_of_rates_is_near_the_score_interval():
    from statsmodels.stats.proportion import confint_proportions_2indep

    found = compared(apart(stacked(a=answers(30, 70), b=answers(16, 80))), contrast="ratio")
    expected = confint_proportions_2indep(30, 70, 16, 80, method="score", compare="ratio")
    assert (found.low, found.high) == approx(expected, rel=0.02)


def test_paired_rates_invert_mcnemars_test():
    from statsmodels.stats.contingency_tables import mcnemar

    a, b = np.repeat([[True, True, False, False], [True, False, True, False]], [20, 12, 2, 16], axis=1)
    found = compared(stacked(a=a, b=b))
    assert found.p == approx(mcnemar([[20, 12], [2, 16]], exact=False, correction=False).pvalue)
    assert compared(stacked(a=a, b=b), margin=found.low).p == approx(0.05)


def test_pairs_that_all_agree_still_have_a_width():
    found = compared(stacked(a=answers(25, 50), b=answers(25, 50)))
    reach = stats.binomtest(0, 50).proportion_ci(method="wilson").high
    assert numbers(found) == approx((0, -reach, reach, 1))


def test_a_rate_of_zero_over_runs_rests_on_the_items_and_under_version_1_on_the_runs():
    columns = stacked(a=np.zeros((3, 40), dtype=bool))
    wilson = stats.binomtest(0, 40).proportion_ci(method="wilson")
    assert value(columns, rate="x", cluster=RUNS).high == approx(wilson.high)
    found = value(columns, rate="x", cluster=RUNS, old=True)
    assert (found.low, found.high) == approx(tuple(stats.binomtest(0, 3).proportion_ci()))


@pytest.mark.parametrize("cluster", [None, "item"])
def test_a_rate_of_values_outside_0_and_1_is_unknown(cluster):
    found = value({"item": [0, 0, 1, 1], "x": [0, 2, 0, 1]}, rate="x", cluster=cluster)
    assert found.value is None and "0 to 1" in found.note
