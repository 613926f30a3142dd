"""`gate --cell` and `add override --cell` take labels as the plan writes them, whatever their type."""

import pytest

from prereg import Study

SCRIPT = """\
import os, sys
print(*sys.argv[1:], file=open(os.environ["CALLS"], "a"))
open(os.environ["PREREG_OUT"] + "/t.csv", "w").write(f"x\\n{int(sys.argv[2] != '2')}\\n")
"""
PLAN = """\
title: t
phases:
  check: &phase
    run: python s.py check {dose}
    matrix: {dose: [1, 2]}
    table: t.csv
    columns: {dose: number, x: number}
  measure: {<<: *phase, run: "python s.py measure {dose}", requires: [works]}
estimates:
  level: {from: check, mean: x, by: [dose]}
gates:
  works: {pass: level > 0.5}
"""
WORK_WITHOUT_A_TABLE = PLAN.replace("{<<: *phase,", "{matrix: {dose: [1, 2]},")


def run(lab, plan, expect):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", plan)
    lab.add()
    lab.run(expect=expect)


@pytest.mark.slow
def test_passed_group_is_open_and_an_override_opens_the_failed_one(lab):
    run(lab, PLAN, expect=3)
    study = Study(lab.root)
    assert [bool(study.gate("works", cell={"dose": dose})) for dose in (1, 1.0, 2)] == [True, True, False]
    lab("add", "override", "--gate", "works", "--cell", "dose=2", "--reason", "r")
    lab.run()
    assert lab.calls[-1] == "measure 2"


@pytest.mark.slow
def test_added_group_that_failed_is_shut_although_the_gate_passed(lab):
    run(lab, PLAN.replace("[1, 2]", "[1]"), expect=0)
    lab.plan("[1]", "[1, 2]")
    lab.amend()
    lab.run(expect=3)
    assert lab.verdicts("works")[:2] == ("passed", "passed")
    lab("gate", "works", "--cell", "dose=2", expect=3)


def test_label_that_the_gate_does_not_measure_is_refused(lab):
    other_phase = "  other: {run: 'python s.py other {dose}', matrix: {dose: [3]}}\nestimates:"
    run(lab, PLAN.replace("[1, 2]", "[1]").replace("estimates:", other_phase), expect=0)
    assert "works does not measure dose=3" in lab("gate", "works", "--cell", "dose=3", expect=2).err


@pytest.mark.slow
def test_override_has_the_labels_of_the_work_behind_the_gate(lab):
    run(lab, WORK_WITHOUT_A_TABLE.replace("level > 0.5", "all(level > 0.5)"), expect=3)
    lab("add", "override", "--gate", "works", "--cell", "dose=2", "--reason", "r")
    lab.run(expect=3)
    assert lab.calls[2:] == ["measure 2"]


def test_plan_whose_work_has_the_labels_as_text_is_told_how_the_groups_are_spelt(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", WORK_WITHOUT_A_TABLE)
    assert "Its groups are spelt dose=1.0, dose=2.0." in " ".join(lab.add(expect=2).err.split())
