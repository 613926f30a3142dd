"""Input past a stated limit is refused without being read whole."""

import os
import tracemalloc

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


def test_a_csv_with_an_endless_line_is_refused(lab):
    write_sparse(lab, "rows.csv", "arm,score\n")
    assert "more than 32,000,000 bytes" in refusal(lab, "init", "--from", "rows.csv")
