"""Simulated scores keep to their range, and still have the means and spreads that were assumed."""

import math

import numpy as np
import pytest
from power.plans import CROSSED, RATE, near, passes, write_pilot
from scipy import stats

from prereg.power.sources.score_ranges import on_probit_scale

RANGED = ("interval: t", "range: [1, 5]")
ONE_ARM = ("compare: {arm: [a, b]}", "where: {arm: a}")


def crossed_answers(runs, items):
    """Arm a is right 90% of the time and arm b 87%, and both find the same items hard."""
    rng = np.random.default_rng(0)
    ease = rng.normal(size=items)
    return {arm: ease + rng.normal(size=(runs, items)) + level > 0 for arm, level in (("a", 1.8), ("b", 1.6))}


def write_answers(folder, answers):
    rows = [(arm, *at, ok[at]) for arm, ok in answers.items() for at in np.ndindex(ok.shape)]
    write_pilot(folder, "arm,run,item,ok", rows)


@pytest.mark.slow
def test_a_crossed_pilot_of_a_high_rate_has_intervals_about_that_rate(power, tmp_path):
    write_answers(tmp_path, crossed_answers(5, 300))
    edits = CROSSED, (RATE[0].replace("[item]", "[run, item]"), RATE[1].replace("[item]", "[run, item]"))
    options = "--pilot scores=pilot.csv --n run=5 --n item=300"
    found = power(options, *edits, ONE_ARM, ("lift.low > 0", "lift.low > 0.82"), simulations=60)
    assert passes(found) > 0.9
    assert passes(power(options, *edits, simulations=100), "null") < 0.07


def test_a_crossed_pilot_of_a_rate_keeps_its_pairing(power, tmp_path):
    answers = crossed_answers(8, 500)
    write_answers(tmp_path, answers)
    by_item = answers["a"].mean(axis=0) - answers["b"].mean(axis=0)
    error = by_item.std() / math.sqrt(100)
    edits = CROSSED, ("mean: x, compare: {arm: [a, b]}", "rate: ok, compare: {arm: [a, b]}")
    options = "--pilot scores=pilot.csv --effect lift=0.025 --n run=8 --n item=100"
    found = power(options, *edits, ("lift.low > 0", f"lift > {0.025 - error}"))
    assert passes(found) == near(stats.norm.cdf(1))


@pytest.mark.slow
def test_an_effect_on_a_pilot_near_its_ceiling_is_in_the_interval_too(power, tmp_path):
    ratings = np.repeat([5, 4, 2], [24, 10, 6])
    write_pilot(tmp_path, "arm,item,x", [(arm, i, x) for arm in "ab" for i, x in enumerate(ratings)])
    rule = ("lift.low > 0", "lift.low < 0.3 < lift.high")
    found = power("--pilot scores=pilot.csv --effect lift=0.3 --n 200", RANGED, rule, simulations=100)
    assert passes(found) > 0.88


@pytest.mark.slow
def test_stated_scores_near_a_ceiling_keep_their_mean_and_spread(power):
    options = "--effect lift=4.5 --sd lift=0.8 --n 100"
    covers = ("lift.low > 0", "lift.low < 4.5 < lift.high")
    assert passes(power(options, RANGED, ONE_ARM, covers, simulations=100)) > 0.88
    above = ("lift.low > 0", "lift > 4.42")
    assert passes(power(options, RANGED, ONE_ARM, above)) == near(stats.norm.cdf(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [("--effect lift=0.2", "Give --baseline lift=NUMBER"), ("--effect lift=1 --baseline lift=4.5", "1 to 5")],
)
def test_stated_scores_need_a_level_within_their_range(power, options, message):
    assert message in power(f"{options} --sd lift=1", RANGED, expect=2)


@pytest.mark.slow
def test_zeros_and_ones_are_turned_whole_whatever_their_type(power, tmp_path):
    rows = [(arm, i, int(k < 1)) for arm in "ab" for i in range(30) for k in range(4)]
    write_pilot(tmp_path, "arm,item,ok", rows)
    edits = RATE, ("ok: boolean", "ok: integer"), ("lift.low > 0", "lift >= 0.3")
    found = power("--pilot scores=pilot.csv --effect lift=0.3 --n 10", *edits)
    assert passes(found) == near(stats.binom.sf(11, 30, 0.4))
    second = np.arange(41)
    twelve_more = (stats.binom.pmf(second, 40, 0.3) * stats.binom.sf(second + 11, 40, 0.6)).sum()
    assert passes(power("--effect lift=0.3 --baseline lift=0.3 --n 40", *edits)) == near(twelve_more)


@pytest.mark.parametrize(
    ("first", "second", "correlation"), [(0.5, 0.5, 0.6), (0.9, 0.8, 0.3), (0.1, 0.7, -0.5)]
)
def test_the_correlation_on_the_probit_scale_is_the_tetrachoric(first, second, correlation):
    normal = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    covariance = normal.cdf(stats.norm.ppf([first, second])) - first * second
    assert on_probit_scale([covariance], first, second) == [pytest.approx(correlation, abs=0.002)]
