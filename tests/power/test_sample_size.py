"""The search finds the size that theory gives."""

import math

import numpy as np
import pytest
from power.plans import CROSSED, STATED, near, passes, write_pilot
from scipy import stats
from statsmodels.stats.power import TTestPower


@pytest.mark.slow
def test_paired_power_and_sample_size_match_statsmodels(power, tmp_path):
    found, exact = power(STATED, search=True), {"alpha": 0.025, "alternative": "larger"}
    assert passes(found) == near(TTestPower().power(0.5, 20, **exact))
    assert passes(found, "null") == near(0.025)
    share, error = found["gates"]["gate"]["effect"]["passed"].values()
    assert error == pytest.approx(math.sqrt(share * (1 - share) / 400))
    wanted = TTestPower().solve_power(0.5, power=0.8, **exact)
    assert found["gates"]["gate"]["needed"][0]["n"] == pytest.approx(wanted, rel=0.15)
    assert [file.name for file in tmp_path.iterdir()] == ["p.yaml"]


@pytest.mark.slow
def test_the_search_adds_the_units_that_it_is_told_to(power):
    options = "--effect lift=0.2 --sd lift=0,0.5,1 --n run=4 --n item=25 --grow item --target 0.7"
    found = power(options, CROSSED, ("lift.low > 0", "lift > 0.1"), search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    exact = (0.5**2 + 1 / 4) * (stats.norm.ppf(0.7) / 0.1) ** 2
    assert needed["unit"] == "item" and needed["low"] <= exact <= needed["high"]


@pytest.mark.slow
def test_small_pilot_gives_the_size_for_its_sample_deviation(power, tmp_path):
    differences = np.array([-0.6, -0.1, 0.4, 0.98])
    rows = [(arm, i, 10 * i + d * (arm == "a")) for arm in "ab" for i, d in enumerate(differences)]
    write_pilot(tmp_path, "arm,item,x", rows)
    found = power("--pilot scores=pilot.csv --effect lift=0.2", simulations=1000, search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    exact = TTestPower().solve_power(0.2 / differences.std(ddof=1), power=0.8, alpha=0.05)
    assert needed["n"] == pytest.approx(exact, rel=0.1)
    assert 0.7 * exact < needed["low"] <= exact <= needed["high"] < 1.4 * exact


@pytest.mark.slow
@pytest.mark.parametrize(
    ("threshold", "stated"), [("value: 0.1", False), ("value: 0.1", True), ("fraction: 0.1", True)]
)
def test_anchor_is_needed_only_for_a_fraction_and_never_grows(power, threshold, stated):
    edits = (
        ("phases:", f"thresholds:\n  t: {{{threshold}, anchor: span}}\nphases:"),
        ("estimates:", "  refs: {file: r.csv, columns: {pair: text, x: number}}\nestimates:"),
        ("gates:", "  span: {from: refs, mean: x, cluster: [pair]}\ngates:"),
        ("lift.low > 0", "lift.low > t"),
    )
    found = power(
        STATED + " --effect span=1 --sd span=0.1 --n pair=30" * stated, *edits, simulations=100, search=True
    )
    (needed,) = found["gates"]["gate"]["needed"]
    assert (needed["unit"], needed["n"]) == ("item", pytest.approx(89, rel=0.25))


def test_effect_below_the_threshold_has_no_sample_size(power):
    found = power(STATED, ("lift.low > 0", "lift >= 0.3"), simulations=50, search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    assert (needed["n"], needed["settles_on"]) == (None, "failed")
