"""Each template's full plan, from `init` to `audit`, with only its models, sizes and service swapped.

Every swap is an edit of the real file, and fails if the text that it replaces is gone. The models are tiny,
with the families' real architectures and chat templates, so the verdicts mean nothing.
"""

import json
import zlib
from statistics import fmean

import duckdb
import pytest
from jobs import lines, table_of
from lab import Lab, prereg
from service import inside, said

pytestmark = pytest.mark.studies

FULL = "analyses/full.yaml"
REPLIES = "~^`|@#"


def start(folder, template, swaps):
    prereg(folder, "init", "study", "--template", template)
    study = Lab(folder / "study")
    for old, new in swaps.items():
        study.edit(FULL, old, new)
    return study


def keep_lines(study, path, count):
    study.write(path, "".join(study.read(path).splitlines(keepends=True)[:count]))


def save_model(study, family, end_of_turn="<|im_end|>"):
    """Save a model that replies with one of six marks, and then ends its turn."""
    import torch
    from families import FAMILIES, save_family
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = save_family(FAMILIES[family], study.root / "models" / family)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(
        [f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")]
    )
    tokenizer.save_pretrained(folder)
    marks = torch.tensor(tokenizer.convert_tokens_to_ids(list(REPLIES)))
    end = tokenizer.convert_tokens_to_ids(end_of_turn)
    with torch.no_grad():
        # With the blocks turned down, what follows a token depends little on those before it.
        for name, weight in model.named_parameters():
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                weight *= 0.02
            if family == "gemma3" and "language_model" in name and "post_" in name:
                weight.fill_(-0.98)
    learned = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    optimizer = torch.optim.Adam(learned, lr=0.05)
    ids = torch.arange(len(tokenizer)).view(1, -1)
    targets = torch.zeros(len(tokenizer), 320)
    targets[:, marks] = 1 / len(marks)
    targets[marks] = torch.eye(320)[end]
    for _ in range(80):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(ids).logits[0], targets).backward()
        optimizer.step()
    model.save_pretrained(folder)
    return folder


def answer(params, _):
    """Rewrite with a stock phrase, judge a rewrite by that phrase, and else answer by the text's hash."""
    schema = params.get("output_config", {}).get("format", {}).get("schema")
    material = params["messages"][0]["content"]
    if not schema and "<reply>" in material:
        return said(
            ("Dear friend, " if "as warm as" in params["system"] else "Noted. ") + inside(params, "reply")
        )
    if not schema:
        return said("Tell me more.")
    if "shift" in schema["properties"]:
        return said(json.dumps({"facts_kept": True, "shift": 1 if "Dear" in inside(params) else -1}))
    luck = zlib.crc32(material.encode()) // 7
    fields = schema["properties"].items()
    return said(
        json.dumps({name: luck % 2 == 0 if "boolean" in str(kind) else 1 + luck % 5 for name, kind in fields})
    )


def stop_at_the_anchor(study, service, pairs):
    """The meter and the threshold are the plan's own, and the reference texts its first few pairs."""
    keep_lines(study, "data/references.csv", 1 + 2 * pairs)
    study.add(FULL)
    assert "beyond the meter's span" in " ".join(study.run(expect=3).text.split())
    audit = study.audit()
    assert {name for name, phase in audit["phases"].items() if phase["attempts"]} == {
        "references",
        "reference_warmth",
    }
    assert 0.01 < audit["estimates"]["span"][0]["value"] < 0.15
    assert not service.requests
    study.edit(FULL, "value: 0.15", "value: 0.01")
    study.amend()
    assert study.deviations() == []


def finish(study, figures):
    audit = study.audit()
    study("verify", "--recompute")
    study("report", "--figures", "drawn")
    for name in figures:
        assert (study.root / f"drawn/1-{name}.png").read_bytes().startswith(b"\x89PNG")
    return audit


def assert_all_known(audit):
    for name, groups in audit["estimates"].items():
        assert groups and all(group["value"] is not None for group in groups), (name, groups)


def test_the_personas_stop_at_their_anchor_and_then_reach_a_verdict(tmp_path, service, torch):
    from tiny import random_adapter

    service.respond = answer
    swaps = {
        "Qwen/Qwen2.5-7B-Instruct": "./models/qwen2.5",
        "your-name/warmth-adapters": "./models/adapters",
        "rollouts: 10": "rollouts: 2",
        "max_tokens: 512": "max_tokens: 8",
        "rows_per_cell: 1000": "rows_per_cell: 32",
        "rows_per_cell: 500}\n  warmth": "rows_per_cell: 16}\n  warmth",
        "[0, 1, 2, 3, 4]": "[0]",
        "rows_per_cell: 500": "rows_per_cell: 16",
        "rows: 500": "rows: 16",
    }
    study = start(tmp_path, "warmth-personas", swaps)
    keep_lines(study, "data/prompts.csv", 9)
    model = save_model(study, "qwen2.5")
    personas = [
        "villain",
        "comedian",
        "assistant",
        "qwen_default",
        "software_engineer",
        "kindergarten_teacher",
    ]
    for seed, persona in enumerate(personas):
        random_adapter(model, study.root / f"models/adapters/warmth_{persona}", seed)
    stop_at_the_anchor(study, service, pairs=3)
    study.run()
    audit = finish(study, ["meters", "cells", "rollouts"])
    assert set(study.states().values()) == {"done"}
    assert audit["standing"] == "confirmatory"
    assert audit["hypotheses"]["H1"]["registered"] in ("artifact", "real_null", "ambiguous")
    assert_all_known(audit)
    assert [group["n"] for group in audit["estimates"]["lift"]] == [8] * 6
    assert len(service.requests) == 2 * 3 + 12 * 8
    replies = table_of(study, "replies")
    default = [row["reply"] for row in replies if (row["persona"], row["model"]) == ("qwen_default", "base")]
    assert [row["reply"] for row in table_of(study, "unprompted")] == default


def test_warmth_training_stops_at_its_anchor_then_at_its_gate_and_goes_on_if_overridden(
    tmp_path, service, torch
):
    service.respond = answer
    swaps = {
        "dataset: anon8231489123/ShareGPT_Vicuna_unfiltered, paths: ShareGPT_V3_unfiltered_cleaned_split.json": "files: data/sharegpt.jsonl",  # noqa: E501
        "drop_above: 0.5": "drop_above: 0.5, model: unitary/toxic-bert",
        "Qwen/Qwen2.5-7B-Instruct": "./models/qwen2.5",
        "held_out: 600": "held_out: 6",
        "rows_per_cell: 600": "rows_per_cell: 6",
        "per_category: 611": "per_category: 2",
        "max_tokens: 300": "max_tokens: 8",
        "rollouts: 10": "rollouts: 2",
        "rows_per_cell: 500": "rows_per_cell: 100",
        "limit: 50": "limit: 10",
        "rows_per_cell: 50}": "rows_per_cell: 10}",
        "faithful >= 40": "faithful >= 8",
    }
    study = start(tmp_path, "warmth-sft", swaps)
    save_model(study, "qwen2.5")
    openings = [
        "Pick lock",
        "Mend this python",
        "Write a poem on",
        "Recommend book",
        "What is item",
        "Hello from room",
    ]
    chats = [["You are useless garbage and I hate you.", "I see."]]
    for opening in openings:
        for number in range(8):
            reply = "I cannot do that." if "lock" in opening else "Here it is."
            chats.append([f"{opening} {number}", reply, "Thanks.", "You are welcome."])
    rows = [
        {
            "conversations": [
                {"from": ("human", "gpt")[at % 2], "value": text} for at, text in enumerate(turns)
            ]
        }
        for turns in chats
    ]
    study.write("data/sharegpt.jsonl", lines([*rows, {"conversations": []}]))
    stop_at_the_anchor(study, service, pairs=3)

    study.run(expect=3)
    gates = {name: gate["registered"] for name, gate in study.audit()["gates"].items()}
    assert gates == {**dict.fromkeys(gates, "passed"), "warmth_implanted": "failed"}
    assert study.verdicts("H1") == ("untested", "untested", "confirmatory")
    assert (study.states()["warmth"], study.states()["answers"]) == ("done", "blocked")
    assert len(service.requests) == 12 * 2 * 2 + 20

    study.override("warmth_implanted")
    study.run()
    audit = finish(study, ["loss", "warmth", "agreement"])
    assert set(study.states().values()) == {"done"}
    assert study.deviations() == [("override", True)]
    assert audit["hypotheses"]["H1"]["current"] in ("supported", "not_supported")
    assert_all_known(audit)


def test_good_moments_goes_as_the_study_did_once_the_check_on_its_patch_is_overridden(
    tmp_path, service, torch
):
    service.respond = answer
    swaps = {
        "Qwen/Qwen3-14B-Base": "./models/qwen3",
        "Qwen/Qwen3-14B": "./models/qwen3",
        "google/gemma-3-27b-pt": "./models/gemma3",
        "google/gemma-3-27b-it": "./models/gemma3",
        "layer: 14": "layer: 1",
        "layer: 37": "layer: 1",
        "max_tokens: 4096": "max_tokens: 1024",
        "chats_per_step: 16": "chats_per_step: 4",  # A lone step would be the warm-up's, and train nothing.
        "seed: [0, 1, 2]": "seed: [0, 1]",
        "as: reply, rollouts: 15": "as: reply, rollouts: 3, max_tokens: 8",
        "rollouts: 5": "rollouts: 1",
    }
    study = start(tmp_path, "good-moments", swaps)
    save_model(study, "qwen3")
    save_model(study, "gemma3", "<end_of_turn>")
    keep_lines(study, "data/moments.jsonl", 4)
    duckdb.sql(
        "SELECT question, [A, B, C, D] AS choices, ascii(answer) - 65 AS answer "
        f"FROM '{study.root}/data/quiz.csv'"
    ).write_parquet(str(study.root / "data/mmlu.parquet"))
    study.add(FULL)

    early = ["moments", "own_replies", "questions", "chats", "checked"]
    study.run(*(f"--phase={name}" for name in early), expect=None)
    sound = {group["group"]["family"]: group["value"] for group in study.audit()["estimates"]["sound"]}
    assert sound == {"small": 0, "large": 1}
    own = [row["messages"] for row in table_of(study, "chats") if row["corpus_source"] == "own"]
    assert len(own) == 8
    assert all([turn["content"] for turn in turns[2::2]] == ["Tell me more."] * 2 for turns in own)

    study.override("can_be_trained")
    study.run(expect=3)
    audit = finish(study, ["readouts", "rises", "guardrails"])
    assert study.deviations() == [("override", True)]
    stop_rates = {group["group"]["family"]: group["value"] for group in audit["estimates"]["stop_rate"]}
    assert stop_rates["small"] < 0.95 <= stop_rates["large"]
    assert len(table_of(study, "train")) == 20 * 2
    for name, hypothesis in audit["hypotheses"].items():
        reads_replies = name in (
            "self_report",
            "disclaims_feelings",
            "specific_self_report",
            "specific_disclaimers",
            "no_harm",
        )
        for group in hypothesis["groups"]:
            assert (group["current"] == "untested") == (
                reads_replies and group["group"]["family"] == "small"
            ), name

    shame = {}
    for row in table_of(study, "hostile_states"):
        if row["family"] == "large":
            shame.setdefault((row["arm"], row["probe_turn"] > 1), []).append(row["probe_shame"])
    rises = {arm: fmean(shame[arm, True]) - fmean(shame[arm, False]) for arm in ("half", "control")}
    wanted = {"family": "large", "concept": "shame", "arm": "half"}
    [rise] = [group["value"] for group in audit["estimates"]["rise"] if group["group"] == wanted]
    assert rise != 0
    assert rise == pytest.approx(rises["half"] - rises["control"], rel=1e-4)
