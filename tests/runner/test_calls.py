"""A phase that is a plain Python function."""

import pytest

PLAN = """\
title: Functions
seed: 5
phases:
  scores:
    call: my code/steps.py:score
    with: {items: 3, label: "1.10", prompts: prompts.txt}
    smoke: {with: {items: 1}}
    matrix: {arm: [base, warm], rate: [0.5]}
    columns: {item: integer, score: number}
  summary:
    requires: [scores]
    call: my code/steps.py:summarise
    columns: {arm: text, score: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
  best: {from: summary, mean: score, where: {arm: warm}}
"""
STEPS = """\
from pathlib import Path
from sizes import STEP

def score(arm, rate, seed, items, label: str, prompts: Path, out):
    assert (label, prompts.read_text()) == ("1.10", "Hello")
    (out / "model.txt").write_text(arm)
    for item in range(items):
        yield {"item": item, "score": seed + item + rate * STEP * (arm == "warm")}

def summarise(scores):
    import pandas
    assert (scores / "arm=warm,rate=0.5/model.txt").read_text() == "warm"
    return pandas.read_json(scores / "rows.jsonl", lines=True).groupby("arm")[["score"]].max()
"""


@pytest.fixture
def lab(lab):
    files = {
        "plan.yaml": PLAN,
        "my code/steps.py": STEPS,
        "my code/sizes.py": "STEP = 4",
        "prompts.txt": "Hello",
    }
    for path, text in files.items():
        lab.write(path, text)
    return lab


def test_functions_get_typed_settings_and_are_pinned_with_what_they_import(lab):
    pins = lab("add", "entry", "--json").json["pins"]
    assert set(pins) == {"my code/steps.py", "my code/sizes.py", "prompts.txt"}
    assert "1 row," in lab.run("--smoke", "--phase", "scores").err
    lab.run()
    assert {name: found[0]["value"] for name, found in lab.audit()["estimates"].items()} == {
        "lift": 2,
        "best": 9,
    }
    lab.plan("items: 3", "items: 4")
    lab.amend()
    assert lab.deviations() == [("method", True)]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def scores(): pass", "has no function score. Did you mean scores?"),
        ("def score(items, label, prompts, epochs): pass", "Nothing gives the function its parameter epochs"),
        ("def score(items, label): pass", "`with` gives prompts, which the function does not take"),
        ("def score(label: int, **rest): pass", "label cannot be '1.10'"),
        ("def score(**rest): return 0.5", "returned a float"),
        ("def score(**rest): return [(1, 2)]", "one is a tuple"),
    ],
)
def test_a_function_that_does_not_fit_its_phase_fails_with_the_cause(lab, code, message):
    lab.write("my code/steps.py", code)
    lab.add()
    assert message in lab.run("--cell", "arm=warm", expect=1).err


def test_rows_that_were_yielded_before_a_crash_count_as_results(lab):
    lab.edit("my code/steps.py", "range(items):", "range(items):\n        if item: __import__('os')._exit(1)")
    lab.add()
    lab.run(expect=1)
    lab.edit("my code/steps.py", "if item:", "if False:")
    lab.amend()
    assert lab.deviations() == [("method", True)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps.py:score", "steps.py", "names a file and a function"),
        ("my code/steps.py:score", "gone.py:score", "there is no file gone.py"),
        ("items: 3", "items: [3]", "one plain value"),
    ],
)
def test_a_call_that_cannot_work_is_not_registered(lab, old, new, message):
    lab.plan(old, new)
    assert message in lab.add(expect=2).err
