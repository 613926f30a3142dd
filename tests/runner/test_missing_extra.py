"""Finished work is not done again because the library that reads its table was missing."""

from importlib.util import find_spec

import pytest

from prereg.artifacts.tables.harnesses.trackers import reader

PLAN = """\
title: Tracked
phases:
  train:
    run: sh train.sh {seed}
    matrix: {seed: [0, 1]}
    table: run.wandb
    columns: {acc: number}
"""


@pytest.mark.slow
@pytest.mark.skipif(find_spec("wandb") is not None, reason="it needs wandb to be absent")
def test_the_next_run_reads_the_output_that_could_not_be_read(lab, monkeypatch):
    lab.write("plan.yaml", PLAN)
    lab.write("train.sh", 'echo $1 >> "$CALLS"; echo $1 > "$PREREG_OUT/run.wandb"')
    lab.add()
    assert "pip install 'prereg-ledger[wandb]'" in lab.run(expect=2).err
    assert (lab.calls, lab.records("result")) == (["0"], [])

    def as_if_installed(tracker, path, table, target, partial):
        target.write_text(f'{{"acc": {path.read_text().strip()}}}\n')

    monkeypatch.setattr(reader, "write_rows", as_if_installed)
    lab.run()
    assert (lab.calls, lab.states(), lab.deviations()) == (["0", "1"], {"train": "done"}, [])
