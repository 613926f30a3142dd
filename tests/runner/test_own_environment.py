"""A `call` or `uses` phase runs in the environment that it names, which need not hold prereg."""

import sys

import pytest
import sample_plugin
from environments import FOR_CALLS, FOR_WORKERS, Environment
from jobs import table_of

PLAN = """\
title: An old stack
phases:
  scores:
    call: score.py:score
    python: $OLD_STACK
    matrix: {arm: [base, warm]}
    columns: {score: number, stack: text}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}
gates:
  lifted: {pass: lift > 0}
"""
SCORE = """\
import importlib.util, os, oldlib

def score(arm):
    assert not importlib.util.find_spec("pytest"), "prereg's own environment shows through"
    print(arm, oldlib.VERSION, file=open(os.environ["CALLS"], "a"))
    for item in range(5):
        yield {"score": (arm == "warm") + item / 10, "stack": open("label.txt").read()}
"""


def old_stack(folder, version="1.0"):
    environment = Environment(folder, FOR_CALLS)
    environment.install("oldlib", version)
    return environment


@pytest.fixture
def study(lab, tmp_path, monkeypatch):
    lab.environment = old_stack(tmp_path / "old stack")
    monkeypatch.setenv("OLD_STACK", str(lab.environment.folder))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", SCORE)
    lab.write("label.txt", "old")
    return lab


def require(study, packages):
    study.plan("    matrix:", f"    packages: {packages}\n    matrix:")


def test_a_call_is_observed_in_its_environment_whatever_prereg_is_installed_there(study):
    study.environment.install("prereg", "0.0.1", "raise SystemExit('the wrong prereg')")
    study.add()
    study.run()
    assert study.verdicts("lifted") == ("passed", "passed", "confirmatory")
    reads = study.records("result")[0]["reads"]
    assert reads["packages"]["oldlib"] == "1.0"
    assert {"score.py", "label.txt"} <= reads["files"].keys() and "unobserved" not in reads
    assert study.records("run")[0]["packages"]["$OLD_STACK"]["oldlib"] == "1.0"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("$OLD_STACK", "label.txt", "label.txt is not a program"),
        ("$OLD_STACK", "/bin/true", "does not start as Python 3 does"),
        ("$OLD_STACK", "'envs/{arm}'", "cells share one environment"),
        ("python: $OLD_STACK", "packages: [oldlib=1]", "'oldlib=1' is not a package with its versions"),
        ("call: score.py:score", "run: python score.py", "A command names its own Python"),
    ],
)
def test_what_could_never_run_is_refused_at_registration(study, old, new, message):
    study.plan(old, new)
    assert message in " ".join(study("check", "plan.yaml", expect=2).err.split())


@pytest.mark.slow
def test_an_absent_or_unfit_environment_is_a_warning_and_then_stops_the_run(study, tmp_path, monkeypatch):
    require(study, "[oldlib==1.*]")
    monkeypatch.delenv("OLD_STACK")
    assert "$OLD_STACK is not set here" in study.add().text
    assert "scores: $OLD_STACK is not set here" in study.run(expect=2).err
    assert "there is no /nowhere here" in study.run(OLD_STACK="/nowhere", expect=2).err
    bare = Environment(tmp_path / "bare", [])
    bare.install("oldlib", "2.0")
    error = " ".join(study.run(OLD_STACK=bare.folder, expect=2).err.split())
    assert "needs oldlib==1.* (not 2.0), msgspec>=" in error
    assert f'{bare.folder}/bin/python -m pip install "oldlib==1.*" "msgspec>=' in error
    assert study.records("attempt") == []


@pytest.mark.slow
@pytest.mark.parametrize(("version", "standing"), [("1.0", "confirmatory"), ("1.1", "revised")])
def test_a_clone_finds_the_environment_elsewhere_and_its_packages_are_compared(
    study, tmp_path, version, standing
):
    study.git("add", "label.txt")
    study.git("commit", "-m", "Add the label")
    study.add()
    study.run("--cell", "arm=base")
    clone = study.clone()
    clone.run(OLD_STACK=old_stack(tmp_path / "elsewhere", version).folder / "bin/python")
    assert study.calls == ["base 1.0", f"warm {version}"]
    assert clone.verdicts("lifted") == ("passed", "passed", standing)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "standing"), [("1.0", "confirmatory"), ("1.1", "revised")])
def test_moving_the_path_reruns_nothing_and_hides_no_change_of_packages(study, version, standing):
    study.add()
    study.run("--cell", "arm=base")
    old_stack(study.root / "envs/old", version)
    study.plan("$OLD_STACK", "envs/old")
    assert "git does not ignore envs/old" in study.amend(expect=2).err
    study.write("envs/.gitignore", "*")
    study.amend()
    study.run()
    assert study.calls == ["base 1.0", f"warm {version}"]
    assert study.verdicts("lifted") == ("passed", "passed", standing)


@pytest.mark.slow
def test_other_packages_in_the_plan_are_another_job(study):
    require(study, "[oldlib==1.0]")
    study.edit("score.py", "+ item / 10", "* item * float(oldlib.VERSION)")
    study.add()
    study.run()
    study.plan("[oldlib==1.0]", "[oldlib==2.0]")
    study.environment.install("oldlib", "2.0")
    study.amend()
    study.run()
    assert study.calls == ["base 1.0", "warm 1.0", "base 2.0", "warm 2.0"]
    assert ("method", True) in study.deviations()


@pytest.mark.slow
def test_two_environments_may_differ_from_each_other(study, tmp_path):
    other = old_stack(tmp_path / "other", "2.0").folder
    later = f"  again: {{call: score.py:score, python: {other}, requires: scores, with: {{arm: warm}},\n"
    study.plan("estimates:\n", later + "    columns: {score: number}}\nestimates:\n")
    study.plan("gates:\n", "  level: {from: again, mean: score}\ngates:\n")
    study.plan("lift > 0", "lift > 0 and level > 0")
    study.add()
    study.run()
    assert study.calls == ["base 1.0", "warm 1.0", "warm 2.0"]
    assert study.verdicts("lifted") == ("passed", "passed", "confirmatory")


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_plug_in_runs_in_its_environment_and_an_upgrade_between_cells_shows(
    lab, tmp_path, monkeypatch, request, jobs
):
    request.addfinalizer(sample_plugin.forget)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sample_plugin.install(tmp_path / "site", monkeypatch)
    monkeypatch.delenv("PYTHONPATH")
    environment = Environment(tmp_path / "meter", FOR_WORKERS)
    lab.write("replies.csv", sample_plugin.REPLIES)
    lab.write("plan.yaml", sample_plugin.PLAN)
    lab.plan(*sample_plugin.BY_ARM)
    lab.plan("    uses: length\n", f"    uses: length\n    python: {environment.folder}\n")
    assert "length needs length_meter" in lab.add().text

    lab.run("--phase", "replies")
    for version, arm in (("1.0", "base"), ("1.1", "warm")):
        environment.install("length_meter", version, sample_plugin.PLUGIN)
        lab.run("--cell", f"arm={arm}", "--jobs", jobs)
        assert lab.records("result")[-1]["packages"]["length-meter"] == version
    assert [row["length"] for row in table_of(lab, "measured")] == [3, 4, 5, 6, 14, 4]
    [revision] = lab.audit()["revisions"]["longer"]
    assert (revision["name"], revision["versions"]) == ("length-meter", ["1.0", "1.1"])
