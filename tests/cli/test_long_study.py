"""The history of a real 30-run study, lived through with quick scripts."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "good-moments"
ADDED_ARMS = {
    "own_voice": '        own_voice: {mix: "own_voice:1"}\n',
    "matched": '        matched: {mix: "moments_by_tokens:1"}\n',
}
ADOPT = "adopt:\n  - {entry: 1, phase: train, cells: [{family: small, arm: half}]}\n"


def plan_without(*arms):
    plan = (EXAMPLE / "plan.yaml").read_text()
    for arm in arms:
        plan = plan.replace(ADDED_ARMS[arm], "").replace(f", {arm}", "")
    return plan


@pytest.mark.slow
def test_a_long_study_keeps_each_claims_standing_apart(lab):
    shutil.copytree(EXAMPLE, lab.root, dirs_exist_ok=True)
    assert len(lab.read("plan.yaml").splitlines()) <= 150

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
    lab.run("--cell", "family=small", entry=8, expect=3)

    # Entry 9 swaps the trainer, with proof. Nothing is trained again.
    lab.edit("trainer.py", "import json\n", "import json\nRESUMES_AFTER_PREEMPTION = True\n")
    lab("add", "entry", "--amends", 8, "--reason", "A trainer that resumes.", "--proof", "fingerprint")
    lab.run(entry=9, expect=3)
    assert lab.audit(8)["phases"]["train"]["attempts"] == 15

    # Entries 10 and 11 add an arm each, and 12 lets one seed of the failed family through.
    for left in (["matched"], []):
        lab.write("plan.yaml", ADOPT + plan_without(*left))
        lab.amend(8, "One more arm.")
    lab(
        "add",
        "override",
        "--entry",
        8,
        "--gate",
        "ends_its_turns",
        "--cell",
        "family=large,seed=0",
        "--reason",
        "A look.",
    )
    notes(5)
    assert (
        lab("add", "deviation", "--entry", 8, "--reason", "Nine runs moved.", "--minor", "--json").json[
            "entry"
        ]
        == "18"
    )

    lab("run", "--entry", 18, expect=3)

    audit = lab.audit(18)
    assert [row["entry"] for row in lab("log", "--json").json if "G" in row["entry"]] == [
        f"G{n}" for n in range(1, 6)
    ]
    done = {name: (phase["cells_done"], phase["attempts"]) for name, phase in audit["phases"].items()}
    assert done == {
        "fingerprint": (1, 2),
        "train": (30, 27),
        "probes": (30, 30),
        "stops": (2, 2),
        "self_report": (20, 20),
        "guardrails": (20, 20),
    }
    assert sorted(audit["phases"]["train"]["made_by"].values()) == ["1"] * 3 + ["8"] * 6
    assert lab.deviations(8) == [
        ("retry", False),
        ("method", False),
        ("method", False),
        ("extension", False),
        ("extension", False),
        ("override", True),
        ("reported", False),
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
