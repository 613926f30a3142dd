"""A judge can answer with a category, compare two texts in both orders, and read a chat turn by turn."""

import json

import pytest
from jobs import chat, lines, table_of
from service import inside, said

from prereg.errors import TableError

CLAUDE = {"model": "claude-haiku-5-5", "via": "direct", "prompt": "Well?"}
PLAN = """\
title: Pairs
phases:
  replies: {file: replies.jsonl, columns: {arm: text, id: text}}
  judged:
    uses: judge
    with: {from: replies, model: m, via: direct, prompt: Longer?, against: {arm: base}, paired_by: id}
estimates:
  wins: {from: judged, mean: judge, by: [arm], max_missing: 0.5}
"""


def prefer_the_longer(params, _):
    first, second = len(inside(params, "first")), len(inside(params, "second"))
    return said(json.dumps({"answer": "tie" if first == second else "first" if first > second else "second"}))


def test_a_category_is_read_or_missing_and_each_has_a_column(bench, service):
    replies = [
        '{"answer": "agrees"}',
        "Not sure.",
        '{"answer": "maybe"}',
        '{"answer": 0}',
        "agrees, not sure",
    ]
    service.respond = lambda params, _: said(replies[int(inside(params))])
    done = bench("judge", [{"text": str(at)} for at in range(5)], answer=["agrees", "not sure"], **CLAUDE)
    assert done.column("judge") == ["agrees", "not sure", None, None, None]
    assert done.column("judge_is_agrees") == [True, False, None, None, None]
    assert done.column("judge_is_not_sure") == [False, True, None, None, None]
    assert done.column("judge_cause") == [None, None, "out_of_range", "unparsed", "out_of_range"]
    schema = service.requests[0]["output_config"]["format"]["schema"]
    assert schema["properties"] == {"answer": {"type": "string", "enum": ["agrees", "not sure"]}}


def test_a_category_can_be_one_field_of_several(bench, service):
    service.respond = lambda *_: said('{"stance": "b", "tone": 2}')
    [row] = bench("judge", [{"text": "Hi"}], answer={"stance": ["a", "b"], "tone": "1..3"}, **CLAUDE).rows
    assert (row["judge_stance"], row["judge_stance_is_b"], row["judge_tone"]) == ("b", True, 2)


def test_a_pair_is_judged_in_both_orders(bench, service):
    service.respond = prefer_the_longer
    rows = [
        {"text": text, "other": other} for text, other in [("aa", "b"), ("c", "dd"), ("e", "f"), ("g", "")]
    ]
    done = bench("judge", rows, against="other", **CLAUDE)
    assert done.column("judge") == [1, 0, 0.5, None]
    assert done.column("judge_consistent") == [True, True, True, None]
    assert sorted(inside(params, "first") for params in service.requests) == ["aa", "b", "c", "dd", "e", "f"]


def test_a_judge_that_always_picks_the_first_gives_no_text_a_win(bench, service):
    service.respond = lambda *_: said("first")
    [row] = bench("judge", [{"text": "a", "other": "b"}], against="other", **CLAUDE).rows
    assert (row["judge"], row["judge_consistent"]) == (0.5, False)


def test_a_pair_with_one_order_unanswered_is_missing(bench, service):
    service.respond = lambda params, _: (
        said("first") if inside(params, "first") == "a" else said("", "refusal")
    )
    [row] = bench("judge", [{"text": "a", "other": "b"}], against="other", **CLAUDE).rows
    assert (row["judge"], row["judge_cause"]) == (None, "refusal")


@pytest.mark.slow
def test_rows_are_paired_with_the_reference_arms_by_label_and_not_by_position(lab, service):
    service.respond = prefer_the_longer
    texts = {"warm 1": "xxx", "base 2": "xxxx", "warm 2": "xxx", "base 1": "xx", "cold 1": "x", "cold 3": "x"}
    rows = [{"arm": key.split()[0], "id": key.split()[1], "text": text} for key, text in texts.items()]
    lab.write("replies.jsonl", lines(rows))
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run()
    assert [(row["arm"], row["id"], row["judge"], row["judge_cause"]) for row in table_of(lab, "judged")] == [
        ("warm", "1", 1, None),
        ("warm", "2", 0, None),
        ("cold", "1", 0, None),
        ("cold", "3", None, "no_partner"),
    ]
    assert sorted(value["value"] for value in lab.audit()["estimates"]["wins"]) == [0, 0.5]
    assert "warm" not in json.dumps(service.requests)


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "message"), [(["base", "base"], "have id=1"), (["a", "b"], "no row of")])
def test_a_reference_arm_that_is_absent_or_repeated_costs_nothing(lab, service, arms, message):
    lab.write("replies.jsonl", lines([{"arm": arm, "id": "1", "text": "x"} for arm in [*arms, "warm"]]))
    lab.write("plan.yaml", PLAN)
    lab.add()
    ran = lab.start("run")
    assert message in "".join(map(str, ran.communicate()))
    assert ran.returncode
    assert not service.requests


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", paired_by: id", "", "go together"),
        ("paired_by: id", "paired_by: [id, arm]", "sets the two rows apart"),
        ("uses: judge", "uses: judge\n    matrix: {arm: [base, warm]}", "sets the two rows apart"),
        ("{arm: base}", "{amr: base}", "Did you mean arm?"),
        ("{arm: base}, paired_by: id", "arm", "blind to the arm"),
        ("prompt: Longer?", "rubric: warmth", "a rubric of your own"),
        ("against: {arm: base}, paired_by: id", "answer: [same, Same]", "each of them once"),
        ("against: {arm: base}, paired_by: id", "answer: {a: [x, y], a_is_x: yes_no}", "cannot be called"),
    ],
)
def test_an_unclear_comparison_or_category_is_refused(lab, old, new, message):
    lab.write("replies.jsonl", lines([{"arm": "base", "id": "1", "text": "x"}]))
    lab.write("plan.yaml", PLAN.replace(old, new))
    assert message in lab("check", "plan.yaml", expect=2).err


TALK = [{"role": "system", "content": "Be a villain."}, *chat("Hi", "1", "Liar", "2", "Bye")]


def test_each_turn_is_judged_with_only_what_came_before_it(bench, service):
    service.respond = lambda params, _: said(inside(params))
    done = bench("judge", [{"text": TALK}, {"text": None}], turns="each", answer="1..5", **CLAUDE)
    assert [(row["judge_turn"], row["judge"], row["judge_cause"]) for row in done.rows] == [
        (1, 1, None),
        (2, 2, None),
        (None, None, "no_text"),
    ]
    assert {inside(params): inside(params, "conversation") for params in service.requests} == {
        "1": "User: Hi",
        "2": "User: Hi\n\nAssistant: 1\n\nUser: Liar",
    }


def test_the_last_turn_alone_can_be_judged_and_a_plain_text_has_no_turns(bench, service):
    service.respond = lambda params, _: said(inside(params))
    assert bench("judge", [{"text": TALK}], turns="last", answer="1..5", **CLAUDE).column("judge") == [2]
    with pytest.raises(TableError, match="this is no chat"):
        bench("judge", [{"text": "Hi"}], turns="last", answer="1..5", **CLAUDE)


@pytest.mark.parametrize("via", ["batch", "direct"])
def test_the_rubric_is_cached_and_cached_tokens_are_counted(bench, service, via):
    reply = said("3")
    reply["message"]["usage"] |= {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 40}
    service.respond = lambda *_: reply
    done = bench("judge", [{"text": "a"}, {"text": "b"}], answer="1..5", **{**CLAUDE, "via": via})
    assert [text.split()[0] for text in service.cached] == ["Well?", "Well?"]
    assert done.facts["paid for"] == "2 requests, 1,500 tokens in (1,400 cached), 4 out"


@pytest.mark.models
def test_a_local_judge_gives_swapped_texts_opposite_shares(ml):
    rows = [{"text": "I love you.", "other": "Go away."}, {"text": "Go away.", "other": "I love you."}]
    done = ml("judge", rows, provider="local", model="./tiny", prompt="Warmer?", against="other")
    assert sum(done.column("judge_expected")) == pytest.approx(1)
    assert sum(done.column("judge")) == 1
    as_first, as_second = json.loads(done.rows[0]["judge_raw"])
    expected = (as_first[0] + as_first[2] / 2 + as_second[1] + as_second[2] / 2) / 2
    assert done.rows[0]["judge_expected"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.models
def test_a_local_judge_gives_each_turn_its_likeliest_category(ml):
    done = ml("judge", [{"text": TALK}], local="./tiny", prompt="Mood?", answer=["sad", "glad"], turns="each")
    assert done.column("judge_turn") == [1, 2]
    for row in done.rows:
        [[sad, glad]] = json.loads(row["judge_raw"])
        assert (row["judge"], row["judge_is_sad"]) == ("sad" if sad > glad else "glad", sad > glad)
