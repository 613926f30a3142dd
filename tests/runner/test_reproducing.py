"""`prereg reproduce` runs only what has finished, keeps it apart from the results, and records all."""

import json
import re

import pytest
from lab import FILE_PLAN

import prereg

CHAIN = """\
title: A chain
phases:
  train: {run: python step.py train}
  measure: {run: python step.py measure, requires: [train], table: t.csv, columns: {x: number}}
estimates:
  level: {from: measure, mean: x}
gates:
  works: {pass: level > 1}
"""
STEP = """\
import os, pathlib, sys
print(sys.argv[1], file=open(os.environ["CALLS"], "a"))
out = pathlib.Path(os.environ["PREREG_OUT"])
if sys.argv[1] == "train":
    (out / "weights").write_text(f"2 {os.urandom(8).hex()}")
else:
    weight = pathlib.Path(os.environ["PREREG_IN_TRAIN"], "weights").read_text().split()[0]
    (out / "t.csv").write_text(f"x\\n{weight}\\n3\\n")
"""


def reproduce(lab, *options, expect=0):
    return lab("reproduce", "--json", *options, expect=expect).json["reproduction"]


def counts(found):
    return found["outcome"], found["cells_reproduced"], found["same_rows"], found["rows"]


def audit_of_the_original(lab):
    return {key: value for key, value in lab.audit().items() if key not in ("reproductions", "ledger")}


def with_noise(lab, noise):
    """Have the scores move by `noise` times NOISE, which leaves the seeded draws as they are."""
    lab.edit("effects.py", "0.05", "0.3")
    lab.edit("score.py", "rng.gauss(0, 0.01)", f"rng.gauss(0, 0.01) + {noise} * int(os.getenv('NOISE', 0))")
    lab.add()
    lab.run()


def test_a_stranger_reproduces_under_the_registered_code_and_every_view_says_so(passed):
    clone = passed.clone()
    clone.write("effects.py", "LIFT = 0.0\n")
    sentence = clone("reproduce").out.strip().splitlines()[0]
    assert sentence.startswith("Reproduced (")
    assert sentence.endswith("3 of 3 finished cells ran again; 60 of 60 rows agreed; 2 of 2 verdicts held.")
    assert passed.calls[3:] == ["scores base", "scores warm", "probe"]
    views = [clone("audit", "--no-diagnostics").out, clone.read("PREREG.md")]
    assert all(view.count("and got the same verdict.") == 2 for view in views)
    views += [clone("report", "--format", "model-card").out]
    assert all(sentence.split("): ")[1] in view for view in views)
    assert clone.clone("third")("verify", "--recompute", "--json").json["not_recomputed"] == []


def test_another_verdict_stops_the_work_behind_it_and_leaves_the_original_alone(passed, monkeypatch):
    before = audit_of_the_original(passed)
    monkeypatch.setenv("LUCK", "-0.3")
    found = reproduce(passed, expect=6)
    assert counts(found) == ("differs", 2, 0, 40)
    assert found["verdicts"] == {
        "warm_enough": {"original": "passed", "reproduced": "failed", "holds": False}
    }
    assert passed.calls.count("probe") == 1
    assert audit_of_the_original(passed) == before
    passed("gate", "warm_enough")
    passed("audit", "--strict")


def test_a_lucky_reproduction_opens_no_gate_and_runs_nothing_new(failed, monkeypatch):
    monkeypatch.setenv("LUCK", "0.5")
    assert "warm_enough went from failed to passed" in failed("reproduce", expect=6).out
    assert "no finished cell" in failed("reproduce", "--phase", "probe", expect=2).err
    failed.run(expect=3)
    assert "probe" not in failed.calls
    assert failed.verdicts("warm_enough") == ("failed", "failed", "confirmatory")


@pytest.mark.slow
def test_every_reproduction_stays_on_record_even_after_a_reset(passed, monkeypatch):
    monkeypatch.setenv("LUCK", "-0.3")
    reproduce(passed, expect=6)
    passed.git("reset", "-q", "--hard", "HEAD~1")
    monkeypatch.delenv("LUCK")
    assert prereg.Study(passed.root).reproduce(phases="scores")
    assert [item["outcome"] for item in passed.clone().audit()["reproductions"]] == ["differs", "agrees"]
    assert "warm_enough went from passed to failed" in passed("report", "-o", "-").out


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "found"), [(1e-8, ("agrees", 3, 60, 60)), (0.1, ("holds", 3, 20, 60))])
def test_rows_agree_within_float32_noise_and_verdicts_may_hold_without_them(lab, monkeypatch, noise, found):
    with_noise(lab, noise)
    monkeypatch.setenv("NOISE", "1")
    assert counts(reproduce(lab)) == found
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
def test_one_cell_is_judged_with_the_others_as_they_were(passed):
    found = reproduce(passed.clone(), "--cell", "arm=warm")
    assert counts(found) == ("agrees", 1, 20, 20)
    assert (found["cells_finished"], list(found["verdicts"])) == (3, ["warm_enough"])


@pytest.mark.slow
def test_an_absent_input_is_made_again_and_one_at_hand_is_not(lab):
    lab.write("plan.yaml", CHAIN)
    lab.write("step.py", STEP)
    lab.add()
    lab.run()
    clone = lab.clone()
    assert counts(reproduce(lab, "--phase", "measure")) == ("agrees", 1, 2, 2)
    assert counts(reproduce(clone, "--phase", "measure")) == ("agrees", 2, 2, 2)
    assert lab.calls[2:] == ["measure", "train", "measure"]
    # Other weights, which nothing has measured, are no evidence for the gate.
    found = reproduce(lab, "--phase", "train", expect=6)
    assert (found["same_outputs"], found["verdicts"]) == (0, {})


@pytest.mark.slow
def test_cells_that_have_not_finished_are_not_run(lab):
    lab.add()
    assert "no finished cell" in lab("reproduce", expect=2).err
    lab.run("--cell", "arm=base")
    assert reproduce(lab)["verdicts"] == {}
    assert lab.calls == ["scores base", "scores base"]
    assert len(lab.records("reproduction")) == 1 and lab.records("estimate") == []


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--keep", "scores")])
def test_amended_code_cannot_be_tried_out_as_a_reproduction(failed, options):
    failed.edit("effects.py", "0.05", "0.3")
    failed("add", "entry", "--amends", 1, "--reason", "r", *options)
    assert "no finished cell" in failed("reproduce", expect=2).err
    assert len(failed.calls) == 2


@pytest.mark.slow
def test_a_gate_that_has_since_shut_keeps_finished_work_from_running_again(passed):
    passed.plan("0.15", "0.9")
    passed.amend()
    passed.run(expect=3)
    assert reproduce(passed, "--phase", "probe", expect=3)["outcome"] == "unfinished"
    assert passed.calls.count("probe") == 1


@pytest.mark.slow
def test_an_overridden_and_stopped_plan_is_reproduced_whole(failed):
    failed.override()
    failed.run(expect=None)
    failed("add", "stop", "--reason", "over")
    found = reproduce(failed)
    assert (counts(found), len(found["verdicts"])) == (("agrees", 3, 60, 60), 2)


@pytest.mark.slow
def test_a_reproduction_that_crashed_is_resumed(passed, monkeypatch):
    monkeypatch.setenv("EXIT", "1")
    assert reproduce(passed, expect=1)["outcome"] == "unfinished"
    monkeypatch.delenv("EXIT")
    reproduce(passed)
    assert [item["outcome"] for item in passed.audit()["reproductions"]] == ["agrees"]
    assert passed.deviations() == []


@pytest.mark.slow
def test_the_file_that_a_phase_writes_is_put_back(lab):
    lab.write("s.py", "open('results.csv', 'w').write('x\\n1\\n')")
    lab.write(
        "plan.yaml", "title: t\nphases: {a: {run: python s.py, writes: results.csv, columns: {x: number}}}"
    )
    lab.add()
    lab.run()
    lab.write("results.csv", "x\n1\n# my notes\n")
    assert counts(reproduce(lab)) == ("agrees", 1, 1, 1)
    assert lab.read("results.csv") == "x\n1\n# my notes\n"


@pytest.mark.slow
def test_copying_a_file_again_is_no_reproduction(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.write(
        "scores.csv", "arm,prompt,score\n" + "".join(f"base,{i},{i}\nwarm,{i},{i}.0{i}\n" for i in range(9))
    )
    lab.add()
    lab.run(expect=3)
    assert "verify --recompute" in lab("reproduce", expect=2).err


@pytest.mark.slow
def test_a_private_table_is_not_published_and_is_listed_as_unchecked(lab, monkeypatch):
    lab.plan("    table: scores.csv", "    private: true\n    table: scores.csv")
    with_noise(lab, 0.1)
    lab.git("add", "score.py", "effects.py")
    lab.git("commit", "-qm", "The code")
    clone = lab.clone()
    monkeypatch.setenv("NOISE", "1")
    found = reproduce(clone, "--phase", "scores")
    assert (found["outcome"], found["rows"], found["uncompared_rows"]) == ("holds", 0, 40)
    assert len(list(clone.root.glob("artifacts/shared/*/*.parquet"))) == 1  # the probe's
    skipped = clone.clone("third")("verify", "--recompute", "--json").json["not_recomputed"]
    assert any("a reproduction of scores" in line for line in skipped)


@pytest.mark.slow
def test_a_false_count_is_found_by_recomputing(passed, monkeypatch):
    monkeypatch.setenv("LUCK", "0.01")
    with monkeypatch.context() as patch:
        patch.setattr("prereg.analyses.agreement.count_same_rows", lambda *_: 20)
        assert reproduce(passed, "--phase", "scores")["outcome"] == "agrees"
    problems = passed.clone()("verify", "--recompute", "--json", expect=4).json["problems"]
    assert re.search("20 rows agree by its record, but 0 by the tables", json.dumps(problems))


@pytest.mark.slow
def test_scores_that_only_a_reproduction_gave_are_known_to_a_later_plan(failed, monkeypatch):
    monkeypatch.setenv("LUCK", "0.5")
    reproduce(failed, expect=6)
    failed.write("again.yaml", failed.read("plan.yaml"))
    failed.add("again.yaml")
    failed.run(entry=2)
    assert ("prior_results", True) in failed.deviations(2)
    failed.clone()("verify", "--recompute")
