"""An audit leaves out no estimate that was computed, and warns of no file that the plan announced."""

import pytest

PLAN = """\
title: Late
phases:
  rows: {file: rows.csv, columns: {topic: text, kind: text, x: number}}
estimates:
  by_topic: {from: rows, mean: x, by: [topic]}
gates:
  fine: {pass: 'by_topic["t"] > 0'}
"""


@pytest.mark.parametrize(
    ("rows", "kept"), [(",a,1\n,a,2\n", ""), ("t,a,1\nt,a,2\n", ", where: {kind: b}")], ids=["blank", "where"]
)
def test_an_estimate_with_no_groups_is_shown_as_unknown_in_every_view(lab, rows, kept):
    lab.write("plan.yaml", PLAN.replace("by: [topic]", "by: [topic]" + kept))
    lab.add()
    assert lab.audit()["estimates"] == {"by_topic": []}
    lab.write("rows.csv", "topic,kind,x\n" + rows)
    lab.run(expect=3)
    [value] = lab.audit()["estimates"]["by_topic"]
    assert value["value"] is None
    for view in (lab("audit").out, lab.read("PREREG.md"), lab("report", "--out", "-").out):
        assert "no row that it reads has a value for topic" in view
    assert lab("sql", "--json", "SELECT value FROM estimates").json == [{"value": None}]
    lab("verify", "--recompute")


def test_tables_that_the_plan_awaits_or_writes_are_not_called_unpinned(lab):
    writer = (
        "  made: {run: cp rows.csv made.csv, unpinned: [rows.csv], writes: made.csv, columns: {x: number}}\n"
    )
    lab.write("plan.yaml", PLAN.replace("estimates:", writer + "estimates:"))
    lab.add()
    lab.write("rows.csv", "topic,kind,x\nt,a,1\nt,a,2\n")
    lab.write("notes.txt", "written later")
    lab.run("--phase", "made", expect=None)
    lab.run()
    assert list(lab.audit()["changed_files"]) == ["notes.txt"]


def test_a_label_that_looks_like_a_tally_is_not_shown_as_the_verdicts_tally(lab):
    plan = PLAN.replace("}}\nestimates", "}, expect: {cells: {topic: [1 of 2, t]}}}\nestimates")
    lab.write("plan.yaml", plan.replace('by_topic["t"] > 0', 'by_topic - by_topic["1 of 2"] >= 0'))
    lab.write("rows.csv", "topic,kind,x\n1 of 2,a,1\n1 of 2,a,2\nt,a,3\nt,a,4\n")
    lab.add()
    lab.run()
    assert "fine passed" in lab("status").out
