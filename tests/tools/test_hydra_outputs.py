"""A Hydra app writes to its own timestamped folders, and needs no wrapper."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.tools

APP = """\
import json, hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(config_path="conf", config_name="main", version_base=None)
def main(settings):
    with open(HydraConfig.get().runtime.output_dir + "/metrics.json", "w") as out:
        json.dump({"f1": settings.seed / 8, "lr": settings.lr}, out)

main()
"""
PLAN = """\
title: Hydra
phases:
  single:
    run: PYTHON app.py seed={seed}
    matrix: {seed: [1, 3]}
    writes: outputs/*/*/
    table: metrics.json
    columns: {f1: number}
  sweep:
    run: PYTHON app.py --multirun seed=1,5 lr=1,2
    writes: multirun/*/*/{job}/metrics.json
    columns: {job: integer, lr: integer, f1: number}
    expect: {rows: 4}
estimates:
  one: {from: single, mean: f1, cluster: [seed]}
  many: {from: sweep, mean: f1, by: [lr]}
"""


def test_single_runs_and_a_multirun_give_their_own_metrics(lab):
    python = Path(shutil.which("dvc")).with_name("python")  # Hydra is in the same environment.
    lab.write("app.py", APP)
    lab.write("conf/main.yaml", "{seed: 0, lr: 1}")
    lab.write("plan.yaml", PLAN.replace("PYTHON", str(python)))
    lab.write("multirun/2020-01-01/00-00-00/7/metrics.json", '{"f1": 99, "lr": 1}')
    lab.add()
    lab.run("--jobs", 2)
    audit = lab.audit()
    values = {name: [item["value"] for item in items] for name, items in audit["estimates"].items()}
    assert (values, audit["standing"]) == ({"one": [0.25], "many": [0.375, 0.375]}, "confirmatory")
