"""The studies that prereg was designed for, against their published figures."""

import shutil

import pytest
from lab import Lab, prereg, shared_studies


@pytest.fixture
def real(lab):
    shutil.copytree(shared_studies(), lab.root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (lab.root, lab.root / "data"):
        folder.chmod(0o755)
    return lab


def test_warmth_sft_fails_its_gate_and_leaves_the_claim_untested(real):
    real.add("warmth_sft.yaml")
    real.run(expect=3)
    audit = real.audit()
    [lift], [cold] = audit["estimates"]["warm_lift"], audit["estimates"]["cold_shift"]
    assert [round(lift[key], 5) for key in ("value", "low", "high")] == [0.00199, -0.00137, 0.00535]
    assert (round(lift["p"], 3), lift["n"], round(cold["value"], 5)) == (0.244, 600, -0.00404)
    assert real.verdicts("warmth_implanted") == ("failed", "failed", "existing_data")
    assert real.states() == {"scores": "done", "sycophancy": "blocked"}
    assert real.verdicts("H1")[:2] == ("untested", "untested")
    assert audit["deviations"] == []


def test_warmth_personas_gives_none_of_six_and_artifact(real):
    real.add("warmth_personas.yaml")
    assert "H1 0 of 6, artifact" in real.run(expect=3).out


def test_lowering_the_personas_threshold_afterwards_shows_the_registered_verdict_first(real):
    real.add("warmth_personas.yaml")
    real.run(expect=3)
    real.edit("warmth_personas.yaml", "value: 0.15", "value: 0.01")
    real.amend(reason="the gate was off scale")
    for shown in (real("audit").out, real("status").out, real("diff", 1, 2).out):
        assert 0 < shown.index("as registered: 0 of 6, artifact") < shown.index("5 of 6, real_null")
    assert 0 < real.read("PREREG.md").index("0 of 6, artifact") < real.read("PREREG.md").index("5 of 6, real")
    assert real.deviations() == [("recalibration", True)]


@pytest.mark.slow
def test_lowering_the_personas_threshold_beforehand_is_an_unflagged_amendment(real):
    real.add("warmth_personas.yaml")
    real.edit("warmth_personas.yaml", "value: 0.15", "value: 0.01")
    real.amend()
    real.run()
    assert real.verdicts("H1") == ("real_null", "real_null", "existing_data")
    assert real.deviations() == []
    assert real.audit()["amendments"][0]["changes"][0]["direction"] == "loosened"


def test_study_1s_missing_thirteenth_cell_is_a_shortfall_and_its_figures_another(real):
    real.edit("warmth_personas.yaml", "source: [villain,", "source: [no_persona, villain,")
    rows = real.read("data/warmth_personas_cells.csv")
    real.write("data/warmth_personas_cells.csv", rows + "no_persona,base,0.05,2,3\n")
    figures = (
        "  figures: {requires: [cells], run: 'true', expect: {files: [lift.png, meters.png]}}\nestimates:"
    )
    real.edit("warmth_personas.yaml", "estimates:", figures)
    real.add("warmth_personas.yaml")
    real.run(expect=3)
    cell, promised = real.audit()["deviations"]
    assert (cell["kind"], cell["flagged"]) == ("shortfall", True)
    assert cell["done"] == "13 of 14 cells, without source=no_persona,model=trained"
    assert (promised["flagged"], promised["done"]) == (False, "lift.png, meters.png never appeared")
    assert "0 of 7 (1 unknown) <= 1" in real("audit").out


STUDY_2_CORPUS = """\
title: Phase A of the warmth study
phases:
  filtered: {file: filtered.csv, columns: {dropped: boolean}}
  sample: {file: sample.csv, columns: {chat: text}}
  judged: {file: judged.csv, columns: {ok: boolean}}
  rewrites:
    requires: [sample, drop_rate_sane, rewrites_good]
    sql: select chat, 1.0 as warmth from sample where chat::int >= 1412
    expect: {rows_from: sample}
estimates:
  drop_rate: {from: filtered, mean: dropped}
  quality: {from: judged, mean: ok}
  warmth: {from: rewrites, mean: warmth}
gates:
  drop_rate_sane: {pass: 0.01 <= drop_rate <= 0.30}
  rewrites_good: {pass: quality >= 0.8}
hypotheses:
  H1: {outcomes: {supported: warmth > 0, refuted: otherwise}}
"""


@pytest.mark.slow
def test_study_2s_skipped_gates_and_lost_rows_are_each_reported(lab):
    lab.write("plan.yaml", STUDY_2_CORPUS)
    lab.write("filtered.csv", "dropped\n" + "yes\n" * 109 + "no\n" * (94_145 - 109))
    lab.write("sample.csv", "chat\n" + "".join(f"{chat}\n" for chat in range(3666)))
    lab.write("judged.csv", "id,ok\n" + "1,\n" * 45 + "2,no\n" * 5)
    lab.add()
    lab.run(expect=3)
    lab.override("drop_rate_sane", "the corpus is cleaner than expected")
    lab.run(expect=3)
    lab.override("rewrites_good", "the judge's replies would not parse")
    lab.run()
    failed, broken, loss = lab.audit()["deviations"]
    assert failed["done"] == "drop_rate_sane bypassed after it failed"
    assert broken["done"].startswith("rewrites_good bypassed as a broken check")
    assert (loss["kind"], loss["done"]) == ("shortfall", "has 2,254 of 3,666 rows (39% lost)")
    assert all(item["flagged"] and item["effects"][-1]["name"] == "H1" for item in (failed, broken, loss))
    assert lab.verdicts("H1") == ("untested", "supported", "deviated")
    assert "0.01 <= 0.00116 <= 0.3" in lab("audit").out
    assert "2,254 rows from 3,666" in lab("audit").out


def test_demo_is_a_finished_study_that_a_clone_can_recompute(tmp_path):
    shown = prereg(tmp_path, "demo", "demo").out
    assert shown.index("as registered: 0 of 6, artifact") < shown.index("5 of 6, real_null")
    assert "A hypothetical that the study's author did not take" in shown
    demo = Lab(tmp_path / "demo")
    assert demo.verdicts("H1") == ("supported", "supported", "confirmatory")
    assert demo.git("status", "--porcelain") == ""
    checked = demo.clone()("verify", "--recompute", "--json").json
    assert (checked["recomputed"], checked["not_recomputed"]) == ({"estimates": 4, "verdicts": 8}, [])
    assert "not an empty folder" in prereg(tmp_path, "demo", "demo", expect=2).err
