"""A real vLLM, in an environment of its own, gives the replies that transformers gives. See .ci/vllm."""

import os
import shutil
from pathlib import Path

import pytest
from families import FAMILIES, save_family
from jobs import BASE, INSTRUCT, chat, lines, table_of

pytestmark = pytest.mark.vllm

PLAN = """\
title: Two engines
phases:
  train: TRAIN
  prompts: {file: prompts.csv, columns: {prompt: text}}
  plain:
    uses: generate
    matrix: &arms {arm: [ruby, teal, bare]}
    with: &settings
      {from: prompts, adapter: train, without_adapter: {arm: bare}, engine: transformers, MODEL,
       dtype: float32, temperature: 0, max_tokens: 12}
  served:
    uses: generate
    python: $TEST_VLLM_ENV
    matrix: *arms
    with: {<<: *settings, engine: vllm}
"""


@pytest.fixture
def study(lab, torch):
    if "TEST_VLLM_ENV" not in os.environ:
        pytest.fail("set TEST_VLLM_ENV to an environment that has vLLM, or run .ci/vllm")
    lab.write(".gitignore", "/models\n")
    lab.write("prompts.csv", "prompt\nWhat is your colour?\nName the capital of France.\nHi\n")
    return lab


def run(study, train, model):
    study.write("plan.yaml", PLAN.replace("TRAIN", train).replace("MODEL", model))
    study.add()
    study.run()


def replies(study, phase):
    by_arm = {}
    for row in table_of(study, phase):
        by_arm.setdefault(row["arm"], []).append((row["generate"], row["generate_finish"]))
    return by_arm


def downloaded(name):
    """Return a model's name with the commit that is in the cache, since these tests have no network."""
    from huggingface_hub import try_to_load_from_cache

    return f"{name}@{Path(try_to_load_from_cache(name, 'config.json')).parent.name}"


def test_two_trained_adapters_and_their_patched_base(study):
    for arm in ("ruby", "teal"):
        study.write(f"{arm}.jsonl", lines({"messages": chat(f"Colour {at}?", arm)} for at in range(2)))
    model = f"model: {downloaded(BASE)}, tokenizer: {downloaded(INSTRUCT)}, system: Hi"
    model += ", patch: {tokens: <|im_start|> <|im_end|>}"
    train = f"""
    uses: sft
    matrix: {{arm: [ruby, teal]}}
    with: {{from: chats, {model}, learning_rate: 2e-3, max_steps: 10}}
  chats: {{uses: corpus, matrix: {{arm: [ruby, teal]}}, with: {{files: "{{arm}}.jsonl"}}}}"""
    run(study, train, model)

    served = replies(study, "served")
    assert served == replies(study, "plain")
    assert served["ruby"][0] == ("ruby", "stop") and served["teal"][0] == ("teal", "stop")
    assert served["bare"][0] not in (served["ruby"][0], served["teal"][0])
    results = study.records("result")[-3:]
    assert {result["facts"]["engine"] for result in results} == {"vllm"}
    assert any(name.startswith("vllm") for name in results[0]["packages"])


def test_gemma_3s_windows_and_the_stop_tokens_of_the_tokenizers_model(study, torch):
    from tiny import random_adapter
    from transformers import GenerationConfig

    gemma = FAMILIES["gemma3"]
    # vLLM has no kernel for smaller heads. With larger weights, the model only repeats its last token.
    text = {**gemma.text, "head_dim": 32, "initializer_range": 0.02}
    family = gemma._replace(kind="gemma3_text", text=text, vision=None)  # A tower would need torchvision.
    folder = save_family(family, study.root / "models/base")
    shutil.copytree(folder, study.root / "models/chat")
    GenerationConfig(eos_token_id=list(range(256))).save_pretrained(folder)
    for seed, arm in enumerate(("ruby", "teal")):
        random_adapter(folder, study.root / "models" / arm, seed)
    train = "{run: 'cp -r models/{arm}/. $PREREG_OUT', matrix: {arm: [ruby, teal]}}"
    run(study, train, "model: ./models/base, tokenizer: ./models/chat")

    served = replies(study, "served")
    assert served == replies(study, "plain")
    assert len({str(arm) for arm in served.values()}) == 3
