"""Cells share a worker, and one that fails or is killed loses no finished work."""

import json
import os
import signal

import pytest
from jobs import table_of
from lab import wait_until
from sample_plugin import BY_ARM, rows_worked_on

from prereg.artifacts.store import LOG, Store
from prereg.runner.tasks import process


@pytest.mark.slow
def test_cells_share_a_worker_and_take_their_own_rows(study):
    study.plan(*BY_ARM)
    study.add()
    study.run()
    assert rows_worked_on(study) == list("123456")
    assert len({call.split()[0] for call in study.calls}) == 1
    assert "2 cells not observed: the pins count as read" in study("audit", "--no-diagnostics").out


@pytest.mark.slow
def test_a_failed_cell_gives_its_message_and_loses_no_other(study):
    study.plan(*BY_ARM)
    study.add()
    ran = study.run(FAIL=3, expect=1)
    assert "measured arm=base: that row is cursed." in ran.err
    assert "Traceback" not in ran.err
    study.run()
    assert rows_worked_on(study) == list("1234563")
    assert study.deviations() == []


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_phase_goes_on_from_its_last_step(study, monkeypatch, how):
    study.add()
    monkeypatch.setenv("HANG", "6")
    running = study.start("run")
    wait_until(lambda: len(study.calls) == 6)
    running.send_signal(how)
    running.communicate()
    monkeypatch.delenv("HANG")
    study.run()
    assert rows_worked_on(study) == list("12345656")
    assert [row["id"] for row in table_of(study, "measured")] == list("123456")
    assert study.deviations() == []


@pytest.mark.slow
def test_the_log_of_a_workers_later_cell_shows_that_it_is_still_running(study, monkeypatch):
    study.plan(*BY_ARM)
    study.add()
    monkeypatch.setenv("HANG", "6")
    running = study.start("run")
    try:
        wait_until(lambda: len(study.calls) == 6)
        [records] = study.files("runs")
        attempt = json.loads(records.read_text().splitlines()[-1])["sha256"]
        log = Store(study.root).attempt(attempt) / LOG
        os.utime(log, (0, 0))
        wait_until(lambda: log.stat().st_mtime > 0)
    finally:
        running.kill()
        running.communicate()


def test_a_worker_that_was_started_for_a_run_that_is_refused_is_ended(study):
    study.add()
    study.write("replies.csv", "changed")
    study.run(expect=4)
    assert not process._process_groups


@pytest.mark.slow
def test_throwing_away_the_rows_of_a_failed_attempt_is_a_rerun(study):
    study.add()
    study.run(FAIL=6, expect=1)
    [draft] = study.root.glob("artifacts/local/work/*/measured.jsonl")
    draft.unlink()
    study.run(LUCK=1)
    assert study.deviations() == [("rerun", True)]
