"""A script that knows nothing of prereg, and always writes its table to the same place."""

import subprocess
import sys

import pytest
from lab import FILE_PLAN, wait_until

SCRIPT = """\
import os, sys
from effects import LIFT
arm, is_new = sys.argv[1], not os.path.exists("results/scores.csv")
os.makedirs("results", exist_ok=True)
with open(os.path.join("results", "scores.csv"), os.environ.get("MODE", "a")) as out:
    out.write("prompt,score\\n" * is_new + "".join(f"p{n},{LIFT * (arm == 'warm')}\\n" for n in range(20)))
print("lift", LIFT)
sys.exit(int(os.environ.get("EXIT", 0)))
"""
OLD = "prompt,score\np0,99\n"


@pytest.fixture
def lab(lab):
    lab.write("score.py", SCRIPT)
    return lab


def name_the_path(lab):
    lab.plan("table: scores.csv", "writes: results/scores.csv")


def test_each_cell_gets_its_own_rows_and_none_from_before(lab):
    name_the_path(lab)
    lab.write("results/scores.csv", OLD)
    assert "results/scores.csv" not in lab.add().out
    lab.run("--jobs", 2, expect=3)
    assert (lab.audit()["estimates"]["lift"][0]["value"], lab.deviations()) == (pytest.approx(0.05), [])
    assert OLD in [file.read_text() for file in lab.root.glob("artifacts/local/attempts/*/replaced/*")]


def test_a_file_that_the_command_leaves_alone_is_not_taken_and_stays(lab):
    name_the_path(lab)
    lab.write("score.py", "")
    lab.write("results/scores.csv", OLD)
    lab.add()
    assert "did not write results/scores.csv" in lab.run(expect=1).err
    assert lab.read("results/scores.csv") == OLD


@pytest.mark.slow
def test_rows_written_there_before_a_crash_are_results(lab):
    name_the_path(lab)
    lab.add()
    lab.run(expect=1, EXIT=1)
    lab.edit("effects.py", "0.05", "0.3")
    lab.amend()
    lab.run()
    assert lab.deviations() == [("method", True)]


@pytest.mark.slow
@pytest.mark.parametrize("is_loosened", [False, True])
def test_naming_the_path_after_a_first_try_is_a_repair_but_moving_the_threshold_is_flagged(lab, is_loosened):
    lab.add()
    assert "put `writes: PATH` in place of `table`" in lab.run(expect=1).err
    name_the_path(lab)
    lab.plan("0.15", "0.01" if is_loosened else "0.15")
    lab.amend()
    lab.run(expect=0 if is_loosened else 3)
    assert sorted(lab.deviations()) == [("recalibration", True)] * is_loosened + [("repair", False)]
    assert lab.verdicts("warm_enough")[::2] == ("failed", "deviated" if is_loosened else "revised")


def test_taking_the_table_from_another_path_after_results_awaits_reproduction(lab):
    name_the_path(lab)
    lab.add()
    lab.run(expect=3)
    lab.plan("results/scores.csv", "other/scores.csv")
    lab.amend()
    assert ("method", "awaiting") in lab.deviations() and lab.states()["scores"] == "pending"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("../x.csv", "outside the study"),
        ("ledger/x.csv", "prereg's own"),
        ("data.csv", "would be pinned for probe"),
    ],
)
def test_a_path_that_must_not_be_replaced_is_refused(lab, path, message):
    lab.write("data.csv", OLD)
    lab.plan("python probe.py", "python probe.py data.csv")
    lab.plan("table: scores.csv", f"writes: {path}")
    assert message in lab.add(expect=2).err


@pytest.mark.slow
def test_killing_the_runner_after_a_look_at_the_file_is_no_free_second_try(lab):
    name_the_path(lab)
    lab.edit("score.py", "{LIFT * (arm == 'warm')}", "{float(os.environ.get('LUCK', 0))}")
    lab.edit(
        "score.py",
        'print("lift", LIFT)',
        "if 'LUCK' not in os.environ: open('seen', 'w'); __import__('time').sleep(60)",
    )
    lab.add()
    with lab.start("run", "--cell", "arm=warm") as runner:
        wait_until((lab.root / "seen").exists)
        runner.kill()
    lab.run(expect=3, LUCK=1)
    assert lab.deviations() == [("rerun", True)]


def test_only_the_cells_own_files_go_unpinned(lab):
    lab.plan("table: scores.csv", "writes: results/{arm}.csv")
    lab.write("score.py", "import sys\nprint(f'results/{sys.argv[1]}.csv', 'results/prompts.csv')")
    for name in ("base", "warm", "prompts"):
        lab.write(f"results/{name}.csv", OLD)
    assert [path for path in lab("add", "entry", "--json").json["pins"] if "results" in path] == [
        "results/prompts.csv"
    ]


@pytest.mark.parametrize(("lift", "standing"), [("0.05", "existing_data"), ("0.07", "confirmatory")])
def test_a_table_that_was_made_by_hand_beforehand_is_existing_data(lab, lift, standing):
    name_the_path(lab)
    subprocess.run([sys.executable, "-B", "score.py", "warm"], cwd=lab.root, check=True)
    lab.edit("effects.py", "0.05", lift)
    lab.add()
    lab.plan("title: Warmth", "title: Another")
    lab.amend()
    lab.run(expect=3)
    assert (lab.verdicts("warm_enough")[2], lab.deviations()) == (standing, [])


@pytest.mark.parametrize(
    ("before", "standing"),
    [
        ("{score},{random.random()}", "existing_data"),
        ("{score + random.gauss(0, 1e-7)},0", "existing_data"),
        pytest.param("{random.random()},0", "confirmatory", marks=pytest.mark.slow),
        pytest.param("not a number,0", "confirmatory", marks=pytest.mark.slow),
    ],
)
def test_a_table_is_existing_data_by_its_scores_and_its_copy_stays_out_of_git(lab, before, standing):
    script = """\
import random
rng = random.Random(0)
with open("old.csv", "w") as out:
    print("arm,prompt,score,seconds,reply", file=out)
    for arm, prompt, score in [(arm, n, rng.random()) for arm in ("base", "warm") for n in range(20)]:
        print(f"{arm},p{prompt},VALUES,REPLY", file=out)
"""
    by_hand = script.replace("VALUES", before).replace("REPLY", "for nobody else's eyes")
    subprocess.run([sys.executable, "-c", by_hand], cwd=lab.root, check=True)
    lab.write(".gitignore", "old.csv\n")
    lab.write("score.py", script.replace("VALUES", "{score},{random.random()}"))
    lab.write("plan.yaml", FILE_PLAN.replace("file: scores.csv", "run: python score.py\n    writes: old.csv"))
    lab.add()
    lab.run(expect=None)
    assert lab.verdicts("warm_enough")[2] == standing
    assert "nobody else" not in lab.everything_in_git()


@pytest.mark.slow
def test_turning_an_estimate_round_after_a_first_try_is_flagged(lab):
    lab.edit("effects.py", "0.05", "-0.3")
    lab.add()
    lab.run(expect=1)
    name_the_path(lab)
    lab.plan("score, compare: {arm: [warm, base]}", "score, compare: {arm: [base, warm]}")
    lab.amend()
    lab.run()
    assert lab.verdicts("warm_enough") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_a_folder_of_parquet_is_taken_without_the_parts_that_it_had_before(lab):
    script = """\
import duckdb, os, sys
os.makedirs("scores.parquet", exist_ok=True)
rows = f"SELECT range::TEXT AS prompt, {len(sys.argv[1] * (sys.argv[1] == 'warm'))} AS score FROM range(20)"
duckdb.sql(rows).write_parquet(f"scores.parquet/{sys.argv[1]}.parquet")
"""
    lab.write("score.py", script)
    lab.plan("table: scores.csv", "writes: scores.parquet")
    lab.add()
    lab.run()
    assert (lab.audit()["estimates"]["lift"][0]["value"], lab.deviations()) == (4, [])
