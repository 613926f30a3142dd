"""Columns that the file has under another name or nested, and the logs of evaluation harnesses."""

import json
import re
import shutil
import sys
import warnings
from pathlib import Path

import duckdb
import pytest
from lab import FILE_PLAN

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect
from prereg.artifacts.tables.reading import read_table
from prereg.errors import TableError
from prereg.registry.registration import read_plan

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

LOGS = Path(__file__).with_name("logs")
NESTED = """\
{"ID": "a", "s": {"m": {"v": 0.5}, "a.b": 1, "c/d": 3}, "r": [["x"], ["y"]], "p.q": 7}
{"ID": "b", "s": {"m": null}, "r": [], "p.q": 8}
"""


@pytest.fixture(scope="module")
def connection():
    with connect() as connection:
        yield connection


@pytest.fixture
def read(connection, tmp_path):
    """The sorted rows of a file, given columns as `type` or `type field`."""

    def read(path, **columns):
        declared = {
            name: Column(text.split()[0], field=text.partition(" ")[2] or None)
            for name, text in columns.items()
        }
        read_table(connection, path, path.name, declared, {}, into=tmp_path / "out.parquet")
        return connection.execute(f"FROM '{tmp_path}/out.parquet' ORDER BY ALL").fetchall()

    return read


@pytest.fixture
def nested(tmp_path):
    (tmp_path / "t.jsonl").write_text(NESTED)
    return tmp_path / "t.jsonl"


def repacked(source, target, change=lambda name, content: [content], method=zipfile.ZIP_DEFLATED):
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(target, "w", method) as new,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # of a name that is written twice
        for name in old.namelist():
            for content in change(name, json.loads(old.read(name))):
                new.writestr(name, json.dumps(content))
    return target


def test_a_field_is_a_path_unless_a_key_spells_all_of_it(read, nested):
    fields = {"v": "number s.m.v", "w": r"integer s.a\.b", "x": "integer s.c/d", "y": "text r.1.0"}
    assert read(nested, item="text id", **fields, z="integer p.q") == [
        ("a", 0.5, 1, 3, "y", 7),
        ("b", None, None, None, None, 8),
    ]


def test_a_field_reaches_into_parquet(read, tmp_path):
    duckdb.sql(f"copy (select {{m: {{v: 0.1}}, l: [4, 5]}} as s) to '{tmp_path}/t.parquet'")
    assert read(tmp_path / "t.parquet", v="number s.m.v", w="integer s.l.1") == [(0.1, 5)]


def test_a_field_renames_a_header_and_hides_the_column_of_that_name(read, tmp_path):
    (tmp_path / "t.csv").write_text("A title\nscore;Judge's score (v1.2)\n1;0,5\n")
    assert read(tmp_path / "t.csv", score="number judge's score (v1.2)", old="integer score") == [(0.5, 1)]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("number s.mm.v", "t.jsonl: no row has mm under s. Did you mean m?"),
        ("number ss.m.v", "there is no column ss, from which the plan reads v. Did you mean s?"),
        ("number s.m", """line 1: v is '{"v":0.5}', which is not a number"""),
    ],
)
def test_a_field_that_leads_to_no_value_is_refused(read, nested, column, message):
    with pytest.raises(TableError) as refusal:
        read(nested, v=column)
    assert message in str(refusal.value)


def test_an_inspect_log_has_a_row_for_each_sample_and_epoch(read):
    scores = {"right": "boolean scores.match.value", "credit": "number scores.graded.value"}
    rows = read(LOGS / "epochs.eval", epoch="integer", id="text", **scores, shy="number scores.shy.value")
    assert rows == [
        (1, "1.1", True, 1, 1),
        (1, "1.2", True, 0.5, None),
        (1, "1.3", True, 0, 1),
        (1, "1.4", False, 0, 1),
        (2, "1.1", True, 1, 0),
        (2, "1.2", True, 0.5, None),
        (2, "1.3", False, 0, 0),
        (2, "1.4", False, 0, 0),
    ]


def test_a_sample_that_errored_is_a_missing_score_and_text_keeps_its_grade(read):
    columns = {"right": "boolean scores.match.value", "grade": "text scores.graded.value"}
    assert read(LOGS / "one_error.json", id="text", **columns, model="text")[2:] == [
        ("1.3", True, "N", "mockllm/model"),
        ("1.4", None, None, "mockllm/model"),
    ]


def test_a_deflated_log_is_read_and_a_sample_logged_twice_counts_once(read, tmp_path):
    def again(name, content):
        return [{**content, "scores": None}, content] if name.startswith("samples/") else [content]

    log = repacked(LOGS / "epochs.eval", tmp_path / "2027-01-02T11-03-07+00-00_sums.eval", again)
    assert read(log, right="integer scores.match.value") == [(0,)] * 3 + [(1,)] * 5


@pytest.mark.parametrize(
    ("name", "column", "message"),
    [
        ("epochs.eval", "boolean scores.graded.value", "sample 1.2, epoch 1: v is 'P', which is not boolean"),
        (
            "epochs.eval",
            "boolean scores.matched.value",
            "no row has matched under scores. Did you mean match?",
        ),
        ("stopped.eval", "boolean scores.match.value", "did not finish: its status is 'error'"),
        ("no_samples.eval", "boolean scores.match.value", "is a log with 0 of its 4 samples"),
        ("two_filters.jsonl", "number exact_match", "names one: as-said.exact_match, shouted.exact_match."),
    ],
)
def test_a_log_that_cannot_give_the_score_is_refused(read, name, column, message):
    with pytest.raises(TableError) as refusal:
        read(LOGS / name, v=column)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("member", "changes", "message"),
    [
        ("header.json", None, "its status is 'started'"),
        ("header.json", {"status": "cancelled"}, "its status is 'cancelled'"),
        ("header.json", {"invalidated": True}, "invalidated samples"),
        ("header.json", {"eval": None}, "not laid out as an Inspect log"),
        ("samples/1.4_epoch_2.json", None, "7 of its 8 samples"),
    ],
)
def test_an_inspect_log_that_is_not_whole_is_refused(read, tmp_path, member, changes, message):
    def change(name, content):
        return [content] if name != member else [{**content, **changes}] if changes else []

    with pytest.raises(TableError, match=message):
        read(repacked(LOGS / "epochs.eval", tmp_path / "t.eval", change), id="text")


@pytest.mark.parametrize("name", ["epochs.eval", "one_error.json"])
def test_a_log_that_is_cut_off_is_refused(read, tmp_path, name):
    (tmp_path / name).write_bytes((LOGS / name).read_bytes()[:9000])
    with pytest.raises(TableError, match="is not a whole Inspect log"):
        read(tmp_path / name, id="text")


def test_a_document_of_lm_evals_is_one_row_however_many_filters_it_has(read):
    columns = {"said": "boolean as-said.exact_match", "shouted": "boolean shouted.exact_match"}
    assert read(LOGS / "two_filters.jsonl", doc_id="integer", **columns, answer="text doc.answer") == [
        (0, True, False, "lol"),
        (1, False, True, "LOL"),
        (2, False, False, "sob"),
        (3, True, False, "lol"),
        (4, False, False, "alas"),
    ]
    lines = map(json.loads, (LOGS / "one_filter.jsonl").read_text().splitlines())
    assert read(LOGS / "one_filter.jsonl", doc_id="integer", acc="number") == [
        (line["doc_id"], line["acc"]) for line in lines
    ]


def test_two_runs_of_lm_eval_in_one_file_are_not_merged(read, tmp_path):
    (tmp_path / "t.jsonl").write_text((LOGS / "two_filters.jsonl").read_text() * 2)
    with pytest.raises(TableError, match="line 11: document 0 has the filter as-said twice"):
        read(tmp_path / "t.jsonl", v="number shouted.exact_match")


PLAN = """\
title: Sums
phases:
  log:
    file: log.eval
    columns: {id: text, right: {type: number, field: scores.graded.value}}
estimates:
  accuracy: {from: log, mean: right, cluster: [id]}
gates:
  able: {pass: accuracy >= 0.6}
"""
COPYING = """run: sh -c 'cp "$LOG" "$PREREG_OUT/$$_sums.eval"; exit $EXIT'\n    table: "*_sums.eval\""""


@pytest.mark.slow
def test_changing_a_field_after_results_is_flagged_and_the_registered_verdict_stays(lab):
    shutil.copy(LOGS / "epochs.eval", lab.root / "log.eval")
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run(expect=3)
    lab.plan("scores.graded.value", "scores.match.value")
    assert "number from scores.graded.value → number from scores.match.value" in lab.amend().text
    lab.run()
    assert lab.audit()["estimates"]["accuracy"][0]["value"] == 0.625
    assert lab.deviations() == [("method", True)]
    assert lab.verdicts("able") == ("failed", "passed", "deviated")
    found = lab.clone()("verify", "--recompute", "--json").json
    assert found["not_recomputed"] == []


@pytest.mark.slow
def test_a_field_chosen_once_the_log_is_there_earns_no_registered_pass(lab):
    lab.write("plan.yaml", PLAN.replace("file: log.eval", COPYING).replace("graded", "undecided"))
    lab.add()
    lab.run(expect=2, LOG=LOGS / "epochs.eval")
    lab.plan("undecided", "match")
    lab.amend()
    lab.run()
    assert lab.verdicts("able") == ("pending", "passed", "deviated")


@pytest.mark.parametrize(
    ("first", "code", "same", "flagged"),
    [
        ("never_started", 0, False, False),  # Inspect exits 0 when a task fails
        ("stopped", 0, False, True),
        pytest.param("stopped", 1, False, True, marks=pytest.mark.slow),
        ("stopped", 1, True, False),
    ],
)
def test_trying_again_is_flagged_if_an_unfinished_log_had_other_scores(
    lab, tmp_path, first, code, same, flagged
):
    def wrong(name, content):
        return [{**content, "scores": {"graded": {"value": "I"}}} if name.startswith("samples/") else content]

    lab.write("plan.yaml", PLAN.replace("file: log.eval", COPYING))
    lab.add()
    lab.run(expect=code or 2, LOG=LOGS / f"{first}.eval", EXIT=code)
    log = LOGS / "epochs.eval"
    lab.run(expect=3, LOG=log if same else repacked(log, tmp_path / "t.eval", wrong))
    assert [kind for kind, is_flagged in lab.deviations() if is_flagged] == ["rerun"] * flagged


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("file: log.eval", "sql: SELECT 1 AS right, 2 AS id", "a `sql` phase names its own columns"),
        (
            "estimates:",
            "  warm: {uses: sociot, with: {from: log, text: id}}\nestimates:",
            "`sql: SELECT * FROM log`",
        ),
    ],
)
def test_a_plan_is_refused_where_a_field_or_a_pattern_could_not_be_held_to(lab, old, new, message):
    lab.write("plan.yaml", PLAN.replace(old, new))
    assert message in lab("check", "plan.yaml", expect=2).text


@pytest.mark.slow
def test_a_query_follows_a_changed_field_and_carries_the_flag(lab):
    shutil.copy(LOGS / "epochs.eval", lab.root / "log.eval")
    query = "  kept: {requires: [log], sql: SELECT * FROM log}\nestimates:"
    lab.write("plan.yaml", PLAN.replace("estimates:", query).replace("from: log", "from: kept"))
    lab.add()
    lab.run(expect=3)
    lab.plan("graded", "match")
    lab.amend()
    lab.run()
    assert lab.verdicts("able") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_a_field_that_no_estimate_reads_may_change_freely(lab):
    shutil.copy(LOGS / "epochs.eval", lab.root / "log.eval")
    spare = "{id: text, spare: {type: text, field: target},"
    lab.write("plan.yaml", PLAN.replace("graded", "match").replace("{id: text,", spare))
    lab.add()
    lab.run()
    lab.plan("field: target", "field: input")
    lab.amend()
    lab.run()
    assert lab.verdicts("able") == ("passed", "passed", "existing_data")


def test_the_docs_plans_are_valid(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    names = ["reference/tables.md", "how-to/harnesses.md", "how-to/trackers.md"]
    page = "".join((docs / name).read_text() for name in names)
    plans = re.findall(r"```yaml\n(title:.*?)```", page, re.DOTALL)
    for text in plans:
        (tmp_path / "p.yaml").write_text(text)
        assert read_plan(tmp_path / "p.yaml", "p.yaml")[0].estimates
    assert len(plans) == 4


def test_rows_may_lie_under_one_key_of_a_json_object(lab):
    rows = [
        {"arm": arm, "prompt": n, "score": n * (arm == "warm")} for arm in ("warm", "base") for n in (1, 3)
    ]
    lab.write("plan.yaml", FILE_PLAN.replace("scores.csv", "scores.json"))
    lab.write("scores.json", json.dumps({"mean": 9, "examples": rows, "errors": rows[:1]}))
    assert "several places (errors, examples)" in lab.add(expect=2).err
    lab.write("scores.json", json.dumps({"mean": 9, "tags": ["a"], "examples": rows}, indent=1))
    lab.add()
    lab.run()
    assert lab.audit()["estimates"]["lift"][0]["value"] == 2
