"""What prereg recorded in a repository stays known there, whatever is done to git's history."""

import pytest
from cases import slow_except
from lab import Lab, prereg

NO_TRACE = ["update-ref -d ORIG_HEAD", "reflog expire --expire=now --all", "gc -q --prune=now"]
ERASURES = {
    "hard reset": ["reset -q --hard HEAD~1", *NO_TRACE, "clean -qxdff"],
    "stash": ["reset -q HEAD~1", "stash -q -u", "stash drop -q"],
    "rebase": ["commit -q --allow-empty -m Later", "rebase -q --onto HEAD~2 HEAD~1", *NO_TRACE],
    "amend": ["rm -qr ledger/runs", "commit -q --amend --no-edit", *NO_TRACE],
    "orphan": ["checkout -q --orphan new HEAD~1", "commit -qm Afresh", "branch -qD main", *NO_TRACE],
    "another branch": ["switch -qc earlier HEAD~1"],
}
FLAGGED = ("failed", "passed", "deviated")


def git(lab, commands):
    for command in commands:
        lab.git(*command.split())


def loosen(lab):
    lab.plan("0.15", "0.01")
    return lab.amend()


def all_files(lab):
    folders = ("ledger", "artifacts/shared", ".git/prereg-known", ".git/refs")
    files = [file for folder in folders for file in (lab.root / folder).rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files}


@pytest.mark.parametrize("erasure", slow_except(ERASURES, "hard reset"))
def test_an_erased_run_comes_back_with_its_table_and_flags_the_change(failed, erasure):
    git(failed, ERASURES[erasure])
    assert failed.files("runs") == []
    assert loosen(failed).err.count("Brought back 1 run") == 1
    assert failed.git("status", "--porcelain", "ledger", "artifacts") == ""
    clone = failed.clone()
    assert clone.verdicts("warm_enough") == FLAGGED
    assert clone("verify", "--recompute", "--json").json["not_recomputed"] == []
    assert "Brought back" not in failed("add", "note", "Once is enough").err


@pytest.mark.slow
def test_looking_at_an_old_commit_writes_nothing_and_hides_nothing(failed):
    git(failed, ["checkout -q HEAD~1", "clean -qxdff"])
    before = all_files(failed)
    for command in (["status"], ["audit"], ["report", "--format", "model-card"], ["gate", "warm_enough"]):
        ran = failed(*command, expect=3 if command[0] == "gate" else 0)
        assert "failed" in ran.out and "lacks 1 run" in ran.err
    assert len(failed("verify", "--json").json["lacking"]) == 1
    assert "lacks 1 run" in failed("checkpoint", expect=2).err
    failed.plan("0.15", "0.01")
    assert "recalibration" in failed("add", "entry", "--amends", 1, "--reason", "r", "--dry-run").out
    assert all_files(failed) == before


def test_a_reset_does_not_reopen_a_gate_that_a_void_shut(passed):
    passed("add", "void", "--phase", "scores", "--reason", "a broken meter")
    passed.git("reset", "-q", "--hard", "HEAD~1")
    passed("gate", "warm_enough", expect=3)


def test_a_run_that_only_another_branch_has_comes_back(failed):
    git(failed, ["switch -qc earlier HEAD~1", "clean -qxdff"])
    failed.forget_copies()
    loosen(failed)
    assert failed.clone()("verify", "--recompute", "--json").json["not_recomputed"] == []
    assert failed.verdicts("warm_enough") == FLAGGED


@pytest.mark.slow
def test_a_colleagues_work_counts_once_it_is_on_a_local_branch(lab):
    lab.add()
    colleague = lab.clone()
    colleague("add", "note", "Not ready")
    lab.git("fetch", "-q", colleague.root, "main:refs/remotes/origin/theirs")
    assert "Brought back" not in lab("add", "note", "Mine").err
    lab.git("branch", "theirs", "refs/remotes/origin/theirs")
    assert "Brought back entry 2" in lab("add", "note", "Mine again").err
    assert sorted(row["entry"][:2] for row in lab("log", "--json").json) == ["1", "2@", "2@", "3"]


def test_branches_take_numbers_in_turn_and_merge_without_conflict_or_repeat(failed):
    failed.git("switch", "-qc", "side", "HEAD~1")
    failed("add", "note", "On the side")
    failed.git("switch", "-q", "main")
    failed("add", "note", "On main")
    failed.git("merge", "-q", "--no-edit", "side")
    failed("add", "note", "Merged")
    assert [row["entry"] for row in failed.clone()("log", "--json").json] == ["1", "2", "3", "4"]
    assert failed.read("PREREG.md").count("## Entry") == 4


@pytest.mark.slow
def test_a_run_in_a_removed_worktree_is_known(lab):
    lab.add()
    tree = Lab(lab.root.with_name("tree"))
    lab.git("worktree", "add", "-q", "--detach", tree.root)
    tree.run(expect=3)
    lab.git("worktree", "remove", "--force", tree.root)
    lab.git("branch", "-D", *lab.git("branch", "--list", "prereg-detached-*").split())
    git(lab, NO_TRACE)
    loosen(lab)
    assert lab.clone().verdicts("warm_enough") == FLAGGED


@pytest.mark.slow
def test_a_run_that_was_brought_back_half_done_merges_with_the_whole(failed):
    [file] = failed.files("runs")
    whole = file.read_bytes()
    failed.git("switch", "-qc", "side", "HEAD~1")
    failed.write(file.relative_to(failed.root), b"".join(whole.splitlines(keepends=True)[:2]))
    git(failed, ["add ledger", "commit -qm Half"])
    assert "Brought back 1 run" in failed("add", "note", "n").err
    failed.git("merge", "-q", "--no-edit", "main")
    assert file.read_bytes() == whole
    failed.clone()("verify", "--recompute")


def test_a_record_dropped_from_the_middle_is_damage_until_it_is_brought_back(lab):
    for text in ("First", "Second", "Third"):
        lab("add", "note", text)
    lab.git("rebase", "-q", "--onto", "HEAD~2", "HEAD~1")
    assert "which was removed" in lab("verify", expect=4).out
    assert "Brought back entry 2" in lab("add", "note", "Fourth").err
    assert lab.clone()("verify", "--json").json["entries"] == 4


@pytest.mark.slow
def test_a_study_that_is_deleted_and_started_again_has_its_records(failed):
    git(failed, ["checkout -q --orphan new", "rm -qrf .", "clean -qxdff", "branch -qD main", *NO_TRACE])
    failed("init", "--template", "empty")
    assert "Brought back entry 1 and 1 run" in failed("add", "note", "A fresh start").err
    assert failed.clone().verdicts("warm_enough")[0] == "failed"


@pytest.mark.slow
def test_studies_in_one_repository_stay_apart_and_a_moved_one_keeps_its_records(lab):
    lab("add", "note", "At the top")
    for name in ("a", "b"):
        prereg(lab.root, "init", name, "--template", "empty")
        assert prereg(lab.root / name, "add", "note", name, "--json").json["entry"] == "1"
    prereg(lab.root / "a", "add", "note", "Erased")
    git(lab, ["reset -q --hard HEAD~1", "mv a moved", "commit -qm Move"])
    assert "Brought back" not in prereg(lab.root / "b", "add", "note", "b again").err
    assert "Brought back entry 2" in prereg(lab.root / "moved", "add", "note", "Moved").err


def test_no_push_publishes_a_record_that_was_not_brought_back(lab):
    lab("add", "note", "Unpublished words")
    lab.git("reset", "-q", "--hard", "HEAD~1")
    lab.git("init", "-q", "--bare", "../remote")
    lab.git("push", "-q", "--mirror", "../remote")
    assert "Unpublished words" not in Lab(lab.root.with_name("remote")).everything_in_git()


def test_a_secret_stays_purged_once_its_copy_is_deleted_too(lab):
    lab.add()
    lab("add", "note", "The door opens to swordfish")
    lab.git("reset", "-q", "--hard", "HEAD~1")
    [path] = lab("verify", "--json").json["lacking"]
    [copy] = lab.root.glob(f".git/prereg-known/*/{path}")
    copy.unlink()
    lab("add", "note", "The door has a password")
    assert "swordfish" not in lab.git("log", "-p", "--all")


def test_an_artifact_that_was_purged_from_under_its_record_is_not_put_back(failed):
    table = next(failed.root.glob("artifacts/shared/*/*.parquet"))
    git(failed, [f"rm -q {table}", "commit -q --amend --no-edit"])
    failed("add", "note", "Purged")
    assert not table.exists()


@pytest.mark.slow
def test_a_damaged_copy_stops_nothing_and_is_made_again(failed):
    for copy in failed.root.glob(".git/prereg-known/*/ledger/*/*/*"):
        copy.write_bytes(b"\0" * 99 + b"\n")
    failed.git("commit", "-q", "--amend", "-m", "Reworded")
    failed("add", "note", "After a power cut")
    failed.git("reset", "-q", "--hard", "HEAD~3")
    assert failed.verdicts("warm_enough")[0] == "failed"


@pytest.mark.slow
def test_two_worktrees_that_run_at_once_share_the_cells_and_merge_cleanly(lab):
    lab.edit("score.py", "arm = sys", "import time; time.sleep(1)\narm = sys")
    lab.add()
    tree = Lab(lab.root.with_name("tree"))
    lab.git("worktree", "add", "-qb", "side", tree.root)
    for process in [study.start("run", "--phase", "scores") for study in (lab, tree)]:
        _, errors = process.communicate()
        assert process.returncode in (0, 3), errors
    assert sorted(lab.calls) == ["scores base", "scores warm"]
    lab.git("merge", "-q", "--no-edit", "side")
    assert lab.verdicts("warm_enough") == ("failed", "failed", "confirmatory")
    lab.clone()("verify", "--recompute")
