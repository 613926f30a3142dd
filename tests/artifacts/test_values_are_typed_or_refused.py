"""A value is read as its declared type however the file is saved, or is refused with its line."""

import csv
import io

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables.reading import store_table
from prereg.errors import TableError

COLUMNS = {"id": "text", "score": "number", "n": "integer", "ok": "boolean"}
CLEAN = "id,score,n,ok\n1.10,0.5,1,true\n1.1,-2000,2,false\nNA,,3,true\n"
ROWS = [("1.10", 0.5, 1, True), ("1.1", -2000.0, 2, False), ("NA", None, 3, True)]
LINES = """\
{"id": "1.10", "score": 0.5, "n": 1, "ok": true}
{"id": "1.1", "score": -2e3, "n": 2, "ok": false}
{"id": "NA", "n": 3.0, "ok": 1}
"""


def declared(columns):
    return {name: Column(kind) if isinstance(kind, str) else kind for name, kind in columns.items()}


def load(tmp_path, content, name="t.csv", columns=COLUMNS, cell=None):
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    store = Store(tmp_path)
    table = store_table(connect(), store, tmp_path / name, name, declared(columns), cell or {})
    return table, duckdb.read_parquet(str(store.find(table.file))).fetchall()


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "mixed endings.csv": CLEAN.replace("\n", "\r\n", 2),
    "no last newline.csv": CLEAN.rstrip(),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "tabs.csv": CLEAN.replace(",", "\t"),
    "semicolons.csv": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "title.csv": "Scores, final\n\n" + CLEAN,
    "blank rows.csv": CLEAN.replace("1.1,", "\n,,,\n1.1,") + "\n,,,\n",
    "line of spaces.csv": CLEAN.replace("1.1,", "  \n1.1,"),
    "padded.jsonl": LINES.replace('"1.1"', '"\xa01.1 "'),
    "headers.csv": CLEAN.replace("id,score", "ID, Score "),
    "spaces.csv": CLEAN.replace(",", ", "),
    "words.csv": CLEAN.replace("true", "Yes")
    .replace("false", "FALSE")
    .replace(",,", ",#N/A,")
    .replace("-2000", "-2E3"),
    "extra.csv": "".join(f'{line},"two\nlines, ""quoted"""\n' for line in CLEAN.splitlines()),
    "rows.jsonl": LINES,
    "blank.jsonl": LINES.replace("\n", "\r\n\n"),
    "bom.jsonl": "\ufeff" + LINES.replace("\n", "\r\n"),
    "bom.json": "\ufeff[" + ",".join(LINES.splitlines()) + "]",
    "returns.jsonl": LINES.replace("\n", "\r"),
    "rows.json": "\n [" + ",".join(LINES.splitlines()) + "]",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, name):
    table, rows = load(tmp_path, SAVED[name], name)
    assert rows == ROWS
    assert table.digest == load(tmp_path, CLEAN)[0].digest


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN.replace("0.5", "high"), "t.csv line 2: score is 'high', which is not a number"),
        ("t.csv", CLEAN.replace(",2,", ",0.6,"), "line 3: n is '0.6', which is not a whole number"),
        ("t.csv", CLEAN.replace("false", "maybe"), "line 3: ok is 'maybe'"),
        ("t.csv", CLEAN.replace("-2000", "1_000"), "line 3: score"),
        ("t.csv", CLEAN.replace("-2000", '"2,000"'), "line 3: score is '2,000'"),
        ("t.csv", CLEAN.replace(",", ";").replace("0.5", "2,000"), "line 2: score is '2,000'"),
        ("t.csv", CLEAN.replace(",", ";").replace("0.5", "0,5").replace("2000", "2.000"), "line 3: score"),
        (
            "t.csv",
            "title\n" + CLEAN.replace("1.10", '"a\nb"').replace("1.1,-2000", "\n1.1,x"),
            "line 6: score",
        ),
        ("t.csv", CLEAN + "#N/A\n", "line 5: 1 field"),
        ("t.csv", CLEAN.replace("0.5", "0,5"), "line 2: 5 fields"),
        ("t.csv", CLEAN.replace("1.1,", '"1.1,'), "line "),
        ("t.csv", CLEAN + CLEAN, "line 5: score is 'score'"),
        (
            "t.csv",
            CLEAN.replace("score", "scores"),
            "no column score, which the plan declares. Did you mean scores?",
        ),
        ("t.csv", CLEAN.replace("ok", "score", 1), "score appears 2 times"),
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("t.csv", (CLEAN + "a,1,1,1\n" * 9999 + "é,1,1,1\n").encode("cp1252"), "not UTF-8"),
        ("t.jsonl", "\n" + LINES.replace("-2e3", '"x"'), "line 3: score is 'x'"),
        ("t.jsonl", LINES.replace('"n": 2', '"n": 2, "n": 5'), "n appears 2 times"),
        ("t.jsonl", LINES[:-9], "t.jsonl line 3: not valid JSON"),
        ("t.json", "[\n{},\n]", "not valid JSON"),
        ("t.csv", CLEAN + "Total,-1999.5,6,\n", "line 5: this row is the total"),
        ("t.csv", CLEAN + "Average,-999.75,,\n", "line 5: this row is the mean"),
        ("t.tsv", CLEAN.replace(",", "\t") + "```\n", "line 5: 1 field"),
        (
            "t.csv",
            CLEAN.replace(",", ";").replace(";2;", ";2.000;"),
            "n is '2.000', which may have a thousands",
        ),
        ("t.csv", CLEAN.replace("0.5", "50%"), "'50%', which is a percentage"),
        ("t.csv", CLEAN.replace("-2000", "−2"), "typographic minus"),
        ("t.jsonl", "[\n{}\n]", "Name the file .json"),
        ("t.jsonl", "// scores\n" + LINES, "line 1: not valid JSON near '// scores'"),
        ("t.json", "[1, 2]", "must be a JSON object"),
        ("t.parquet", "not parquet", "t.parquet: "),
    ],
    ids=range(31),
)
def test_a_bad_table_is_refused_with_its_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(TableError) as refusal:
        load(tmp_path, content, name)
    assert message in str(refusal.value)


def test_a_fraction_after_many_whole_numbers_is_not_rounded(tmp_path):
    assert load(tmp_path, "x\n" + "1\n" * 40_000 + "0.6\n", columns={"x": "number"})[1][-1] == (0.6,)


def test_a_very_long_field_is_read(tmp_path):
    assert load(tmp_path, f"x,reply\n1,{'a' * 5_000_000}\n", columns={"x": "number"})[1] == [(1.0,)]


def test_parquet_is_read_by_the_declared_types(tmp_path):
    duckdb.sql(f"copy (select 7 as id, 0.1::float as score, 2.0 as n, 1 as ok) to '{tmp_path}/t.parquet'")
    assert load(tmp_path, None, "t.parquet")[1] == [("7", 0.1, 2, True)]


def test_digest_ignores_order_but_not_repeats_or_the_last_digit(tmp_path):
    digests = [
        load(tmp_path, f"x\n{rows}", columns={"x": "number"})[0].digest
        for rows in ("1\n2", "2\n1", "1\n2\n2", "1\n2.0000000000000004")
    ]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_a_cell_may_not_write_rows_of_another_arm(tmp_path):
    columns, cell = {"arm": "text", "x": "number"}, {"arm": "warm"}
    assert load(tmp_path, "arm,x\nwarm,1\n", columns=columns, cell=cell)[1] == [("warm", 1.0)]
    with pytest.raises(TableError, match="line 3: arm is 'cold', which is not warm"):
        load(tmp_path, "arm,x\nwarm,1\ncold,2\n", columns=columns, cell=cell)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(st.text("a,;\"\n\r\t#é\\'"), st.sampled_from(["\n", "\r\n"])), max_size=6))
def test_no_text_or_line_ending_loses_or_moves_a_row(tmp_path_factory, rows):
    content = io.StringIO("", newline="")
    content.write("n,text,again\n")
    for number, (text, ending) in enumerate(rows):
        csv.writer(content, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC).writerow(
            [number, text, number]
        )
    _, read = load(
        tmp_path_factory.mktemp("t"), content.getvalue(), columns={"n": "integer", "again": "integer"}
    )
    assert read == [(number, number) for number in range(len(rows))]


def test_a_point_is_no_decimal_mark_where_another_column_shows_that_the_comma_is(tmp_path):
    columns = {"x": "number", "y": "number"}
    assert load(tmp_path, "x;y\n0.5;1.200\n", columns=columns)[1] == [(0.5, 1.2)]
    with pytest.raises(TableError, match=r"line 2: y is '1\.200', which may have a thousands separator"):
        load(tmp_path, "x;y\n0,5;1.200\n", columns=columns)


def test_an_arm_that_is_called_mean_is_kept(tmp_path):
    content, columns = "pool,x\nmean,1\nmax,3\nmean,2\n", {"pool": "text", "x": "number"}
    assert len(load(tmp_path, content, columns=columns)[1]) == 3


def test_a_row_that_is_merely_called_total_is_kept(tmp_path):
    assert len(load(tmp_path, CLEAN + "total,7,1,true\n")[1]) == 4


def test_columns_may_have_the_names_that_the_reader_uses(tmp_path):
    rows = "SELECT 'a' AS text_1, '2' AS value_0, true AS is_blank, 'b' AS row_name, 'c' AS row_json"
    duckdb.sql(rows).write_parquet(str(tmp_path / "t.parquet"))
    columns = {"text_1": "text", "value_0": "number", "is_blank": "boolean", "row_name": "text"}
    assert load(tmp_path, None, "t.parquet", columns)[1] == [("a", 2.0, True, "b")]
