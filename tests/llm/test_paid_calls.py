"""The journal, through the real SDK: whatever goes wrong, nothing is paid for twice and nothing is lost."""

import json
import signal
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from jobs import everything_on_disk, lines, table_of
from lab import wait_until
from service import KEY, errored, inside, said

from prereg.errors import PhaseError
from prereg.llm.providers.claude import batches

ROWS = [{"id": at, "arm": ("cold", "warm")[at % 2], "text": f"reply {at}"} for at in range(12)]
JUDGE = {"model": "claude-haiku-5-5", "rubric": "warmth", "work": "work"}
SCORES = [at % 5 + 1 for at in range(12)]
PLAN = """\
title: Judged
phases:
  replies: {file: replies.jsonl, columns: {id: text, arm: text}}
  judged:
    uses: judge
    with: {from: replies, model: claude-haiku-5-5, rubric: warmth}
estimates:
  lost: {from: judged, rate: judge_missing, by: [arm]}
  lost_all: {from: judged, rate: judge_missing}
  warmth: {from: judged, mean: judge, max_missing: 0.2}
gates:
  judged_enough: {pass: lost_all <= 0.1}
hypotheses:
  H1: {outcomes: {supported: warmth > 2, refuted: otherwise}}
"""


def number(params):
    return int(inside(params).split()[1])


def rating(params, _=0):
    return said(json.dumps({"answer": number(params) % 5 + 1}))


def paid_once(service):
    return sorted(map(number, service.billed)) == list(range(12))


class Clock:
    """Time that passes only by sleeping, and so at once."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def rates(service, monkeypatch):
    service.respond = rating
    monkeypatch.setattr(batches, "time", Clock())
    monkeypatch.setattr(batches, "LAG_S", 1)


@pytest.fixture
def study(lab):
    lab.write("plan.yaml", PLAN)
    lab.write("replies.jsonl", lines(ROWS))
    return lab


@pytest.mark.parametrize("via", ["batch", "direct"])
def test_unordered_results_are_joined_by_id(bench, service, via):
    done = bench("judge", ROWS, via=via, **JUDGE)
    assert (done.column("id"), done.column("judge")) == (list(range(12)), SCORES)
    assert paid_once(service)
    assert len(service.batches) == (via == "batch")
    assert done.facts["paid for"] == "12 requests, 120 tokens in, 24 out"
    assert done.progress[-1] == "12 of 12 requests"


def test_long_results_with_unusual_line_breaks_arrive_whole(bench, service):
    text = "a\u2028b\x85é\n" * 2000
    service.respond = lambda *_: said(text)
    assert bench("judge", ROWS, **JUDGE).column("judge_raw") == [text] * 12


def test_equal_texts_are_judged_separately(bench, service):
    service.respond = lambda _, turn: said(str(turn + 1))
    assert sorted(bench("judge", ROWS[:1] * 3, **JUDGE).column("judge")) == [1, 2, 3]


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 5), ("MAX_BYTES", 5800)])
def test_batches_keep_within_the_limits(bench, service, monkeypatch, limit, value):
    monkeypatch.setattr(batches, limit, value)
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert [len(results) for _, results in service.batches.values()] == [5, 5, 2]


@pytest.mark.parametrize("via", ["batch", "direct"])
def test_only_retryable_items_are_sent_again(bench, service, via):
    faults = {0: errored("rate_limit_error"), 1: errored("overloaded_error"), 2: errored("api_error")}
    faults |= {3: errored("invalid_request_error", "prompt is too long"), 4: said(None, "refusal")}
    faults |= {5: {"type": "expired"}} if via == "batch" else {5: errored("rate_limit_error")}
    service.respond = lambda params, turn: (turn < 2 and faults.get(number(params))) or rating(params)
    done = bench("judge", ROWS, via=via, **JUDGE)
    assert done.column("judge") == [*SCORES[:3], None, None, *SCORES[5:]]
    assert done.column("judge_cause")[3:5] == ["invalid_request", "refusal"]
    sent = [sum(number(params) == at for params in service.requests) for at in range(7)]
    assert sent == [3, 3, 3, 1, 1, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize("via", ["batch", "direct"])
@pytest.mark.parametrize(
    "fault",
    [
        errored("overloaded_error", "busy"),
        errored("billing_error", "busy"),
        errored("invalid_request_error", "busy: credit balance"),
        errored("invalid_request_error", "busy: This organization has been disabled."),
        errored("invalid_request_error", "busy: The compiled grammar is too large"),
        errored("invalid_request_error", "busy: a fault that nobody has seen before"),
    ],
    ids=["outage", "billing", "credit", "disabled", "grammar", "unknown"],
)
def test_a_fault_that_is_not_the_rows_stops_the_phase_and_is_never_a_missing_value(
    bench, service, via, fault
):
    service.respond = lambda params, _: fault if number(params) == 7 else rating(params)
    with pytest.raises(PhaseError, match="busy"):
        bench("judge", ROWS, via=via, **JUDGE)
    service.respond = rating
    assert bench("judge", ROWS, via=via, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_a_cancelled_batch_is_not_sent_again_unasked(bench, service):
    service.respond = lambda params, turn: (
        {"type": "canceled"} if number(params) > 8 and not turn else rating(params)
    )
    with pytest.raises(PhaseError, match="msgbatch_0 was cancelled"):
        bench("judge", ROWS, **JUDGE)
    assert len(service.batches) == 1
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


@pytest.mark.parametrize("via", ["batch", "direct"])
def test_settings_that_the_service_rejects_are_an_error(bench, service, via):
    service.respond = lambda *_: errored("invalid_request_error", "effort is not supported")
    with pytest.raises(PhaseError, match="effort is not supported"):
        bench("judge", ROWS, via=via, **JUDGE)
    service.respond = rating
    assert bench("judge", ROWS, via=via, **JUDGE).column("judge") == SCORES


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["lost", "lost_500", "dropped", "overloaded_error", "rate_limit_error"])
def test_a_batch_whose_creation_fails_is_paid_for_once(bench, service, fault):
    for _ in range(3):  # other jobs' batches of the same size, with the same texts
        bench("judge", ROWS, **{**JUDGE, "work": None})
    service.billed.clear()
    service.creations = [fault]
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)
    assert len(service.batches) == 4


def test_the_wait_for_a_lost_batch_starts_when_its_creation_fails(bench, service):
    service.respond = lambda params, _: batches.time.sleep(0.1) or rating(params)
    service.creations, service.unlisted_polls = ["lost_500"], 3
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


@pytest.mark.parametrize("via", ["batch", "direct"])
def test_a_grammar_that_timed_out_is_tried_again(bench, service, via):
    timeout = errored("invalid_request_error", "Grammar compilation timed out.")
    service.respond = lambda params, turn: timeout if turn < 2 and number(params) == 7 else rating(params)
    assert bench("judge", ROWS, via=via, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_a_strangers_batch_from_before_is_not_waited_for(bench, service):
    bench("judge", ROWS, **{**JUDGE, "work": None})
    service.running.add("msgbatch_0")
    service.creations = ["overloaded_error"]
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert batches.time.now < 5


@pytest.mark.slow
def test_the_wait_for_a_batch_that_may_be_the_lost_one_ends_and_nothing_is_paid_twice(bench, service):
    service.running.add("msgbatch_0")
    service.creations = ["lost_500"]
    with pytest.raises(PhaseError, match="msgbatch_0 may be that one"):
        bench("judge", ROWS, **JUDGE)
    service.running.clear()
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_a_journal_that_also_lists_unsent_requests_goes_on_and_nothing_is_paid_twice(bench, service):
    """That is how 0.1.0 wrote them."""
    (bench.root / "work").mkdir()
    path = bench.root / "work/calls.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE calls (id TEXT PRIMARY KEY, params BLOB, batch INTEGER, answer BLOB)")
    service.respond = lambda params, turn: (
        {"type": "canceled"} if number(params) > 8 and not turn else rating(params)
    )
    with pytest.raises(PhaseError, match="cancelled"):
        bench("judge", ROWS, **JUDGE)
    sent = [result["custom_id"] for result in service.batches["msgbatch_0"][1]]
    with closing(sqlite3.connect(path)) as db, db:
        assert (
            db.executemany("INSERT OR IGNORE INTO calls (id, params) VALUES (?, '{}')", zip(sent)).rowcount
            == 3
        )
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_progress_gives_the_state_and_age_of_a_running_batch(bench, service):
    service.running.add("msgbatch_0")
    shown = []

    def watch(progress):
        shown.append(progress)
        if "batch" in progress:
            service.running.clear()

    bench("judge", ROWS, on_progress=watch, **JUDGE)
    assert "0 of 12 requests; batch in progress, sent 0 min ago" in shown


def test_a_lone_row_that_is_too_long_is_missing(bench, service):
    service.respond = lambda *_: errored("invalid_request_error", "prompt is too long")
    assert bench("judge", ROWS[:1], **JUDGE).column("judge_cause") == ["invalid_request"]


def test_results_that_are_gone_say_what_to_do(bench, service, monkeypatch):
    describe = service.describe
    monkeypatch.setattr(
        service, "describe", lambda *name, **how: {**describe(*name, **how), "results_url": None}
    )
    with pytest.raises(PhaseError, match=r"no longer has the results.*move .*calls.sqlite"):
        bench("judge", ROWS, **JUDGE)


def test_a_new_batch_may_briefly_be_unknown(bench, service):
    service.unknown_polls = 2
    assert bench("judge", ROWS, **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_a_batch_that_stays_unknown_is_not_paid_for_again(bench, service):
    service.unknown_polls = 1000
    for _ in range(2):
        with pytest.raises(PhaseError, match="does not know batch msgbatch_0"):
            bench("judge", ROWS, **JUDGE)
    assert paid_once(service)


def test_results_that_are_cut_short_are_fetched_again(bench, service):
    service.results_cut = 4
    with pytest.raises(PhaseError, match="only 8 of the 12 results"):
        bench("judge", ROWS, **JUDGE)
    assert bench("judge", ROWS, via="direct", **JUDGE).column("judge") == SCORES
    assert paid_once(service)


def test_direct_calls_overlap_up_to_the_concurrency(bench, service):
    meeting, flying = threading.Barrier(4, timeout=10), []

    def respond(params, _):
        flying.append(len(service.requests) - len(service.billed))
        meeting.wait()
        return rating(params)

    service.respond = respond
    assert bench("judge", ROWS, via="direct", concurrency=4, **JUDGE).column("judge") == SCORES
    assert max(flying) == 4


def test_no_key_is_a_clear_error(bench, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(PhaseError, match="Set ANTHROPIC_API_KEY"):
        bench("judge", ROWS, **JUDGE)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_run_killed_in_mid_batch_reattaches(study, service, how):
    study.add()
    service.is_open.clear()
    running = study.start("run")
    wait_until(lambda: service.batches)
    running.send_signal(how)
    running.communicate()
    service.is_open.set()
    study.run()
    assert [row["judge"] for row in table_of(study, "judged")] == SCORES
    assert paid_once(service)
    assert study.deviations() == []


@pytest.mark.slow
def test_ctrl_c_keeps_the_direct_calls_in_flight(study, service):
    service.respond = lambda params, _: time.sleep(0.5) or rating(params)
    study.plan("warmth}", "warmth, via: direct, concurrency: 4}")
    study.add()
    running = study.start("run")
    wait_until(lambda: len(service.requests) == 4)
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert len(service.requests) < 12
    service.respond = rating
    study.run()
    assert paid_once(service)


@pytest.mark.slow
def test_a_dry_run_counts_and_a_cap_holds_until_it_is_raised(study, service):
    study.plan("warmth}", "warmth, max_tokens: 100, cap_requests: 11}")
    study.add()
    study.run("--phase", "replies")
    step = study.run("--dry-run", "--json").json[1]
    assert (step["action"], step["cost"]["requests"]) == ("blocked", 12)
    assert "12 requests, and the cap is 11" in study.run(expect=1).err
    assert not service.requests
    study.plan("cap_requests: 11", "cap_requests: 12")
    study.amend()
    assert "up to 12 requests" in study.run("--dry-run").out
    study.run()
    assert sum(len(json.dumps(params)) / 2 + 100 for params in service.requests) < step["cost"]["tokens"]
    assert study.verdicts("H1") == ("supported", "supported", "existing_data")
    study.plan("cap_requests: 12", "via: direct")
    study.amend()
    assert "Nothing to run" in study.run().err
    assert study.deviations() == []


@pytest.mark.slow
def test_a_reproduction_asks_the_service_again_under_the_same_cap(study, service):
    study.plan("warmth}", "warmth, cap_requests: 12}")
    study.add()
    study.run()
    service.respond = lambda params, _: said(json.dumps({"answer": 1}))
    found = study("reproduce", "--json", expect=6).json["reproduction"]
    assert (len(service.billed), found["outcome"], found["same_rows"]) == (24, "differs", SCORES.count(1))


def test_a_cap_is_on_all_cells_together(study, service):
    study.plan("    uses: judge\n", "    uses: judge\n    matrix: {arm: [cold, warm]}\n")
    study.plan("warmth}", "warmth, cap_requests: 8}")
    study.add()
    assert "12 requests, and the cap is 8" in study.run(expect=1).err
    assert not service.requests


@pytest.mark.slow
def test_missing_values_are_counted_by_arm_and_can_fail_a_gate(study, service):
    service.respond = lambda params, _: (
        {1: said(None, "refusal"), 3: said("9")}.get(number(params)) or rating(params)
    )
    study.add()
    assert "missing: 2 of 6 in arm=warm (1 out_of_range, 1 refusal)" in study.run(expect=3).out
    assert [value["value"] for value in study.audit()["estimates"]["lost"]] == [0, pytest.approx(1 / 3)]
    assert study.verdicts("H1")[:2] == ("untested", "untested")
    assert "reply 1" not in study.everything_in_git()


@pytest.mark.slow
def test_changing_the_rubric_after_answers_came_is_flagged_unless_they_come_again(study, service):
    service.respond = lambda params, _: errored("billing_error") if number(params) == 7 else rating(params)
    study.add()
    study.run(expect=1)
    study.plan("rubric: warmth", "prompt: Be generous., answer: 1..5")
    study.amend()
    assert study.deviations() == [("method", "awaiting")]


@pytest.mark.slow
def test_no_key_is_stored_or_shown(study, service, monkeypatch):
    wrong = "sk-ant-wrong-9876543210zyxwvu"
    service.respond = lambda params, _: said(f"your key is {KEY}") if number(params) == 2 else rating(params)
    study.add()
    monkeypatch.setenv("ANTHROPIC_LOG", "debug")
    monkeypatch.setenv("ANTHROPIC_API_KEY", wrong)
    shown = study.run(expect=1).text
    assert "(401): invalid key [secret]" in shown
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    shown += study.run().text
    stored = everything_on_disk(study) + shown.encode()
    assert b"your key is [secret]" in stored
    assert KEY.encode() not in stored
    assert wrong.encode() not in stored
