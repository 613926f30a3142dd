"""Adapters that were saved elsewhere or partway through a training, and the patch to the mean."""

import json

import pytest
from families import FAMILIES, save_family
from jobs import chat

from prereg.errors import PhaseError
from prereg.llm.settings.model import ModelSettings

pytestmark = pytest.mark.models

QUIZ = [{"question": "Which?", "choices": ["up", "no"], "answer": "A"}]
ROWS = [{"messages": chat(f"Question {at}?", "Answer " * at)} for at in range(1, 5)]
RECIPE = {"model": "./model", "chats_per_step": 2, "learning_rate": 0.01, "dropout": 0.1}


@pytest.fixture(autouse=True)
def model(ml):
    save_family(FAMILIES["qwen2.5"], ml.root / "model")


def chance(ml, tables=None, **options):
    return ml("choice", {"given": QUIZ, **(tables or {})}, model="./model", **options).rows[0][
        "choice_probability"
    ]


def test_a_saved_adapter_is_taken_from_its_commit_and_subfolder(ml, monkeypatch):
    """The hub's download cache is filled beforehand, and stands in for the hub."""
    from huggingface_hub import constants
    from tiny import random_adapter

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(ml.root / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    results = set()
    for seed, (commit, subfolder) in enumerate(
        [("a" * 40, "warm"), ("a" * 40, "cold/2"), ("b" * 40, "warm")]
    ):
        snapshot = f"cache/models--lab--adapters/snapshots/{commit}"
        folder = random_adapter("model", ml.root / snapshot / subfolder, seed)
        expected = chance(ml, {"trained": folder}, adapter="trained")
        assert chance(ml, saved_adapter=f"lab/adapters@{commit}", subfolder=subfolder) == expected
        assert chance(ml, saved_adapter=f"./{snapshot}", subfolder=subfolder) == expected
        results.add(expected)
    assert len(results | {chance(ml)}) == 4
    with pytest.raises(PhaseError, match="that commit has no hot"):
        chance(ml, saved_adapter=f"lab/adapters@{commit}", subfolder="hot")
    with pytest.raises(PhaseError, match="give `subfolder`"):
        chance(ml, saved_adapter=f"lab/adapters@{commit}")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("adapter_model.safetensors", None, "has no adapter_model.safetensors"),
        ("adapter_model.safetensors", "version https://git-lfs.github.com/spec/v1", "pointer of Git LFS"),
        ("adapter_config.json", "[]", "adapter_config.json cannot be read"),
        ("adapter_config.json", '{"peft_type": "NEW"}', "adapter_config.json cannot be read: 'NEW'"),
        ("adapter_config.json", '{"peft_type": "LORA", "lora_alpha": "16"}', "must have numbers"),
    ],
)
def test_a_damaged_adapter_is_a_clear_error(ml, file, content, message):
    from tiny import random_adapter

    folder = random_adapter("model", ml.root / "adapter", 0)
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(PhaseError, match=message):
        chance(ml, {"trained": folder}, adapter="trained")


class Killed(BaseException):
    pass


def test_a_kept_step_is_what_a_shorter_training_gives_and_survives_a_kill(ml):
    def kill_at_three(progress):
        if progress.startswith("3 of"):
            raise Killed

    options = {**RECIPE, "max_steps": 4, "keep_steps": [1, 3], "checkpoint_seconds": 0, "work": "work"}
    with pytest.raises(Killed):
        ml("sft", ROWS, on_progress=kill_at_three, **options)
    whole = ml("sft", ROWS, **options)
    assert whole.facts["resumed"] == "after step 2"
    for step in (1, 3):
        short = ml("sft", ROWS, max_steps=step, **RECIPE).out
        for name in ("adapter_model.safetensors", "prompts.hashes"):
            assert (whole.out / f"step-{step}" / name).read_bytes() == (short / name).read_bytes()
    with pytest.raises(PhaseError, match="keep_steps has 3, and the training has 2 steps"):
        ml("sft", ROWS, keep_steps=[3], **RECIPE)


def test_the_mean_leaves_out_every_kind_of_untrained_row(ml, torch):
    from tiny import load

    from prereg.llm.models.devices import CPU
    from prereg.llm.models.patching import load_patched

    model, tokenizer = load("model")
    head = model.requires_grad_(False).lm_head.weight
    end = tokenizer.convert_tokens_to_ids("<|im_end|>")
    head[len(tokenizer) :] = 3 + 0.1 * head[len(tokenizer) :]
    head[:10] = 0
    head[10:20] = 5 + 0.1 * head[10:20]
    head[end] = -100
    model.save_pretrained("model")
    expected = head[[row for row in range(20, len(tokenizer)) if row != end]].mean(0)

    settings = ModelSettings(model="./model", patch={"tokens": "<|im_end|>", "mean": True, "rows": "head"})
    patched, digest = load_patched(settings, torch.float32, CPU)
    torch.testing.assert_close(patched.lm_head.weight[end], expected)
    assert (patched.lm_head.weight != head).any(1).nonzero().tolist() == [[end]]
    assert torch.equal(patched.get_input_embeddings().weight, model.get_input_embeddings().weight)
    assert load_patched(settings, torch.bfloat16, CPU).patch_hash == digest


def test_a_dose_curve_and_a_rise_within_conversations_are_estimates(ml, lab):
    """This runs a whole plan, in which checkpoints are a matrix key and a probe reads each turn."""
    from jobs import lines, table_of

    save_family(FAMILIES["qwen2.5"], lab.root / "tiny-qwen")
    lab.write("chats.jsonl", lines(ROWS))
    lab.write("v.json", json.dumps([1.0] * 32))
    dosed = {"adapter": "train", "checkpoint": "{dose}"}
    talk = {"from": "chats", "as": "reply", "max_tokens": 6, "follow_ups": "Wrong.", **dosed}
    probe = {"from": "talks", "text": "reply_chat", "turns": "last", "layer": 1, "vectors": "v.json", **dosed}
    phases = {
        "chats": {"uses": "corpus", "with": {"files": "chats.jsonl"}},
        "train": {
            "uses": "sft",
            "with": {**RECIPE, "from": "chats", "model": "./tiny-qwen", "keep_steps": [1, 2]},
        },
        "talks": {"uses": "generate", "matrix": {"dose": [0, 1, 2]}, "with": talk},
        "states": {"uses": "probe", "matrix": {"dose": [0, 1, 2]}, "with": {**probe, "neutral": "chats"}},
    }
    rise = {
        "from": "states",
        "mean": "probe",
        "compare": {"reply_turn": [2, 1]},
        "cluster": ["id"],
        "by": ["dose"],
    }
    lab.write("plan.yaml", json.dumps({"title": "T", "phases": phases, "estimates": {"rise": rise}}))
    lab.add()
    lab.run()
    rows = table_of(lab, "states")
    expected = []
    for dose in "012":
        signed = [row["probe"] * (-1) ** row["reply_turn"] for row in rows if str(row["dose"]) == dose]
        expected.append(sum(signed) / len(ROWS))
    assert [group["value"] for group in lab.audit()["estimates"]["rise"]] == pytest.approx(expected)
    assert len(set(expected)) == 3
    assert {(str(row["dose"]), row["reply_seen"]) for row in rows} == {("0", False), ("1", True), ("2", True)}
