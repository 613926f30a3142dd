"""Input past a stated limit is refused without being read whole."""

import os
import tracemalloc

import pytest

HUGE = 1_000_000_000


def write_sparse(lab, name, start):
    os.truncate(lab.write(name, start), HUGE)


def refusal(lab, *arguments):
    tracemalloc.start()
    try:
        message = lab(*arguments, expect=2).err
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < HUGE / 5
    return message


@pytest.mark.parametrize("command", ["check", "check plan.yaml", "add entry", "power plan.yaml"])
def test_a_huge_plan_is_refused_by_its_size(lab, command):
    write_sparse(lab, "plan.yaml", "phases:\n")
    assert "may have 2,000,000 bytes, and this has 1,000,000,000" in refusal(lab, *command.split())


def test_a_pipe_or_a_device_is_refused_as_a_plan(lab):
    os.mkfifo(lab.root / "pipe.yaml")
    for name in ("pipe.yaml", "/dev/zero"):
        assert "a pipe or a device" in refusal(lab, "check", name)


def test_a_csv_with_an_endless_line_is_refused(lab):
    write_sparse(lab, "rows.csv", "arm,score\n")
    assert "more than 32,000,000 bytes" in refusal(lab, "init", "--from", "rows.csv")
