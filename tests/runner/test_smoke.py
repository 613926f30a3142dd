import shutil
from pathlib import Path

import pytest

BOTH_ARMS = "    smoke: {cells: [{arm: [base, warm]}]STAND_IN}\n    table: scores.csv"


@pytest.mark.slow
def test_a_smoke_run_tries_one_cell_and_leaves_the_study_as_it_was(lab):
    lab.edit(
        "score.py",
        "rng =",
        "print(os.environ.get('PREREG_SMOKE'), file=open(os.environ['CALLS'], 'a'))\nrng =",
    )
    lab.add()
    lab.run("--smoke")
    assert lab.calls == ["scores base", "1"]
    audit = lab.audit()
    assert (audit["smoke"]["phases"], audit["smoke"]["counted"]) == (
        {"scores": "done", "probe": "pending"},
        [],
    )
    assert (audit["phases"]["scores"]["attempts"], lab.verdicts("warm_enough")[1]) == (0, "pending")
    assert "Smoke runs, 1 attempt" in lab.read("PREREG.md")
    assert not list((lab.root / "artifacts/shared").rglob("*.parquet"))
    lab.edit("effects.py", "0.05", "0.3")
    lab.amend()
    lab.run()
    assert (lab.calls[2:4], lab.deviations()) == (["scores base", "None"], [("repair", False)])


def test_a_smoke_pass_opens_no_gate(lab):
    lab.plan("    table: scores.csv", BOTH_ARMS.replace("STAND_IN", ""))
    lab.add()
    lab.run("--smoke", LUCK=1)
    assert lab.audit()["smoke"]["estimates"]["lift"][0]["value"] > 1
    lab("gate", "warm_enough", expect=3)
    lab.run("--phase", "probe", expect=3)
    lab.run(expect=3)
    assert "probe" not in lab.calls
    assert (lab.deviations(), lab.verdicts("warm_enough")) == ([], ("failed", "failed", "revised"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stand_in", "found"), [("", [("recalibration", True)]), (", inputs: [toy.txt]", [])]
)
def test_an_estimate_from_a_smoke_run_counts_only_on_the_real_inputs(lab, stand_in, found):
    lab.write("toy.txt", "")
    lab.plan("    table: scores.csv", BOTH_ARMS.replace("STAND_IN", stand_in))
    lab.add()
    lab.run("--smoke", LUCK=0.001)
    lab.plan("0.15", "0.01")
    lab.plan("agreement >= 0.1", "agreement >= 0.2")
    lab.amend()
    lab.run()
    assert lab.deviations() == found
    assert [change["subject"] for change in lab.audit()["amendments"][0]["changes"]][-1].startswith(
        "hypotheses.H1"
    )


@pytest.mark.slow
def test_a_stand_in_that_gave_the_real_scores_was_none(lab):
    lab.write("toy.txt", "")
    lab.plan("    table: scores.csv", BOTH_ARMS.replace("STAND_IN", ", inputs: [toy.txt]"))
    lab.add()
    lab.run("--smoke")
    lab.plan("0.15", "0.01")
    lab.amend()
    lab.run()
    assert lab.deviations() == [("prior_results", True)]


def test_a_gated_phase_is_smoked_only_on_stand_ins_and_never_past_a_failure(lab):
    lab.write("toy.txt", "")
    lab.plan("    table: answers.csv", "    smoke: {inputs: [toy.txt]}\n    table: answers.csv")
    lab.add()
    lab.run("--smoke")
    assert lab.calls.count("probe") == 1
    lab.run(expect=3)
    lab.run("--smoke", "--rerun", "probe", "--reason", "again")
    assert (lab.calls.count("probe"), lab.verdicts("H1")[1]) == (1, "untested")


@pytest.mark.slow
def test_scores_of_a_toy_model_are_no_results(lab):
    shutil.copytree(Path(__file__).parents[2] / "examples/good-moments", lab.root, dirs_exist_ok=True)
    lab.add()
    lab.run("--smoke")
    lab.write("trainer.py", lab.read("trainer.py") + "pass\n")
    lab.amend()
    assert lab.deviations() == []
    assert "smoke.cells" in lab.run("--smoke", "--cell", "seed=2", expect=2).err


def test_another_command_that_scores_the_real_inputs_gives_results(lab):
    lab.plan("    table: scores.csv", BOTH_ARMS.replace("STAND_IN", ', run: "python score.py {arm} few"'))
    lab.add()
    lab.run("--smoke")
    assert lab.audit()["smoke"]["counted"] == ["lift"]


def test_an_earlier_phase_runs_the_cell_that_a_smoke_cell_reads(lab):
    later = "  later:\n    run: python probe.py\n    requires: [scores]\n    matrix: {arm: [base, warm]}\n"
    later += "    smoke: {cells: [{arm: warm}]}"
    lab.plan("  probe:", f"{later}\n  probe:")
    lab.add()
    lab.run("--smoke")
    assert lab.calls == ["scores base", "scores warm", "probe"]
