"""A plan is registered with its warnings, or is refused before anything is written."""

import duckdb
import pytest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("probe.py", "proeb.py", "no file proeb.py"),
        ("    table: scores", "    inputs: [gone.txt]\n    table: scores", "gone.txt matches no file"),
        ("[warm_enough]", "[x]", "neither"),
    ],
)
def test_nothing_is_written_for_a_refused_plan(lab, old, new, message):
    lab.plan(old, new)
    before = sorted(lab.root.rglob("*"))
    assert message in lab.add(expect=2).err
    assert message in lab("check", "plan.yaml", expect=2).err
    assert [path for path in sorted(lab.root.rglob("*")) if ".git" not in path.parts] == [
        path for path in before if ".git" not in path.parts
    ]


def test_warnings_are_kept_in_the_entry_and_shown_in_the_audit(lab):
    lab.plan("{value: 0.15, basis: a pilot}", "0.15")
    assert "has no basis" in lab.add().err
    assert "has no basis" in lab("audit").out


def test_a_folder_of_parquet_is_checked_before_it_is_pinned(lab):
    (lab.root / "parts").mkdir()
    duckdb.sql("SELECT 1 AS points").write_parquet(str(lab.root / "parts/0.parquet"))
    plan = "title: t\nphases:\n  scores: {file: parts, columns: {score: number}}\n"
    lab.write("plan.yaml", plan)
    refusal = lab.add(expect=2).err
    assert "parts" in refusal
    assert "no column score" in refusal
    lab.write("plan.yaml", plan.replace("score: number", "points: number"))
    lab.add()


def test_a_function_is_given_the_labels_of_cells_that_are_listed_without_a_matrix(lab):
    lab.write("steps.py", "def score(arm='base'):\n    return [{'score': float(arm == 'warm')}]\n")
    lab.write(
        "plan.yaml",
        """\
title: No effect
phases:
  scores: {call: steps.py:score, cells: [{arm: base}, {arm: warm}], columns: {score: number}}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
gates:
  alike: {pass: abs(lift) < 0.1}
""",
    )
    lab.add()
    lab.run(expect=3)
    assert lab.audit()["estimates"]["lift"][0]["value"] == 1


def test_an_argument_that_is_too_long_for_a_files_name_is_no_path(lab):
    lab.plan("python probe.py", "python probe.py --prompt " + "请用温暖的语气回答" * 12)
    assert "probe.py" in lab.add().out
