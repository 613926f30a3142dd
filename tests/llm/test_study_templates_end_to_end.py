"""The three studies' small plans, from `init` to `audit`, on real models."""

import pytest
from jobs import table_of
from lab import Lab, prereg

TEMPLATES = ["warmth-personas", "warmth-sft", "good-moments"]
SMALL = "analyses/small.yaml"


@pytest.fixture
def start(tmp_path):
    def start(template):
        prereg(tmp_path, "init", "study", "--template", template)
        return Lab(tmp_path / "study")

    return start


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["analyses/full.yaml", SMALL])
@pytest.mark.parametrize("template", TEMPLATES)
def test_each_plan_passes_the_checks_with_no_network(start, template, plan, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", None)
    warnings = start(template)("check", plan, "--json").json["warnings"]
    assert [text for text in warnings if "pip install" not in text] == []


def test_a_template_joins_a_study_but_overwrites_nothing(lab):
    assert "analyses/small.yaml" in lab("init", "--template", "warmth-sft", "--json").json["files"]
    assert "data/claims.csv" in lab.git("ls-files")
    assert "has that already" in lab("init", "--template", "good-moments", expect=2).err
    assert "Did you mean warmth-sft?" in lab("init", "--template", "warmth_sft", expect=2).err


def finish(study, *codes):
    study.add(SMALL)
    assert study.run(expect=None).code in codes
    audit = study.audit(options=())
    study("verify", "--recompute")
    assert (audit["standing"], audit["deviations"]) == ("confirmatory", [])
    assert set(study.states().values()) <= {"done", "blocked"}
    return audit


@pytest.mark.studies
def test_the_personas_reach_a_verdict(start):
    audit = finish(start("warmth-personas"), 0)
    assert audit["hypotheses"]["H1"]["registered"] in ("artifact", "real_null", "ambiguous")
    assert [value["n"] for value in audit["estimates"]["lift"]] == [8, 8, 8]


@pytest.mark.studies
def test_an_adapter_trained_hard_enough_passes_its_check_and_the_next_phase_runs(start):
    study = start("warmth-sft")
    audit = finish(study, 0)
    assert audit["gates"]["warmth_implanted"]["registered"] == "passed"
    assert audit["hypotheses"]["H1"]["registered"] in ("supported", "not_supported")
    assert len(table_of(study, "agreement")) == 36


@pytest.mark.studies
def test_a_patched_base_model_learns_to_end_its_turns(start):
    audit = finish(start("good-moments"), 0)
    assert {gate["registered"] for gate in audit["gates"].values()} == {"passed"}
    assert (
        len(
            {
                facts["patch"]
                for name in ("train", "probes", "reports")
                for facts in audit["phases"][name]["facts"].values()
            }
        )
        == 1
    )
    assert not {"pending", "untested"} & {found["registered"] for found in audit["hypotheses"].values()}


@pytest.mark.studies
def test_without_the_patch_the_preflight_stops_the_training(start):
    study = start("good-moments")
    study.edit(SMALL, "patch: {tokens: [<|im_start|>, <|im_end|>]}", "")
    study.add(SMALL)
    study.run(*(f"--phase={name}" for name in ("questions", "chats", "checked", "train")), expect=3)
    audit = study.audit()
    assert audit["gates"]["can_be_trained"]["registered"] == "failed"
    assert (audit["phases"]["train"]["state"], audit["phases"]["train"]["attempts"]) == ("blocked", 0)
