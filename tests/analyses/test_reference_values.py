"""Statistics other than means, and the named tests, against scipy and statsmodels."""

import numpy as np
import pytest
from analyses.tables import apart, compared, numbers, stacked, value
from pytest import approx
from scipy import stats

from prereg.analyses.corrections import adjusted
from prereg.analyses.estimate import Estimate, Value

RNG = np.random.default_rng(2)
X = RNG.normal(size=40).round(1)
Y = (X + RNG.normal(size=40)).round(1)
COLUMNS = {"x": X, "y": Y, "label": Y > 0, "one": np.sign(X).astype(str), "other": np.sign(Y).astype(str)}
A, B = RNG.normal(0.5, 1, 10), RNG.normal(size=10)


def kappa(one, other):
    from statsmodels.stats.inter_rater import cohens_kappa, to_table

    return cohens_kappa(to_table(np.c_[one, other])[0]).kappa


@pytest.mark.parametrize("cluster", [None, "rows"])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"mean": "x"}, X.mean),
        ({"rate": "label"}, (Y > 0).mean),
        ({"median": "x"}, lambda: np.median(X)),
        ({"quantile": "x", "q": "0.83"}, lambda: np.quantile(X, 0.83)),
        ({"sd": "x"}, lambda: X.std(ddof=1)),
        ({"pearson": ["x", "y"]}, lambda: stats.pearsonr(X, Y).statistic),
        ({"spearman": ["x", "y"]}, lambda: stats.spearmanr(X, Y).statistic),
        ({"kappa": ["one", "other"]}, lambda: kappa(np.sign(X), np.sign(Y))),
        (
            {"auc": ["x", "label"]},
            lambda: stats.mannwhitneyu(X[Y > 0], X[Y <= 0])[0] / sum(Y > 0) / sum(Y <= 0),
        ),
    ],
)
def test_each_statistic_matches_its_reference_in_sql_and_on_arrays(keys, expected, cluster):
    found = value(COLUMNS, cluster=cluster, **keys)
    assert (found.value, found.n) == (approx(expected()), 40)
    assert found.low < found.value < found.high if cluster else found.low is None


@pytest.mark.parametrize("cluster", [None, "rows"])
def test_contrasts_apply_to_each_arms_statistic(cluster):
    columns = stacked(a=A, b=X)
    assert compared(columns, cluster, median="x").value == approx(np.median(A) - np.median(X))
    assert compared(columns, cluster, sd="x", contrast="ratio").value == approx(A.std(ddof=1) / X.std(ddof=1))
    t = stats.ttest_ind(A, X).statistic
    assert compared(columns, cluster, cohens_d="x").value == approx(t * (1 / 10 + 1 / 40) ** 0.5)


def test_count_counts_rows_or_true_values():
    counts = [value(COLUMNS, count=column).value for column in ("rows", "label", "x", "one")]
    assert counts == [40, sum(Y > 0), 40, 40]


@pytest.mark.parametrize("cluster", [None, "rows"])
@pytest.mark.parametrize("statistic", ["pearson", "spearman"])
def test_a_constant_judge_has_no_correlation(statistic, cluster):
    found = value({"x": X, "y": np.full(40, 0.7)}, cluster=cluster, **{statistic: ["x", "y"]})
    assert numbers(found) == (None, None, None, None) and found.note


@pytest.mark.parametrize("q", [0.5, 0.2])
def test_a_quantile_has_the_exact_interval(q):
    found = value({"x": X}, quantile="x", q=q, cluster="rows")
    expected = stats.quantile_test(X, q=0, p=q)
    assert numbers(found)[1:] == approx((*expected.confidence_interval(), expected.pvalue))


def test_five_units_cannot_bound_a_median():
    found = value({"x": A[:5]}, median="x", cluster="rows")
    assert (found.low, found.high) == (None, None) and "too few" in found.note


@pytest.mark.parametrize("size", [30, 3000])
def test_the_jackknife_of_a_mean_is_the_t_interval(size):
    x = np.random.default_rng(3).normal(size=size)
    found = value(
        {"x": x}, custom="x", function="f.py:f", custom_function=np.mean, cluster="rows", interval="t"
    )
    low, high = stats.ttest_1samp(x, 0).confidence_interval()
    assert found.high - found.low == approx(high - low, rel=1e-9 if size == 30 else 0.15)


def test_repeating_a_units_rows_does_not_narrow_kappa():
    columns = {"item": np.arange(40), "one": X > 0, "other": Y > 0}
    repeated = {name: np.repeat(column, 5) for name, column in columns.items()}
    once, often = (value(table, kappa=["one", "other"], cluster="item") for table in (columns, repeated))
    assert numbers(often) == approx(numbers(once)) and often.n == 40


def test_perfect_results_have_a_lower_bound():
    columns = {
        "x": np.arange(40.0),
        "y": np.arange(40.0) ** 2,
        "a": np.arange(40) >= 20,
        "b": np.arange(40) >= 20,
    }
    auc, agreement, ranks = (
        value(columns, cluster="rows", **keys)
        for keys in ({"auc": ["x", "a"]}, {"kappa": ["a", "b"]}, {"spearman": ["x", "y"]})
    )
    rightly_labelled = stats.binomtest(20, 20).proportion_ci().low
    assert auc.low == approx(rightly_labelled + (1 - rightly_labelled) / 2)
    assert value(columns, cluster="rows", auc=["x", "a"], old=True).low == approx(rightly_labelled)
    assert agreement.low == approx(2 * stats.binomtest(40, 40).proportion_ci().low - 1)
    assert 0.99 < ranks.low < ranks.high == auc.high == agreement.high == 1


def test_improved_counts_ties_against_and_lone_units_as_missing():
    columns = stacked(a=[0.1 + 0.2, 2, 2, 2, 2, 0, 9], b=[0.3, 1, 1, 1, 1, 1])
    assert "1 of 7 item units" in compared(columns, improved="x").note
    found = compared(columns, improved="x", max_missing=0.2)
    assert (found.value, found.n, found.missing) == (approx(4 / 6), 6, 1)


def test_a_failing_custom_statistic_is_unknown_and_its_message_stays_private():
    def broken(x):
        raise ValueError(f"secret {x[0]}")

    found = value({"x": X}, custom="x", function="f.py:f", custom_function=broken)
    assert (found.value, found.note) == (None, "the custom statistic failed with ValueError")


def difference(a, b, axis):
    return a.mean(axis=axis) - b.mean(axis=axis)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_named_tests_match_scipy_against_a_margin(alternative):
    paired, separate, side = stacked(a=A, b=B), apart(stacked(a=A[:7], b=B[:6])), {"alternative": alternative}
    a = A - 0.2
    for columns, test, expected in [
        (paired, "t", stats.ttest_rel(a, B, **side)),
        (paired, "wilcoxon", stats.wilcoxon(a, B, **side)),
        (
            paired,
            "permutation",
            stats.permutation_test((a, B), difference, permutation_type="samples", **side),
        ),
        (separate, "wilcoxon", stats.mannwhitneyu(a[:7], B[:6], **side)),
        (separate, "permutation", stats.permutation_test((a[:7], B[:6]), difference, **side)),
    ]:
        assert compared(columns, test=test, margin=0.2, **side).p == approx(expected.pvalue), test


@pytest.mark.parametrize("kind", ["samples", "independent"])
def test_a_sampled_permutation_test_is_near_scipys(kind):
    columns = stacked(a=X + 0.3, b=Y)
    expected = stats.permutation_test((X + 0.3, Y), difference, permutation_type=kind, rng=0).pvalue
    found = compared(columns if kind == "samples" else apart(columns), test="permutation")
    assert found.p == approx(expected, abs=0.03)


def test_mcnemar_is_exact_and_needs_pairs():
    columns = stacked(a=X > -0.5, b=Y > 0)
    gained, lost = sum((X > -0.5) & (Y <= 0)), sum((X <= -0.5) & (Y > 0))
    assert compared(columns, test="mcnemar").p == approx(stats.binomtest(gained, gained + lost).pvalue)
    unpaired = compared(apart(columns), test="mcnemar")
    assert unpaired.p is None and "unpaired" in unpaired.note


def test_equivalence_is_two_one_sided_tests():
    from statsmodels.stats.weightstats import ttost_paired

    found = compared(stacked(a=X, b=Y), test="t", alternative="equivalent", margin=0.4)
    assert found.p == approx(ttost_paired(X, Y, -0.4, 0.4)[0])


def corrected(adjust, **ps):
    estimate = Estimate(source="t", statistic="mean", columns=["x"], adjust=adjust, family=list(ps))
    found = {name: own and [Value(group={}, p=p) for p in own] for name, own in ps.items()}
    return [one.p_adjusted for one in adjusted("a", dict.fromkeys(ps, estimate), found)]


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("bh", "fdr_bh")])
def test_corrections_match_statsmodels_across_a_family(adjust, method):
    from statsmodels.stats.multitest import multipletests

    a, b = [0.04, 0.001, 0.04, 0.7], [0.011, 0.3]
    assert corrected(adjust, a=a, b=b) == approx(multipletests(a + b, method=method)[1][:4])


def test_an_unknown_p_counts_towards_the_family_and_a_pending_member_blocks_it():
    assert corrected("holm", a=[0.02, None], b=[None]) == [approx(0.06), None]
    assert corrected("holm", a=[0.02], b=None) == [None]
