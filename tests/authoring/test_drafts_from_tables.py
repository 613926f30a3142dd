"""Plans drafted from tables, taken through the commands that a researcher would run next."""

import csv
import gzip
import io
import json
import re
import shutil
from pathlib import Path

import duckdb
import pytest
from lab import Lab, prereg

from prereg.authoring.draft import draft_plan
from prereg.errors import PlanError, TableError, UsageError
from prereg.registry.registration import read_plan

LOGS = Path(__file__).parents[1] / "artifacts" / "logs"
ROWS = [
    {
        "reply": f"A reply, number {item} of {arm}",
        "prompt_tokens": 10 + item,
        "arm": arm,
        "item": f"1.{item}",
        "score": (item % 3) / 4 + lift,
    }
    for arm, lift in (("warm", 0.5), ("baseline", 0))
    for item in range(1, 11)
]
ROWS[0]["score"] += 0.25


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def drafted(tmp_path, content, name="t.csv"):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode())
    (tmp_path / "plan.yaml").write_text(draft_plan(tmp_path / name, name))
    return read_plan(tmp_path / "plan.yaml", "plan.yaml")[0]


SAVED = {
    "t.csv": as_csv(ROWS),
    "t.tsv": as_csv(ROWS, "\t"),
    "excel.csv": "\ufeffScores, final;;;;\r\n;;;;\r\n"
    + as_csv(ROWS, ";").replace(";0.", ";0,").replace(";1.0\r", ";1,0\r"),
    "t.json": json.dumps(ROWS),
    "t.jsonl": "\ufeff" + "\n".join(map(json.dumps, ROWS)),
    "t.parquet": None,
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_draft(tmp_path, name):
    if name == "t.parquet":
        (tmp_path / "t.json").write_text(json.dumps(ROWS))
        duckdb.sql(f"copy (from '{tmp_path}/t.json') to '{tmp_path}/t.parquet'")
    plan = drafted(tmp_path, SAVED[name], name)
    types = {"prompt_tokens": "integer", "arm": "text", "item": "text", "score": "number"}
    assert plan.phases["results"].types() == types
    effect = plan.estimates["effect"]
    assert (effect.columns, effect.compare, effect.cluster) == (
        ["score"],
        {"arm": ["warm", "baseline"]},
        ["item"],
    )


def test_a_draft_is_checked_registered_and_run(lab):
    lab.write("plan.yaml", draft_plan(lab.write("data/r.csv", as_csv(ROWS)), "data/r.csv"))
    assert "warning" not in lab("check", "plan.yaml").text.lower()
    lab.add()
    lab.run()
    [effect] = lab.audit()["estimates"]["effect"]
    assert (effect["value"], effect["n"]) == (pytest.approx(0.525), 10)
    assert lab.verdicts("H1") == ("higher", "higher", "existing_data")


def test_a_draft_is_the_same_whichever_arm_wins(tmp_path):
    turned = [{**row, "score": -7 * row["score"]} for row in reversed(ROWS)]
    (tmp_path / "a.csv").write_text(as_csv(ROWS))
    (tmp_path / "b.csv").write_text(as_csv(turned))
    assert draft_plan(tmp_path / "a.csv", "r.csv") == draft_plan(tmp_path / "b.csv", "r.csv")


@pytest.mark.slow
def test_awkward_names_and_labels_survive(lab):
    arms = ["null", "1.10", "no", "a: b, [c] #d", 'it\'s "{x}"', "two\nlines", "*é 🙂"]
    rows = [
        {"Condition": arm, "Prompt #": item, "Score (0–1): v1.2": item / 7 + at, "rows": 3, "": item}
        for at, arm in enumerate(arms)
        for item in range(3)
    ]
    path = "my data/#1: [a].csv"
    lab.write("plan.yaml", draft_plan(lab.write(path, as_csv(rows)), path))
    lab.add()
    lab.run()
    found = {value["group"]["condition"]: value["value"] for value in lab.audit()["estimates"]["effect"]}
    assert found == pytest.approx({arm: at - 2 for at, arm in enumerate(arms) if arm != "no"})


def test_types_come_from_every_row(tmp_path):
    content = (
        "x,ok,release,code,broken,Score,score\n"
        + "1,Yes,1.1,7,1,2,3\n" * 30_000
        + "0.6,NA,1.10,007,high,2,3.5\n"
    )
    assert drafted(tmp_path, content).phases["results"].types() == {
        "x": "number",
        "ok": "boolean",
        "release": "text",
        "code": "text",
        "broken": "text",
        "score": "integer",
        "score_2": "number",
    }
    assert "text only because of 1 value" in (tmp_path / "plan.yaml").read_text()


def test_seeds_and_items_are_both_units(tmp_path):
    rows = [
        {
            "id": f"{tuned}{seed}{item}",
            "method": tuned,
            "seed": seed,
            "question": item,
            "out": {"correct": item > seed},
        }
        for tuned in ("sft", "dpo")
        for seed in range(3)
        for item in range(8)
    ]
    plan = drafted(tmp_path, json.dumps(rows), "t.json")
    effect = plan.estimates["effect"]
    assert (effect.compare, effect.cluster) == ({"method": ["sft", "dpo"]}, ["seed", "question"])
    assert plan.phases["results"].columns[effect.columns[0]].field == "out.correct"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "score", "value"),
    [
        ("epochs.eval", "match", 0.625),
        ("two_filters.jsonl", "as_said_exact_match", 0.4),
        ("one_error.json", "graded", None),
    ],
)
def test_a_log_with_several_scores_is_drafted_once_one_is_chosen(lab, name, score, value):
    draft = draft_plan(Path(shutil.copy(LOGS / name, lab.root)), name)
    lab.write("plan.yaml", draft)
    assert score in lab.add(expect=2).err
    lab.write("plan.yaml", re.sub(r"CHOOSE\(.*?\)", score, draft))
    lab.add()
    lab.run()
    assert lab.audit()["estimates"]["average"][0]["value"] == value


def test_a_logs_only_score_is_the_outcome_and_its_missing_rows_are_named(tmp_path):
    log = json.loads((LOGS / "one_error.json").read_text())
    for sample in log["samples"]:
        if sample.get("scores"):
            sample["scores"] = {"graded": sample["scores"]["graded"]}
    assert drafted(tmp_path, json.dumps(log), "t.json").estimates["average"].columns == ["graded"]
    assert "1 row has no outcome" in (tmp_path / "plan.yaml").read_text()


@pytest.mark.parametrize(
    "content", ["arm,ok\na,1\nb,0\n", "arm,id,ok\n" + "a,1,1\nb,1,0\na,2,1\nb,2,0\n", "note\nhello\n"]
)
def test_a_table_too_thin_to_test_gives_a_valid_plan_with_no_hypothesis(lab, content):
    lab.write("plan.yaml", draft_plan(lab.write("t.csv", content), "t.csv"))
    lab("check", "plan.yaml")
    assert "# hypotheses:" in lab.read("plan.yaml")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "arm,score\n", "has no rows"),
        ("t.csv", "1,2\n3,4\n", "Add a header"),
        ("t.csv", "base,0.5\nbase,0.7\nwarm,0.9\n", "line 1: this looks like a row of values"),
        ("t.tsv", "q1\tTrue\nq2\tFalse\n", "line 1: this looks like a row of values"),
        ("t.csv", "arm,score\na,1\nb\na,2\n", "line 3: 1 field"),
        ("t.json", "[1, 2]", "no rows with plain values"),
        ("t.docx", "", "is not a table"),
        ("{t}.csv", "x\n1\n", "Rename the file"),
    ],
)
def test_a_file_that_is_no_table_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises((TableError, UsageError), match=message):
        drafted(tmp_path, content, name)


def test_init_drafts_a_plan_whose_gate_needs_only_a_number(tmp_path):
    (table := tmp_path / "results.csv").write_text(as_csv(ROWS).replace("warm", "−1 “w”"))
    assert "$EDITOR analyses/plan.yaml" in prereg(tmp_path, "init", "study", "--from", table).out
    study = Lab(tmp_path / "study")
    assert study.read("data/results.csv") == table.read_text() and not (study.root / "runner").exists()
    study.edit(
        "analyses/plan.yaml",
        "# gates:\n#   check:\n#     pass: effect >= NUMBER",
        "gates:\n  check:\n    pass: effect >= 0.6",
    )
    study("add", "entry")
    study.run(expect=3)
    assert "A reply" not in study.everything_in_git()
    study("init", "--from", "data/results.csv")
    assert "needs analyses/results.yaml" in study("init", "--from", "data/results.csv", expect=2).err


def test_a_table_that_cannot_be_read_starts_no_study(tmp_path):
    (tmp_path / "empty.csv").touch()
    for name in ("empty.csv", "absent.csv"):
        assert name in prereg(tmp_path, "init", "study", "--from", name, expect=2).err
    assert not (tmp_path / "study").exists()


def table_with(**columns):
    """Twenty rows in two arms. Each column is a function of the row's number."""
    rows = [{"arm": "ab"[at % 2], **{name: of(at) for name, of in columns.items()}} for at in range(20)]
    return as_csv(rows)


def fraction(at):
    return at % 7 / 9


@pytest.mark.parametrize(
    "columns",
    [
        {"eval_steps": lambda at: 500},
        {"cost_usd": fraction, "completion_tokens": lambda at: at % 7},
        {"stamp": lambda at: 1.7e9 + at / 3},
        {"position": lambda at: at},
        {"gpu_mem": lambda at: 4000 + 7 * at},
        {"top_p": lambda at: [0.9, 0.95][at % 2]},
        {"beta": lambda at: [0.1, 0.3, 0.5][at % 3]},
        {"score_version": lambda at: 2 + at % 3, "max_score": lambda at: 5 + at % 3},
        {"passing_score": lambda at: 0.5, "warmth": fraction, "fluency": fraction},
        {"loss": fraction, "accuracy": fraction},
        {"warmth": lambda at: at or "high", "fluency": fraction},
        {"warmth": lambda at: f"{at}%", "fluency": fraction},
    ],
    ids="+".join,
)
def test_an_outcome_that_nothing_singles_out_is_left_open(tmp_path, columns):
    with pytest.raises(PlanError, match=f"left this choice to you.*{list(columns)[-1]}"):
        drafted(tmp_path, table_with(**columns))


@pytest.mark.parametrize("name", ["judge_score", "isCorrect", "win_rate", "pass@1", "token_accuracy"])
def test_an_outcome_is_found_by_its_last_word(tmp_path, name):
    plan = drafted(tmp_path, table_with(score_time=fraction, reward_tokens=fraction, **{name: fraction}))
    [outcome] = plan.estimates["effect"].columns
    assert (plan.phases["results"].columns[outcome].field or outcome) == name


def test_a_measurement_is_no_unit_whatever_its_name_ends_in(tmp_path):
    columns = {"price_per_example": fraction, "odd_sample": fraction, "tokens_prompt": lambda at: at % 5}
    plan = drafted(tmp_path, table_with(**columns, words_per_question=lambda at: at % 5, score=fraction))
    assert not plan.estimates["effect"].cluster
    assert plan.phases["results"].types()["price_per_example"] == "number"


def test_rival_arms_are_left_open(tmp_path):
    content = table_with(topic=lambda at: "xyz"[at % 3], score=fraction).replace("arm", "tuning")
    with pytest.raises(PlanError, match="your choice among: tuning, topic"):
        drafted(tmp_path, content)


def test_a_lone_category_that_is_not_named_like_an_arm_is_left_open(tmp_path):
    with pytest.raises(PlanError, match="your choice among: topic"):
        drafted(tmp_path, table_with(score=fraction).replace("arm", "topic"))


def test_lists_with_the_same_columns_leave_the_rows_open(tmp_path):
    with pytest.raises(PlanError, match="your choice among: train, test 2"):
        drafted(tmp_path, json.dumps({"train": ROWS * 2, "test #2": ROWS}), "t.json")


def test_a_key_that_rows_spell_differently_is_one_column(tmp_path):
    lines = [json.dumps(row) for row in ROWS]
    lines[3] = lines[3].replace('"score"', '"Score"').replace('"arm"', '"Arm"')
    plan = drafted(tmp_path, "\n".join(lines), "t.jsonl")
    assert sorted(plan.phases["results"].columns) == ["arm", "item", "prompt_tokens", "score"]
    assert "no outcome" not in (tmp_path / "plan.yaml").read_text()


def test_a_plan_registers_only_once_its_open_choice_is_made(lab):
    table = lab.write("t.csv", table_with(warmth=lambda at: at % 2 + at // 10 / 2, fluency=fraction))
    lab.write("plan.yaml", draft_plan(table, "t.csv"))
    line = lab.read("plan.yaml").split("CHOOSE")[0].count("\n") + 1
    assert f"plan.yaml line {line}: the draft left this choice" in lab.add(expect=2).err
    lab.plan("CHOOSE(warmth, fluency)", "warmth")
    lab.add()
    lab.run()
    assert lab.audit()["estimates"]["effect"][0]["value"] == pytest.approx(1)


@pytest.mark.slow
def test_roles_are_found_at_the_far_end_of_a_wide_table(tmp_path):
    features = {f"c{number}": fraction for number in range(400)}
    plan = drafted(tmp_path, table_with(**features, item=lambda at: at // 2, score=fraction))
    assert (plan.estimates["effect"].columns, plan.estimates["effect"].cluster) == (["score"], ["item"])


def test_a_training_history_is_drafted_and_not_the_settings_around_it(tmp_path):
    history = [{"epoch": at / 3, "step": 10 * at, "loss": 1 / at, "grad_norm": at / 7} for at in (1, 2, 3)]
    history.append({"epoch": 1, "step": 30, "eval_loss": 0.4})
    plan = drafted(tmp_path, json.dumps({"epoch": 1, "eval_steps": 500, "log_history": history}), "t.json")
    assert plan.estimates["average"].columns == ["loss"]
    assert plan.phases["results"].columns["loss"].layout.rows_at == "log_history"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv", "t.json", "parts"])
def test_init_copies_and_reads_a_table_however_it_was_saved(tmp_path, name):
    table, options = tmp_path / name, []
    if name == "t.csv.gz":
        table.write_bytes(gzip.compress(as_csv(ROWS).encode()))
    elif name == "t.csv":
        table.write_bytes(as_csv(ROWS).replace("warm", "tiède").encode("cp1252"))
        assert "--encoding" in prereg(tmp_path, "init", "study", "--from", table, expect=2).err
        options = ["--encoding", "cp1252"]
    elif name == "t.json":
        table.write_text(json.dumps({"pilot": ROWS[:10] * 3, "main": {"rows": ROWS}}))
        options = ["--rows-at", "main.rows"]
    else:
        (tmp_path / "t.json").write_text(json.dumps(ROWS))
        duckdb.sql(f"copy (from '{tmp_path}/t.json') to '{table}' (format parquet, partition_by (arm))")
    prereg(tmp_path, "init", "study", "--from", table, *options)
    study = Lab(tmp_path / "study")
    study("add", "entry")
    study.run()
    assert study.audit()["estimates"]["effect"][0]["value"] == pytest.approx(0.525)


@pytest.mark.parametrize("score", [lambda at: at or "#DIV/0!", lambda at: f"{at}%"])
def test_an_outcome_that_cannot_be_read_is_refused_at_its_line(tmp_path, score):
    with pytest.raises(TableError, match="line 2: score is"):
        drafted(tmp_path, table_with(score=score, warmth=fraction))


def test_a_misspelt_arm_is_named_and_is_no_arm_of_its_own(tmp_path):
    effect = drafted(tmp_path, as_csv([{**ROWS[0], "arm": "Warm."}, *ROWS[1:]])).estimates["effect"]
    assert (effect.compare, effect.cluster) == ({"arm": ["warm", "baseline"]}, ["item"])
    assert "spell their arm as 'Warm.'" in (tmp_path / "plan.yaml").read_text()
