"""`verify --recompute` skips only what it must, and gives the true reason."""

import pytest


def test_a_statistic_that_cannot_be_loaded_is_not_blamed_on_an_absent_table(lab, monkeypatch):
    lab.write("stats.py", "import os\nos.environ['LICENCE']\ndef level(x):\n    return x.mean()\n")
    lab.plan("mean: score,", "custom: [score], function: 'stats.py:level',")
    lab.plan(", cluster: [prompt]", "")
    monkeypatch.setenv("LICENCE", "1")
    lab.add()
    lab.run(expect=3)
    monkeypatch.delenv("LICENCE")
    text = " ".join(lab("verify", "--recompute", "--run-code").out.split())
    assert "cannot load level from stats.py: KeyError('LICENCE')" in text
    assert "not on this machine" not in text


@pytest.mark.slow
def test_a_clone_recomputes_all_of_a_choice_that_was_made_twice(lab):
    lab.write(
        "plan.yaml",
        """\
title: Twice
phases:
  sweep:
    run: python score.py {arm}
    matrix: {arm: [base, cold]}
    table: scores.csv
    columns: {prompt: text, score: number}
  best: {requires: [sweep], choose: arm, highest: score}
  final: {run: "python score.py {best.arm}", table: scores.csv, columns: {score: number}}
estimates:
  level: {from: final, mean: score}
""",
    )
    lab.add()
    lab.run("--phase", "sweep", "--phase", "best")
    lab.plan("cold]", "cold, warm]")
    lab.amend()
    lab.run()
    text = lab.clone()("verify", "--recompute").text
    assert "2 choices" in text and "Not recomputed" not in text
