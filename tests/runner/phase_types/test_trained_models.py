"""The phases after a training take their model, adapter and prompts from it."""

import pytest

from prereg.registry.resolver import surroundings

TRAINING = """\
title: Training
phases:
  chats: {uses: corpus, with: {files: chats.jsonl, held_out: 1}}
  train:
    uses: sft
    matrix: {family: {a: {base: org/a}, b: {base: org/b}}, arm: [warm]}
    with: {from: chats, model: "{family.base}", tokenizer: org/chat, patch: {tokens: <end>}, system: Hi}
  checked: {uses: preflight, with: {like: train}}
  replies:
    uses: generate
    matrix: {family: [a, b], arm: [base, warm]}
    with: {from: chats, adapter: train, without_adapter: {arm: base}}
"""


@pytest.fixture
def training(lab, monkeypatch):
    monkeypatch.setattr(surroundings, "commit_of", lambda *_: "c" * 40)
    lab.write("plan.yaml", TRAINING)
    lab.write("chats.jsonl", "")
    return lab


def test_generation_and_the_preflight_take_their_model_from_the_training(training):
    training.add()
    phases = training("show", 1, "--json").json["body"]["plan"]["phases"]
    for name, label in (
        ("replies", "arm=base,family=b"),
        ("replies", "arm=warm,family=b"),
        ("checked", "arm=warm,family=b"),
    ):
        found = {**phases[name]["options"], **phases[name]["cell_options"][label]}
        assert (found["model"], found["patch"]["from"], found["system"]) == (
            f"org/b@{'c' * 40}",
            f"org/chat@{'c' * 40}",
            "Hi",
        )
    splits = {
        name: phases[name]["options"]["where"]["corpus_split"] for name in ("train", "checked", "replies")
    }
    assert splits == {"train": ["train"], "checked": ["train"], "replies": ["held_out"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[base, warm]", "[base, wram]", "arm=wram,family=a matches 0 cells of train"),
        ("family: [a, b], arm", "arm", "matches 2 cells of train"),
        ("adapter: train", "adapter: train, model: org/other", "is trained on org/a"),
        ("{arm: base}}", "{amr: base}}", "Did you mean arm?"),
    ],
)
def test_an_arm_cannot_lose_its_adapter_or_model_by_accident(training, old, new, message):
    training.plan(old, new)
    assert message in training.add(expect=2).err


def test_a_smoke_model_is_also_the_one_that_its_adapter_runs_on(training):
    training.plan("    uses: sft\n", "    uses: sft\n    smoke: {with: {model: org/tiny}}\n")
    training.add()
    assert (
        training("show", 1, "--json")
        .json["body"]["smoke"]["replies"]["options"]["model"]
        .startswith("org/tiny")
    )


def test_training_prompts_are_not_answered_in_place_of_lost_test_prompts(training):
    training.plan("{from: chats, adapter", "{from: checked, adapter")
    training.plan("[base, warm]}", "[warm]}")
    assert "the held_out rows were left out before this" in training.add(expect=2).err
