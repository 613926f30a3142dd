"""A set that is encrypted with age is opened only with its key, and its plain text is left nowhere."""

import io
import os
import tarfile
import tempfile
from pathlib import Path

import pyrage
import pytest
from lab import wait_until

SECRET = "the capital of Assyria"
ROWS = "".join(f"{item},What is {SECRET} in the year {item} of its reign?\n" for item in range(30))
CARELESS = """\
import os, shutil, sys, time
rows = [line.strip().split(",") for line in open(sys.argv[1])]
print(rows)
shutil.copy(sys.argv[1], os.environ["PREREG_OUT"])
shutil.copy(sys.argv[1], os.environ["PREREG_WORK"])
with open(os.environ["PREREG_OUT"] + "/t.csv", "w") as out:
    print("item,question,gain", file=out)
    for item, question in rows:
        print(item, question, int(item) ** 2 % 17, sep=",", file=out)
assert "PREREG_IDENTITY" not in os.environ
"""
PLAN = """\
title: Ours is better
held_out: {test: data/test.csv.age}
phases:
  final:
    opens: test
    run: python score.py $PREREG_IN_TEST/test.csv
    table: t.csv
    columns: {item: text, gain: number}
estimates:
  gain: {from: final, mean: gain}
hypotheses:
  H: {claim: Ours is better., outcomes: {supported: gain > 0, refuted: otherwise}}
"""


@pytest.fixture
def study(lab, tmp_path, monkeypatch):
    lab.identity = pyrage.x25519.Identity.generate()
    lab.key = lab.write("../key.txt", f"# a comment\n{lab.identity}\n")
    lab.write("data/test.csv.age", pyrage.encrypt(ROWS.encode(), [lab.identity.to_public()]))
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", CARELESS)
    lab.temporary = tmp_path / "temporary"
    lab.temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(lab.temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return lab


def assert_nothing_is_left(study, printed=""):
    files = [file for file in study.root.parent.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    assert SECRET not in printed + study.everything_in_git()
    assert str(study.identity) not in printed + study.everything_in_git()
    assert list(study.temporary.iterdir()) == []


def withheld_log(study):
    [file] = study.root.rglob("withheld.tar.age")
    with tarfile.open(fileobj=io.BytesIO(pyrage.decrypt(file.read_bytes(), [study.identity]))) as archive:
        return archive.extractfile("log.txt").read().decode()


def test_only_the_declared_columns_come_out(study):
    study.add()
    ran = study.run(PREREG_IDENTITY=study.key)
    assert study.audit()["estimates"]["gain"][0]["value"] == pytest.approx(
        sum(item**2 % 17 for item in range(30)) / 30
    )
    assert study.verdicts("H") == ("supported", "supported", "confirmatory")
    assert study.records("result")[0]["reads"].keys().isdisjoint({"other_files", "perhaps_sealed"})
    assert_nothing_is_left(study, ran.text)
    assert SECRET in withheld_log(study)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["t.jsonl", "t.parquet"])
def test_cells_in_parallel_give_other_formats_too(study, table):
    convert = "import duckdb; out = os.environ['PREREG_OUT']\n"
    study.write(
        "score.py", f"{CARELESS}{convert}duckdb.sql(f\"copy (from '{{out}}/t.csv') to '{{out}}/{table}'\")"
    )
    study.plan("table: t.csv", f"table: {table}\n    matrix: {{seed: [1, 2]}}")
    study.add()
    ran = study.run("--jobs", 2, PREREG_IDENTITY=study.key)
    assert study.audit()["phases"]["final"]["rows"] == 60 and study.verdicts("H")[2] == "confirmatory"
    assert_nothing_is_left(study, ran.text)


@pytest.mark.slow
def test_a_function_is_given_the_set_by_its_name(study):
    rows = "[{'item': line[:2], 'gain': len(line)} for line in open(f'{test}/test.csv')]"
    study.write("score.py", f"def score(test):\n    return {rows}\n")
    study.plan("run: python score.py $PREREG_IN_TEST/test.csv\n    table: t.csv", "call: score.py:score")
    study.add()
    assert_nothing_is_left(study, study.run(PREREG_IDENTITY=study.key).text)
    assert study.audit()["phases"]["final"]["rows"] == 30


@pytest.mark.slow
def test_no_look_is_spent_without_the_right_key(study):
    study.add()
    wrong = study.write("../wrong.txt", str(pyrage.x25519.Identity.generate()))
    assert "Whoever holds its key" in study.run(expect=1).err
    assert "cannot be decrypted" in study.run(expect=1, PREREG_IDENTITY=wrong).err
    assert "has no line" in study.run(expect=1, PREREG_IDENTITY=study.root / "plan.yaml").err
    pasted = study.run(expect=1, PREREG_IDENTITY=study.identity)
    assert "names no file" in pasted.err and study.records("attempt") == []
    assert_nothing_is_left(study, pasted.text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "file, old, new, complaint",
    [
        ("score.py", "assert ", "raise KeyError(rows)\nassert ", "log and files are encrypted"),
        ("plan.yaml", "item: text", "question: text", "over 40 characters"),
        ("plan.yaml", "item: text", "question: number", "cannot be read by its declared columns"),
    ],
)
def test_a_failure_quotes_nothing_and_its_repair_is_the_same_look(study, file, old, new, complaint):
    study.edit(file, old, new)
    study.add()
    ran = study.run(expect=1, PREREG_IDENTITY=study.key)
    assert complaint in ran.err and SECRET in withheld_log(study)
    assert_nothing_is_left(study, ran.text)
    study.edit(file, new, old)
    study.amend()
    assert "look 1 of 1" in study.run(PREREG_IDENTITY=study.key).out
    study("audit", "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_a_runner_that_is_killed_leaves_no_plain_text(study, ending):
    study.write("score.py", CARELESS + "open(os.environ['CALLS'], 'w'); time.sleep(60)\n")
    study.add()
    runner = study.start("run", env={**os.environ, "PREREG_IDENTITY": str(study.key)})
    wait_until(Path(os.environ["CALLS"]).exists)
    getattr(runner, ending)()
    printed = "".join(runner.communicate())
    wait_until(lambda: not list(study.temporary.iterdir()))
    assert_nothing_is_left(study, printed)


@pytest.mark.parametrize(
    "old, new", [("table: t.csv", "writes: t.csv"), ("t.csv\n    columns", "t.xlsx\n    columns")]
)
def test_a_phase_that_would_let_more_out_is_refused(study, old, new):
    study.plan(old, new)
    assert "only the declared columns come out" in study.add(expect=2).err
