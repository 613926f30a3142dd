"""Inspect and lm-evaluation-harness write fresh logs, and prereg's estimates must be the tools' own."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.tools

TASKS = Path(__file__).parents[1] / "artifacts" / "logs" / "tasks"
INSPECT = "inspect eval sums.py --model mockllm/model --display none -T count=10"

INSPECT_PLAN = """\
title: Sums
phases:
  log:
    run: COMMAND -T right={right} --epochs 3 --log-format FORMAT --log-dir $PREREG_OUT
    matrix: {right: [4, 9]}
    table: "*.FORMAT"
    columns:
      id: text
      match: {type: boolean, field: scores.match.value}
      graded: {type: number, field: scores.graded.value}
      shy: {type: number, field: scores.shy.value}
  copy:
    requires: [log]
    run: python stacked.py
    table: rows.csv
    columns: {rows: integer}
estimates:
  match: {from: log, rate: match, by: [right], cluster: [id]}
  graded: {from: log, mean: graded, by: [right], cluster: [id]}
  shy: {from: log, mean: shy, by: [right], cluster: [id], weight: units, max_missing: 0.2}
  strict: {from: log, mean: shy, by: [right], cluster: [id]}
  stacked: {from: copy, mean: rows}
"""
STACKED = """\
import json, os, pathlib
[table] = pathlib.Path(os.environ["PREREG_IN_LOG"]).glob("log.json*")
rows = json.load(table.open()) if table.suffix == ".json" else list(table.open())
pathlib.Path(os.environ["PREREG_OUT"], "rows.csv").write_text(f"rows\\n{len(rows)}\\n")
"""

HARNESS_PLAN = """\
title: Words
phases:
  said:
    run: lm_eval --model dummy --tasks said,picked --include_path . --log_samples --output_path $PREREG_OUT
    inputs: [said.yaml, picked.yaml, words.jsonl]
    table: "*/samples_said_*.jsonl"
    columns:
      doc_id: text
      said: {type: boolean, field: as-said.exact_match}
      shouted: {type: number, field: shouted.exact_match}
  picked:
    file: picked.jsonl
    columns: {doc_id: text, acc: boolean}
estimates:
  said: {from: said, rate: said, cluster: [doc_id]}
  shouted: {from: said, mean: shouted, cluster: [doc_id]}
  picked: {from: picked, rate: acc, cluster: [doc_id]}
"""


@pytest.fixture
def lab(lab, tmp_path, monkeypatch):
    shutil.copytree(TASKS, lab.root, dirs_exist_ok=True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("HF_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return lab


def outputs(lab, pattern):
    return sorted((lab.root / "artifacts/local/outputs").glob(pattern))


def inspects_own(log):
    """The task's `right`, and each scorer's accuracy."""
    dumped = subprocess.run(["inspect", "log", "dump", "--header-only", log], capture_output=True, check=True)
    header = json.loads(dumped.stdout)
    scores = {score["name"]: score["metrics"]["accuracy"]["value"] for score in header["results"]["scores"]}
    return str(header["eval"]["task_args"]["right"]), scores


@pytest.mark.parametrize("form", ["eval", "json"])
def test_inspect_run_by_a_phase_gives_inspects_own_accuracy(lab, form):
    lab.write("plan.yaml", INSPECT_PLAN.replace("COMMAND", INSPECT).replace("FORMAT", form))
    lab.write("stacked.py", STACKED)
    lab.add()
    lab.run()
    ours, theirs = lab.audit(options=())["estimates"], dict(map(inspects_own, outputs(lab, f"*/*.{form}")))
    assert theirs.keys() == {"4", "9"} and theirs["4"]["match"] < theirs["9"]["match"]
    for name in ("match", "graded", "shy"):
        found = {value["group"]["right"]: value["value"] for value in ours[name]}
        assert found == pytest.approx({right: scores[name] for right, scores in theirs.items()})
    assert [value["n"] for value in ours["match"]] == [10, 10]
    assert [value["value"] for value in ours["strict"]] == [None, None]  # Inspect skips the unscored sample
    assert ours["stacked"][0]["value"] == 2 * 10 * 3
    assert lab.clone()("verify", "--recompute", "--json").json["not_recomputed"] == []


def test_a_sample_that_errored_counts_as_missing_in_a_file_under_inspects_own_name(lab):
    options = "-T broken=2 --no-fail-on-error --log-dir logs"
    subprocess.run(f"{INSPECT} {options}".split(), cwd=lab.root, check=True)
    [log] = (lab.root / "logs").iterdir()
    lab.write(
        "plan.yaml",
        f"""\
title: Sums
phases:
  log: {{file: logs/{log.name}, columns: {{right: {{type: boolean, field: scores.match.value}}}}}}
estimates:
  strict: {{from: log, rate: right}}
  lenient: {{from: log, rate: right, max_missing: 0.1}}
""",
    )
    lab.add()
    lab.run()
    ours = lab.audit()["estimates"]
    assert ours["strict"][0]["value"] is None
    assert ours["lenient"][0]["value"] == pytest.approx(inspects_own(log)[1]["match"]) == 2 / 9


def test_lm_eval_run_by_a_phase_gives_its_own_results_for_each_filter(lab):
    lab.write("plan.yaml", HARNESS_PLAN)
    lab.add()
    lab.run(expect=1)  # `picked` waits for its file
    shutil.copy(*outputs(lab, "*/*/samples_picked_*.jsonl"), lab.root / "picked.jsonl")
    lab.run()
    [summary] = outputs(lab, "*/*/results_*.json")
    theirs = json.loads(summary.read_text())["results"]
    assert {
        name: (values[0]["value"], values[0]["n"]) for name, values in lab.audit()["estimates"].items()
    } == {
        "said": (pytest.approx(theirs["said"]["exact_match,as-said"]), 5),
        "shouted": (pytest.approx(theirs["said"]["exact_match,shouted"]), 5),
        "picked": (pytest.approx(theirs["picked"]["acc,none"]), 5),
    }
