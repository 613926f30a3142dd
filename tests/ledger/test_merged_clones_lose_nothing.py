"""Clones and branches that both append, and what is seen once they meet."""

import shutil
from pathlib import Path

import pytest
from lab import Lab


def pull(lab, other):
    lab.git("pull", "-q", "--no-rebase", "--no-edit", str(other.root), "main")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["merge", "rebase", "squash"])
def test_two_clones_work_survives_each_way_of_joining_it(lab, how):
    lab.add()
    theirs = lab.clone()
    theirs.run(expect=3)
    theirs("add", "note", "Theirs")
    line = theirs("checkpoint").out
    lab.plan("0.15", "0.01")
    lab.amend()
    lab.git("fetch", "-q", str(theirs.root), "main:theirs")
    lab.git(
        *{"merge": ("merge", "--no-edit"), "rebase": ("rebase",), "squash": ("merge", "--squash")}[how],
        "theirs",
    )
    if how == "squash":
        lab.git("commit", "-qm", "Squashed")
    lab("verify", "--checkpoint", line, "--against", "theirs")
    assert sorted(row["entry"][:2] for row in lab("log", "--json").json) == ["1", "2@", "2@"]
    lab.run()
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")
    assert "<<<<" not in lab.read("PREREG.md")
    lab.clone("again")("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "found"), [(1, {"retry", "prior_results"}), (2, {"retry"})])
def test_a_looser_plan_on_the_scores_of_another_branch_is_flagged_once_they_meet(lab, seed, found):
    lab.add()
    theirs = lab.clone()
    lab.run(expect=3)
    theirs.write(
        "b.yaml", theirs.read("plan.yaml").replace("0.15", "0.01").replace("seed: 1", f"seed: {seed}")
    )
    theirs.add("b.yaml")
    theirs.run(entry=2)
    pull(theirs, lab)
    assert theirs.deviations(1) == []
    assert {kind for kind, is_flagged in theirs.deviations(2) if is_flagged} == found


def test_a_run_that_was_deleted_in_a_clone_is_missed_after_a_pull(lab):
    lab.add()
    theirs = lab.clone()
    theirs.run(expect=3)
    theirs.git("rm", "-qr", "ledger/runs")
    theirs.git("commit", "-qm", "Tidy")
    pull(lab, theirs)
    lab.run(LUCK=0.5, expect=4)
    lab("audit", expect=4)
    lab("add", "note", "More", expect=4)


@pytest.mark.slow
@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("drops", [False, True])
def test_amendments_of_different_things_are_settled_as_if_made_in_turn(lab, is_first, drops):
    lab.add()
    theirs = lab.clone()
    theirs.plan("python probe.py", "python probe.py --mended")
    lab.plan("0.15", "0.01")
    for study in (lab, theirs) if is_first else (theirs, lab):
        study.amend()
    lab.run("--phase", "scores")
    pull(lab, theirs)
    assert "settle entries 2@" in lab("status").out
    if drops:
        lab.plan("0.01", "0.15")
    lab.amend(reason="settled")
    lab.run(expect=3 if drops else 0)
    assert lab.deviations() == [("recalibration", True)] * drops
    assert lab.verdicts("warm_enough")[:2] == ("passed", "failed" if drops else "passed")


@pytest.mark.slow
def test_settling_on_the_threshold_that_passes_is_flagged(lab):
    lab.add()
    theirs = lab.clone()
    for study, value in ((lab, "0.2"), (theirs, "0.01")):
        study.write(f"{value}.yaml", study.read("plan.yaml").replace("0.15", value))
        study("add", "entry", f"{value}.yaml", "--amends", 1, "--reason", "mine")
    lab.run(expect=3)
    pull(lab, theirs)
    lab("add", "entry", "0.01.yaml", "--amends", 1, "--reason", "settled")
    lab.run()
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")


def test_a_run_may_be_squashed_in_while_it_grows_and_again_later(lab):
    lab.add()
    lab.git("switch", "-qc", "work")
    lab.run(expect=3)
    [file] = lab.files("runs")
    whole = file.read_bytes()
    lab.git("switch", "-q", "main")
    lab.write(file.relative_to(lab.root), b"".join(whole.splitlines(keepends=True)[:2]))
    lab.git("add", "ledger")
    lab.git("commit", "-qm", "The first squash")
    lab.git("merge", "-q", "--squash", "work")
    assert "squash merge is staged" in lab("add", "note", "Now", expect=2).err
    lab.git("commit", "-qm", "The second")
    assert file.read_bytes() == whole
    lab.clone()("verify", "--recompute")


def test_a_copied_study_has_no_changed_files(lab):
    lab.add()
    copy = Lab(Path(shutil.copytree(lab.root, lab.root.with_name("copy"))))
    copy.run(expect=3)
    assert copy.audit()["changed_files"] == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crash", "retry", "found"),
    [({}, {"LUCK": 0.4}, [("rerun", True)]), ({}, {}, []), ({"ROWS": 5}, {}, [])],
)
def test_scores_written_before_a_crash_count_though_another_clone_ran_the_cell(lab, crash, retry, found):
    lab.add()
    theirs = lab.clone()
    lab.run(EXIT=1, expect=1, **crash)
    theirs.run(expect=0 if retry else 3, **retry)
    pull(lab, theirs)
    lab.run(expect=0 if retry else 3)
    assert lab.deviations() == found
    assert lab.verdicts("warm_enough")[0] == "failed"
    lab.clone("again")("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize("is_first", [True, False])
def test_amendments_of_different_parts_of_one_phase_are_not_held_to_undo_each_other(lab, is_first):
    lab.add()
    theirs = lab.clone()
    theirs.plan("score: number}", "score: number, reply: text}")
    lab.edit("effects.py", "0.05", "0.3")
    for study in (lab, theirs) if is_first else (theirs, lab):
        study.amend()
    lab.run()
    pull(lab, theirs)
    lab.amend(reason="settled")
    lab.run()
    assert lab.deviations() == [("extension", False)]
    assert lab.verdicts("H1") == ("supported", "supported", "confirmatory")
