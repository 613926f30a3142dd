"""Classifier scores, agreement and a judge's corrected rate match their references, and hold at the edge."""

import numpy as np
import pytest
from analyses.tables import numbers, value
from scipy import stats

RNG = np.random.default_rng(0)
LABELS = RNG.random(60) < 0.4
CLASSIFIED = {"item": np.arange(60) // 4, "guess": LABELS ^ (RNG.random(60) < 0.2), "label": LABELS}
GRADES = RNG.choice([1, 2, 4, 5], 60)
RATED = {"a": GRADES, "b": np.where(RNG.random(60) < 0.6, GRADES, RNG.choice([1, 2, 4, 5], 60))}
FOUR_RATERS = {
    "a": [1, 2, 3, 3, 2, 1, 4, 1, 2, None, None, None],
    "b": [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, None, 3],
    "c": [None, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, None],
    "d": [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, None],
}
"""The example in Krippendorff's "Computing Krippendorff's alpha-reliability" (2011)."""


@pytest.mark.slow
def test_scores_and_weighted_kappa_match_scikit_learn():
    from sklearn import metrics

    for name in ("precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(LABELS, CLASSIFIED["guess"])
        assert value(CLASSIFIED, cluster="item", **{name: ["guess", "label"]}).value == pytest.approx(
            expected
        )
    for penalty in ("linear", "quadratic"):
        expected = metrics.cohen_kappa_score(*RATED.values(), labels=[1, 2, 3, 4, 5], weights=penalty)
        assert value(RATED, weighted_kappa=["a", "b"], penalty=penalty).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scale", "published"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_alpha_with_missing_ratings_is_the_published_one(scale, published):
    found = value(FOUR_RATERS, krippendorff=list("abcd"), scale=scale, max_missing=0.1, cluster="rows")
    assert (round(found.value, 3), found.n, found.missing) == (published, 11, 1)


def test_nominal_alpha_takes_text():
    words = {rater: [grade and f"grade {grade}" for grade in grades] for rater, grades in FOUR_RATERS.items()}
    assert round(value(words, krippendorff=list("abcd"), scale="nominal", max_missing=0.1).value, 3) == 0.743


def test_a_row_that_is_left_with_one_rating_counts_as_missing():
    found = value(FOUR_RATERS, krippendorff=list("abcd"), scale="nominal")
    assert found.value is None and "1 of 12 rows are missing" in found.note


def test_a_corrected_rate_matches_r_when_the_flagged_rows_were_labelled_first():
    """R's survey 4.1.1 gives 0.55, by `svymean` on a `twophase` design that is stratified by the verdict."""
    row = np.arange(60)
    truth = np.sin(row) / 2 + (np.sqrt(row).astype(int) % 3 == 0) / 2 + np.sin(row**2) > 0
    verdict = np.sin(row) > 0.3
    label = [bool(truth[at]) if verdict[at] or at % 4 == 0 else None for at in row]
    found = value({"verdict": verdict, "label": label}, corrected_rate=["verdict", "label"])
    assert (found.value, found.n, found.missing) == (pytest.approx(0.55), 60, 0)


@pytest.mark.parametrize(("found", "positives"), [(0, 10), (17, 20), (30, 30), (1990, 2000)])
def test_the_recall_of_independent_rows_has_clopper_and_pearsons_interval(found, positives):
    table = {"item": range(positives), "guess": np.arange(positives) < found, "label": [True] * positives}
    result = value(table, recall=["guess", "label"], cluster="item", resamples=4000)
    exact = stats.binomtest(found, positives).proportion_ci()
    assert (result.low, result.high) == pytest.approx(exact, abs=0.05 * (exact.high - exact.low))


@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_one_more_wrong_prediction_never_raises_a_bound(name):
    guesses = LABELS.copy()
    earlier = (1, 1)
    for row in np.random.default_rng(1).permutation(60)[:12]:
        found = value(
            {**CLASSIFIED, "guess": guesses}, cluster="item", resamples=400, **{name: ["guess", "label"]}
        )
        assert found.low <= earlier[0] + 1e-12 and found.high <= earlier[1] + 1e-12
        earlier = (found.low, found.high)
        guesses[row] = not guesses[row]


@pytest.mark.parametrize(
    ("table", "keys", "note"),
    [
        ({"a": [1, 0, 1], "b": [0, 0, 0]}, {"f1": ["a", "b"]}, "no row is labelled positive"),
        ({"a": [0, 0, 0], "b": [0, 0, 0]}, {"recall": ["a", "b"]}, "no row is labelled positive"),
        ({"a": [0, 0, 0], "b": [1, 0, 1]}, {"precision": ["a", "b"]}, "no row is predicted positive"),
        ({"a": [0.9, 0.1], "b": [1, 0]}, {"f1": ["a", "b"]}, "only 0 and 1"),
        ({"a": [1, 0], "b": [None, None]}, {"corrected_rate": ["a", "b"]}, "no row has a label"),
        ({"a": [1, 0, 0], "b": [1, None, None]}, {"corrected_rate": ["a", "b"]}, "judge said no has a label"),
        ({"a": [1, None], "b": [1, 0]}, {"corrected_rate": ["a", "b"]}, "1 of 2 rows are missing"),
        ({"a": [5, 5], "b": [5, 5]}, {"weighted_kappa": ["a", "b"], "penalty": "linear"}, "the same"),
        ({"a": [1, 2], "b": [None, None]}, {"krippendorff": ["a", "b"], "scale": "ordinal"}, "all 2 rows"),
    ],
)
def test_a_degenerate_table_gives_no_value(table, keys, note):
    found = value({**table, "item": range(len(table["a"]))}, cluster="item", **keys)
    assert numbers(found) == (None,) * 4 and note in found.note


def test_one_more_true_label_never_lowers_a_bound_of_the_corrected_rate():
    labels = [False if row % 2 else None for row in range(60)]
    earlier = (0, 0)
    for row in range(1, 25, 2):
        table = {**CLASSIFIED, "label": labels}
        found = value(table, corrected_rate=["guess", "label"], cluster="item", resamples=400)
        assert found.low >= earlier[0] and found.high > earlier[1]
        earlier = (found.low, found.high)
        labels[row] = True


def test_disagreements_count_though_a_third_rater_skipped_them():
    """Ten rows split two raters. Of 80 ratings half are 1, so alpha is 1 − 79 × 20 / (2 × 40 × 40)."""
    table = {"a": [0, 1] * 15, "b": [0, 1] * 10 + [1, 0] * 5, "c": [0, 1] * 10 + [None] * 10}
    assert value(table, krippendorff=list("abc"), scale="interval").value == pytest.approx(0.50625)
