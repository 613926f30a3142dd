"""A phase that is a plain Python function."""

import json

import pytest

from prereg.artifacts.tables.return_values import write_return_value
from prereg.call import arguments
from prereg.errors import PhaseError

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


@pytest.mark.slow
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
    assert lab.deviations() == [("method", "awaiting")]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def scores(): pass", "has no function score. Did you mean scores?"),
        ("def score(arm, epochs): pass", "Nothing gives the function its parameter epochs"),
        ("def score(arm, items, label): pass", "`with` gives prompts, which the function does not take"),
        ("def score(label: int, **rest): pass", "label cannot be '1.10'"),
        ("def score(**rest): pass", "its function returned nothing"),
        ("def score(**rest): return {'item': [1], 'score': []}", "columns of different lengths"),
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
    assert ("method", "awaiting") in lab.deviations()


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


@pytest.fixture
def job(monkeypatch):
    for name in ("SEED", "OUT", "WORK"):
        monkeypatch.setenv(f"PREREG_{name}", "1")


def test_settings_get_the_type_that_the_function_expects(job):
    def score(rate, count, name, typed: "float | None", boost=True, label="x", step=1): ...

    given = {
        "rate": ".5",
        "count": "3",
        "name": "007",
        "typed": "2",
        "boost": "no",
        "label": "1.10",
        "step": "1e-5",
    }
    assert repr(arguments(score, {}, given)) == repr(
        {"rate": 0.5, "count": 3, "name": "007", "typed": 2.0, "boost": False, "label": "1.10", "step": 1e-5}
    )


def test_a_word_that_could_be_a_switch_or_a_label_is_refused(job):
    with pytest.raises(PhaseError, match="Annotate it with str or bool"):
        arguments(lambda cot: None, {"cot": "no"}, {})


def test_a_function_that_cannot_tell_its_cells_apart_is_refused(job):
    with pytest.raises(PhaseError, match="Give the function the parameter arm"):
        arguments(lambda seed, condition="base": None, {"arm": "warm"}, {})
    assert arguments(lambda seed: None, {"seed": "2"}, {"seed": "2"}) == {"seed": 2}


def test_each_shape_of_table_gives_the_same_rows(tmp_path):
    import numpy
    import pandas
    import pyarrow

    def rows(returned):
        write_return_value(returned, tmp_path / "rows.jsonl")
        return [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]

    expected = [{"item": "a", "s": 0.5}, {"item": "b", "s": None}]
    frame = pandas.DataFrame(expected)
    shapes = [
        {"item": ["a", "b"], "s": numpy.array([0.5, numpy.nan])},
        [{"item": numpy.str_("a"), "s": numpy.float32(0.5)}, {"item": "b", "s": pandas.NA}],
        frame.groupby("item").s.mean(),
        frame.set_index("item", drop=False),
        pyarrow.Table.from_pylist(expected),
    ]
    assert list(map(rows, shapes)) == [expected] * len(shapes)
    assert rows(frame.groupby("item").agg({"s": ["max"]}))[0] == {"item": "a", "s_max": 0.5}
    assert {"s": "0.5"} in rows(pandas.DataFrame({"s": [True] * 3001 + [0.5] + [True] * 3000}))
    with pytest.raises(PhaseError, match="two columns called s"):
        rows(pandas.concat([frame, frame.s], axis=1))


def test_a_function_in_a_package_can_import_its_neighbours(lab):
    lab.write("pack/__init__.py", "")
    lab.write("pack/sizes.py", "N = 2")
    lab.write("pack/steps.py", "from .sizes import N\ndef f(): return {'n': N}")
    lab.write("plan.yaml", "title: T\nphases: {p: {call: 'pack/steps.py:f', columns: {n: integer}}}")
    assert "pack/sizes.py" in lab.add().out
    lab.run()
    assert lab("sql", "--json", "FROM p").json == [{"n": 2}]
