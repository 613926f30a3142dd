"""A run can stop starting cells once so many have failed."""

import pytest

PLAN = """\
title: Sweep
phases:
  train:
    run: sh train.sh {seed}
    matrix: {seed: [0, 1, 2, 3, 4]}
  other:
    run: sh train.sh 9
"""
SCRIPT = 'echo $1 >> "$CALLS"; case $1 in $SLOW) sleep 1;; esac; case $1 in $BAD) exit 1;; esac\n'


@pytest.fixture
def lab(lab):
    lab.write("plan.yaml", PLAN)
    lab.write("train.sh", SCRIPT)
    lab.add()
    return lab


def test_no_cell_of_any_phase_starts_after_the_limit_and_the_next_run_goes_on(lab):
    assert "2 cells have failed" in lab.run("--max-failures", 2, expect=1, BAD="[024]").err
    assert lab.calls == ["0", "1", "2"]
    lab.run("--max-failures", 2)
    assert (sorted(lab.calls[3:]), lab.deviations()) == (["0", "2", "3", "4", "9"], [])
    assert "1 or more" in lab.run("--max-failures", 0, expect=2).err


@pytest.mark.slow
def test_a_cell_that_is_running_at_the_limit_is_finished(lab):
    lab.run("--max-failures", 1, "--jobs", 2, expect=1, BAD="0", SLOW="1")
    assert [result["status"] for result in lab.records("result")] == ["crashed", "done"]
