"""The sbatch script of docs/how-to/pipelines.md, on a real Slurm."""

import re

import pytest
from lab import wait_until
from recipes import add_work, recipe, shut_gate, work_done

pytestmark = pytest.mark.cluster


def submit(slurm, lab, *options):
    add_work(lab)
    script = lab.write("train.sbatch", recipe("sbatch"))
    return slurm("sbatch", "--parsable", f"--chdir={lab.root}", *options, script)


def ending(slurm, job):
    wait_until(lambda: not slurm("squeue", "-h", "-j", job), 60)
    return re.findall(r"\b(?:JobState|ExitCode)=(\S+)", slurm("scontrol", "show", "job", job))


def test_a_job_works_behind_a_gate_that_passed(slurm, passed):
    assert ending(slurm, submit(slurm, passed)) == ["COMPLETED", "0:0"]
    assert work_done(passed) == ["train"]


def test_a_failed_gate_stops_the_job_and_one_that_depends_on_it(slurm, failed):
    job = submit(slurm, failed)
    later = slurm("sbatch", "--parsable", "-o", "/dev/null", f"--dependency=afterok:{job}", "--wrap=true")
    assert ending(slurm, job) == ["FAILED", "3:0"]
    wait_until(lambda: slurm("squeue", "-h", "-j", later, "-o", "%r") == "DependencyNeverSatisfied", 60)
    slurm("scancel", later)
    assert work_done(failed) == []


def test_a_gate_that_shuts_while_the_job_is_queued_stops_it(slurm, passed):
    job = submit(slurm, passed, "--hold")
    shut_gate(passed)
    slurm("scontrol", "release", job)
    assert ending(slurm, job) == ["FAILED", "3:0"]
    assert work_done(passed) == []
