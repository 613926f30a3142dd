"""Records that git was made to let go of are committed again, and no advice loses one."""

import re
import shutil
import subprocess

import pytest
from cases import slow_except

UNDOINGS = {
    "mixed reset": ["reset -q HEAD~1"],
    "soft reset": ["reset -q --soft HEAD~2"],
    "reset without a reflog": ["reset -q HEAD~2", "reflog expire --expire=now --all"],
    "amended away": ["rm -qr --cached ledger/runs artifacts", "commit -q --amend --no-edit"],
    "unstaged": ["rm -qr --cached ledger artifacts"],
    "artifacts untracked": ["rm -qr --cached artifacts/shared", "commit -qm Untrack"],
    "no commits left": ["checkout -q --orphan fresh", "rm -qrf --cached ."],
}


def follow_advice(lab, lead):
    commands = re.findall(f"{lead}: (.*)", "\n".join(lab("verify", "--json", expect=4).json["problems"]))
    assert commands
    for command in commands:
        subprocess.run(command, shell=True, cwd=lab.root, check=True)


@pytest.mark.parametrize("undoing", slow_except(UNDOINGS, "mixed reset", "artifacts untracked"))
def test_records_and_their_artifacts_are_committed_again(failed, undoing):
    for command in UNDOINGS[undoing]:
        failed.git(*command.split())
    failed("verify")
    failed("add", "note", "After")
    assert failed.git("status", "--porcelain", "ledger", "artifacts") == ""
    clone = failed.clone()
    assert clone("verify", "--recompute", "--json").json["recomputed"]["estimates"] == 1
    assert clone.verdicts("warm_enough")[0] == "failed"


def test_a_run_with_nothing_to_do_commits_them_too(failed):
    failed.git("reset", "-q", "HEAD~1")
    assert "commits them again" in failed("verify").out
    failed.run(expect=3)
    assert failed.clone().verdicts("warm_enough")[0] == "failed"


def test_a_reset_during_a_run_is_made_good_when_it_ends(lab):
    lab.write("plan.yaml", "title: t\nphases: {a: {run: git reset -q HEAD~1}}")
    lab.add()
    lab.run()
    assert lab.clone()("verify", "--json").json["entries"] == 1


def test_a_tail_cut_after_a_reset_is_found_and_restored_whole(failed):
    [file] = failed.files("runs")
    whole = file.read_bytes()
    failed.git("reset", "-q", "HEAD~1")
    file.write_bytes(b"".join(whole.splitlines(keepends=True)[:-2]))
    follow_advice(failed, "To restore it")
    assert file.read_bytes() == whole


def test_records_that_git_never_saw_are_kept_by_following_the_advice(lab):
    lab.add()
    other = lab.clone()
    other.run(expect=3)
    for folder in ("ledger", "artifacts/shared"):
        shutil.copytree(other.root / folder, lab.root / folder, dirs_exist_ok=True)
    follow_advice(lab, "keep them with")
    assert lab.verdicts("warm_enough")[0] == "failed"


def test_restoring_a_file_keeps_the_records_that_git_has_no_copy_of(failed):
    [file] = failed.files("runs")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[:2]))
    failed.git("commit", "-qa", "--amend", "--no-edit")
    failed.git("reflog", "expire", "--expire=now", "--all")
    failed.forget_copies()
    file.write_bytes(b" " + b"".join(lines))
    follow_advice(failed, "To restore it")
    assert lines[-1] in file.with_suffix(".jsonl.damaged").read_bytes()
