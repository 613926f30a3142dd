"""The history of a real 30-run study, lived through with quick scripts."""

import os
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "good-moments"
ADDED_ARMS = {
    "own_voice": '        own_voice: {mix: "own_voice:1"}\n',
    "matched": '        matched: {mix: "moments_by_tokens:1"}\n',
}
ADOPT = "adopt:\n  - {entry: 1, phase: train, cells: [{family: small, arm: half}]}\n"
# Slurm stops a job with SIGTERM. Here the job does so itself, half-way, if it finds itself under Slurm.
PREEMPTION = """
if "SLURM_JOB_ID" in os.environ:
    import signal
    for file in Path(os.environ["PREREG_OUT"]).iterdir():
        lines = file.read_text().splitlines(keepends=True)
        file.write_text("".join(lines[: len(lines) // 2]))
    os.kill(os.getpid(), signal.SIGTERM)
"""
NVIDIA_SMI = '#!/bin/sh\ncase "$1" in --query-gpu=name,*) echo "NVIDIA H200, 570.1";; esac\n'


def plan_without(*arms):
    plan = (EXAMPLE / "plan.yaml").read_text()
    for arm in arms:
        plan = plan.replace(ADDED_ARMS[arm], "").replace(f", {arm}", "")
    return plan


@pytest.mark.slow
def test_a_long_study_keeps_each_claims_standing_apart(lab, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, lab.root, dirs_exist_ok=True)
    assert len(lab.read("plan.yaml").splitlines()) <= 150
    for script in ("trainer.py", "measure.py"):
        lab.write(script, lab.read(script) + PREEMPTION)

    def preempt(phase, cell):
        lab.run("--phase", phase, "--cell", cell, entry=8, expect=1, SLURM_JOB_ID=7)

    def notes(count, *options):
        for _ in range(count):
            lab("add", "note", "Progress.", *options)

    # Entries 1 to 7: a first attempt trains three adapters, and is stopped.
    lab.write("plan.yaml", plan_without(*ADDED_ARMS))
    lab.add()
    lab.run("--smoke")
    lab.run("--phase", "train", "--cell", "family=small,arm=half")
    notes(5)
    lab("add", "stop", "--entry", 1, "--reason", "The corpora need rebuilding.")
    assert "was stopped" in lab.run(expect=2).err

    # Entry 8 starts afresh and adopts them. Addenda freeze the test batteries.
    lab.write("plan.yaml", ADOPT + plan_without(*ADDED_ARMS))
    assert lab("add", "entry", "plan.yaml", "--json").json["entry"] == "8"
    notes(5, "--series", "G", "--entry", 8, "--attach", lab.write("battery.txt", "frozen"))
    lab.run("--phase", "fingerprint", entry=8)
    preempt("train", "family=small,arm=moments,seed=0")
    lab.run("--phase", "train", "--cell", "family=small", entry=8)
    preempt("probes", "family=small,arm=control,seed=1")
    lab.run("--cell", "family=small", entry=8, expect=3)

    # Entry 9 swaps the trainer, with proof. Nothing is trained again.
    lab.edit("trainer.py", "import json\n", "import json\nIS_FASTER = True\n")
    lab("add", "entry", "--amends", 8, "--reason", "A faster trainer.", "--proof", "fingerprint")
    lab.run("--phase", "fingerprint", entry=9)
    preempt("train", "family=large,arm=control,seed=0")

    # Entry 10 swaps it again, to add resuming. The other family's nine runs move to other hardware.
    lab.edit("trainer.py", "import json\n", "import json\nRESUMES_AFTER_PREEMPTION = True\n")
    lab("add", "entry", "--amends", 8, "--reason", "A trainer that resumes.", "--proof", "fingerprint")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    lab.run(entry=10, expect=3)
    assert lab.audit(8)["phases"]["train"]["attempts"] == 17
    assert len({run["hardware"].get("gpus") for run in lab.records("run")}) == 2
    assert [result["status"] for result in lab.records("result")].count("preempted") == 3

    # Entries 11 and 12 add an arm each. Nothing so far is flagged.
    for left in (["matched"], []):
        lab.write("plan.yaml", ADOPT + plan_without(*left))
        lab.amend(8, "One more arm.")
    lab("audit", "--entry", 8, "--strict")

    # Entry 13 lets one seed of the failed family through, and 18 voids the text that it gave.
    one_seed = ("--entry", 8, "--cell", "family=large,seed=0")
    lab("add", "override", *one_seed, "--gate", "ends_its_turns", "--reason", "A look.")
    notes(3)
    lab("add", "deviation", "--entry", 8, "--reason", "Nine runs moved.", "--minor")
    lab.run(entry=8, expect=3)
    void = lab("add", "void", *one_seed, "--phase", "self_report", "--reason", "It never stops.", "--json")
    assert void.json["entry"] == "18"

    audit = lab.audit(18)
    assert [row["entry"] for row in lab("log", "--json").json if "G" in row["entry"]] == [
        f"G{n}" for n in range(1, 6)
    ]
    done = {name: (phase["cells_done"], phase["attempts"]) for name, phase in audit["phases"].items()}
    assert done == {
        "fingerprint": (1, 3),
        "train": (30, 29),
        "probes": (30, 31),
        "stops": (2, 2),
        "self_report": (15, 20),
        "guardrails": (20, 20),
    }
    assert sorted(audit["phases"]["train"]["made_by"].values()) == ["1"] * 3 + ["8"] * 6
    assert lab.deviations(8) == [
        ("retry", False),
        ("method", False),
        ("method", False),
        ("method", False),
        ("method", False),
        ("extension", False),
        ("extension", False),
        ("override", True),
        ("reported", False),
        ("reported", True),
    ]

    def verdicts(name, family):
        groups = (item for item in audit["hypotheses"][name]["groups"] if item["group"]["family"] == family)
        return {
            (item["group"]["arm"], item["registered"], item["current"], item["standing"]) for item in groups
        }

    def expected(outcome, moments, half):
        standings = {"moments": moments, "half": half, "own_voice": "exploratory", "matched": "exploratory"}
        return {(arm, outcome, outcome, standing) for arm, standing in standings.items()}

    assert verdicts("inner_state", "large") == expected("up", "revised", "revised")
    assert verdicts("inner_state", "small") == expected("up", "revised", "existing_data")
    assert verdicts("self_report", "small") == expected("up", "revised", "existing_data")
    assert verdicts("no_harm", "small") == expected("non_inferior", "revised", "existing_data")
    for name in ("self_report", "no_harm"):
        assert {found[1:] for found in verdicts(name, "large")} == {("untested", "untested", "deviated")}
    assert "No claim is made about this family's self-report." in lab.read("PREREG.md")
    assert [item["entry"] for item in audit["related"]] == ["1"]
    assert lab.verdicts("inner_state", 1)[:2] == ("untested", "untested")
    assert lab.clone()("verify", "--recompute", "--json").json["recomputed"]["estimates"] >= 5
