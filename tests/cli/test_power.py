import math
from itertools import permutations

import numpy as np
import pytest
from lab import prereg, shared_studies
from scipy import stats
from statsmodels.stats.power import TTestIndPower, TTestPower

from prereg import api
from prereg.power import analysis
from prereg.power.sample_size import needed_sizes

PLAN = """\
title: T
phases:
  scores:
    run: python absent.py
    table: t.csv
    columns: {arm: text, g: text, run: text, item: text, x: number, y: number, ok: boolean}
    expect: {cells: {arm: [a, b, c]}, rows_per_cell: 20}
estimates:
  lift: {from: scores, mean: x, compare: {arm: [a, b]}, cluster: [item], interval: t}
  other: {from: scores, mean: x, compare: {arm: [c, b]}, cluster: [item]}
gates:
  gate: {pass: lift.low > 0}
"""
STATED = "--effect lift=0.25 --sd lift=0.5"
GROUPS = ("[a, b, c]}", "[a, b, c], g: [g0, g1, g2, g3, g4, g5]}")
CROSSED = ("cluster: [item], interval", "cluster: [run, item], interval")
RATE = (
    "mean: x, compare: {arm: [a, b]}, cluster: [item], interval: t",
    "rate: ok, compare: {arm: [a, b]}, cluster: [item]",
)


@pytest.fixture
def power(tmp_path, monkeypatch):
    def run(options, *edits, expect=0, simulations=400, search=False):
        """The search for a sample size costs several times the rest, so it runs only where it is checked."""
        monkeypatch.setattr(analysis, "needed_sizes", needed_sizes if search else lambda *_: [])
        text = PLAN
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "p.yaml").write_text(text)
        ran = prereg(
            tmp_path,
            "power",
            "p.yaml",
            "--simulations",
            simulations,
            "--json",
            *options.split(),
            expect=expect,
        )
        return ran.err if expect else ran.json

    return run


def passes(found, scenario="effect"):
    return found["gates"]["gate"][scenario]["passed"]["share"]


def near(chance, simulations=400):
    return pytest.approx(chance, abs=3 * math.sqrt(chance * (1 - chance) / simulations))


def write_pilot(folder, header, rows):
    (folder / "pilot.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def test_paired_power_and_sample_size_match_statsmodels(power, tmp_path):
    found, exact = power(STATED, search=True), {"alpha": 0.025, "alternative": "larger"}
    assert passes(found) == near(TTestPower().power(0.5, 20, **exact))
    assert passes(found, "null") == near(0.025)
    share, error = found["gates"]["gate"]["effect"]["passed"].values()
    assert error == pytest.approx(math.sqrt(share * (1 - share) / 400))
    wanted = TTestPower().solve_power(0.5, power=0.8, **exact)
    assert found["gates"]["gate"]["needed"][0]["n"] == pytest.approx(wanted, rel=0.15)
    assert [file.name for file in tmp_path.iterdir()] == ["p.yaml"]


def test_unpaired_power_matches_statsmodels(power):
    found = power(f"{STATED} --unpaired item --n 40")
    assert passes(found) == near(TTestIndPower().power(0.5, 40, 0.025, alternative="larger"))
    assert found["estimates"]["lift"][0]["design"] == "unpaired by item"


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


def test_the_search_adds_the_units_that_it_is_told_to(power):
    options = "--effect lift=0.2 --sd lift=0,0.5,1 --n run=4 --n item=25 --grow item --target 0.7"
    found = power(options, CROSSED, ("lift.low > 0", "lift > 0.1"), search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    exact = (0.5**2 + 1 / 4) * (stats.norm.ppf(0.7) / 0.1) ** 2
    assert needed["unit"] == "item" and needed["low"] <= exact <= needed["high"]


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


def test_small_pilot_gives_the_size_for_its_sample_deviation(power, tmp_path):
    differences = np.array([-0.6, -0.1, 0.4, 0.98])
    rows = [(arm, i, 10 * i + d * (arm == "a")) for arm in "ab" for i, d in enumerate(differences)]
    write_pilot(tmp_path, "arm,item,x", rows)
    found = power("--pilot scores=pilot.csv --effect lift=0.2", simulations=1000, search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    exact = TTestPower().solve_power(0.2 / differences.std(ddof=1), power=0.8, alpha=0.05)
    assert needed["n"] == pytest.approx(exact, rel=0.1)
    assert 0.7 * exact < needed["low"] <= exact <= needed["high"] < 1.4 * exact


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


@pytest.mark.parametrize("if_failed", ["stop", "exploratory"])
def test_hypothesis_is_untested_behind_a_failed_gate_that_stops(power, if_failed):
    more = (
        f"0, if_failed: {if_failed}}}\nhypotheses:\n  H: {{outcomes: {{up: other > 0, not_up: otherwise}}}}"
    )
    found = power(f"{STATED} --effect other=9", ("low > 0}", f"low > {more}"), simulations=50)
    shares = {name: chance["share"] for name, chance in found["hypotheses"]["H"]["effect"].items()}
    stopped = {"up": passes(found), "not_up": 0, "untested": 1 - passes(found)}
    assert shares == pytest.approx(stopped if if_failed == "stop" else {"up": 1, "not_up": 0})


def test_same_seed_gives_the_same_answer_here_and_through_the_api(power, tmp_path):
    first, again, other = (
        power(f"{STATED} --seed {seed}", simulations=40, search=True) for seed in (1, 1, 2)
    )
    assert first == again
    assert first["gates"] != other["gates"]
    given = api.Assumptions(effect={"lift": 0.25}, sd={"lift": [0.5]}, seed=1, simulations=40)
    assert api.power(tmp_path / "p.yaml", given).gates["gate"].effect["passed"].share == passes(first)


@pytest.mark.parametrize(("level", "notes"), [(0.05, 1), (0.0005, 0)])
def test_resamples_are_cut_only_as_far_as_the_rules_level_allows(power, level, notes):
    edits = ("interval: t", "test: permutation"), ("lift.low > 0", f"lift.p < {level}")
    found = power("--effect lift=9 --sd lift=1", *edits, simulations=5)
    assert (passes(found), len(found["notes"])) == (1, notes)


def test_effect_below_the_threshold_has_no_sample_size(power):
    found = power(STATED, ("lift.low > 0", "lift >= 0.3"), simulations=50, search=True)
    (needed,) = found["gates"]["gate"]["needed"]
    assert (needed["n"], needed["settles_on"]) == (None, "failed")


@pytest.mark.parametrize(
    ("options", "edits", "message"),
    [
        ("", [], "give a pilot with --pilot scores=FILE"),
        ("--effect lift=1", [], "lift has no spread"),
        ("--effect lfit=1", [], "Did you mean lift?"),
        ("--effect lift=big", [], "Cannot read --effect"),
        ("--effect lift=nan", [], "finite"),
        ("--effect lift[x]=1 --sd lift=1", [], "no such group"),
        ("--pilot scores=absent.csv", [], "no pilot file"),
        ("--pilot scores=p.yaml", [], "p.yaml"),
        (f"{STATED} --target 80", [], "between 0 and 1"),
        (f"{STATED} --n 0", [], "--n must be"),
        (f"{STATED} --n 9000000", [], "is the most"),
        (STATED, [CROSSED], "three numbers"),
        (STATED, [(", rows_per_cell: 20", "")], "Give --n item=NUMBER"),
        ("--effect lift=0.1", [RATE], "Give --baseline lift=NUMBER"),
        ("--effect lift=0.5 --baseline lift=0.8", [RATE], "rate of 1.3"),
        (f"{STATED} --effect other=1", [("[c, b]", "[a, b]")], "share arms"),
        (STATED, [("lift: {from: scores, mean", "lift: {from: scores, sd")], "Give a pilot"),
    ],
)
def test_what_cannot_be_simulated_is_a_clear_error(power, options, edits, message):
    assert message in power(options, *edits, expect=2)


def test_real_scores_show_that_the_warmth_gate_had_no_chance():
    pilot = "scores=data/warmth_sft_scores.csv"
    text = " ".join(
        prereg(
            shared_studies(), "power", "warmth_sft.yaml", "--pilot", pilot, "--simulations", 200
        ).out.split()
    )
    for expected in ("passed 0.0% 0.0%", "no size reaches it", "untested 100.0%", "warm_lift 0.00199 0"):
        assert expected in text
