"""Chances from stated effects and spreads match theory."""

import math
from itertools import permutations

import numpy as np
import pytest
from power.plans import GROUPS, RATE, STATED, near, passes
from scipy import stats
from statsmodels.stats.power import TTestIndPower


def test_unpaired_power_matches_statsmodels(power):
    found = power(f"{STATED} --unpaired item --n 40")
    assert passes(found) == near(TTestIndPower().power(0.5, 40, 0.025, alternative="larger"))
    assert found["estimates"]["lift"][0]["design"] == "unpaired by item"


@pytest.mark.slow
def test_estimates_that_share_an_arm_are_correlated(power):
    # Sheppard's formula: at a correlation of one half, both are positive a third of the time, not a quarter.
    found = power("--sd lift=1", ("lift.low > 0", "lift > 0 and other > 0"), simulations=1500)
    assert passes(found) == near(1 / 3, 1500)


def test_count_over_groups_follows_the_binomial(power):
    edits = GROUPS, ("interval: t", "by: [g]"), ("lift.low > 0", "count(lift >= 0.1) >= 4")
    found = power("--effect lift=0.15 --effect lift[g5]=-9 --sd lift=0.5", *edits)
    assert passes(found) == near(stats.binom.sf(3, 5, stats.norm.cdf(0.05 / 0.5 * math.sqrt(20))))


def test_exact_mcnemar_power_matches_the_trinomial(power):
    gained, lost = np.meshgrid(range(41), range(41))
    chances = stats.binom.pmf(gained, 40, 0.6 * 0.7) * stats.binom.pmf(lost, 40 - gained, 0.4 * 0.3 / 0.58)
    exact = np.nansum(chances * (2 * stats.binom.cdf(np.minimum(gained, lost), gained + lost, 0.5) < 0.05))
    edits = (RATE[0], RATE[1] + ", test: mcnemar"), ("lift.low > 0", "lift.p < 0.05")
    assert passes(power("--effect lift=0.3 --baseline lift=0.3 --n 40", *edits)) == near(exact)


def test_rollouts_and_the_units_own_spread_add_up(power):
    options = "--effect lift=0.15 --baseline lift=0.4 --sd lift=0.15 --rollouts 10 --n 20"
    # The binomial variance of each arm falls by the variance of its units' rates.
    variance = 0.15**2 + (0.4 * 0.6 + 0.55 * 0.45 - 0.15**2) / 10
    found = power(options, RATE, ("lift.low > 0", "lift >= 0.1"))
    assert passes(found) == near(stats.norm.cdf(0.0525 / math.sqrt(variance / 20)))


def test_spearman_across_groups_reads_both_meters(power):
    edits = [
        GROUPS,
        ("interval: t", "by: [g]"),
        ("mean: x, compare: {arm: [c, b]}", "mean: y, by: [g], compare: {arm: [a, b]}"),
    ]
    ranked = " ".join(f"--effect lift[g{i}]={i} --effect other[g{i}]={i}" for i in range(6))
    edits.append(("lift.low > 0", "'spearman(lift, other) >= 0.5'"))
    found = power(f"{ranked} --sd lift=0.1 --sd other=0.1", *edits, simulations=200)
    by_luck = np.mean([np.corrcoef(range(6), order)[0, 1] >= 0.5 for order in permutations(range(6))])
    assert (passes(found), passes(found, "null")) == (1, near(by_luck, 200))
