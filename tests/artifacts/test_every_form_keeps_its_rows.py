"""A table gives all its rows and its true values in every form that is read, or is refused with advice."""

import gzip
import json
import os
import re
import sys
import zipfile

import duckdb
import openpyxl
import pandas as pd
import pytest

from prereg.artifacts.columns import Column, Layout
from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables.faults import naming_the_file
from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.preparation import prepared_file
from prereg.artifacts.tables.reading import read_table, store_table
from prereg.artifacts.tables.stacks import write_stack
from prereg.errors import TableError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROWS = [("base", 1.5), ("warm", 2.5), ("base", 1.0)]
RECORDS = [{"arm": arm, "score": score} for arm, score in ROWS]
FRAME = pd.DataFrame(RECORDS)
CSV = "arm,score\nbase,1.5\nwarm,2.5\nbase,1\n"
LINES = "".join(json.dumps(row) + "\n" for row in RECORDS)
COLUMNS = {"arm": "text", "score": "number"}


@pytest.fixture(scope="module")
def connection():
    with connect() as connection:
        yield connection


@pytest.fixture
def read(connection, tmp_path):
    def read(name, content=None, columns=COLUMNS, **layout):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        declared = {key: Column(kind, layout=Layout(**layout)) for key, kind in columns.items()}
        read_table(connection, tmp_path / name, name, declared, {}, into=tmp_path / "out.parquet")
        return connection.execute(f"FROM '{tmp_path}/out.parquet'").fetchall()

    return read


SAVED = {
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.jsonl.zst": zstd.compress(LINES.encode()),
    "lines.json": LINES,
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "nested.json": json.dumps({"score": 9, "a": {"prompts": [{"label": "p"}], "results": RECORDS}}),
    "cut.jsonl": LINES.replace("2.5", r'2.5, "reply": "\\ud83d \ud83d\ude00 \ud83d"'),
    "cut.json": json.dumps([{**row, "reply": "\ud83d"} for row in RECORDS]),
    "r.tsv": '"arm"\t"score"\n"1"\t"base"\t1.5\n"2"\t"warm"\t2.5\n"3"\t"base"\t1\n',
    "closed later.tsv": 'arm\tscore\treply\nbase\t1.5\t"To be\nwarm\t2.5\tok\nbase\t1\tor not"\n',
    "closed later.csv": 'reply,arm,score\n"To be,base,1.5\nok,warm,2.5\nor not",base,1\n',
    "never closed.tsv": 'arm\tscore\treply\nbase\t1.5\t"To be\nwarm\t2.5\t"Hi," she said\nbase\t1\tok',
    "really quoted.csv": 'arm,score,reply\nbase,1.5,"Hi\nWell, yes, ok"\nwarm,2.5,\nbase,1,\n',
    **{f"{way}.json": FRAME.to_json(orient=way) for way in ("index", "table", "split", "columns")},
}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_rows(read, name):
    assert read(name, SAVED[name]) == ROWS


@pytest.mark.parametrize("name", [name for name in SAVED if name.endswith(".json") and name != "cut.json"])
def test_the_rows_of_a_document_are_found_without_declared_columns(tmp_path, name):
    (tmp_path / name).write_text(SAVED[name])
    with prepared_file(tmp_path / name, ReadRequest(None)) as file:
        rows = map(json.loads, file.path.read_text().splitlines())
        assert [(row["arm"], row["score"]) for row in rows] == ROWS


REFUSED = [
    ("t.csv.gz", gzip.compress(CSV.encode())[:-12], "t.csv.gz is not a whole gzip file"),
    ("t.csv.zst", CSV, "take .zst off its name"),
    ("t.csv.gz", gzip.compress(CSV.replace("2.5", "x").encode()), "t.csv.gz line 3: score is 'x'"),
    ("t.xlsx", CSV, "is not a workbook"),
    ("t.parquet", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "`git lfs pull`"),
    ("t.csv", CSV.replace("warm", "é").encode("cp1252"), "`encoding: cp1252`"),
    ("t.json", FRAME.to_json(orient="values"), 'orient="records"'),
    ("t.json", '{"arm": ["a", "b"], "score": [1]}', "arm has 2, score has 1"),
    ("t.json", '{"rows": [{"arm": "a", "score": 1, "score": 2}]}', "score appears 2 times"),
    ("t.json", json.dumps({"train": RECORDS, "test": RECORDS[:1]}), "`rows_at: train`"),
    ("t.csv", 'arm,score,reply\na,1,"x, y"\na,2,"To be\nb,3,ok\nb,4,not"\n', "line 3: a quote opens here"),
    ("t.tsv", 'arm\tscore\tr\na\t1\t"To\nb\t2\tbe\nor\nb\t3\tnot"\n', "line 2: a quote opens here"),
    ("t.csv", 'arm,score,reply\na,1,ok\na,2,"To be\nb,3,ok\n', "line 3: a field opens with a quote"),
    ("t.json", '{"a": {"rows": [{"arm": "a", "score": 1}], "rows": []}}', "the key rows appears twice"),
    ("t.json", '{"arm": {"0": "a", "0": "b"}, "score": {"0": 1, "0": 2}}', "the key 0 appears twice"),
    ("t.json", '{"arm": "a", "arm": "b", "score": [1, 2]}', "the key arm appears twice"),
    ("t.jsonl", '{"arm": ' + "[" * 200_000, "t.jsonl is nested too deeply"),
    ("t.jsonl", '{"id": ' + "1" * 5000 + "}\n{,", "line 2: not valid JSON"),
    (
        "t.csv",
        FRAME.pivot_table(index="arm", aggfunc="sum", margins=True).to_csv(),
        "line 4: this row is the",
    ),
    ("t.tsv", "arm\tscore\n1\tbase\t1.5\n", "row.names = FALSE"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_form_that_would_take_a_guess_is_refused(read, name, content, message):
    with pytest.raises(TableError) as refusal:
        read(name, content)
    assert message in str(refusal.value)


@pytest.mark.parametrize("statistics", [["mean"], ["mean", "max"]])
@pytest.mark.parametrize("as_index", [True, False])
def test_a_header_of_several_rows_is_refused(tmp_path, statistics, as_index):
    path = tmp_path / "t.csv"
    FRAME.groupby("arm", as_index=as_index).agg({"score": statistics}).to_csv(path)
    with (
        pytest.raises(TableError, match="groupby"),
        naming_the_file(path, "t.csv"),
        prepared_file(path, ReadRequest(None)),
    ):
        pass


def test_a_plan_says_which_list_and_which_encoding(read):
    assert read("t.json", json.dumps({"a": {"x": RECORDS[:1], "y": RECORDS}}), rows_at="a.y") == ROWS
    assert read("t.csv", CSV.encode("utf-16"), encoding="utf-16") == ROWS


@pytest.mark.slow
def test_a_document_may_be_larger_than_duckdbs_limit_for_an_object(read):
    rows = [{**row, "reply": "x" * 12_000_000} for row in RECORDS]
    assert read("t.json", json.dumps({"examples": rows})) == ROWS


def test_a_label_of_two_lines_is_the_same_with_crlf(read):
    assert read("t.csv", 'arm,score\r\n"a\r\nb",1\r\n') == [("a\nb", 1)]


def test_the_largest_float_is_infinite(read):
    texts = ["1.7976931348623157e+308", "-1.797e308", "3.4028235e38", "1e300"]
    found = read("t.csv", "\n".join(["x", *texts]), {"x": "number"})
    assert found == [(float("inf"),), (-float("inf"),), (float("inf"),), (1e300,)]


def test_an_id_loses_its_point_only_beside_the_same_id_without_one(read):
    found = read("t.csv", "id\n1\n1.0\n2.0\n1.10\n1.1\n", {"id": "text"})
    assert [label for (label,) in found] == ["1", "1", "2.0", "1.10", "1.1"]


def test_a_workbook_gives_the_values_of_the_sheet_with_the_columns(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Scores")
    for row in [["Final scores"], ["arm", "score"], [7, 0.5], [None, 2], ["007", "#N/A"]]:
        sheet.append(row)
    sheet.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    assert read("t.xlsx") == [("7", 0.5), ("7", 2), ("007", None)]
    sheet["B4"] = "#DIV/0!"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TableError, match="line 4: score is '#DIV/0!'"):
        read("t.xlsx", rows_at="Scores")


def save_workbook(path, rows, xml_changes=None):
    """Save rows as openpyxl does, then replace parts of the XML to give what other programs write."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for pattern, replacement in (xml_changes or {}).items():
        changed = {name: re.sub(pattern, replacement, text) for name, text in parts.items()}
        assert changed != parts
        parts = changed
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


NO_RESULT = r"<v ?/>|<v></v>"


@pytest.mark.parametrize("changes", [{}, {NO_RESULT: "<v>0</v>"}], ids=["openpyxl", "XlsxWriter"])
@pytest.mark.parametrize("row", [["warm", "=B2*2"], ["=A2", 1], ["=A2", "=B2"]])
def test_a_formula_that_was_never_calculated_is_refused(read, tmp_path, row, changes):
    save_workbook(tmp_path / "t.xlsx", [["arm", "score"], ["base", 1.5], row], changes)
    with pytest.raises(TableError, match=r"line 3: .* is a formula that was never calculated"):
        read("t.xlsx")


def test_a_calculated_formula_gives_its_result_and_an_unread_one_does_no_harm(read, tmp_path):
    calculated = {NO_RESULT: "<v>0</v>", 'fullCalcOnLoad="1"': ""}
    save_workbook(tmp_path / "t.xlsx", [["arm", "score"], ["base", "=1-1"]], calculated)
    assert read("t.xlsx") == [("base", 0)]
    save_workbook(tmp_path / "t.xlsx", [["arm", "score", "reply"], ["base", 2, "=5"]])
    assert read("t.xlsx") == [("base", 2)]


def test_a_sheet_with_a_very_distant_cell_is_refused_unless_another_is_named(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["arm", "score"])
    book.active.append(["base", 1])
    book.active["XFD1048576"].number_format = "0%"  # Formatting alone takes no room.
    book.create_sheet("Notes")["XFD1048576"] = "x"
    book["Notes"]["A1"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TableError, match="Notes reaches row 1,048,576 and column 16,384"):
        read("t.xlsx")
    assert read("t.xlsx", rows_at="Sheet") == [("base", 1)]


def test_an_id_with_a_decimal_comma_is_the_same_id_only_in_a_file_that_has_those(read):
    assert read("t.csv", "arm;score\n1;0,5\n1,0;1\n2,0;1\n") == [("1", 0.5), ("1", 1), ("2,0", 1)]
    assert read("t.csv", 'arm,score\n1,1\n"1,0",1\n') == [("1", 1), ("1,0", 1)]


def test_rows_that_spell_a_key_differently_all_give_their_values(read):
    lines = LINES.replace('"score": 2.5', '"Score": 2.5').replace('"arm": "base"', '"ARM": "base"', 1)
    assert read("t.jsonl", lines) == ROWS


def test_keys_that_differ_in_case_stay_apart_if_a_row_or_the_plan_has_both(read, connection, tmp_path):
    assert read("t.jsonl", '{"n": 1, "N": 2}\n{"N": 3}\n', {"n": "number"}) == [(1,), (None,)]
    (tmp_path / "t.jsonl").write_text('{"n": 1}\n{"N": 3}\n')
    columns = {"n": Column("number"), "total": Column("number", field="N")}
    read_table(connection, tmp_path / "t.jsonl", "t.jsonl", columns, {}, into=tmp_path / "both.parquet")
    assert connection.execute(f"FROM '{tmp_path}/both.parquet'").fetchall() == [(1, None), (None, 3)]


def test_a_stack_of_json_spells_each_declared_key_in_one_way(connection, tmp_path):
    cells = []
    for number, key in enumerate(["score", "Score"]):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps({key: number}))
        cells.append((tmp_path / f"{number}.jsonl", {"seed": "ab"[number]}))
    write_stack(connection, cells, {"score": Column("number")}, tmp_path / "all.jsonl")
    stacked = pd.read_json(tmp_path / "all.jsonl", lines=True)
    assert stacked.to_dict("list") == {"score": [0, 1], "seed": ["a", "b"]}


def test_compressed_tables_are_stacked_as_one_that_is_compressed(connection, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x\n1\n"))
    cells = [(tmp_path / "t.csv.gz", {"seed": seed}) for seed in "ab"]
    write_stack(connection, cells, {"x": Column("number")}, tmp_path / "all.csv.gz")
    assert gzip.decompress((tmp_path / "all.csv.gz").read_bytes()).split() == [b"seed,x", b"a,1", b"b,1"]


PLAN = """\
title: Scores
phases:
  scores: {file: FILE, columns: {arm: text, score: number}}
estimates:
  level: {from: scores, mean: score}
gates:
  high: {pass: level > 2}
"""


def write_part(lab, name, score):
    path = lab.root / "parts" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"COPY (SELECT {score} AS score) TO '{path}' (FORMAT parquet)")
    return path


def test_a_folder_of_parquet_is_read_whole_and_held_to_its_parts(lab):
    write_part(lab, "arm=base/0.parquet", 1)
    write_part(lab, "arm=warm/0.parquet", 5)
    lab.write("parts/_SUCCESS", "")
    lab.write("plan.yaml", PLAN.replace("FILE", "parts"))
    lab.add()
    newcomer = write_part(lab, "arm=warm/1.parquet", 99)
    assert "parts/arm=warm/1.parquet" in lab.run(expect=4).err
    newcomer.unlink()
    lab.run()
    assert lab.audit()["estimates"]["level"][0]["value"] == 3
    assert lab.verdicts("high") == ("passed", "passed", "existing_data")
    assert lab.clone()("verify", "--recompute", "--json").json["not_recomputed"] == []


@pytest.mark.slow
def test_choosing_other_rows_after_results_is_flagged(lab):
    lab.write("t.json", json.dumps({"low": RECORDS[:1], "high": RECORDS[1:2]}))
    lab.write("plan.yaml", PLAN.replace("FILE", "t.json, rows_at: low"))
    lab.add()
    lab.run(expect=3)
    lab.plan("rows_at: low", "rows_at: high")
    assert "number at low → number at high" in lab.amend().text
    lab.run()
    assert lab.verdicts("high") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_declaring_another_column_cannot_lead_to_other_rows(lab):
    lab.write("t.json", json.dumps({"arm": "all", "score": 1, "best": [{"arm": "a", "score": 9, "n": 1}]}))
    lab.write("plan.yaml", PLAN.replace("FILE", "t.json"))
    lab.add()
    lab.run(expect=3)
    lab.plan("score: number", "score: number, n: integer")
    lab.amend()
    assert "with `rows_at`" in lab("run", expect=2).text


def test_ids_pair_across_cells_that_spell_them_differently(lab):
    lab.write("base.csv", "id,score\n1,1\n2,11\n3,21\n4,31\n")
    lab.write("warm.csv", "id,score\n1.0,2\n2.0,12.1\n3.0,21.9\n4.0,32\n")
    plan = PLAN.replace("FILE", "'{arm}.csv', matrix: {arm: [base, warm]}").replace("arm: text", "id: text")
    plan = plan.replace("mean: score", "mean: score, compare: {arm: [warm, base]}, cluster: [id]")
    lab.write("plan.yaml", plan.replace("level > 2", "level.low > 0.8"))
    lab.add()
    lab.run()
    assert lab.verdicts("high")[0] == "passed"


def test_the_table_of_a_folder_whose_parts_git_ignores_stays_out_of_git(lab):
    write_part(lab, "arm=base/0.pq", 5)
    lab.write(".gitignore", "*.pq\n")
    lab.write("plan.yaml", PLAN.replace("FILE", "parts"))
    lab.add()
    lab.run()
    assert lab.verdicts("high")[0] == "passed"
    assert not list((lab.root / "artifacts/shared").rglob("*.parquet"))


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_json_lines_with_no_line_ends_are_refused_before_they_are_read(read, tmp_path, start):
    with (tmp_path / "t.jsonl").open("wb") as file:
        file.write(start + b'{"arm": "')
        file.truncate(40_000_000)
    with pytest.raises(TableError, match="has a line of more than 32,000,000 bytes"):
        read("t.jsonl")


@pytest.mark.slow
def test_any_row_of_json_lines_may_be_as_long_as_the_limit(read):
    long_line = '{"arm": "a", "score": 1, "reply": "' + "x" * 31_000_000 + '"}\n'
    assert len(read("t.jsonl", LINES + long_line * 2)) == 5


def test_half_an_emoji_is_mended_wherever_a_block_of_a_document_ends(read, monkeypatch):
    for size in range(1, 8):
        monkeypatch.setattr("prereg.artifacts.tables.files.json_text.BLOCK_BYTES", size)
        assert read("t.json", SAVED["cut.json"]) == ROWS


def test_a_folder_of_parquet_with_a_subfolder_that_cannot_be_listed_is_refused(lab, read, monkeypatch):
    write_part(lab, "arm=base/0.parquet", 1)
    locked = write_part(lab, "arm=warm/0.parquet", 5).parent
    scandir = os.scandir

    def scandir_without_permission(path):  # Permissions do not stop root, who may be running the tests.
        if path == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_without_permission)
    with pytest.raises(TableError, match="arm=warm is part of a table, and cannot be listed"):
        read(lab.root / "parts")


@pytest.mark.parametrize(
    ("first", "second", "stacked"),
    [
        ("x\n1\n\n2\n", "x\n3\n", "seed,x a,1 a, a,2 b,3"),
        ("X,y\n1,p\n", "x,y\n3,q\n", "seed,X,y a,1,p b,3,q"),
        ("x;y\n0,5;p\n", "x,y\n3.5,q\n", "seed,x,y a,0.5,p b,3.5,q"),
    ],
    ids=["blank value", "letter case", "decimal comma"],
)
def test_a_stack_has_every_row_and_value_that_its_cells_have(connection, tmp_path, first, second, stacked):
    (tmp_path / "a.csv").write_text(first)
    (tmp_path / "b.csv").write_text(second)
    cells = [(tmp_path / f"{seed}.csv", {"seed": seed}) for seed in "ab"]
    write_stack(connection, cells, {"x": Column("number")}, tmp_path / "all.csv")
    assert (tmp_path / "all.csv").read_text().split() == stacked.split()


def test_an_arm_called_mean_is_kept_beside_numbers_too_large_to_add_up(read):
    assert read("t.csv", "arm,score\nmax,1.79e308\nmax,1.79e308\nmean,1\n")[-1] == ("mean", 1)


def test_a_stored_table_has_one_spelling_of_each_id_whatever_its_columns_are_called(connection, tmp_path):
    # The SQL that reads a table has names of its own, such as these.
    columns = {"t1": Column("text"), "h": Column("text"), "t0": Column("number")}
    tables = []
    for name, seven in (("mixed.csv", "7.0"), ("plain.csv", "7")):
        (tmp_path / name).write_text(f"t0,h,t1\n1,a,7\n2,b,{seven}\n")
        tables.append(store_table(connection, Store(tmp_path), tmp_path / name, name, columns, {}))
    mixed, plain = tables
    assert (mixed.pointed, plain.pointed) == (["t1"], [])
    assert (mixed.rows, mixed.digest) == (2, plain.digest)
    stored = connection.execute(f"FROM '{Store(tmp_path).find(mixed.file)}' ORDER BY h").fetchall()
    assert stored == [("7", "a", 1.0), ("7", "b", 2.0)]
