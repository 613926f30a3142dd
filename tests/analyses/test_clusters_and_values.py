"""`cluster` decides an estimate's uncertainty, and only `weight` can change its value."""

import numpy as np
import pytest
from analyses.tables import value
from pytest import approx
from scipy import stats

RNG = np.random.default_rng(18)
UNIT = np.repeat(np.arange(12), RNG.integers(2, 30, 12))
# Within a unit y falls with x, but units with a higher x have a higher y.
X = UNIT + RNG.normal(0, 6, len(UNIT))
Y = 3 * UNIT - X + RNG.lognormal(size=len(UNIT))
ROWS = {"unit": UNIT, "x": X, "y": Y}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"mean": "y"}, Y.mean()),
        ({"median": "y"}, np.median(Y)),
        ({"quantile": "y", "q": 0.95}, np.quantile(Y, 0.95)),
        ({"sd": "y"}, Y.std(ddof=1)),
        ({"pearson": ["x", "y"]}, stats.pearsonr(X, Y).statistic),
        ({"spearman": ["x", "y"]}, stats.spearmanr(X, Y).statistic),
        ({"kendall": ["x", "y"]}, stats.kendalltau(X, Y).statistic),
    ],
)
def test_a_clustered_statistic_is_that_of_the_rows(keys, expected):
    assert value(ROWS, cluster="unit", **keys).value == approx(expected)


def test_a_custom_function_gets_whole_units_of_rows():
    sizes = np.bincount(UNIT)
    seen = []

    def slope(x, y, unit):
        seen.append(np.bincount(unit.astype(int), minlength=12) / sizes)
        return np.polyfit(x, y, 1)[0]

    keys = {"custom": ["x", "y", "copy"], "function": "s.py:f", "resamples": 100}
    found = value({**ROWS, "copy": UNIT}, custom_function=slope, cluster="unit", **keys)
    assert found.value == approx(stats.linregress(X, Y).slope)
    assert (np.array(seen) % 1 == 0).all() and (np.sum(seen, axis=1) == 12).all()


def test_weight_units_averages_each_unit_first():
    means = np.bincount(UNIT, Y) / np.bincount(UNIT)
    assert value(ROWS, mean="y", cluster="unit", weight="units").value == approx(means.mean())
    assert value(ROWS, mean="y", cluster="unit", test="wilcoxon").value == approx(means.mean())
    assert value(ROWS, sd="y", cluster="unit", weight="units").value == approx(means.std(ddof=1))
    assert value(ROWS, mean="y", cluster="unit", old=True).value == approx(means.mean())


def test_the_error_of_a_mean_of_rows_is_the_jackknifes_over_units():
    found = value(ROWS, mean="y", cluster="unit", interval="t")
    without_each = np.array([Y[unit != UNIT].mean() for unit in range(12)])
    error = np.sqrt(11 / 12 * np.square(without_each - Y.mean()).sum())
    shares = np.bincount(UNIT) / len(UNIT)
    df = 11 / 12 / np.square(shares).sum()
    assert (found.low, found.high) == approx(stats.t.interval(0.95, df, Y.mean(), error))
