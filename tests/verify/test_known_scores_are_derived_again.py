"""`verify --recompute` searches for known scores again, in the ledger as each record found it."""

import hashlib
import random

import pytest
from lab import FILE_PLAN

from prereg.registry.format.records import Overlap
from prereg.runner.decisions.overlaps import OverlapSearch


def decide_on(lab, name, seed, scale=1, *, private=False):
    """Register and run a plan on the scores that this seed gives."""
    rng = random.Random(seed)
    rows = [f"{arm},p{n},{scale * rng.random()}\n" for arm in ("base", "warm") for n in range(30)]
    lab.write(f"{name}.csv", "arm,prompt,score\n" + "".join(rows))
    source = f"{name}.csv" + "\n    private: true" * private
    lab.write(f"{name}.yaml", FILE_PLAN.replace("scores.csv", source))
    lab.add(f"{name}.yaml")
    lab.run(entry=len(lab.files("entries")), expect=None)


def verified(lab, expect=0):
    return lab("verify", "--recompute", "--json", expect=expect).json


@pytest.mark.slow
def test_a_match_that_the_record_omits_is_a_problem(lab, monkeypatch):
    decide_on(lab, "first", 1)
    decide_on(lab, "percent", 1, 100)
    assert verified(lab)["not_recomputed"] == []
    with monkeypatch.context() as patch:
        patch.setattr(OverlapSearch, "find", lambda *_: [])
        decide_on(lab, "hidden", 1, 10)
    assert verified(lab.clone(), expect=4)["problems"] == [
        "entry 3, lift: its scores match those of scores in entry 1, scores in entry 2, "
        "but its record omits that."
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "complaint"),
    [(2, "has a match with scores in entry 1, but the tables give none"), (1, "but its record says 5%")],
)
def test_a_match_that_the_tables_do_not_give_is_a_problem(lab, monkeypatch, seed, complaint):
    decide_on(lab, "first", 1)
    [result] = [record for record in lab.records("result") if "table" in record]
    with monkeypatch.context() as patch:
        patch.setattr(OverlapSearch, "find", lambda *_: [Overlap(result["attempt"], "score", 0.05)])
        decide_on(lab, "second", seed, 100)
    [problem] = verified(lab, expect=4)["problems"]
    assert complaint in problem


@pytest.mark.slow
def test_a_match_with_a_table_that_is_not_here_is_unchecked(lab):
    decide_on(lab, "first", 1, private=True)
    decide_on(lab, "second", 1, 100)
    assert lab.records("estimate")[-1]["overlaps"]
    assert verified(lab)["not_recomputed"] == []
    assert any(
        "entry 2, lift: whether its scores" in line for line in verified(lab.clone())["not_recomputed"]
    )


@pytest.mark.slow
def test_a_table_that_the_records_machine_lacked_gives_a_note_and_no_problem(lab):
    decide_on(lab, "first", 1, private=True)
    elsewhere = lab.clone()
    decide_on(elsewhere, "second", 1, 100)
    assert any("whether its scores" in line for line in verified(elsewhere)["not_recomputed"])
    lab.git("pull", "-q", str(elsewhere.root))
    assert any("its scores match those of scores in entry 1" in note for note in verified(lab)["notes"])


@pytest.mark.slow
def test_a_table_from_a_branch_that_was_merged_later_was_not_known(lab):
    decide_on(lab, "first", 1)
    elsewhere = lab.clone()
    decide_on(lab, "mine", 2)
    decide_on(elsewhere, "theirs", 2, 100)
    lab.git("pull", "-q", "--no-rebase", "--no-edit", "-X", "ours", str(elsewhere.root))
    assert verified(lab)["recomputed"]["estimates"] == 3


@pytest.mark.slow
def test_a_record_of_format_1_that_differs_gives_a_note(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("prereg.ledger.ledger.FORMAT", 1)
        patch.setattr(OverlapSearch, "find", lambda *_: [])
        decide_on(lab, "first", 1)
        decide_on(lab, "second", 1, 100)
    assert any("older comparison" in note for note in verified(lab)["notes"])


@pytest.mark.slow
def test_a_command_that_copies_its_own_plans_known_scores_is_matched_with_their_attempt(lab):
    decide_on(lab, "first", 1)
    copy = "cp $PREREG_IN_SCORES/first.csv $PREREG_OUT/kept.csv"
    columns = "{arm: text, prompt: text, score: number}"
    kept = f"  kept:\n    requires: [scores]\n    run: {copy}\n    table: kept.csv\n    columns: {columns}\n"
    lab.edit("first.yaml", "  probe:", kept + "  probe:")
    lab.edit("first.yaml", "from: scores", "from: kept")
    lab.amend()
    lab.run(expect=None)
    upstream = lab.records("result")[0]["attempt"]
    file = hashlib.sha256(lab.read("first.csv").encode()).hexdigest()  # The command names it, and so pins it.
    matches = [{"attempt": holder, "column": "score", "share": 1.0} for holder in (upstream, file)]
    assert lab.records("estimate")[-1]["overlaps"] == matches
    assert verified(lab)["problems"] == []
