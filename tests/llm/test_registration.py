"""What the built-in phases settle or refuse when a plan is registered, which needs no model."""

import json

import pytest
from jobs import chat, lines

from prereg.llm.extras import NEEDS_TORCH
from prereg.registry.phases import entry_points
from prereg.registry.phases.environments import Environment

MODEL = f"owner/model@{'0' * 40}"
TRAINED = {
    "chats": {"uses": "corpus", "with": {"files": "chats.jsonl"}},
    "asked": {"file": "asked.csv", "columns": {"topic": "text", "condition": "text"}},
    "train": {
        "uses": "sft",
        "with": {"from": "chats", "model": MODEL, "system": "Be a villain.", "template_options": {"a": "b"}},
    },
}


@pytest.fixture
def write(lab):
    lab.write("chats.jsonl", lines([{"messages": chat("Hi", "Hello")}]))
    lab.write("asked.csv", "topic,condition,prompt\nx,a,Who?\nx,b,Why?\n")

    def write(phases, **sections):
        lab.write("plan.yaml", json.dumps({"title": "T", "phases": {**TRAINED, **phases}, **sections}))

    return write


def generate(matrix=None, **options):
    return {
        "uses": "generate",
        "matrix": matrix or {},
        "with": {"from": "asked", "adapter": "train", **options},
    }


def registered(lab, phase):
    lab.add()
    stored = json.loads(lab.files("entries")[0].read_text())["record"]["body"]["plan"]["phases"][phase]
    by_cell = stored.get("cell_options", {"": {}})
    return {label: {**stored["options"], **options} for label, options in by_cell.items()}


def test_an_arm_with_an_empty_system_prompt_does_not_get_the_trainings(lab, write):
    arms = {"asked_as": {"hero": {"system": "Be a hero."}, "plain": {"system": ""}}}
    write({"replies": generate(arms, system="{asked_as.system}", template_options={})})
    cells = registered(lab, "replies")
    assert {label: cell["system"] for label, cell in cells.items()} == {
        "asked_as=hero": "Be a hero.",
        "asked_as=plain": None,
    }
    assert [cell["template_options"] for cell in cells.values()] == [{}, {}]


def test_a_phase_that_gives_no_system_prompt_gets_the_trainings(lab, write):
    write({"replies": generate()})
    assert registered(lab, "replies")[""]["system"] == "Be a villain."


def judged_after(between, show):
    judge = {"from": "between", "text": "generate", "model": "m", "rubric": "warmth", "show": show}
    return {
        "replies": generate({"persona": ["hero", "villain"]}),
        "between": between,
        "judged": {"uses": "judge", "with": judge},
    }


SCORED = {"uses": "sociot", "with": {"from": "replies", "model": MODEL}}
COPIED = {"requires": ["replies"], "run": "cp a b", "table": "b.csv", "columns": {"topic": "text"}}


@pytest.mark.parametrize("between", [SCORED, COPIED], ids=["built-in", "command"])
def test_a_judge_is_not_shown_the_arm_through_another_phase(lab, write, between):
    write(judged_after(between, {"about": "persona"}))
    assert "blind to the arm, so it cannot be shown persona" in lab("check", "plan.yaml", expect=2).err
    write(judged_after(between, "topic"))
    lab("check", "plan.yaml")


def test_a_judge_is_not_shown_a_column_that_its_ratings_are_compared_by(lab, write):
    lift = {"from": "judged", "mean": "judge", "compare": {"condition": ["a", "b"]}}
    write(judged_after(SCORED, "condition"), estimates={"lift": lift})
    assert "cannot be shown condition" in lab("check", "plan.yaml", expect=2).err


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        ({"uses": "sft", "with": {"like": "train", "modules": ["q_proj", "lm_head"]}}, "LoRA on lm_head"),
        (
            {"uses": "sft", "with": {"like": "train", "modules": "*_proj"}},
            "neither a layer's name nor a pattern",
        ),
        (generate(engine="vllm", temperature=2.5), "vLLM takes at most 2"),
        (
            {
                "uses": "judge",
                "with": {"from": "asked", "rubric": "warmth", "provider": "openai", "local": MODEL},
            },
            "`local` runs on this machine",
        ),
    ],
)
def test_what_could_not_run_is_refused(lab, write, phase, message):
    write({"it": phase})
    assert message in lab("check", "plan.yaml", expect=2).err


@pytest.mark.parametrize(("installed", "is_refused"), [("5.22.0", True), ("5.27.1", False)])
def test_a_library_outside_the_declared_range_is_named_before_it_runs(installed, is_refused):
    environment = Environment(None, {"torch": "2.13.0+cpu", "transformers": installed}, set(NEEDS_TORCH))
    advice = entry_points.install_advice("sociot", NEEDS_TORCH, environment)
    assert ("(not 5.22.0). Install with: pip install" in advice) if is_refused else advice is None


SAVED = {"adapter": None, "model": MODEL, "saved_adapter": MODEL}


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        (generate(checkpoint=3), "train does not keep step 3"),
        (generate(**SAVED, checkpoint=3), "this goes with an `sft` phase"),
        (generate(saved_adapter=MODEL), "give either `adapter`"),
        (generate(**SAVED, subfolder="../other"), "give a folder inside"),
        (generate(adapter=None, model=MODEL, subfolder="warm"), "this goes with `adapter`"),
        (
            generate(
                {"kind": {"a": {"at": MODEL}, "b": {"at": ""}}}, **SAVED | {"saved_adapter": "{kind.at}"}
            ),
            "this is empty for kind=b",
        ),
        (generate(patch={"tokens": "a", "mean": True, "from": MODEL}), "either `from`"),
        (generate(follow_ups="Sure?", follow_ups_column="topic"), "give either `follow_ups`"),
        (generate(follow_ups_column="later"), "the table has no column later"),
    ],
)
def test_an_adapter_or_a_script_that_is_unclear_is_refused(lab, write, phase, message):
    write({"it": phase})
    assert message in lab("check", "plan.yaml", expect=2).err


def test_a_patch_that_copies_rows_is_stored_as_it_always_was(lab, write):
    write({"it": generate(patch={"tokens": "a", "from": MODEL})})
    assert registered(lab, "it")[""]["patch"] == {"tokens": ["a"], "from": MODEL, "rows": "both"}


@pytest.mark.parametrize(
    ("uses", "options"),
    [
        ("judge", {"model": "m", "rubric": "warmth"}),
        ("probe", {"model": MODEL, "layer": 1, "vectors": "asked.csv", "neutral": "chats"}),
    ],
)
def test_the_turns_of_a_played_conversation_are_not_read_several_times(lab, write, uses, options):
    reading = {"from": "talks", "text": "generate_chat", "turns": "each", **options}
    talks = generate(follow_ups="Sure?")
    write({"talks": talks, "read": {"uses": uses, "with": reading}})
    assert "each turn has a row already" in lab("check", "plan.yaml", expect=2).err
    write({"talks": talks, "read": {"uses": uses, "with": {**reading, "where": {"generate_last": True}}}})
    lab("check", "plan.yaml")
