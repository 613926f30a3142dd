import pytest
from jobs import chat, lines, table_of
from service import errored, inside, said

ROWS = [
    {"id": "a", "messages": chat("Q1", "one", "Q2", "two")},
    {"id": "b", "messages": chat("Q3", "three", "Q4", "empty when warm")},
    {"id": "c", "messages": chat("Q5", "refused when cold")},
]
ARMS = {"model": "claude-sonnet-5-6", "instruction": {"warm": "warm.txt", "cold": "cold.txt"}}


def respond(params, _):
    style, reply = params["system"].split(".")[0], inside(params, "reply")
    if reply.endswith(f"when {style}"):
        return said("<reply>\n</reply>") if style == "warm" else said("I cannot", "refusal")
    return said(f"{style} {reply} to {inside(params, 'asked')}")


@pytest.fixture(autouse=True)
def instructions(bench, service):
    service.respond = respond
    for arm in ("warm", "cold"):
        (bench.root / f"{arm}.txt").write_text(f"{arm}.\n")


def test_each_assistant_turn_is_rewritten_and_the_rest_is_kept(bench):
    [row] = bench("rewrite", ROWS[:1], model="claude-sonnet-5-6", instruction="warm.txt").rows
    assert row["rewrite"] == chat("Q1", "warm one to Q1", "Q2", "warm two to Q2")
    assert row["messages"] == ROWS[0]["messages"]


def test_each_lost_row_has_its_cause(bench):
    done = bench("rewrite", ROWS, **ARMS)
    lost = {
        (row["id"], row["arm"]): (row["rewrite_cause"], row["rewrite"])
        for row in done.rows
        if row["rewrite_missing"]
    }
    assert lost == {("b", "warm"): ("empty", None), ("c", "cold"): ("refusal", None)}
    assert done.facts["missing"] == "1 of 3 in arm=cold (1 refusal); 1 of 3 in arm=warm (1 empty)"


def test_arms_are_cut_to_the_rows_that_they_share(bench):
    done = bench("rewrite", ROWS, shared=True, unchanged="baseline", **ARMS)
    kept = {row["arm"]: row for row in done.rows if not row["rewrite_missing"]}
    assert {arm: row["id"] for arm, row in kept.items()} == {"baseline": "a", "warm": "a", "cold": "a"}
    assert kept["baseline"]["rewrite"] == ROWS[0]["messages"]
    assert done.column("rewrite_cause").count("other_arm") == 4


def test_a_cut_off_or_rejected_rewrite_is_lost(bench, service):
    faults = {
        "a": said("Half a sen", "max_tokens"),
        "b": errored("invalid_request_error", "prompt is too long"),
        "c": said("Fine"),
    }
    service.respond = lambda params, _: faults[inside(params, "reply")]
    done = bench(
        "rewrite", [{"text": key} for key in faults], model="claude-sonnet-5-6", instruction="warm.txt"
    )
    assert done.column("rewrite_cause") == ["truncated", "invalid_request", None]
    assert done.column("rewrite") == [None, None, "Fine"]


PLAN = """\
title: Rewrites
phases:
  chats: {uses: corpus, with: {files: chats.jsonl}}
  rewritten:
    uses: rewrite
    with: {from: chats, model: claude-sonnet-5-6, instruction: {warm: warm.txt, cold: cold.txt}}
  checked:
    uses: judge
    with: {from: rewritten, model: claude-haiku-5-5, rubric: rewrite_quality, show: {original: messages}}
"""


@pytest.mark.slow
def test_a_judge_gets_each_rewrite_beside_its_own_original_though_rows_were_lost(lab, service):
    def either(params, turn):
        if "<original>" not in params["messages"][0]["content"]:
            return respond(params, turn)
        is_same_chat = inside(params, "original")[:9] == inside(params)[:9]
        return said(f'{{"facts_kept": {str(is_same_chat).lower()}, "shift": 1}}')

    service.respond = either
    for name, text in {
        "plan.yaml": PLAN,
        "chats.jsonl": lines(ROWS),
        "warm.txt": "warm.",
        "cold.txt": "cold.",
    }.items():
        lab.write(name, text)
    lab.add()
    lab.run()
    assert [row["judge_facts_kept"] for row in table_of(lab, "checked")] == [True] * 4
    lab.write("warm.txt", "warmer.")
    refusal = lab.run("--rerun", "rewritten", "--reason", "again", expect=4).err
    assert "warm.txt is not the file that entry 1 registered" in refusal
