"""Exploring in a plan with no table, and then registering what looked best."""

import pytest
from simulator import HIGH, Simulator, scores

EXPLORING = """\
title: Looking around
phases:
  look:
    run: python score.py {arm}
    matrix: {arm: [base, warm], seed: [1, 2, 3]}
"""
TESTING = """\
title: Warmth
phases:
  scores:
    run: python score.py {arm} --table
    matrix: {arm: [base, warm], seed: [2]}
    table: scores.csv
    columns: {score: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
gates:
  warm_enough: {pass: lift >= 0.15}
"""


def explore(arms=("base", "warm"), **facts):
    study = Simulator(EXPLORING)
    study.register()
    for arm in arms:
        study.attempt({"arm": arm, "seed": "2"}, phase="look", **facts)
    return study


def register_and_run(study, *edits, seed="2", reuses=None, **facts):
    study.text = TESTING
    study.register(("[2]", f"[{seed}]"), *edits, reuses=reuses)
    study.attempt({"arm": "base", "seed": seed}, scores(0), **facts)
    study.attempt({"arm": "warm", "seed": seed}, HIGH, **facts)
    study.estimate()
    return study.verdicts()[2]


def test_seed_that_was_tried_is_revised():
    study = explore()
    assert register_and_run(study) == "revised"
    assert study.deviations() == [("retry", False)]


def test_output_that_was_there_is_flagged_unless_declared():
    assert register_and_run(explore(output="same"), output="same") == "deviated"
    study = explore(output="same")
    assert register_and_run(study, reuses=study.lineage, output="same") == "existing_data"


def test_fresh_seed_after_a_pilot_is_confirmatory():
    assert register_and_run(explore(), seed="9") == "confirmatory"


@pytest.mark.parametrize("edit", [("--table", "--draw 7"), ("score.py", "other.py")])
def test_other_work_with_the_same_seed_is_confirmatory(edit):
    assert register_and_run(explore(), edit) == "confirmatory"


def test_baseline_that_was_tried_alone_is_confirmatory():
    assert register_and_run(explore(["base"])) == "confirmatory"


def test_run_that_crashed_costs_nothing():
    assert register_and_run(explore(status="crashed")) == "confirmatory"


def test_run_that_came_after_the_plan_costs_nothing():
    study = Simulator(TESTING)
    first = study.register()
    study.text = EXPLORING
    study.register()
    for arm in ("base", "warm"):
        study.attempt({"arm": arm, "seed": "2"}, phase="look")
    assert study.verdicts(lineage=first)[2] == "confirmatory"


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "standing"), [(2, "deviated"), (9, "confirmatory")])
def test_the_earlier_run_is_told_beside_the_verdict(lab, seed, standing):
    lab.write("effects.py", "LIFT = 0.3\n")
    lab.write("look.yaml", EXPLORING)
    lab.add("look.yaml")
    lab.run()
    lab.write("plan.yaml", TESTING.replace("[2]", f"[{seed}]"))
    lab.add()
    lab.run(entry=2)
    assert lab.verdicts("warm_enough", entry=2) == ("passed", "passed", standing)
    assert "Entry 1 had run the code of scores with no table" in lab("audit", "--entry", 2).out
    lab("verify", "--recompute")


def test_real_run_after_one_with_a_limit_is_confirmatory():
    study = Simulator(EXPLORING.replace("{arm}", "{arm} --table --limit 5"))
    study.register()
    for arm in ("base", "warm"):
        study.attempt({"arm": arm, "seed": "2"}, phase="look")
    assert register_and_run(study) == "confirmatory"


@pytest.mark.parametrize(("steps", "retries"), [(10, [("retry", False)]), (1000, [])])
def test_same_command_on_a_model_that_was_trained_otherwise_is_other_work(steps, retries):
    def after_training(plan, steps):
        training = f"phases:\n  train: {{run: python train.py --steps {steps}}}\n"
        return plan.replace("phases:\n", training).replace(
            "    matrix:", "    requires: [train]\n    matrix:"
        )

    study = Simulator(after_training(EXPLORING, 10))
    study.register()
    study.attempt({}, phase="train")
    for arm in ("base", "warm"):
        study.attempt({"arm": arm, "seed": "2"}, phase="look")
    study.text = after_training(TESTING, steps)
    study.register()
    assert study.deviations() == retries


def test_cost_is_in_the_preview_and_on_the_page_before_anything_runs(lab):
    lab.write("look.yaml", EXPLORING.replace("[1, 2, 3]", "[2]"))
    lab.add("look.yaml")
    lab.run()
    lab.write("plan.yaml", TESTING)
    said = lab.add()
    assert "PREREG.md is not what the ledger gives" not in lab("verify", "--recompute").out
    assert "entry 1 had run with the same seeds" in " ".join((said.out + said.err).split())
