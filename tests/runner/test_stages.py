"""A staged design runs a few seeds at a time, and stops as soon as a registered rule holds."""

import random

import pytest
from scipy import stats

PLAN = """\
title: Stages
thresholds:
  min_lift: {value: 0.2, basis: a pilot}
stages:
  over: seed
  after: [3, 5, 6]
  split: [0.2, 0.3, 0.5]
  stop: {success: lift.low > 0, futility: lift.high < min_lift}
phases:
  scores:
    run: python draw.py {seed}
    matrix: {seed: [1, 2, 3, 4, 5, 6]}
    table: scores.csv
    columns: {gain: number}
    expect: {rows_per_cell: 1}
estimates:
  lift: {from: scores, mean: gain, cluster: [seed], interval: t}
hypotheses:
  H1: {outcomes: {supported: lift.low > 0, refuted: lift.high < min_lift, inconclusive: otherwise}}
"""
DRAW = """\
import os, sys
from effects import GAINS
print(sys.argv[1], file=open(os.environ["CALLS"], "a"))
open(os.environ["PREREG_OUT"] + "/scores.csv", "w").write(f"gain\\n{GAINS[int(sys.argv[1]) - 1]}\\n")
"""
CLEAR = [1.0, 1.01, 1.02, -5, -5, -5]
NOTHING = [0.0, 0.001, -0.001, 5, 5, 5]
SLOW = [1.0, 1.5, 0.7, 1.1, 1.2, -5]
"""After three seeds p is 0.045, which is too large for that stage's share. After five it is 0.001."""
NOISY = [1.0, -1.0, 0.5, -0.4, 0.9, 0.1]


def start(lab, gains, *edits):
    lab.write("plan.yaml", PLAN)
    for edit in edits:
        lab.plan(*edit)
    lab.write("draw.py", DRAW)
    lab.write("effects.py", f"GAINS = {gains}\n")
    lab.add()
    return lab


def test_a_study_stops_at_the_first_stage_whose_corrected_interval_decides(lab):
    start(lab, SLOW).run()
    assert lab.calls == ["1", "2", "3", "4", "5"]
    audit = lab.audit()
    assert audit["hypotheses"]["H1"]["registered"] == "supported"
    assert (audit["standing"], audit["phases"]["scores"]["state"]) == ("confirmatory", "done")
    [lift] = audit["estimates"]["lift"]
    test = stats.ttest_1samp(SLOW[:5], 0)
    assert lift["low"] == pytest.approx(test.confidence_interval(1 - 0.05 * 0.3).low)
    assert lift["p"] == pytest.approx(test.pvalue / 0.3)
    assert "Stopped after stage 2 of 3, with 5 of 6 cells, for success" in lab.read("PREREG.md")
    assert "As planned, the study stopped early after stage 2 of 3, for success." in lab.read("PREREG.md")
    assert "adjusted 95% interval" in lab.read("PREREG.md")
    assert lab("verify", "--recompute", "--json").json["recomputed"]["estimates"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gains", "cells", "verdict"),
    [(CLEAR, 3, "supported"), (NOTHING, 3, "refuted"), (NOISY, 6, "inconclusive")],
)
def test_it_ends_for_success_for_futility_or_with_the_last_stage(lab, gains, cells, verdict):
    start(lab, gains).run("--jobs", 2)
    lab.run()
    assert len(lab.calls) == cells
    assert lab.verdicts("H1") == (verdict, verdict, "confirmatory")
    lab("report")
    lab("reproduce")
    assert len(lab.calls) == 2 * cells


@pytest.mark.slow
def test_no_cell_runs_ahead_of_its_stage_and_an_interim_result_is_no_verdict(lab):
    start(lab, SLOW).run("--cell", "seed=6", expect=3)
    assert lab.calls == []
    for seed in (1, 2, 3, 4):
        lab.run("--cell", f"seed={seed}")
    assert lab.verdicts("H1") == ("pending", "pending", "confirmatory")
    lab("add", "stop", "--entry", 1, "--reason", "it looks good enough")
    assert lab.verdicts("H1")[:2] == ("untested", "untested")


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        (", futility: lift.high < min_lift", ""),
        ("after: [3, 5, 6]", "after: [4, 5, 6]"),
        ("seed: [1, 2, 3, 4, 5, 6]", "seed: [4, 5, 6, 1, 2, 3]"),
    ],
)
def test_going_on_after_a_stop_is_flagged_and_the_stop_stays_the_verdict(lab, edit):
    start(lab, NOTHING).run()
    lab.plan(*edit)
    lab.amend()
    lab.run()
    assert len(lab.calls) > 3
    registered, _, standing = lab.verdicts("H1")
    assert (registered, standing) == ("refuted", "deviated")
    lab("verify", "--recompute")


@pytest.mark.slow
def test_a_threshold_that_only_the_stages_read_is_part_of_the_verdict(lab):
    start(lab, NOTHING, ("refuted: lift.high < min_lift, ", "")).run()
    lab.plan("min_lift", "floor")
    lab.amend()
    assert lab.verdicts("H1")[2] == "confirmatory"
    lab.plan("value: 0.2", "value: -9")
    lab.amend()
    assert lab.verdicts("H1") == ("inconclusive", "pending", "deviated")


@pytest.mark.slow
def test_the_training_behind_a_stage_that_is_not_needed_is_saved_too(lab):
    lab.write("train.py", "import os\nprint('train', file=open(os.environ['CALLS'], 'a'))\n")
    train = "  train: {run: 'python train.py {seed}', matrix: {seed: [1, 2, 3, 4, 5, 6]}}\n"
    start(lab, CLEAR, ("  scores:\n", f"{train}  scores:\n    requires: [train]\n")).run()
    assert lab.calls.count("train") == 3
    assert lab.states() == {"train": "done", "scores": "done"}


@pytest.mark.slow
def test_a_gate_on_a_staged_estimate_opens_only_when_the_study_has_ended(lab):
    after = "  probe: {requires: [works], run: python probe.py}\n"
    gate = "gates:\n  works: {pass: lift > 0}\n"
    start(lab, SLOW, ("estimates:", f"{after}{gate}estimates:")).run()
    [warning] = lab.audit()["warnings"]
    assert "gates.works.pass: stopping early biases the value of lift" in warning
    assert lab.calls == ["1", "2", "3", "4", "5", "probe"]
    lab("verify", "--recompute")


@pytest.mark.slow
def test_all_the_stages_together_are_one_look_at_a_held_out_set(lab):
    lab.write("test.txt", "the test items\n")
    sealed = "held_out: {items: test.txt}\nphases:\n  scores:\n    opens: [items]\n"
    assert "look 1 of 1" in start(lab, NOISY, ("phases:\n  scores:\n", sealed)).run().out
    assert len(lab.calls) == 6


TWO_LOOKS = """\
title: Two looks, written out
phases:
  first: {file: first.csv, columns: {item: text, d: number}}
  second: {requires: [go_on], file: second.csv, columns: {item: text, d: number}}
  both: {requires: [first, second], sql: SELECT * FROM first UNION ALL SELECT * FROM second}
estimates:
  e1: {from: first, mean: d, cluster: [item]}
  e2: {from: both, mean: d, cluster: [item]}
gates: {go_on: {pass: e1.p >= 0.0294}}
hypotheses:
  H: {requires: [], outcomes: {early: e1.p < 0.0294, late: e2.p < 0.0294, none: otherwise}}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("", "", "early"),
        ("requires: [], ", "", "untested"),
        (
            "early: e1.p < 0.0294, late: e2.p < 0.0294",
            "late: e2.p < 0.0294, early: e1.p < 0.0294",
            "untested",
        ),
        ("early: e1.p < 0.0294", "early: e1.high < 0", "untested"),
    ],
)
def test_an_outcome_that_holds_needs_no_data_that_only_later_outcomes_read(lab, old, new, verdict):
    rng = random.Random(0)
    for name in ("first", "second"):
        lab.write(f"{name}.csv", "item,d\n" + "".join(f"{name}{n},{rng.gauss(1, 1)}\n" for n in range(40)))
    lab.write("plan.yaml", TWO_LOOKS.replace(old, new))
    added = lab.add()
    lab.run(expect=3)
    assert lab.verdicts("H")[:2] == (verdict, verdict)
    assert old or "cannot be reached" not in added.text
