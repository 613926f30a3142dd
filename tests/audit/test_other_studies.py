"""A second study in the same repository hides no failure, and an unrelated one costs nothing."""

import shutil

import pytest
from lab import Lab, prereg

pytestmark = pytest.mark.slow

ADOPTING = """\
title: Next
adopt: [{entry: 1, gate: warm_enough}]
phases: {next: {run: python probe.py}}
"""


def second_study(first, lift=0.3):
    """Start a study in a folder of the first one's repository, with copies of its plan and scripts."""
    second = Lab(first.root / "second")
    second.root.mkdir()
    prereg(second.root, "init", "--template", "empty")
    for name in ("plan.yaml", "score.py", "probe.py"):
        shutil.copy(first.root / name, second.root)
    second.write("effects.py", f"LIFT = {lift}\n")
    second.plan("seed: 1", "seed: 2")
    return second


def gate_of(lab):
    gate = lab.audit()["gates"]["warm_enough"]
    others = [(other["entry"], other["registered"]) for other in gate["other_tries"]]
    return gate["registered"], gate["standing"], gate["try"], gate["tries"], others


@pytest.mark.parametrize("where", ["here", "in a fresh clone"])
def test_asking_again_in_a_second_study_is_revised_beside_the_failure(failed, where):
    second = second_study(failed if where == "here" else failed.clone(), lift=0.05)
    second.plan("0.15", "0.01")
    second.add()
    second.run()
    assert gate_of(second) == ("passed", "revised", 2, 2, [("1 of the study in ./", "failed")])
    assert ("retry", False) in second.deviations()
    assert "1 of the study in ./" in second("verify", "--recompute").text


def test_deleting_the_first_study_changes_nothing(failed):
    second = second_study(failed)
    failed.git("rm", "-rq", "ledger", "artifacts", "PREREG.md")
    failed.git("commit", "-qm", "Start afresh")
    second.add()
    second.run()
    assert gate_of(second) == ("passed", "revised", 2, 2, [("1 of another study", "failed")])


def test_a_pass_next_door_costs_nothing(passed):
    second = second_study(passed)
    second.add()
    second.run()
    assert gate_of(second) == ("passed", "confirmatory", 2, 2, [("1 of the study in ./", "passed")])


def test_a_script_of_the_same_name_is_not_the_same_code(failed):
    second = second_study(failed)
    second.edit("score.py", "gauss(0, 0.01)", "uniform(0, 0.01)")
    second.add()
    second.run()
    assert gate_of(second)[:4] == ("passed", "confirmatory", 2, 2)


def test_a_failure_that_comes_afterwards_takes_nothing_from_a_finished_study(lab):
    second = second_study(lab)
    second.add()
    second.run()
    lab.add()
    lab.run(expect=3)
    second.run("--rerun", "probe", "--reason", "to check")
    assert gate_of(second) == ("passed", "confirmatory", 1, 1, [])
    assert second.verdicts("H1")[2] == "confirmatory"


def test_an_adopted_gate_whose_table_is_elsewhere_can_be_audited_beside_another_study(failed):
    second = second_study(failed)
    second.plan("    table: scores.csv", "    private: true\n    table: scores.csv")
    second.add()
    second.run()
    second.write("next.yaml", ADOPTING)
    second.add("next.yaml")
    shutil.rmtree(second.root / "artifacts" / "local")
    second.run(entry=2, expect=None)
    gate = second.audit(2)["gates"]["warm_enough"]
    assert (gate["registered"], gate["tries"]) == ("pending", 2)
