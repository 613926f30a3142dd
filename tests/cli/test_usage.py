"""Entries are found by their numbers, and bad usage is refused with its cause."""

import os
import pty

import pytest


def test_entries_count_up_and_each_series_has_its_own_numbers(failed):
    for series in ("", "G", "G", ""):
        failed("add", "note", "text", "--series", series)
    assert [row["entry"] for row in failed("log", "--json").json] == ["1", "2", "G1", "G2", "3"]
    assert "letters" in failed("add", "note", "text", "--series", "G1", expect=2).err


def test_any_number_of_a_lineage_means_the_lineage(failed):
    failed.override()
    failed.plan("title: Warmth", "title: Warmth, again")
    failed.amend(entry=2)
    assert {failed.audit(entry)["current_entry"] for entry in (1, 2, 3)} == {"3"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --entry 7", "There is no entry 7"),
        ("run --phase scroes", "Did you mean scores?"),
        ("run --cell arm=hot", "No cell matches arm=hot"),
        ("run --cell warm", "like arm=warm"),
        ("run --rerun scores", "--reason"),
        ("gate warm", "no gate warm"),
        ("add entry --amends 1", "--reason"),
        ("add entry --amends 1 --reason r", "Nothing to amend"),
        ("add entry nowhere.yaml", "no plan file"),
        ("add deviation --reason r --shortfall scores", "No shortfall"),
        ("sql from/**/nowhere", "tables are: entries"),
    ],
)
def test_bad_usage_exits_2_with_the_cause_and_records_nothing(failed, command, message):
    before = failed.git("rev-parse", "HEAD")
    assert message in failed(*command.split(), expect=2).err
    assert failed.git("rev-parse", "HEAD") == before


def test_running_an_edited_plan_says_that_the_registered_one_is_used(failed):
    failed.plan("0.15", "0.01")
    assert "Going by the plan as registered" in failed.run(expect=3).err


@pytest.mark.slow
def test_on_a_terminal_a_flagged_change_is_shown_and_can_be_declined(failed):
    failed.plan("0.15", "0.01")
    ours, theirs = pty.openpty()
    process = failed.start("add", "entry", "--amends", 1, "--reason", "r", stdin=theirs, stderr=theirs)
    os.write(ours, b"n\n")
    assert "recalibration, flagged" in process.communicate()[0]
    os.close(ours), os.close(theirs)
    assert (process.returncode, failed.deviations()) == (2, [])


def test_starting_again_is_remarked_on_unless_the_first_attempt_was_stopped(lab):
    lab.add()
    assert "is already entry 1" in lab.add().err
    lab("add", "stop", "--entry", 2, "--reason", "a bug")
    assert "is already entry" not in lab.add().err
