"""A real one-node Slurm."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from environments import FOR_CALLS, Environment
from jobs import chat, lines
from lab import Lab, wait_until

from prereg.runner.executors import slurm as executor

pytestmark = pytest.mark.cluster

PLAN = """\
title: Thirty cells
phases:
  scores:
    run: python work.py {arm}
    matrix: &cells {arm: [base, warm, cold], seed: [0, 1, 2, 3, 4]}
    table: rows.csv
    columns: {item: text, score: number}
    resources: {cpus: 1, memory_gb: 0.5, minutes: 30}
  later:
    requires: [scores, lifted]
    run: python work.py {arm}
    matrix: *cells
    table: rows.csv
    columns: {item: text, score: number}
  never:
    requires: [cooled]
    run: python work.py never
estimates:
  lift: &lift {from: scores, mean: score, compare: {arm: [warm, base]}, cluster: [seed]}
  cooling: {<<: *lift, compare: {arm: [cold, base]}}
  effect: {<<: *lift, from: later}
gates:
  lifted: {pass: lift.low > 0}
  cooled: {pass: cooling < -5}
hypotheses:
  H1: {requires: [lifted], outcomes: {supported: effect.low > 0, refuted: otherwise}}
"""
# While the file HOLD exists, one cell waits halfway, having saved its rows so far.
WORK = """\
import os, pathlib, random, sys, time
arm, seed, saved = sys.argv[1], os.environ["PREREG_SEED"], pathlib.Path(os.environ["PREREG_WORK"], "half")
assert "PREREG_IN_SCORES" not in os.environ or os.path.exists(os.environ["PREREG_IN_SCORES"] + "/rows.csv")
with open(os.environ["CALLS"], "a") as calls:
    print(arm, seed, "resumed" if saved.exists() else "began", os.getenv("SLURM_ARRAY_JOB_ID"), file=calls)
rng = random.Random(f"{arm} {seed}")
rows = [f"i{at},{(arm == 'warm') + rng.gauss(0, 0.1)}\\n" for at in range(10)]
table = pathlib.Path(os.environ["PREREG_OUT"], "rows.csv")
assert not table.exists()
table.write_text("item,score\\n" + "".join(rows[:5]))
saved.touch()
while (arm, seed) == ("base", "0") and os.path.exists(os.environ["HOLD"]):
    time.sleep(0.1)
table.write_text("item,score\\n" + "".join(rows))
"""
ONE = ("--cell", "arm=base,seed=0", "--phase", "scores")


@pytest.fixture
def study(lab, slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("HOLD", str(tmp_path / "hold"))
    monkeypatch.setattr(executor, "NOTE_LAG_S", 0)
    monkeypatch.setattr(executor, "_ASK_EVERY_S", 1)
    lab.write("plan.yaml", PLAN)
    lab.write("work.py", WORK)
    lab.add()
    return lab


def held(study, *options):
    (hold := Path(os.environ["HOLD"])).touch()
    running = study.start("run", "--executor", "slurm", *options)
    wait_until(lambda: any(call.startswith("base 0") for call in study.calls), 60)
    return running, hold


def test_a_gated_study_with_a_preemption_gets_the_verdicts_of_a_local_run(study, slurm):
    local = Lab(Path(shutil.copytree(study.root, study.root.with_name("local"))))
    running, hold = held(study)
    wait_until(lambda: len(study.calls) == 15, 120)
    wait_until(lambda: len(slurm("squeue", "-h").splitlines()) == 1, 60)
    assert slurm("squeue", "-ho", "%c %m %l") == "1 512M 30:00"
    urgent = slurm("sbatch", "--parsable", "-p", "high", "-c", "4", "-o", "/dev/null", "--wrap", "sleep 1")
    wait_until(lambda: urgent not in slurm("squeue", "-ho", "%A").split(), 120)
    hold.unlink()
    # Slurm would wait 2 minutes.
    slurm("scontrol", "update", f"JobId={slurm('squeue', '-ho', '%i')}", "StartTime=now")
    shown = "".join(running.communicate(timeout=400))
    assert running.returncode == 3, shown
    calls = [call.split() for call in study.calls]
    assert [call[2] for call in calls].count("resumed") == 1
    assert (len(calls), len({call[3] for call in calls})) == (31, 2)  # two arrays, and nothing of `never`
    statuses = [row["status"] for row in study("sql", "--json", "SELECT status FROM runs").json]
    assert (statuses.count("preempted"), statuses.count("done"), len(statuses)) == (1, 30, 31)
    study("verify", "--recompute")
    local.run(expect=3)
    ours, theirs = study.audit(), local.audit()
    assert ours["estimates"] == theirs["estimates"]
    for name in ("lifted", "cooled", "H1"):
        assert study.verdicts(name) == local.verdicts(name)
    assert (study.verdicts("H1")[0], ours["deviations"]) == ("supported", [])


def test_a_cell_is_reproduced_through_slurm(study):
    study.run(*ONE)
    found = study("reproduce", "--executor", "slurm", "--json").json["reproduction"]
    assert (found["outcome"], found["same_rows"]) == ("agrees", 10)
    assert [result.get("facts", {}).get("node") for result in study.records("result")] == [None, "localhost"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP])
def test_after_the_login_shell_dies_a_plain_run_reattaches(study, how):
    running, hold = held(study, *ONE)
    running.send_signal(how)
    running.communicate()
    assert study.states()["scores"] == "running"
    again = study.start("run", *ONE)
    assert "already with Slurm" in again.stderr.readline()
    hold.unlink()
    assert again.wait(60) == 0
    assert len(study.calls) == 1
    [result] = study.records("result")
    assert (result["status"], result["facts"]["node"]) == ("done", "localhost")


def test_a_cancelled_job_is_reported_and_the_next_run_resumes_it(study, slurm):
    running, hold = held(study, *ONE)
    running.kill()
    running.communicate()
    slurm("scancel", "--me")
    wait_until(lambda: not slurm("squeue", "-h"), 60)
    hold.unlink()
    study.run("--executor", "slurm", *ONE)
    assert [result["status"] for result in study.records("result")] == ["interrupted", "done"]
    assert study.calls[1].startswith("base 0 resumed")


def test_the_time_limit_of_an_arrays_last_cell_requeues_that_cell_alone(lab, slurm, tmp_path):
    hold = tmp_path / "hold"
    hold.touch()
    lab.write("wait.sh", f'echo "$1" >> "$CALLS"; while [ -e "{hold}" ]; do sleep 0.1; done')
    phase = {"run": "sh wait.sh {arm}", "matrix": {"arm": ["a", "b"]}, "resources": {"memory_gb": 0.5}}
    lab.write("plan.yaml", json.dumps({"title": "T", "phases": {"wait": phase}}))
    lab.add()
    running = lab.start("run", "--executor", "slurm")
    wait_until(lambda: len(lab.calls) == 2, 60)
    array = slurm("squeue", "-ho", "%F").split()[0]
    assert f"{array} 1" in slurm("squeue", "-ho", "%A %K").splitlines()  # it has the array's own id
    slurm("scancel", "--signal", "USR2", f"{array}_1")  # as Slurm warns of the limit
    wait_until(lambda: slurm("squeue", "-rho", "%T", "-j", f"{array}_1") == "PENDING", 60)
    assert slurm("squeue", "-rho", "%T", "-j", f"{array}_0") == "RUNNING"
    hold.unlink()
    time.sleep(3)  # a node refuses a job that starts again in the second in which it was ended
    slurm("scontrol", "update", f"JobId={array}_1", "StartTime=now")
    shown = "".join(running.communicate(timeout=200))
    assert running.returncode == 0, shown
    assert sorted(lab.calls) == ["a", "b", "b"]


def test_the_users_own_slurm_variables_do_not_make_a_running_job_seem_lost(lab, slurm, monkeypatch):
    monkeypatch.setattr(executor, "NOTE_LAG_S", 0)
    monkeypatch.setattr(executor, "_ASK_EVERY_S", 0)
    lab.write("plan.yaml", "title: T\nphases: {wait: {run: sleep 1}}")
    lab.add()
    lab.run("--executor", "slurm", SQUEUE_PARTITION="high", SQUEUE_STATES="PD", SBATCH_JOB_NAME="mine")
    assert [result["status"] for result in lab.records("result")] == ["done"]


def test_thirty_cells_run_the_registered_code_though_it_is_edited_and_then_deleted(study, slurm):
    running, hold = held(study)
    study.edit("work.py", "(arm == 'warm')", "-9 * (arm == 'warm')")
    wait_until(lambda: len(study.calls) >= 10, 120)
    (study.root / "work.py").unlink()
    hold.unlink()
    shown = "".join(running.communicate(timeout=400))
    assert running.returncode == 3, shown
    results = study.records("result")
    assert [(result["status"], *result["reads"]["files"]) for result in results] == [("done", "work.py")] * 30
    assert study.verdicts("H1") == ("supported", "supported", "confirmatory")


def test_a_job_that_slurm_refuses_says_why_and_is_mended_without_a_flag(study):
    study.plan("minutes: 30", "slurm: {partition: absent}")
    study.amend()
    assert "Invalid partition" in study.run("--executor", "slurm", *ONE, expect=1).err
    study.plan("absent", "low")
    study.amend()
    study.run("--executor", "slurm", *ONE)
    assert study.deviations() == []


def test_a_built_in_phase_runs_there_too(lab, slurm):
    lab.write("chats.jsonl", lines([{"messages": chat("Hi", "Hello")}]))
    lab.write(
        "plan.yaml",
        json.dumps({"title": "T", "phases": {"chats": {"uses": "corpus", "with": {"files": "chats.jsonl"}}}}),
    )
    lab.add()
    lab.run("--executor", "slurm")
    assert {"kept": "1 of 1", "node": "localhost"}.items() <= lab.audit()["phases"]["chats"]["facts"][
        ""
    ].items()


def test_a_job_runs_in_its_phases_own_environment(lab, slurm, tmp_path):
    environment = Environment(tmp_path / "old", FOR_CALLS)
    environment.install("oldlib", "1.0")
    lab.write("work.py", "import oldlib\ndef work():\n    return [{'version': oldlib.VERSION}]\n")
    phase = "{call: work.py:work, python: $OLD_STACK, columns: {version: text}}"
    lab.write("plan.yaml", f"title: Elsewhere\nphases:\n  old: {phase}\n")
    lab.add()
    lab.run("--executor", "slurm", OLD_STACK=environment.folder)
    [result] = lab.records("result")
    assert result["facts"]["node"] and result["reads"]["packages"]["oldlib"] == "1.0"


def test_too_many_failures_cancel_the_jobs_that_have_not_started(study, slurm):
    study.write("work.py", WORK.replace("rng =", "time.sleep(2); sys.exit('broken')\nrng ="))
    study.amend()
    shown = study.run("--executor", "slurm", "--jobs", 1, "--max-failures", 1, expect=1).text
    assert len(study.calls) <= 3 and not slurm("squeue", "-ht", "pending"), shown
    statuses = [row["status"] for row in study("sql", "--json", "SELECT status FROM runs").json]
    assert sorted(statuses) == ["crashed"] * len(study.calls) + ["interrupted"] * (15 - len(study.calls))
    assert "without a result" not in shown
