"""Kendall's tau-b matches scipy, is checked before launch, and has an interval that holds its level."""

import math

import numpy as np
import pytest
from analyses.tables import numbers, value
from lab import FILE_PLAN
from pytest import approx
from scipy import stats

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design, Sample
from prereg.analyses.statistics import statistic_of

TAU = Estimate(source="t", statistic="kendall", columns=["x", "y"], cluster=[])


def correlated(rng, size):
    """Return two normal columns whose correlation is 0.7."""
    return rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], size).T


@pytest.mark.parametrize("cluster", [None, "rows"])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_tau_matches_scipy_with_and_without_ties(decimals, cluster):
    x, y = correlated(np.random.default_rng(0), 150).round(decimals)
    result = value({"x": x, "y": -y}, kendall=["x", "y"], cluster=cluster)
    assert result.value == approx(stats.kendalltau(x, -y).statistic, rel=1e-12)


def test_tau_of_a_resample_matches_scipy_on_the_repeated_rows():
    rng = np.random.default_rng(1)
    x, y = correlated(rng, 40).round(1)
    counts = rng.integers(0, 4, (20, 40))
    expected = [stats.kendalltau(x.repeat(row), y.repeat(row)).statistic for row in counts]
    assert statistic_of(TAU).weighted(Sample(Design.grid(40), [x, y]))(counts * 1.0) == approx(expected)


def test_a_constant_column_has_no_tau():
    result = value({"x": np.arange(9.0), "y": np.ones(9)}, kendall=["x", "y"], cluster="rows")
    assert numbers(result) == (None, None, None, None) and "not defined" in result.note


def test_ranks_in_perfect_order_have_a_lower_bound_from_five_units_on():
    four, five = (infer(TAU, Design.grid(size), [np.arange(size * 1.0)] * 2) for size in (4, 5))
    assert (four.value, four.low) == (1, None) and "five units" in four.note
    assert -1 < five.low < five.value == five.high == 1


@pytest.mark.slow
@pytest.mark.parametrize("size", [8, 30])
def test_the_default_interval_seldom_misses_in_either_tail(size):
    rng = np.random.default_rng(2)
    truth = 2 / math.pi * math.asin(0.7)
    design = Design.grid(size)
    results = [infer(TAU, design, correlated(rng, size)) for _ in range(1000)]
    above = np.mean([result.low > truth for result in results])
    below = np.mean([result.high < truth for result in results])
    assert above <= 0.035 and below <= 0.035 and above + below > 0.005


def test_a_threshold_beyond_the_range_of_tau_is_refused_before_launch(lab):
    plan = FILE_PLAN.replace("score: number", "score: number, judge: number")
    plan = plan.replace("mean: score, compare: {arm: [warm, base]}", "kendall: [score, judge]")
    lab.write("scores.csv", "arm,prompt,score,judge\n" + "".join(f"a,{n},{n},{n % 4}\n" for n in range(9)))
    lab.write("plan.yaml", plan.replace("0.15", "1.5"))
    assert "never pass" in lab.add(expect=2).err
    lab.write("plan.yaml", plan)
    lab.add()
