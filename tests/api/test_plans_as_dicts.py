"""Plans that are written in Python, with functions that live only in a notebook."""

import linecache

import pytest

import prereg

CELL = """\
import functools, statistics as stats
import xml.sax.saxutils
from math import sqrt
LIFT = {"warm": 0.3, "base": 0}
unused = object()

@functools.cache
def noise(item):
    return stats.mean([sqrt(item), -sqrt(item)]) + len(xml.sax.saxutils.escape(""))

def score(arm, items=3):
    return [{"item": item, "score": LIFT[arm] + noise(item)} for item in range(items)]
"""


def run_cell(code):
    """As IPython does it."""
    name, scope = f"<cell {hash(code)}>", {"__name__": "__main__"}
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    exec(compile(code, name, "exec"), scope)
    return scope


def plan(code=CELL, rule="lift >= 0.2"):
    phase = {"matrix": {"arm": ("warm", "base")}, "columns": {"item": "integer", "score": "number"}}
    return {
        "title": "In a notebook",
        "phases": {"scores": {"call": run_cell(code)["score"], **phase}},
        "estimates": {"lift": {"from": "scores", "mean": "score", "compare": {"arm": ["warm", "base"]}}},
        "hypotheses": {"H1": {"outcomes": {"yes": rule, "no": "otherwise"}}},
    }


@pytest.fixture
def study(lab):
    return prereg.Study(lab.root)


def test_a_constant_that_a_function_uses_is_pinned_with_it(study, lab, caplog):
    entry = study.add_entry(plan())
    assert study.run(entry).audit.hypotheses["H1"].registered == "yes"
    changed = plan(CELL.replace("0.3", "0.1"))
    with pytest.raises(prereg.UsageError, match='amends="1"'):
        study.add_entry(changed)
    for _ in range(2):  # the notebook is run again from the top
        assert study.add_entry(plan()).entry == "1"
        assert study.add_entry(changed, amends=entry, reason="smaller").entry == "2"
        study.run(entry)
    assert "flagged as method" in caplog.text and "entry 2 has amended since" in caplog.text
    assert (lab.verdicts("H1"), len(study.log())) == (("yes", "no", "deviated"), 2)
    lab.clone()("verify", "--recompute")


def test_a_refused_amendment_leaves_the_registered_files_in_place(study):
    study.add_entry(plan())
    with pytest.raises(prereg.PlanError, match="Did you mean lift"):
        study.add_entry(plan(CELL.replace("0.3", "0.1"), "lfit > 0"), amends=1, reason="a slip")
    assert study.run().audit.estimates["lift"][0].value == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("model = object()\ndef score(): return model", "uses `model`, of the type object, which only"),
        ("score = lambda: []", "lambda"),
        ("class Meter: pass\ndef score(): return Meter()", "uses `Meter`"),
        ("def make(n):\n def score(): return n\n return score\nscore = make(object())", "uses `n`"),
    ],
)
def test_a_function_that_cannot_be_written_down_is_refused(study, lab, code, message):
    with pytest.raises(prereg.PlanError, match=message):
        study.add_entry(plan(code))
    assert not (lab.root / "runner").exists()


def test_a_function_of_the_studys_own_module_is_pinned_where_it_is(study, lab, monkeypatch):
    lab.write("own_steps.py", CELL)
    monkeypatch.syspath_prepend(lab.root)
    given = plan()
    given["phases"]["scores"]["call"] = __import__("own_steps").score
    assert list(study.show(study.add_entry(given)).pins) == ["own_steps.py"]


def test_a_file_that_the_user_wrote_is_never_replaced(study, lab):
    lab.write("analyses/in-a-notebook.yaml", "mine")
    with pytest.raises(prereg.UsageError, match="which prereg did not write"):
        study.add_entry(plan())
    assert lab.read("analyses/in-a-notebook.yaml") == "mine"
