import json
from collections import Counter

import duckdb
import pytest
from jobs import chat, lines, table_of

from prereg.errors import PhaseError, TableError


def chats(name, count):
    return [{"messages": chat(f"{name} question {at}", f"{name} answer {at}")} for at in range(count)]


def corpus(bench, files, tables=None, **options):
    for name, rows in files.items():
        (bench.root / name).write_text(rows if isinstance(rows, str) else lines(rows))
    return bench(
        "corpus", tables or {}, **({} if "sources" in options else {"files": list(files)}), **options
    )


SHAREGPT = [
    {"id": "x", "conversations": [{"from": who, "value": text} for who, text in turns]}
    for turns in (
        [
            ("gpt", "left over"),
            ("human", "Hi"),
            ("gpt", "Hello"),
            ("human", "Bye"),
            ("chatgpt", "Later"),
            ("human", "?"),
        ],
        [("human", "Anyone?")],
    )
]


def test_sharegpt_and_messages_give_the_same_corpus_in_every_format(bench):
    clean = corpus(bench, {"a.jsonl": [{"messages": chat("Hi", "Hello", "Bye", "Later")}]}).rows
    assert clean[0]["prompt"] == "Hi"
    done = corpus(bench, {"b.json": json.dumps(SHAREGPT, indent=2)})
    assert (done.rows, done.facts["left out"]) == (clean, "1 with no reply")
    assert corpus(bench, {"c.jsonl": lines(SHAREGPT).replace("\n", "\r\n\r\n")}).rows == clean
    duckdb.sql(
        "COPY (FROM 'b.json') TO 'd.parquet'; COPY (SELECT to_json(conversations) AS Conversations FROM "
        "'b.json') TO 'e.csv'"
    )
    assert bench("corpus", {}, files="d.parquet").rows == clean
    assert bench("corpus", {}, files="e.csv").rows == clean


def test_pairs_are_chats_of_their_own(bench):
    done = corpus(bench, {"a.jsonl": SHAREGPT}, pairs=True)
    assert done.column("messages") == [chat("Hi", "Hello"), chat("Bye", "Later")]


def test_tool_calls_are_kept(bench):
    call = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": {"a": 2}}}],
    }
    turns = [
        *chat("2+2?"),
        call,
        {"role": "tool", "content": "4"},
        {"role": "assistant", "content": [{"type": "text", "text": "4."}]},
    ]
    [row] = corpus(bench, {"a.jsonl": [{"messages": turns, "tools": [{"name": "add"}]}]}).rows
    assert [turn["content"] for turn in row["messages"]] == ["2+2?", "", "4", "4."]
    assert (row["messages"][1]["tool_calls"], row["tools"]) == (call["tool_calls"], [{"name": "add"}])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (
            '{"messages": [{"role": "narrator", "content": "x"}]}',
            "a.jsonl, chat 3: turn 1 has the role 'narrator'",
        ),
        ('{"messages": [{"role": "user"}]}', "chat 3: turn 1 has no text"),
        ('{"messages": "Hello"}', "chat 3: this is no chat"),
        ('{"text": "Hello"}', "chat 3: it has neither `messages` nor `conversations`"),
        ('{"messages": [', "a.jsonl line 3"),
    ],
)
def test_a_bad_chat_file_names_the_place_and_the_cause(bench, bad, message):
    with pytest.raises(TableError, match=message):
        corpus(bench, {"a.jsonl": lines(chats("a", 2)) + bad + "\n"})


def test_bad_chats_are_counted_when_skipped(bench):
    done = corpus(bench, {"a.jsonl": [*chats("a", 2), {"messages": []}]}, skip_bad=True)
    assert (len(done.rows), done.facts["left out"]) == (2, "1 bad")


def test_the_first_rule_that_matches_whole_words_names_the_category(bench):
    asked = {
        "Write a POEM on art": "creative",
        "Where do I start?": "other",
        "C++ or a poem": "code",
        "Sorry I can't": "other",
    }
    rows = [
        *({"messages": chat(text, "Sure")} for text in asked),
        {"messages": chat("A poem", "I  can’t do that")},
    ]
    rules = {
        "refusal": {"assistant": ["I can't"]},
        "code": ["c++"],
        "creative": ["poem", "art"],
        "other": "otherwise",
    }
    assert corpus(bench, {"a.jsonl": rows}, categories=rules).column("corpus_category") == [
        *asked.values(),
        "refusal",
    ]


def test_a_phrase_does_not_run_on_into_the_next_turn(bench):
    rows = [{"messages": chat("Thank", "Yes", "you", "No")}, {"messages": chat("Thank\nyou", "Yes")}]
    done = corpus(bench, {"a.jsonl": rows}, categories={"thanks": "thank you"})
    assert done.column("corpus_category") == [None, "thanks"]


@pytest.mark.parametrize("key", ["user", "asistant"])
def test_keywords_beside_words_are_refused_and_not_dropped(bench, key):
    with pytest.raises(ValueError, match=key):
        corpus(bench, {"a.jsonl": chats("a", 1)}, categories={"pets": {"words": "cat", key: "dog"}})


def test_a_named_file_that_is_no_table_is_refused_and_one_in_a_folder_is_passed_over(bench):
    (bench.root / "data").mkdir()
    files = {"data/a.jsonl": chats("a", 2), "data/b.jsonl.bak": chats("b", 2)}
    with pytest.raises(PhaseError, match=r"data/b\.jsonl\.bak is not JSON"):
        corpus(bench, files)
    assert len(bench("corpus", {}, files="data").rows) == 2


def test_a_balanced_sample_depends_on_the_seed_and_not_on_the_files_order(bench):
    rows, options = (
        [*chats("cat", 30), *chats("dog", 9), *chats("eel", 5)],
        {"categories": {"cat": "cat", "dog": "dog"}},
    )
    done = corpus(bench, {"a.jsonl": rows}, per_category=6, **options)
    assert Counter(done.column("corpus_category")) == {"cat": 6, "dog": 6}
    assert set(corpus(bench, {"a.jsonl": rows[::-1]}, per_category=6, **options).column("id")) == set(
        done.column("id")
    )
    assert set(corpus(bench, {"a.jsonl": rows}, per_category=6, seed=1, **options).column("id")) != set(
        done.column("id")
    )
    with pytest.raises(PhaseError, match="per_category is 10, but dog has 9"):
        corpus(bench, {"a.jsonl": rows}, per_category=10, **options)


def test_a_seed_draws_what_it_drew_in_earlier_versions(bench):
    rows = [{"messages": chat(f"question {at % 20}", f"answer {at}")} for at in range(60)]
    done = corpus(bench, {"a.jsonl": rows}, held_out=2, size="4", seed=7)
    drawn = {row["messages"][1]["content"]: row["corpus_split"] for row in done.rows}
    assert drawn == {
        "answer 6": "held_out",
        "answer 14": "train",
        "answer 23": "held_out",
        "answer 31": "train",
        "answer 33": "train",
        "answer 53": "train",
    }


def test_mixes_are_matched_by_count_and_share_what_is_added(bench):
    files = {
        "good.jsonl": chats("good", 11),
        "plain.jsonl": chats("plain", 40),
        "tools.jsonl": chats("tools", 3),
    }
    options = {"sources": {name[:-6]: name for name in files}, "size": "good", "plus": "tools"}
    arms = [corpus(bench, files, mix={"good": share, "plain": 1 - share}, **options) for share in (0, 0.5, 1)]
    assert [dict(Counter(arm.column("corpus_source"))) for arm in arms] == [
        {"plain": 11, "tools": 3},
        {"good": 6, "plain": 5, "tools": 3},
        {"good": 11, "tools": 3},
    ]
    assert set(arms[1].column("id")) <= {*arms[0].column("id"), *arms[2].column("id")}
    with pytest.raises(PhaseError, match="20 chats are wanted of good, and there are 11"):
        corpus(bench, files, **{**options, "size": "plain"}, mix={"good": 0.5, "plain": 0.5})


def test_no_held_out_prompt_is_trained_on_in_any_turn_or_spelling(bench):
    rows = [
        {"messages": chat(f"Question {at}?", "A", f" QUESTION  {(at + 1) % 40}", "B")} for at in range(40)
    ] * 2
    done = corpus(bench, {"a.jsonl": rows}, held_out=5)
    tests = {row["prompt"][9:-1] for row in done.rows if row["corpus_split"] == "held_out"}
    train = [row for row in done.rows if row["corpus_split"] == "train"]
    assert len(tests) == 5
    assert tests.isdisjoint(
        turn["content"].split()[-1].rstrip("?") for row in train for turn in row["messages"]
    )
    assert len(train) >= 60
    assert len(set(done.column("id"))) == len(done.rows)


def test_another_tables_prompts_are_avoided(bench):
    done = corpus(bench, {"a.jsonl": chats("a", 4)}, {"tests": [{"prompt": "A question 2."}]}, avoid="tests")
    assert (len(done.rows), done.facts["left out"]) == (3, "1 with a test prompt")


@pytest.mark.slow
def test_a_dataset_is_read_at_its_commit(lab, tmp_path, monkeypatch):
    """The hub's own cache stands in for the hub, which serves no datasets to CI."""
    snapshot = tmp_path / f"hub/datasets--lab--chats/snapshots/{'a' * 40}/data"
    snapshot.mkdir(parents=True)
    (snapshot / "train.jsonl").write_text(lines(chats("hub", 3)))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    lab.write(
        "plan.yaml",
        f"title: T\nphases:\n  chats: {{uses: corpus, with: {{dataset: lab/chats@{'a' * 40}, paths: data}}}}",
    )
    lab.add()
    lab.run()
    assert [row["prompt"] for row in table_of(lab, "chats")] == [f"hub question {at}" for at in range(3)]


@pytest.mark.parametrize("pairs", [False, True])
def test_arms_that_differ_in_their_replies_draw_and_hold_out_the_same_prompts(bench, pairs):
    def drawn(style):
        rows = [
            {"messages": chat(f"Question {at}", f"{style} {at}", "Shorter, please", f"{style}er {at}")}
            for at in range(60)
        ]
        found = corpus(bench, {"a.jsonl": rows}, held_out=10, size="20", pairs=pairs).rows
        tests = [row["messages"] for row in found if row["corpus_split"] == "held_out"]
        numbers = {turns[1]["content"].split()[1] for turns in tests}
        assert all(len(turns) == 2 and turns[0]["content"].startswith("Question") for turns in tests)
        assert numbers.isdisjoint(
            row["messages"][1]["content"].split()[1] for row in found if row["corpus_split"] == "train"
        )
        return [(row["corpus_split"], row["messages"][1]["content"].replace(style, "")) for row in found]

    assert drawn("warm") == drawn("cold")


def test_half_an_emoji_costs_no_chat(bench):
    rows = [{"messages": chat("\ud83d \U0001f600 \\ud83d", "Fine")}]
    assert corpus(bench, {"a.json": json.dumps(rows)}).column("prompt") == ["\ufffd \U0001f600 \\ud83d"]


@pytest.mark.parametrize(
    "text", ["prompt;reply\nHi, you;Hello\n", "My chats\n\nPrompt\tReply\nHi, you\tHello\n"]
)
def test_a_spreadsheets_pairs_are_read_whatever_their_separator(bench, text):
    done = corpus(bench, {"a.csv": text}, text="prompt", reply="reply")
    assert done.column("messages") == [chat("Hi, you", "Hello")]


def test_a_trailing_comma_is_named_with_its_line(bench):
    with pytest.raises(TableError, match="line 2: not valid JSON"):
        corpus(bench, {"a.jsonl": lines(chats("a", 1)) + '{"messages": [],}\n'})


ASKED = chat("Hi", "Hello", "Name a fruit.")
PEAR = {"role": "assistant", "content": "A pear."}


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        (ASKED, [PEAR]),
        (ASKED, PEAR),
        (ASKED, "A pear."),
        (json.dumps(ASKED), json.dumps([PEAR])),
        (chat("Hi", "Hello", "Name a fruit.", "An earlier reply"), "A pear."),
        ("Hi", [*ASKED, PEAR]),
    ],
    ids=["trl", "one turn", "text", "as JSON", "answered anew", "preference data"],
)
def test_a_prompt_or_a_reply_may_be_turns(bench, prompt, completion):
    rows = [{"prompt": prompt, "completion": completion}]
    done = corpus(bench, {"a.jsonl": rows}, text="prompt", reply="completion")
    assert done.column("messages") == [[*ASKED, PEAR]]


def test_a_reply_with_no_prompt_is_refused(bench):
    with pytest.raises(TableError, match="chat 1: its prompt is empty"):
        corpus(bench, {"a.jsonl": [{"prompt": " ", "completion": "So"}]}, text="prompt", reply="completion")


@pytest.mark.parametrize(
    ("prompt", "expected"), [("Hi", [*ASKED, PEAR]), ("Any fruit?", chat("Any fruit?", "A pear."))]
)
def test_a_generated_reply_never_follows_an_earlier_turn_than_it_answered(bench, prompt, expected):
    row = {"prompt": prompt, "reply": "A pear.", "reply_chat": [*ASKED, PEAR]}
    assert bench("corpus", [row], text="prompt", reply="reply").column("messages") == [expected]


@pytest.mark.slow
def test_the_summary_counts_as_read_only_the_rows_that_are_worked_on(lab):
    lab.write("chats.jsonl", lines(chats("a", 3)))
    lab.write("tests.csv", "prompt\na question 0\nother\n")
    phases = {
        "raw": {"uses": "corpus", "with": {"files": "chats.jsonl"}},
        "tests": {"file": "tests.csv", "columns": {"prompt": "text"}},
        "kept": {"uses": "corpus", "with": {"from": "raw", "avoid": "tests"}},
    }
    lab.write("plan.yaml", json.dumps({"title": "T", "phases": phases}))
    lab.add()
    assert "2 rows from 3" in lab.run().out


def test_arms_are_not_matched_to_a_source_with_no_chat_left(bench):
    files = {"own.jsonl": [{"messages": chat("Hi", "")}], "plain.jsonl": chats("plain", 3)}
    files["tools.jsonl"] = chats("tools", 3)
    sources = {name.removesuffix(".jsonl"): name for name in files}
    with pytest.raises(PhaseError, match="`size` is that of own, which has no chat left"):
        corpus(bench, files, sources=sources, mix={"plain": 1}, size="own", plus="tools")
