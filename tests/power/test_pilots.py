"""Tables drawn from a pilot keep what the pilot shows."""

import math

import numpy as np
import pytest
from lab import prereg, shared_studies
from power.plans import CROSSED, RATE, near, passes, write_pilot
from scipy import stats
from statsmodels.stats.power import TTestPower


@pytest.mark.slow
def test_runs_crossed_with_items_stated_and_from_a_pilot(power, tmp_path):
    exact = stats.norm.cdf(0.1 / math.sqrt(0.2**2 / 4 + 0.5**2 / 25 + 1 / 100))
    options = "--effect lift=0.2 --n run=4 --n item=25"
    edits = CROSSED, ("lift.low > 0", "lift > 0.1")
    assert passes(power(f"{options} --sd lift=0.2,0.5,1", *edits)) == near(exact)
    rng = np.random.default_rng(0)
    base = rng.normal(0, 3, (60, 60))
    treated = base + rng.normal(0, 0.2, (60, 1)) + rng.normal(0, 0.5, 60) + rng.normal(0, 1, (60, 60))
    rows = [(arm, *at, x[at]) for arm, x in (("a", treated), ("b", base)) for at in np.ndindex(60, 60)]
    write_pilot(tmp_path, "arm,run,item,x", rows)
    found = power(f"{options} --pilot scores=pilot.csv", *edits)
    assert passes(found) == near(exact)
    assert found["estimates"]["lift"][0]["design"] == "paired by run, crossed with item (paired)"


def test_pilot_keeps_its_pairing_and_its_effect(power, tmp_path):
    differences = stats.norm.ppf(np.linspace(0.005, 0.995, 100), 0.25, 0.5)
    rows = [(arm, i, 10 * i + d * (arm == "a")) for arm in "ab" for i, d in enumerate(differences)]
    write_pilot(tmp_path, "arm,item,x", rows)
    found = power("--pilot scores=pilot.csv")
    assert found["phases"]["scores"]["n"] == {"item": 20}
    assert passes(found) == near(
        TTestPower().power(0.25 / differences.std(ddof=1), 20, 0.025, alternative="larger")
    )
    assert passes(found, "null") == near(0.025)


@pytest.mark.slow
def test_improved_without_the_effect_has_as_many_losses_as_gains(power, tmp_path):
    differences = np.repeat([1, 0, -5], [14, 14, 2])
    write_pilot(
        tmp_path,
        "arm,item,x",
        [(arm, i, d * (arm == "a")) for arm in "ab" for i, d in enumerate(differences)],
    )
    edits = ("lift: {from: scores, mean", "lift: {from: scores, improved"), ("lift.low > 0", "lift.p < 0.05")
    found = power("--pilot scores=pilot.csv --n 60", *edits)
    assert passes(found) > 0.95 and passes(found, "null") < 0.06


def test_pilot_with_a_nan_says_that_a_real_run_would_be_undecidable(power, tmp_path):
    write_pilot(
        tmp_path,
        "arm,item,x",
        [(arm, i, i * i if arm == "a" else i or "nan") for arm in "ab" for i in range(9)],
    )
    for allowed in (0, 0.2):
        edit = "interval: t", f"max_missing: {allowed}"
        notes = power("--pilot scores=pilot.csv", edit, simulations=5)["notes"]
        assert any("leave lift unknown" in note for note in notes) == (not allowed)


def test_pilot_rate_is_moved_to_the_stated_effect(power, tmp_path):
    write_pilot(
        tmp_path, "arm,item,ok", [(arm, i, k < 1) for arm in "ab" for i in range(30) for k in range(4)]
    )
    found = power(
        "--pilot scores=pilot.csv --effect lift=0.3 --n 10",
        RATE,
        ("lift.low > 0", "lift >= 0.3"),
    )
    # Each of the first arm's 30 noes turns with chance 0.4, and 12 must.
    assert passes(found) == near(stats.binom.sf(11, 30, 0.4))


def test_real_scores_show_that_the_warmth_gate_had_no_chance():
    pilot = "scores=data/warmth_sft_scores.csv"
    text = " ".join(
        prereg(
            shared_studies(), "power", "warmth_sft.yaml", "--pilot", pilot, "--simulations", 200
        ).out.split()
    )
    for expected in ("passed 0.0% 0.0%", "no size reaches it", "untested 100.0%", "warm_lift 0.00199 0"):
        assert expected in text
