"""Kills, crowds and git in awkward states. `PREREG_KILLS=1000 PREREG_APPENDS=100` gives the full sizes."""

import os
import subprocess
import sys
import time

import pytest

from prereg.cli import main

KILLS, APPENDS = int(os.environ.get("PREREG_KILLS", 12)), int(os.environ.get("PREREG_APPENDS", 2))

# Each command is forked from one process that has done its imports, so that kills land in the work itself.
KILLER = """
import os, random, signal, sys, time
from prereg.cli import main
main(["add", "note", "warm"]), main(["run"])
rng = random.Random(0)
for number in range(int(sys.argv[1])):
    is_run = number % 2
    if not (child := os.fork()):
        os.setpgid(0, 0)
        code = main("run --rerun scores --reason x".split() if is_run else ["add", "note", f"note {number}."])
        os.write(3, f"{number} {code}\\n".encode())
        os._exit(0)
    time.sleep(rng.uniform(0, float(sys.argv[2 + is_run])))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    if main(["verify"]):
        sys.exit(f"verify failed after kill {number}")
"""


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(passed, tmp_path):
    spans = []
    for command in (["add", "note", "timed"], ["run", "--rerun", "scores", "--reason", "timed"]):
        started = time.monotonic()
        assert main(["-C", str(passed.root), *command]) == 0
        spans.append(str(1.5 * (time.monotonic() - started)))
    script = [
        "sh",
        "-c",
        'exec "$@" 3>../acknowledged',
        "-",
        sys.executable,
        "-c",
        KILLER,
        str(KILLS),
        *spans,
    ]
    done = subprocess.run(script, cwd=passed.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    acknowledged = dict(map(str.split, (tmp_path / "acknowledged").read_text().splitlines()))
    print(f"{KILLS - len(acknowledged)} of {KILLS} commands were killed before they ended")
    assert len(acknowledged) < KILLS
    assert set(acknowledged.values()) <= {"0"}, done.stderr[-2000:]
    log = passed("log").out
    assert all(f"note {number}." in log for number in acknowledged if int(number) % 2 == 0)
    passed.run()
    passed("add", "note", "Last")
    passed.clone()("verify", "--recompute")
    assert passed.verdicts("H1") == ("supported", "supported", "confirmatory")


@pytest.mark.slow
def test_sixteen_processes_appending_at_once_lose_nothing(lab):
    script = (
        f"import sys; from prereg.cli import main\nfor at in range({APPENDS}):"
        " assert not main(['add', 'note', f'{sys.argv[1]} {at}'])"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, str(at)], cwd=lab.root, stdout=subprocess.DEVNULL)
        for at in range(16)
    ]
    assert [writer.wait() for writer in writers] == [0] * 16
    rows = lab.clone()("log", "--json").json
    assert [row["entry"] for row in rows] == [str(number + 1) for number in range(16 * APPENDS)]
    assert len({row["text"] for row in rows}) == 16 * APPENDS
    assert len(lab("verify", "--json").json["heads"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("step", ["artifacts.store.Store.publish", "runner.attempts.results._deliver"])
def test_finished_work_whose_run_died_before_recording_it_is_collected(lab, monkeypatch, step):
    lab.add()
    with monkeypatch.context() as patch:
        patch.setattr(f"prereg.{step}", lambda *_: os.write(os.open("/dev/full", os.O_WRONLY), b"x"))
        assert "Free some space" in lab.run(expect=1).err
    lab.run(LUCK=1e-9, expect=3)
    assert (lab.calls, lab.deviations()) == (["scores base", "scores warm"], [])


def test_records_made_on_a_detached_head_are_on_a_branch(lab):
    lab.git("checkout", "-q", "--detach")
    branch = lab.add().err.split("new branch ")[1].split(".")[0]
    assert branch in lab("add", "note", "Second").err
    lab.git("checkout", "-q", "main")
    lab.git("merge", "-q", branch)
    assert lab("verify", "--json").json["entries"] == 2


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_nothing_is_recorded_in_the_middle_of_a_git_operation(failed, operation):
    for branch, start in (("other", "-c"), ("main", "-q")):
        failed.git("switch", start, branch)
        failed.write("clash.txt", branch)
        failed.git("add", "clash.txt")
        failed.git("commit", "-qm", branch)
    assert subprocess.run(["git", operation, "other"], cwd=failed.root, capture_output=True).returncode
    assert f"git {operation} --continue" in failed("add", "note", "Now", expect=2).err
    failed.git(operation, "--abort")
    failed("add", "note", "Now")
    assert failed("verify", "--json").json["entries"] == 2
