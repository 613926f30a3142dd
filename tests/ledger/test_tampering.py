"""Damage to a ledger is found, stops every append, and comes with a remedy."""

import hashlib
import json
import re
import shutil
import subprocess

import pytest
from cases import slow_except


def resealed(line, change):
    """A record altered by someone who knows the format, with its hash worked out afresh."""
    content = json.loads(line)["record"]
    change(content)
    stored = json.dumps(content, separators=(",", ":"))
    return f'{{"sha256":"{hashlib.sha256(stored.encode()).hexdigest()}","record":{stored}}}\n'


def with_lines(change):
    def tamper(lab):
        [file] = lab.files("runs")
        file.write_text("".join(change(file.read_text().splitlines(keepends=True))))

    return tamper


def forge_pass(lines):
    return [*lines[:-1], resealed(lines[-1], lambda record: record["body"].update(verdict="passed"))]


DAMAGE = {
    "edited entry": lambda lab: lab.edit(lab.files("entries")[0], "0.15", "0.01"),
    "edited line": with_lines(lambda lines: [line.replace('"failed"', '"passed"') for line in lines]),
    "edited and rehashed tail": with_lines(forge_pass),
    "reordered": with_lines(lambda lines: [*lines[:-2], lines[-1], lines[-2]]),
    "inserted line": with_lines(lambda lines: [*lines[:2], lines[1], *lines[2:]]),
    "removed line": with_lines(lambda lines: lines[:2] + lines[3:]),
    "cut tail": with_lines(lambda lines: lines[:-1]),
    "cut in mid-line": with_lines(lambda lines: [*lines[:-1], lines[-1][:-9]]),
    "emptied": with_lines(lambda lines: []),
    "copied entry": lambda lab: shutil.copy(
        file := lab.files("entries")[0], file.with_name("2-000000000000.json")
    ),
    "removed entry": lambda lab: lab.files("entries")[0].unlink(),
    "removed run": lambda lab: lab.files("runs")[0].unlink(),
    "deleted ledger": lambda lab: shutil.rmtree(lab.root / "ledger"),
    "deleted ledger and page": lambda lab: lab.git("rm", "-rq", "ledger", "PREREG.md"),
}


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize(
    "damage", slow_except(DAMAGE, "edited entry", "edited and rehashed tail", "cut tail", "deleted ledger")
)
def test_damage_is_found_and_nothing_is_appended(failed, damage, committed):
    DAMAGE[damage](failed)
    if committed:
        failed.git("add", "-A")
        failed.git("commit", "-qm", "Tidy up")
        failed.clone()("verify", expect=4)
    before = failed.git("rev-parse", "HEAD"), failed.git("status", "--porcelain")
    assert failed("verify", "--json", expect=4).json["problems"]
    for command in (
        "add note n",
        "add entry plan.yaml",
        "run --entry 1",
        "gate warm_enough",
        "audit",
        "init",
    ):
        failed(*command.split(), expect=4)
    assert (failed.git("rev-parse", "HEAD"), failed.git("status", "--porcelain")) == before


@pytest.mark.parametrize("damage", ["edited entry", "cut tail", "removed run", "deleted ledger"])
def test_the_printed_remedy_restores_the_ledger_even_after_a_commit(failed, damage):
    DAMAGE[damage](failed)
    failed.git("commit", "-qam", "An accident")
    for remedy in re.findall("To restore it: (.*)", failed("verify", expect=4).out):
        subprocess.run(remedy, shell=True, cwd=failed.root, check=True)
    failed("verify")
    failed("add", "note", "restored")
    assert failed.verdicts("warm_enough")[0] == "failed"
    failed.clone()("verify")


def test_a_well_hashed_record_that_prereg_did_not_write_is_an_insertion(failed):
    def follow(lines):
        parents = [json.loads(lines[-1])["sha256"]]
        return [*lines, resealed(lines[-1], lambda record: record.update(parents=parents))]

    with_lines(follow)(failed)
    assert "inserted" in failed("verify", expect=4).out


def test_reverting_a_run_is_damage(failed):
    failed.git("revert", "--no-edit", "HEAD")
    assert "was deleted" in failed("verify", expect=4).out


def test_a_merge_that_drops_records_is_damage(lab):
    lab.add()
    lab.git("switch", "-qc", "results")
    lab.run(expect=3)
    lab.git("switch", "-q", "main")
    lab("verify")
    lab.git("merge", "-q", "-s", "ours", "--no-edit", "results")
    assert "was deleted" in lab("verify", expect=4).out
    lab("add", "note", "n", expect=4)


def test_forged_estimates_in_a_rewritten_history_neither_open_the_gate_nor_recompute(failed):
    def forge(lines):
        estimate = resealed(lines[-2], lambda record: record["body"]["values"][0].update(value=0.5))
        return [*lines[:-2], estimate]

    with_lines(forge)(failed)
    failed.git("commit", "-qa", "--amend", "--no-edit")
    failed.forget_copies()
    assert "but its tables give failed" in failed.run(expect=4).err
    failed("gate", "warm_enough", expect=4)
    assert "probe" not in failed.calls
    assert "on record as 0.5" in failed("verify", "--recompute", expect=4).out


def test_a_forged_verdict_record_opens_nothing(failed):
    with_lines(forge_pass)(failed)
    failed.git("commit", "-qa", "--amend", "--no-edit")
    failed.forget_copies()
    assert "but its estimates give failed" in failed("verify", "--recompute", expect=4).out
    failed.run(expect=3)
    assert "probe" not in failed.calls


@pytest.mark.parametrize("pattern", ["shared/*/*.parquet", "shared/*/*[!t]", "local/outputs/*/scores.csv"])
def test_an_altered_artifact_is_found(failed, pattern):
    file = next((failed.root / "artifacts").glob(pattern))
    file.chmod(0o644)
    file.write_bytes(file.read_bytes() + b"x")
    assert "was changed after it was recorded" in failed("verify", expect=4).out


def test_a_missing_shared_artifact_is_damage_but_a_missing_local_one_is_not(failed):
    shutil.rmtree(failed.root / "artifacts/local")
    assert "not on this machine" in failed("verify").out
    next((failed.root / "artifacts/shared").rglob("*.parquet")).unlink()
    assert "is missing" in failed("verify", expect=4).out


def test_a_line_torn_by_a_crash_is_noted_ignored_and_not_repaired(failed):
    [file] = failed.files("runs")
    torn = file.read_bytes() + b'{"sha256":"ab'
    file.write_bytes(torn)
    assert "a crash cut short" in failed("verify").out
    failed("add", "note", "still usable")
    assert file.read_bytes() == torn


def test_a_copy_without_git_is_checked_by_hashes_and_says_so(failed):
    shutil.rmtree(failed.root / ".git")
    checked = failed("verify", "--recompute", "--json").json
    assert (checked["history"], checked["recomputed"]["estimates"]) == (False, 1)
    assert failed.verdicts("warm_enough")[0] == "failed"
    failed("add", "note", "n", expect=2)
    failed("init")
    assert failed("add", "note", "n", "--json").json["entry"] == "2"
