"""A stored study of each format opens whole, with the verdicts and numbers that it had."""

import shutil

from manual import ROOT

from prereg.workspace.workspace import Workspace

FORMATS = ROOT / "tests/formats"


def test_format_1(lab):
    shutil.copytree(FORMATS / "1", lab.root, dirs_exist_ok=True)
    lab.git("add", "ledger", "artifacts")
    lab.git("commit", "-qm", "An old study")
    found = lab("verify", "--recompute", "--json").json
    assert (found["records"], found["not_recomputed"]) == (40, [])
    assert [row["entry"] for row in lab("log", "--json").json] == ["1", "G1", "2", "3", "4", "5", "6", "7"]
    assert lab.deviations(1) == [
        ("override", True),
        ("recalibration", True),
        ("method", False),
        ("reported", False),
        ("reported", True),
    ]
    assert lab.verdicts("warm_enough", 1) == ("failed", "passed", "deviated")
    assert lab.verdicts("H1", 1) == ("untested", "untested", "deviated")
    assert lab.states(1) == {"scores": "done", "probe": "blocked"}
    assert lab.audit(1)["smoke"]["attempts"] == 1
    assert lab.deviations(7) == [
        ("override", True),
        ("recalibration", True),
        ("retry", False),
        ("shortfall", True),
    ]
    assert lab.verdicts("H2", 7) == ("yes", "yes", "deviated")
    assert lab.states(7) == {"scores": "done", "again": "done"}
    lab("add", "note", "It still takes entries.")
    lab("verify")


def test_the_study_in_this_repositorys_root(lab):
    for folder in ("ledger", "artifacts/shared"):
        shutil.copytree(ROOT / folder, lab.root / folder, dirs_exist_ok=True)
    lab.git("add", "ledger", "artifacts")
    lab.git("commit", "-qm", "The repository's own study")
    found = lab("verify", "--recompute", "--json").json
    assert found["recomputed"]["estimates"] >= 4 and not found["not_recomputed"]
    assert lab.verdicts("H1", 1) == ("supported", "supported", "confirmatory")
    assert lab.verdicts("warmth_implanted", 2) == ("failed", "failed", "existing_data")
    assert lab.verdicts("H1", 2) == ("artifact", "artifact", "existing_data")


def test_format_1_takes_an_amendment_and_its_finished_cells_stay_finished(lab):
    for folder in ("ledger", "artifacts/shared"):
        shutil.copytree(ROOT / folder, lab.root / folder, dirs_exist_ok=True)
    lab.git("add", "ledger", "artifacts")
    lab.git("commit", "-qm", "The repository's own study")
    workspace = Workspace(lab.root)
    entry = workspace.replay().lineage("1").current.body
    for path, digest in entry.all_pins().items():
        lab.write(path, (lab.root / workspace.store.shared_path(digest)).read_text() + "# No change.\n")
    lab.write(entry.path, (ROOT / entry.path).read_text().replace("title: ", "title: About "))
    lab.amend()
    assert set(lab.states(1).values()) == {"done"}
    assert lab.verdicts("H1", 1) == ("supported", "supported", "confirmatory")
    assert "not observed" not in lab.read("PREREG.md")
    lab("verify", "--recompute")


def test_a_study_of_format_2_keeps_its_changed_files_and_its_revision(lab):
    shutil.copytree(FORMATS / "2", lab.root, dirs_exist_ok=True)
    lab.git("add", "ledger", "artifacts")
    lab.git("commit", "-qm", "A stored study")
    found = lab("verify", "--recompute", "--json").json
    assert (found["records"], found["not_recomputed"]) == (23, [])
    (deviation,) = lab.audit(1)["deviations"]
    assert [change["subject"] for change in deviation["changes"]] == ["conf/warm (pinned by scores)"]
    assert lab.verdicts("warm_enough", 1) == ("failed", "passed", "deviated")
    assert lab.verdicts("warm_enough", 3)[:2] == ("passed", "passed")
    assert len(lab.audit(3)["revisions"]["warm_enough"]) == 1
    assert lab.states(1) == lab.states(3) == {"scores": "done"}
