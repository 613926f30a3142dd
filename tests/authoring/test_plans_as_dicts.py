"""Plans that are written in Python, with functions that live only in a notebook."""

import linecache

import pytest

import prereg
from prereg.authoring.function_source import source_for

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


@pytest.mark.slow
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


def test_a_new_reason_registers_a_changed_file_that_no_pin_names(study, lab):
    lab.write("settings/size.txt", "1")
    study.add_entry(plan())
    lab.write("settings/size.txt", "2")
    for _ in range(2):  # the notebook is run again
        assert study.add_entry(plan(), amends=1, reason="a larger size").entry == "2"
    assert list(study.show(2).body["changed_files"]) == ["settings/size.txt"]
    with pytest.raises(prereg.UsageError, match="Nothing to amend"):
        study.add_entry(plan(), amends=1, reason="no change")


def worded(title, claim):
    given = {**plan(), "title": title}
    given["hypotheses"]["H1"]["claim"] = claim
    return given


@pytest.mark.slow
@pytest.mark.parametrize("claim", ["Warm is hihger.", "Warm is higher."])
def test_a_corrected_title_does_not_register_the_plan_a_second_time(study, claim):
    study.add_entry(worded("In a ntoebook", "Warm is hihger."))
    corrected = worded("In a notebook", claim)
    with pytest.raises(prereg.UsageError, match=r'in other words.*amends="1"'):
        study.add_entry(corrected)
    assert study.add_entry(corrected, amends=1, reason="a typo").entry == "2"
    assert study.add_entry(corrected).entry == "2"  # The notebook is run again, without `amends`.
    assert len(study.log()) == 2


def test_another_title_starts_again_if_the_plan_differs_or_the_first_was_stopped(study, lab):
    study.add_entry(plan())
    assert study.add_entry({**plan(rule="lift >= 0.1"), "title": "Second"}).lineage == "2"
    lab("add", "stop", "--entry", 1, "--reason", "starting again")
    assert study.add_entry({**plan(), "title": "Third"}).lineage == "4"


def test_a_refused_amendment_leaves_the_registered_files_in_place(study):
    study.add_entry(plan())
    with pytest.raises(prereg.PlanError, match="Did you mean lift"):
        study.add_entry(plan(CELL.replace("0.3", "0.1"), "lfit > 0"), amends=1, reason="a slip")
    assert study.run().audit.estimates["lift"][0].value == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("model = object()\ndef score(): return model", "uses `model`, which is of the type object"),
        ("score = lambda: []", "lambda"),
        ("class Meter: pass\ndef score(): return Meter()", "uses `Meter`, which is a class"),
        (
            "def make(n):\n def score(): return n\n return score\nscore = make(1)",
            "takes n from a function around",
        ),
        (
            "def m(): return 1\nold = m\ndef m(): return 2\ndef score(): return old(), m()",
            "two different things",
        ),
        ("import functools\ndef score(): return 1\nscore = functools.cache(score)", "is wrapped by"),
        ("def d(f): return f\n@d\ndef score(): return 1", "is wrapped by"),
        ("SEEN = {1: 0.9}\ndef score(): return SEEN.setdefault(1, 0)", "changes `SEEN`"),
        ("def score(seen=[]): seen.append(1)", "changes its default"),
        ("HF_TOKEN = 'hf_abcdefghijklmnop'\ndef score(): return HF_TOKEN", "looks like a secret"),
        ("ROWS = list(range(5000))\ndef score(): return ROWS", "too large"),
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
    lab.edit("own_steps.py", "0.3", "0.4")
    with pytest.raises(prereg.UsageError, match="other code"):
        study.add_entry(given)


def test_a_file_that_the_user_wrote_is_never_replaced(study, lab):
    lab.write("analyses/in-a-notebook.yaml", "mine")
    with pytest.raises(prereg.UsageError, match="which prereg did not write"):
        study.add_entry(plan())
    assert lab.read("analyses/in-a-notebook.yaml") == "mine"


@pytest.mark.parametrize(
    "code",
    [
        "T = 0.1\ndef score(t=T, *, u=[T]): return t, u, T\nT = 0.9",
        "if True:\n    def score():\n        return '''a\n        b'''",
        "import numpy as np, re\nA, B, C = np.float32(.1), np.eye(2), re.compile('a', re.I)\n"
        "def score(kind=np.int8): return A, B, C, kind",
        "from numpy.typing import NDArray\nclass Row: ...\ndef score(x: NDArray = 1) -> Row:\n y: Row = x\n "
        "return y",
        "def first(): return (1,), {2: float('inf')}\nother = first\ndef score(): return other()",
    ],
)
def test_the_written_file_computes_what_the_function_did(tmp_path, code):
    function = run_cell(code)["score"]
    assert repr(run_cell(source_for(function, tmp_path))["score"]()) == repr(function())


def test_neither_a_comment_nor_the_order_of_a_set_changes_the_written_file(tmp_path):
    cells = ("S = {8, 0}\ndef score(): return S", "S = {0, 8}\ndef score():  # a remark\n    return S")
    assert len({source_for(run_cell(code)["score"], tmp_path) for code in cells}) == 1


@pytest.mark.parametrize("folder", ["study/lib", "elsewhere"])
def test_an_imported_helper_is_pinned_wherever_it_lies(study, lab, monkeypatch, folder):
    name = f"helper_{folder[:3]}"
    helper = lab.write(f"../{folder}/{name}.py", "def lift(arm):\n    return 0.3 * (arm == 'warm')\n")
    monkeypatch.syspath_prepend(helper.parent.resolve())
    study.add_entry(plan(f"from {name} import lift\ndef score(arm): return dict(item=1, score=lift(arm))"))
    helper.write_text("def lift(arm): return 0\n")
    if folder == "elsewhere":
        assert study.run().audit.estimates["lift"][0].value == 0.3
        with pytest.raises(prereg.PlanError, match="neither installed nor in the study"):
            study.add_entry(plan(f"import {name}\ndef score(arm): return {name}.lift(arm)"))
    else:
        with pytest.raises(prereg.IntegrityError, match=f"lib/{name}.py"):
            study.run()


def test_a_label_that_yaml_must_quote_can_be_given_in_a_dict(study):
    given = plan()
    given["phases"]["scores"]["matrix"]["arm"] += ("−1",)
    study.add_entry(given)
    assert "arm=−1" in study.dry_run()[0].cells


def test_a_function_that_holds_a_key_is_registered_once_and_the_key_can_be_rotated(study, lab):
    for password in ("sunshine", "sunshine", "moonlight"):
        code = CELL.replace("    return [{", f"    DB_PASSWORD = '{password}'\n    return [{{")
        assert study.add_entry(plan(code)).entry == "1"
        assert password in lab.read("runner/in-a-notebook/call_score.py")


def test_a_listed_value_may_hold_a_semicolon(study, lab):
    arms = ["be warm; be brief", "base"]
    study.add_entry({"title": "a; b", "phases": {"said": {"run": "echo {arm}", "matrix": {"arm": arms}}}})
    assert study.run(1).audit.phases["said"].state == "done"
    assert "title: a; b\n" in lab.read("analyses/a-b.yaml")  # A plan that is registered keeps its text.
