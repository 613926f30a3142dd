"""Only a phase that opens a held-out set reads it, and only as often as the study's budget allows."""

import os
import re
import shutil
from pathlib import Path

import pytest
from lab import wait_until

from prereg.report.formats import REPORT_FORMATS

ROWS = "".join(f"{item},a secret question about {item}\n" for item in range(30))
SCORE = """\
import os, sys
items = [line.split(",")[0] for line in open(sys.argv[1])]
with open(os.environ["PREREG_OUT"] + "/t.csv", "w") as out:
    print("item,gain", file=out)
    for item in items:
        print(item, 1 + int(item) ** 2 % 17 / 10, sep=",", file=out)
"""
PLAN = """\
title: Ours is better
held_out:
  test: data/test.csv
phases:
  tune:
    run: python score.py data/validation.csv
    table: t.csv
    columns: {item: text, gain: number}
  final:
    requires: [promising]
    opens: [test]
    run: python score.py data/test.csv
    table: t.csv
    columns: {item: text, gain: number}
estimates:
  hope: {from: tune, mean: gain}
  gain: {from: final, mean: gain}
gates:
  promising: {pass: hope > 0}
hypotheses:
  H: {claim: Ours is better., outcomes: {supported: gain > 0, refuted: otherwise}}
"""
SECOND_PLAN = """\
title: Another idea
phases:
  again: {run: python other.py, table: t.csv, columns: {item: text, gain: number}}
estimates:
  size: {from: again, mean: gain}
hypotheses:
  H: {claim: It is large., outcomes: {supported: size > 1, refuted: otherwise}}
"""


@pytest.fixture
def study(lab):
    lab.write("plan.yaml", PLAN)
    lab.write("score.py", SCORE)
    lab.write("data/test.csv", ROWS)
    lab.write("data/validation.csv", "".join(f"{item},easy\n" for item in range(40, 60)))
    return lab


def add_second_plan(study, path="data/test.csv", opens=False):
    script = SCORE.replace("sys.argv[1]", f"'{path[:3]}' + '{path[3:]}'").replace("** 2 % 17", "** 3 % 23")
    study.write("other.py", script)
    text = SECOND_PLAN.replace("{run:", "{opens: mine, run:") + f"held_out: {{mine: {path}}}\n"
    study.write("second.yaml", text if opens else SECOND_PLAN)
    return study("add", "entry", "second.yaml", "--json").json["entry"]


def looks(study, entry=1):
    return [(item["look"], item["budget"]) for item in study.audit(entry)["hypotheses"]["H"]["held_out"]]


def test_the_wrong_phase_is_stopped_and_the_right_one_takes_one_look(study):
    study.plan("data/validation.csv", "data/test.csv")
    study.add()
    assert "data/test.csv is held out as test by entry 1" in study.run(expect=4).err
    assert [(item["status"], item["sealed"]) for item in study.records("result")] == [
        ("sealed", ["data/test.csv"])
    ]
    study.write("plan.yaml", PLAN)
    study.amend()
    assert "look 1 of 1 at test" in study.run().out
    assert study.verdicts("H") == ("supported", "supported", "confirmatory")
    assert study.audit()["sealed_stops"] == {"tune": ["data/test.csv"]}


@pytest.mark.slow
def test_every_export_has_the_look_beside_the_verdict(study):
    study.add()
    study.run()
    assert "look 1 of 1 at test" in study.read("PREREG.md")
    assert "look 1 at the held-out set test. The whole study has taken 1 look" in study.read("PREREG.md")
    for command in (["status"], ["audit"]):
        assert "look 1 of 1 at test" in study(*command).out
    for name in REPORT_FORMATS:
        study("report", "--format", name, "--out", "../report")
        assert re.search("look 1 (of 1 at|at the held-out set) test", study.read("../report")), name
    assert study("sql", "select looks from hypotheses", "--json").json == [{"looks": ["look 1 of 1 at test"]}]
    study.clone()("verify", "--recompute")


@pytest.mark.slow
def test_a_failed_gate_leaves_the_set_shut(study):
    study.plan("hope > 0", "hope > 9")
    study.add()
    study.run(expect=3)
    assert study.audit()["held_out"] == {"test": {"budget": 1, "looks": []}}


@pytest.mark.slow
@pytest.mark.parametrize("place", ["data/copy.csv", "ignored/rows", "../outside.txt", "link.csv"])
def test_a_second_plan_that_declares_nothing_is_stopped_at_a_copy(study, place):
    study.write(".gitignore", study.read(".gitignore") + "ignored/\n")
    study.add()
    if place == "link.csv":
        (study.root / place).symlink_to("data/test.csv")
    else:
        study.write(place, ROWS)
    assert "held out as test" in study.run(entry=add_second_plan(study, place), expect=4).err


@pytest.mark.slow
def test_a_copy_that_was_saved_again_is_the_same_set(study):
    study.add()
    study.run()
    study.write("data/again.csv", ROWS.replace("\n", "\r\n"))
    study.write("../unpinned.csv", f"{ROWS}\n")
    stopped = study.run(entry=add_second_plan(study, "../unpinned.csv"), expect=4)
    assert "unpinned.csv is a copy of data/test.csv" in stopped.err
    study.write("second.yaml", SECOND_PLAN.replace("other.py", "score.py data/again.csv"))
    study.amend(2)
    assert "data/again.csv is a copy of data/test.csv" in study.run(entry=2, expect=4).err
    assert [item.get("wrote_rows", False) for item in study.records("result")[-2:]] == [True, False]
    study.write("data/sorted.csv", "\n".join(sorted(ROWS.splitlines())))
    entry = add_second_plan(study, "data/sorted.csv", opens=True)
    assert "Opening mine again would be look 2" in study.run(entry=entry, expect=3).err


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["\\n", "\\r\\n"])
def test_a_phase_may_read_the_copy_that_another_prepared_for_it(study, ending):
    target = f"open(os.environ['PREREG_OUT'] + '/ready.csv', 'w', newline='{ending}')"
    study.write("prepare.py", f"import os\n{target}.write(open('data/test.csv').read())\n")
    study.plan("phases:\n", "phases:\n  prepare: {run: python prepare.py, opens: test}\n")
    study.plan("[promising]\n    opens: [test]", "[promising, prepare]")
    study.plan("score.py data/test.csv", "score.py $PREREG_IN_PREPARE/ready.csv")
    study.add()
    study.run()
    assert looks(study) == [(1, 1)]


@pytest.mark.slow
def test_a_set_that_was_edited_in_place_is_warned_of_and_revised_until_it_has_its_own_path(study):
    study.add()
    study.run()
    study.write("data/test.csv", ROWS.replace("secret", "new"))
    entry = add_second_plan(study, "data/test.csv", opens=True)
    assert study.audit(entry)["standing"] == "revised"
    assert "may be an edited copy" in study("add", "entry", "second.yaml", "--dry-run").text
    (study.root / "data/test.csv").rename(study.root / "data/new.csv")
    study.edit("second.yaml", "data/test.csv", "data/new.csv")
    study.edit("other.py", "test.csv", "new.csv")
    study.amend(entry)
    study.run(entry=entry)
    assert study.audit(entry)["standing"] == "confirmatory"


@pytest.mark.slow
def test_a_file_of_the_same_size_is_no_copy(study):
    study.add()
    study.write("data/other.csv", ROWS.replace("secret", "public"))
    study.run(entry=add_second_plan(study, "data/other.csv"))


@pytest.mark.slow
def test_a_reset_gives_no_look_back_and_an_override_is_flagged(study):
    study.git("add", "-A")
    study.git("commit", "-qm", "Before any plan")
    start = study.git("rev-parse", "HEAD").strip()
    study.add()
    study.run()
    study.git("reset", "-q", "--hard", start)
    study.write("data/copy.csv", ROWS)
    entry = add_second_plan(study, "data/copy.csv", opens=True)
    assert study.read("PREREG.md").count("1 taken, by entry 1 (final)") == 2
    assert "Opening mine again would be look 2" in study.run(entry=entry, expect=3).err
    assert study.states(entry) == {"again": "blocked"}

    study("add", "override", "--entry", entry, "--held-out", "mine", "--reason", "a reviewer asked")
    study("add", "override", "--entry", entry, "--held-out", "mine", "--reason", "and again", expect=2)
    study.run(entry=entry)
    assert (looks(study), looks(study, entry)) == ([(1, 1)], [(2, 1)])
    assert study.deviations(entry) == [("override", True)]
    study("audit", "--entry", 1, "--strict")
    study("audit", "--entry", entry, "--strict", expect=5)


@pytest.mark.slow
def test_reproducing_is_no_look_and_a_rerun_is_refused(study):
    study.add()
    study.run()
    study("reproduce")
    assert "prereg reproduce" in study.run("--rerun", "final", "--reason", "luck", expect=3).err
    study.run()
    study.edit("score.py", "% 17", "% 19")
    assert "Opening test again would be look 2" in study.amend().text
    assert looks(study) == [(1, 1)] and study.audit()["phases"]["final"]["attempts"] == 1


@pytest.mark.slow
def test_reading_finished_scores_again_is_no_look(study):
    study.edit("score.py", '"item,gain"', '"item,gain,size"')
    study.edit("score.py", ', sep=",",', ', len(item), sep=",",')
    study.add()
    study.run()
    study.plan("gain: number}\nestimates", "gain: number, size: number}\nestimates")
    study.amend()
    study.run()
    adopting = SECOND_PLAN.partition("estimates:")[2].replace("again", "final")
    phases = "adopt: [{entry: 1, phase: final}]\nphases: {rows: {sql: from final, requires: final}}"
    study.write("second.yaml", f"title: Again\n{phases}\nestimates:{adopting}")
    study.add("second.yaml")
    study.run(entry=3)
    assert looks(study) == looks(study, 3) == [(1, 1)] and study.states()["final"] == "done"


def test_a_choice_that_is_made_from_the_set_is_warned_of(study):
    sweep = "phases:\n  best: {choose: lr, requires: final, highest: gain}\n"
    study.plan("phases:\n", sweep)
    study.plan("    opens:", "    matrix: {lr: [1, 2]}\n    opens:")
    assert "test is no fair test of it" in study("check", "plan.yaml").text


@pytest.mark.parametrize(
    "sweep_opens, final_opens, exit_code",
    [("test", "test", 2), ("test", "", 2), ("test", "dev, test", 2), ("dev", "test", 0)],
)
def test_a_hypothesis_is_not_tested_on_the_set_that_its_choice_was_made_from(
    study, sweep_opens, final_opens, exit_code
):
    study.plan("held_out:\n", "held_out:\n  dev: data/validation.csv\n")
    study.plan("[promising]\n    opens: [test]", f"[promising, best]\n    opens: [{final_opens}]")
    study.plan("  tune:\n", f"  tune:\n    matrix: {{lr: [1, 2]}}\n    opens: [{sweep_opens}]\n")
    study.plan("phases:\n", "phases:\n  best: {choose: lr, requires: tune, highest: gain}\n")
    answer = study("check", "plan.yaml", expect=exit_code).text
    assert ("is no fair test of H." in answer) == ("fair test" in answer) == bool(exit_code)


@pytest.mark.slow
def test_a_smoke_run_skips_the_phase_or_is_stopped_at_the_set(study):
    study.plan("    requires: [promising]\n", "")
    study.add()
    study.run("--smoke")
    assert study.audit()["smoke"]["phases"] == {"tune": "done", "final": "blocked"}
    study.plan("    opens:", "    smoke: {inputs: [data/validation.csv]}\n    opens:")
    study.amend()
    assert "No smoke run may read it" in study.run("--smoke", expect=4).err
    study.plan("smoke: {", "smoke: {run: python score.py data/validation.csv, ")
    study.amend()
    study.run("--smoke")
    assert study.audit()["held_out"]["test"]["looks"] == []


@pytest.mark.slow
def test_a_plan_that_read_the_set_before_it_was_sealed_has_had_a_look(study):
    study.run(entry=add_second_plan(study))
    study.add()
    study.run(entry=2, expect=3)
    study.plan("test: data/test.csv", "test: {files: data/test.csv, looks: 2}")
    study.amend(2)
    study.run(entry=2)
    assert looks(study, 2) == [(2, 2)]
    study("reproduce", "--entry", 1)
    study("audit", "--strict")


@pytest.mark.slow
def test_with_nothing_held_out_the_audit_names_a_plan_that_scored_the_same_inputs(study):
    study.plan("held_out:\n  test: data/test.csv\n", "")
    study.plan("    opens: [test]\n", "")
    study.add()
    study.run()
    study.run(entry=add_second_plan(study))
    assert [(item["entry"], item["shares"]) for item in study.audit(2)["related"]] == [("1", ["inputs"])]


@pytest.mark.slow
def test_another_program_that_is_given_the_set_is_set_aside(study):
    study.plan("phases:\n", "phases:\n  peek: {run: wc -l data/test.csv}\n")
    study.add()
    assert "peek was stopped" in study.run("--phase", "peek", expect=4).err


@pytest.mark.slow
@pytest.mark.parametrize("path, standing", [("test", "revised"), ("validation", "confirmatory")])
def test_a_read_by_compiled_code_is_shown(study, path, standing):
    query = "import duckdb; duckdb.sql(f\"from 'data/{sys.argv[2]}.csv'\").fetchall()\n"
    study.write("tune.py", SCORE + query)
    study.plan("score.py data/validation.csv", f"tune.py data/validation.csv {path}")
    study.add()
    study.run()
    assert study.verdicts("promising")[2] == standing


@pytest.mark.slow
def test_pandas_is_stopped_before_arrow_reads_the_set(study):
    import pandas

    pandas.DataFrame({"item": range(9)}).to_parquet(study.root / "data/test.parquet")
    study.plan("test: data/test.csv", "test: data/test.*")
    study.write("score.py", "import pandas\npandas.read_parquet('data/test.parquet')\n")
    study.add()
    assert "data/test.parquet is held out" in study.run(expect=4).err


@pytest.mark.slow
def test_reads_by_a_cell_that_opens_the_set_are_not_laid_to_one_beside_it(study):
    study.write(
        "wait.sh", "touch $CALLS.began; : data/test.csv; until [ -f $CALLS.go ]; do sleep 0.1; done\n"
    )
    study.plan("phases:\n", "phases:\n  wait: {run: sh wait.sh}\n")
    study.add()
    beside = study.start("run", "--phase", "wait")
    wait_until(Path(os.environ["CALLS"] + ".began").exists)
    study.run("--phase", "tune", "--phase", "final")
    Path(os.environ["CALLS"] + ".go").touch()
    beside.communicate()
    assert beside.returncode == 0 and study.deviations() == []


@pytest.mark.slow
def test_a_copy_among_thousands_of_files_is_still_stopped(study):
    for number in range(1200):
        study.write(f"many/{number:04}.txt", f"training row {number}\n")
    study.write("many/zz.txt", ROWS)
    study.write("score.py", "import glob\nfor path in sorted(glob.glob('many/*')):\n    open(path).close()\n")
    study.add()
    assert "many/zz.txt is a copy of data/test.csv" in study.run(expect=4).err


@pytest.mark.slow
def test_a_file_phase_of_a_second_plan_is_refused_a_table_that_arrives_later(study):
    study.write("data/test.csv", "item,gain\n" + "".join(f"{item},{item}\n" for item in range(9)))
    study.add()
    study.write("second.yaml", SECOND_PLAN.replace("run: python other.py, table: t.csv", "file: late.csv"))
    study.add("second.yaml")
    shutil.copy(study.root / "data/test.csv", study.root / "late.csv")
    assert "late.csv is a copy of data/test.csv" in study.run(entry=2, expect=4).err


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        ("opens: [test]", "opens: [tset]", "tset is not under `held_out`"),
        ("test: data/test.csv", "test: data/none.csv", "matches no file"),
        ("test: data/test.csv", "test: 'data/{set}.csv'", "write *"),
        ("test: data/test.csv", "test: {files: data/test.csv, looks: 0}", "looks"),
        ("score.py data/test.csv", "score.py $PREREG_IN_TEST/test.csv", "only files that end in .age"),
        ("run: python score.py data/validation.csv\n    table: t.csv", "file: data/test.csv", "is held out"),
    ],
)
def test_a_plan_that_could_not_run_is_refused(study, old, new, complaint):
    study.plan(old, new)
    assert complaint in study.add(expect=2).err
