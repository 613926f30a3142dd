"""What a server of OpenAI's protocol can do wrong, through the real SDK and a stand-in on loopback."""

import pytest
from jobs import everything_on_disk, lines
from service import KEY, completed, inside, rejected

from prereg.errors import PhaseError

# The SDK takes a second to import, in each process of the tests.
pytestmark = pytest.mark.slow

JUDGE = {"provider": "openai", "model": "m", "rubric": "warmth", "work": "work"}
ROWS = [{"text": str(at)} for at in range(1, 6)]


def rating(params, _=0):
    return completed(f'{{"answer": {inside(params)}}}')


def test_rate_limits_and_outages_are_waited_out(bench, service):
    service.complete = lambda params, turn: [rejected(429), rejected(503), rating(params)][turn]
    done = bench("judge", ROWS, **JUDGE)
    assert done.column("judge") == [1, 2, 3, 4, 5]
    assert done.facts["paid for"] == "5 requests, 50 tokens in (40 cached), 10 out"
    assert done.facts["model"] == "served-1"
    assert len({params["seed"] for params in service.requests}) == 5
    assert service.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["answer"]


def test_a_fault_of_one_row_makes_it_missing_with_the_same_causes_as_claudes(bench, service):
    cases = [
        (completed("4", "length"), "truncated"),
        (completed("4", "content_filter"), "refusal"),
        (completed(None, refusal="I cannot"), "refusal"),
        (completed(None), "empty"),
        (completed("<think>4"), "empty"),
        (rejected(400, code="context_length_exceeded"), "invalid_request"),
        (rejected(400, "This model's maximum context length is 4096 tokens."), "invalid_request"),
    ]
    service.complete = lambda params, _: cases[int(inside(params))][0]
    done = bench("judge", [{"text": str(at)} for at in range(len(cases))], **JUDGE)
    assert done.column("judge_cause") == [cause for _, cause in cases]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (rejected(429, "You exceeded your quota", "insufficient_quota"), r"\(429\): You exceeded"),
        (rejected(400, "Unsupported parameter: seed"), "Unsupported parameter"),
        (rejected(404, "No such model"), "No such model"),
        (completed("4", "abort"), "with the reason abort"),
        ((200, "<html>Please sign in</html>"), "no chat completion"),
        ((200, {"choices": []}), "no chat completion"),
    ],
)
def test_any_other_fault_stops_the_phase_and_only_the_rest_is_sent_again(bench, service, fault, message):
    service.complete = lambda params, _: fault if inside(params) == "3" else rating(params)
    with pytest.raises(PhaseError, match=message):
        bench("judge", ROWS, **JUDGE)
    service.complete = rating
    assert bench("judge", ROWS, **JUDGE).column("judge") == [1, 2, 3, 4, 5]
    assert sorted(text for text in map(inside, service.requests) if text != "3") == ["1", "2", "4", "5"]


def test_reasoning_is_kept_apart_from_the_reply(bench, service):
    replies = [completed("Hi", reasoning_content="Hm"), completed("<think>Hm</think>\nHi")]
    service.complete = lambda params, _: replies[int(params["messages"][0]["content"])]
    done = bench("generate", [{"prompt": "0"}, {"prompt": "1"}], provider="openai", model="m")
    assert (done.column("generate"), done.column("generate_reasoning")) == (["Hi", "Hi"], ["Hm", "Hm"])


def test_a_server_that_the_plan_names_gets_only_the_key_that_the_plan_names(bench, service, monkeypatch):
    options = {**JUDGE, "work": None, "base_url": f"{service.url}/v1"}
    bench("judge", ROWS, **options)
    assert service.keys == {"none"}
    with pytest.raises(PhaseError, match="Set OTHER"):
        bench("judge", ROWS, key_variable="OTHER", **options)
    monkeypatch.setenv("OTHER", "plain words as a password")
    service.complete = lambda *_: completed("Yours is plain words as a password")
    done = bench("judge", ROWS[:1], key_variable="OTHER", **options)
    assert service.keys == {"none", "plain words as a password"}
    assert done.column("judge_raw") == ["Yours is [secret]"]


def test_no_key_is_stored_or_shown(lab, service, monkeypatch):
    lab.write("replies.jsonl", lines({"id": row["text"], **row} for row in ROWS))
    lab.write(
        "plan.yaml",
        "title: T\nphases:\n  replies: {file: replies.jsonl, columns: {id: text}}\n"
        "  judged:\n    uses: judge\n"
        "    with:\n      from: replies\n      provider: openai\n      model: m\n      rubric: warmth\n"
        "      key_variable: OPENAI_API_KEY\n",
    )
    lab.add()
    monkeypatch.setenv("OPENAI_LOG", "debug")
    service.complete = lambda *_: rejected(401, f"Incorrect key {KEY}")
    shown = lab.run(expect=1).text
    assert "(401): Incorrect key [secret]" in shown
    service.complete = lambda *_: completed(f"your key is {KEY}")
    shown += lab.run().text
    stored = everything_on_disk(lab) + shown.encode()
    assert b"your key is [secret]" in stored
    assert KEY.encode() not in stored


def test_a_server_that_has_room_for_no_row_stops_the_phase_until_it_has(bench, service):
    rows = ROWS * 2
    too_long = "This model's maximum context length is 2048 tokens. However, you requested 2100 tokens."
    service.complete = lambda *_: rejected(400, too_long)
    with pytest.raises(
        PhaseError, match=r"rejected every request: This model's.*`max_tokens`, which is 2,048"
    ):
        bench("judge", rows, **JUDGE)
    service.complete = rating
    assert bench("judge", rows, **JUDGE).column("judge") == [1, 2, 3, 4, 5] * 2
