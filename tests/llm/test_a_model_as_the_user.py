"""`generate` asks a service, and a second model writes the user's turns. Nothing is paid for twice."""

import json

import pytest
from jobs import chat, lines, table_of
from service import errored, inside, said

from prereg.errors import PhaseError, TableError

USER = {"model": "the-user", "prompt": "You are curious.", "turns": 2}
CLAUDE = {"provider": "claude", "model": "the-assistant", "via": "direct"}
ROWS = [{"prompt": "A"}, {"prompt": "B"}]
PLAN = """\
title: Talks
phases:
  asked: {file: asked.jsonl, columns: {id: text}}
  talks:
    uses: generate
    with:
      from: asked
      provider: claude
      model: the-assistant
      rollouts: 2
      user: {model: the-user, instruction: user.txt, turns: 2}
      cap_requests: 19
  judged:
    uses: judge
    with: {from: talks, text: generate_chat, turns: last, model: the-judge, prompt: Long?, answer: 1..9}
  whole:
    uses: judge
    with:
      like: judged
      where: {generate_last: true, generate_finish: stop}
estimates:
  rise: {from: judged, mean: judge, compare: {generate_turn: [3, 1]}, cluster: [id]}
"""


def respond(params, _=0):
    """The assistant adds a full stop to what it heard, and the user a question mark."""
    if params["model"] == "the-assistant":
        return said(params["messages"][-1]["content"] + ".")
    if params["model"] == "the-user":
        return said("User: " + inside(params, "conversation").rpartition("Assistant: ")[2] + "?")
    return said(str(len(inside(params))))


@pytest.fixture(autouse=True)
def talk(service):
    service.respond = respond


@pytest.fixture
def study(lab):
    lab.write("asked.jsonl", lines([{"id": "1", "prompt": "A"}, {"id": "2", "prompt": "B"}]))
    lab.write("user.txt", "You are curious.")
    lab.write("plan.yaml", PLAN)
    return lab


def test_the_two_models_take_turns_after_the_script_and_each_turn_is_one_batch(bench, service):
    options = {**CLAUDE, "via": "batch", "system": "Be a villain."}
    done = bench("generate", ROWS, follow_ups=["So"], user={**USER, "turns": 1}, **options)
    assert done.column("generate") == ["A.", "So.", "So.?.", "B.", "So.", "So.?."]
    assert done.rows[2]["generate_chat"] == chat("A", "A.", "So", "So.", "So.?", "So.?.")
    assert done.column("generate_last") == [False, False, True] * 2
    assert [len(results) for _, results in service.batches.values()] == [2, 2, 2, 2]
    for params in service.requests:
        assert ("villain" in json.dumps(params)) == (params["model"] == "the-assistant")
    assert (done.facts["paid for"][:10], done.facts["user paid for"][:10]) == ("6 requests", "2 requests")


def test_each_row_has_its_own_number_of_turns_and_its_own_persona(bench, service):
    rows = [{"prompt": "A", "more": 0, "who": "Ann"}, {"prompt": "B", "more": "1", "who": "Bob"}]
    user = {**USER, "turns": None, "turns_column": "more", "show": {"persona": "who"}}
    assert bench("generate", rows, user=user, **CLAUDE).column("generate") == ["A.", "B.", "B.?."]
    assert [inside(params, "persona") for params in service.requests if "system" in params] == ["Bob"]
    with pytest.raises(TableError, match="must be a whole number"):
        bench("generate", [{**rows[0], "more": 1.5}], user=user, **CLAUDE)


@pytest.mark.parametrize(
    ("speaker", "fault", "finishes"),
    [
        ("the-user", said("I cannot", "refusal"), ["stop", "user_refusal", "user_refusal"]),
        pytest.param(
            "the-user",
            said("And th", "max_tokens"),
            ["stop", "user_truncated", "user_truncated"],
            marks=pytest.mark.slow,
        ),
        pytest.param("the-user", said("User:"), ["stop", "user_empty", "user_empty"], marks=pytest.mark.slow),
        ("the-assistant", said("Well", "refusal"), ["refusal", "no_text", "no_text"]),
        pytest.param("the-assistant", said("Well", "max_tokens"), ["length"] * 3, marks=pytest.mark.slow),
    ],
)
def test_a_turn_that_fails_leaves_rows_that_say_why(bench, service, speaker, fault, finishes):
    service.respond = lambda params, _: fault if params["model"] == speaker else respond(params)
    done = bench("generate", ROWS[:1], user=USER, **CLAUDE)
    assert done.column("generate_finish") == finishes
    assert [text is not None for text in done.column("generate")] == [
        finish in ("stop", "length") for finish in finishes
    ]


@pytest.mark.slow
def test_a_conversation_goes_on_after_a_fault_and_the_replies_so_far_are_written(bench, service):
    service.respond = lambda params, _: errored("billing_error") if "B.?." in str(params) else respond(params)
    phase, job = bench.job("generate", ROWS, user=USER, work="work", **CLAUDE)
    with pytest.raises(PhaseError, match="402"):
        phase.run(job)
    assert '"generate":"B.?."' in job.table.read_text()
    service.respond = respond
    done = bench("generate", ROWS, user=USER, work="work", **CLAUDE)
    assert done.column("generate") == ["A.", "A.?.", "A.?.?.", "B.", "B.?.", "B.?.?."]
    assert len(service.billed) == 10


def test_a_chat_with_tools_is_not_sent_without_them(bench, service):
    with pytest.raises(TableError, match="only a local model"):
        bench("generate", [*ROWS, {"prompt": "C", "tools": [{"name": "f"}]}], **CLAUDE)
    assert not service.requests


@pytest.mark.slow
def test_the_cap_covers_both_models_and_a_judge_reads_each_turn(study, service):
    study.add()
    assert "20 requests, and the cap is 19" in study.run(expect=1).err
    assert not service.requests
    study.plan("cap_requests: 19", "cap_requests: 20")
    study.amend()
    study.run()
    assert [row["judge"] for row in table_of(study, "judged")] == [2, 4, 6] * 4
    assert [row["judge"] for row in table_of(study, "whole")] == [6] * 4
    assert len(service.billed) == 20 + 12 + 4
    assert study.deviations() == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rollouts: 2", "temperature: 0.5", "claude has no `temperature`"),
        ("rollouts: 2", "engine: vllm", "this is for a local model"),
        ("provider: claude", "provider: claud", "is no provider"),
        (", turns: 2", "", "how many turns"),
        ("instruction: user.txt, ", "", "say who the user is"),
        ("turns: 2", "turns_column: more", "has no column more"),
        ("turns: 2", "turns: 2, provider: openai, base_url: 'http://me@127.0.0.1/v1'", "no login"),
        ("turns: 2", "turns: 2, provider: openai, key_variable: abc-123", "never the key"),
    ],
)
def test_settings_that_would_be_ignored_or_unsafe_are_refused(study, old, new, message):
    study.plan(old, new)
    assert message in study("check", "plan.yaml", expect=2).err


def test_a_local_model_is_pinned_and_a_services_name_for_one_is_left_as_it_is(study):
    study.write("small/config.json", "{}")
    study.plan("model: the-assistant", "model: org/served/model")
    study.plan("model: the-user", "provider: local, model: small")
    study.add()
    talks = json.loads(study.files("entries")[0].read_text())["record"]["body"]["plan"]["phases"]["talks"]
    assert (talks["options"]["model"], talks["options"]["user"]["model"]) == ("org/served/model", "./small")
    assert {"small", "user.txt"} <= set(talks["inputs"])


@pytest.mark.models
def test_a_local_model_says_to_claude_what_it_says_to_the_same_turns_in_a_script(ml, service):
    service.respond = lambda *_: said("Go on")
    options = {"model": "./tiny", "max_tokens": 3, "top_k": 50, "rollouts": 2, "system": "Be brief."}
    done = ml("generate", ROWS, user=USER, via="direct", **options)
    assert done.rows == ml("generate", ROWS, follow_ups=["Go on", "Go on"], **options).rows
    assert len(service.requests) == 8
    assert done.facts["engine"] == "transformers"
    assert "paid for" not in done.facts


@pytest.mark.models
def test_a_local_model_plays_the_user_and_rewrites_as_transformers_would(ml, service):
    from jobs import INSTRUCT
    from tiny import load

    model, tokenizer = load(INSTRUCT)

    def greedy(params):
        turns = [{"role": "system", "content": params["system"]}, *params["messages"]]
        given = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        reply = model.generate(**given, do_sample=False, max_new_tokens=60)[0, given.input_ids.shape[1] :]
        return said(
            tokenizer.decode(reply, skip_special_tokens=True), ("max_tokens", "end_turn")[reply[-1] == 2]
        )

    service.respond = lambda params, _: greedy(params) if params["model"] == "the-user" else said("Hello!")
    local = {"provider": "local", "model": INSTRUCT, "temperature": 0, "max_tokens": 60}
    user = {**USER, "turns": 1}
    done = ml("generate", [{"prompt": "Hi"}], user={**user, **local}, **CLAUDE)
    assert done.column("generate_finish") == ["stop", "stop"]
    assert done.rows == ml("generate", [{"prompt": "Hi"}], user=user, **CLAUDE).rows

    (ml.root / "warm.txt").write_text("Make it warmer.")
    done = ml("rewrite", [{"text": "Thanks."}], instruction="warm.txt", **local)
    assert done.column("rewrite_cause") == [None]
    assert done.rows == ml("rewrite", [{"text": "Thanks."}], instruction="warm.txt", model="the-user").rows
