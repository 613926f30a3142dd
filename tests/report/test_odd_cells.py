"""Cells that gave no rows, or another cell's output, are told beside the verdicts that read them."""

import pytest
import sweeps

PLAN = """\
title: No harm
phases:
  scores:
    run: python score.py {arm} {seed}
    matrix: {arm: [base, warm], seed: [1, 2]}
    table: scores.csv
    columns: {item: text, score: number}
  gains: {requires: [scores], sql: "SELECT arm, seed, avg(score) AS score FROM scores GROUP BY ALL"}
estimates:
  lift: {from: gains, mean: score, compare: {arm: [warm, base]}}
  level: {from: scores, mean: score, where: {arm: base, seed: 1}}
gates:
  harmless: {pass: lift > -5}
  sane: {pass: level > -5}
"""
SCORE = """\
import os, sys
arm, seed = sys.argv[1:]
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("item,score", file=out)
    for item in range({rows}):
        print(item, {score}, sep=",", file=out)
"""


def odd_cells_after_run(lab, rows, score):
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", SCORE.format(rows=rows, score=score))
    lab.add()
    lab.run()
    gates = lab.audit()["gates"]
    assert gates["sane"]["odd_cells"] == []
    assert lab.verdicts("harmless") == ("passed", "passed", "confirmatory")
    return [(odd["kind"], odd["cells"]) for odd in gates["harmless"]["odd_cells"]]


@pytest.mark.slow
def test_arms_that_a_script_ignores_are_told_in_every_view(lab):
    twins = [["arm=base,seed=1", "arm=warm,seed=1"], ["arm=base,seed=2", "arm=warm,seed=2"]]
    assert odd_cells_after_run(lab, 1, "seed") == [("same", twins)]
    for text in (lab("audit").out, lab("status").out, lab("gate", "harmless").text):
        assert "In scores, arm=base,seed=1 and arm=warm,seed=1 gave the very same output" in text


def test_two_long_tables_that_agree_are_told(lab):
    found = odd_cells_after_run(lab, 10, "seed if arm == 'base' else 0")
    assert found == [("same", [["arm=warm,seed=1", "arm=warm,seed=2"]])]


def test_single_scores_that_agree_here_and_there_are_not_told(lab):
    assert odd_cells_after_run(lab, 1, "seed if arm == 'base' else 0") == []


@pytest.mark.slow
def test_cell_without_rows_is_told(lab):
    found = odd_cells_after_run(lab, "(arm, seed) != ('warm', '2')", "int(seed) + 2 * (arm == 'warm')")
    assert found == [("empty", [["arm=warm,seed=2"]])]
    assert "In scores, arm=warm,seed=2 gave no rows." in lab("audit").out


def test_two_phases_that_give_the_same_rows_are_told(lab):
    phase = "{run: python score.py base 1, table: scores.csv, columns: {item: text, score: number}}"
    lab.write(
        "plan.yaml",
        f"title: No harm\nphases: {{new: {phase}, old: {phase}}}\n"
        "estimates: {after: {from: new, mean: score}, before: {from: old, mean: score}}\n"
        "gates: {harmless: {pass: after >= before}}\n",
    )
    lab.write("score.py", SCORE.format(rows=3, score="item"))
    lab.add()
    assert "The phase old gave the very same rows as the phase new." in lab.run().out


@pytest.mark.slow
def test_test_that_repeats_the_scores_of_its_sweep_is_told(lab):
    lab.write("plan.yaml", sweeps.PLAN.replace("fit.py test", "fit.py valid"))
    lab.write("fit.py", sweeps.FIT)
    lab.add()
    assert "dataset=a and dataset=b gave the very scores that sweep gave for a choice" in lab.run().out


@pytest.mark.slow
def test_test_on_other_data_than_its_sweep_is_not_told(lab):
    lab.write("plan.yaml", sweeps.PLAN)
    lab.write("fit.py", sweeps.FIT)
    lab.add()
    lab.run()
    assert lab.audit()["hypotheses"]["H1"]["odd_cells"] == []


LOG = """open(os.environ["PREREG_OUT"] + "/log.txt", "w").write(arm + seed)\n"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "is_told"), [("item / 7", True), ("item / 7 + len(set(arm + 'w'))", False)]
)
def test_a_log_does_not_hide_arms_with_the_same_scores(lab, score, is_told):
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", SCORE.format(rows=10, score=score) + LOG)
    lab.add()
    assert ("lift shows no difference at all between base and warm" in lab.run().out) == is_told


@pytest.mark.slow
def test_arm_that_is_lower_in_every_pair_is_no_tie(lab):
    lab.write("plan.yaml", PLAN)
    lab.plan("from: gains, mean: score", "from: scores, improved: score, cluster: [item], fixed: [seed]")
    lab.plan("lift > -5", "lift < 0.5")
    lab.write("score.py", SCORE.format(rows=10, score="item / 7 - (arm == 'warm')"))
    lab.add()
    lab.run()
    audit = lab.audit()
    assert audit["estimates"]["lift"][0]["value"] == 0
    assert audit["gates"]["harmless"]["doubts"] == []
