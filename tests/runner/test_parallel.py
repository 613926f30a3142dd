"""`--jobs`, and work that is done on another machine."""

import json
import shutil
import signal

import pytest
from lab import wait_until

PLAN = """\
title: Together
phases:
  train:
    run: python work.py
    matrix: &cells {seed: [0, 1, 2, 3]}
  measure:
    requires: [train]
    run: python work.py
    matrix: *cells
"""
# A cell ends only once MEET cells have begun, which they cannot do one at a time.
WORK = """\
import json, os, pathlib, time
calls = pathlib.Path(os.environ["CALLS"])
shown = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "PREREG_GPU_SHARE")
def say(event):
    with calls.open("a") as file:
        print(json.dumps([event, *map(os.environ.get, shown)]), file=file)
say("began")
try:
    while calls.read_text().count("began") < int(os.environ.get("MEET", 0)):
        time.sleep(0.01)
except KeyboardInterrupt:
    say("saved")
pathlib.Path(os.environ["PREREG_OUT"], "weights").write_text(os.environ["PREREG_SEED"])
say("ended")
"""


@pytest.fixture
def study(lab):
    lab.write("plan.yaml", PLAN)
    lab.write("work.py", WORK)
    return lab


def most_at_once(lab):
    """The most cells that ran together, and the most that were on one GPU."""
    running, most, crowd = [], 0, 0
    for event, gpus, *_ in map(json.loads, lab.calls):
        (running.append if event == "began" else running.remove)(gpus or "")
        held = ",".join(filter(None, running)).split(",")
        most, crowd = max(most, len(running)), max(crowd, *map(held.count, held))
    return most, crowd


def test_parallel_cells_give_a_serial_runs_verdicts_and_respect_the_gate(lab):
    lab.add()
    serial = lab.clone()
    lab.run("--jobs", 2, expect=3)
    serial.run(expect=3)
    assert "probe" not in lab.calls
    assert lab.audit()["estimates"] == serial.audit()["estimates"]
    lab("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resources", "jobs", "meet", "shares", "expected"),
    [
        ("{}", 2, 2, {"a,b", "c,d"}, (2, 1)),
        ("{}", 4, 4, {"a", "b", "c", "d"}, (4, 1)),
        ("{gpus: 2}", 4, 2, {"a,b", "c,d"}, (2, 1)),
        ("{gpus: 0}", 3, 3, {""}, (3, 1)),
    ],
)
def test_the_gpus_are_shared_out(study, resources, jobs, meet, shares, expected):
    study.plan("    matrix: &", f"    resources: {resources}\n    matrix: &")
    study.add()
    study.run("--phase", "train", "-j", jobs, MEET=meet, CUDA_VISIBLE_DEVICES="a,b,c,d")
    assert {json.loads(call)[1] for call in study.calls} == shares
    assert most_at_once(study) == expected
    assert {json.loads(call)[3] for call in study.calls} == {None}


def test_more_jobs_than_gpus_are_spread_evenly_and_too_few_gpus_is_an_error(study):
    study.add()
    study.run("--phase", "train", "-j", 4, MEET=4, CUDA_VISIBLE_DEVICES="a,b")
    assert most_at_once(study) == (4, 2)
    assert {json.loads(call)[3] for call in study.calls} == {"0.5"}
    study.plan("    matrix: *", "    resources: {gpus: 3}\n    matrix: *")
    study.amend()
    assert "needs 3 GPUs" in study.run("-j", 2, CUDA_VISIBLE_DEVICES="a,b", expect=2).err
    assert study.deviations() == []


@pytest.mark.slow
def test_ctrl_c_reaches_every_cell_and_none_counts_as_finished(study, monkeypatch):
    study.add()
    monkeypatch.setenv("MEET", "99")
    running = study.start("run", "-j", 3)
    wait_until(lambda: len(study.calls) == 3)
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert running.returncode == 130
    assert [result["status"] for result in study.records("result")] == ["interrupted"] * 3
    monkeypatch.delenv("MEET")
    study.run("-j", 3)
    assert study.states() == {"train": "done", "measure": "done"}


@pytest.mark.slow
def test_two_parallel_runs_never_do_the_same_work_twice(study, monkeypatch):
    study.add()
    monkeypatch.setenv("MEET", "4")
    runs = [study.start("run", "-j", 2) for _ in range(2)]
    assert [run.wait(60) for run in runs] == [0, 0]
    assert sum("began" in call for call in study.calls) == 8


@pytest.fixture
def rented(study):
    """Another machine has trained one cell, and its records have come back."""
    study.add()
    other = study.clone()
    other.run("--phase", "train", "--cell", "seed=3")
    study.git("pull", "-q", "--ff-only", str(other.root), "main")
    return other


@pytest.mark.slow
def test_a_rented_machines_output_is_absent_until_it_is_brought_over(study, rented, tmp_path):
    assert "not on this machine" in study("verify").out
    assert [item["here"] for item in study("artifacts", "list", "--json").json] == [False]
    for command in (["status"], ["run", "--dry-run"]):
        assert "`prereg artifacts import`" in " ".join(study(*command).out.split())
    assert "prereg artifacts import" in study.run(expect=1).err
    assert "waiting" in study.states().values()
    rented("artifacts", "export", tmp_path / "parcel", "--phase", "train")
    assert "Imported 1 artifact." in study("artifacts", "import", tmp_path / "parcel").out
    assert "waiting" not in study.states().values()
    study.run()
    assert sum("began" in call for call in study.calls) == 8
    assert "not on this machine" not in study("verify").out


def test_an_artifact_that_was_damaged_on_the_way_is_refused(study, rented, tmp_path):
    copy = shutil.copytree(rented.root, tmp_path / "copy")
    [weights] = copy.glob("artifacts/local/outputs/*/weights")
    weights.unlink()
    weights.write_text("other")
    assert "is not what was recorded" in study("artifacts", "import", copy, expect=4).err
    study("verify")
    fresh = study.clone("fresh")
    for copy in (study, fresh):
        assert "Imported 1" in copy("artifacts", "import", rented.root).out
    assert not fresh.git("status", "--porcelain")


@pytest.mark.slow
def test_a_gpu_that_is_named_twice_counts_once(study):
    study.plan("    matrix: &", "    resources: {gpus: 2}\n    matrix: &")
    study.add()
    assert "this machine shows 1" in study.run("-j", 2, CUDA_VISIBLE_DEVICES="a,a", expect=2).err
