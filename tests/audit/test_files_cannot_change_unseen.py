"""Code and data cannot appear, move or change after the scores without the record saying so."""

import shutil

import pytest
from lab import FILE_PLAN, Lab

METHOD = ("method", True)
FILTER = """\
import os, sys
dropped = open(sys.argv[1]).read().split()
lines = open(os.environ["PREREG_IN_SCORES"] + "/scores.csv").readlines()
with open(os.environ["PREREG_OUT"] + "/t.csv", "w") as out:
    out.writelines(line for line in lines if line.split(",")[1] not in dropped)
"""


@pytest.mark.slow
@pytest.mark.parametrize("unpinned", [False, True])
def test_an_exclusion_list_written_after_the_scores_is_a_change_of_method(lab, unpinned):
    lab.write("f.py", FILTER)
    columns = "table: t.csv, columns: {arm: text, prompt: text, score: number}"
    lab.plan("  probe:", f"  kept: {{requires: [scores], run: python f.py drop.txt, {columns}}}\n  probe:")
    lab.plan("from: scores", "from: kept")
    lab.add()
    lab.run(expect=1)
    lab.write("drop.txt", "p1 p2")
    assert "drop.txt was not there" in lab.run(expect=4).err
    if unpinned:
        lab.plan("f.py drop.txt,", "f.py drop.txt, unpinned: [drop.txt],")
    lab.amend()
    lab.run(expect=3)
    assert lab.deviations() == [METHOD]


@pytest.mark.slow
def test_a_custom_statistics_helper_cannot_be_written_after_the_scores(lab):
    lab.write("stats.py", "from later import g")
    lab.plan("mean: score,", "custom: [score], function: 'stats.py:g',")
    lab.add()
    lab.run(expect=1)
    lab.write("later.py", "def g(x): return 10 * x.mean()")
    assert "would use later.py" in lab.run(expect=4).err


@pytest.mark.slow
def test_a_helper_above_the_study_in_its_repository_is_pinned(tmp_path, lab):
    outer = Lab(tmp_path / "outer")
    outer.write("lib/effects.py", "LIFT = 0.05\n")
    outer.write("notes.txt", "")
    outer.git("init", "-q")
    outer.git("add", ".")
    outer.git("commit", "-qm", "A library")
    outer("init", "study")
    study = Lab(outer.root / "study")
    for name in ("plan.yaml", "score.py", "probe.py"):
        shutil.copy(lab.root / name, study.root)
    study.edit("score.py", "from effects", "sys.path.append('../lib')\nfrom effects")
    study.add()
    outer.write("notes.txt", "changed")
    study.run(expect=3)
    assert list(study.audit()["changed_files"]) == ["../notes.txt"]
    outer.edit("lib/effects.py", "0.05", "0.3")
    rerun = ("--rerun", "scores", "--reason", "again")
    assert "../lib/effects.py is not the file" in study.run(*rerun, expect=4).err
    study.amend()
    assert "effects" not in outer.git("status", "--porcelain").replace("__pycache__", "")


def test_moving_a_file_away_and_back_does_not_make_it_new(lab):
    lab.write("plan.yaml", FILE_PLAN)
    file = lab.write("scores.csv", "arm,prompt,score\nbase,a,0\nwarm,a,1\nbase,b,0\nwarm,b,2\n")
    lab.add()
    file.rename(lab.root / "aside")
    lab.plan("title: From", "title: Still from")
    lab.amend()
    (lab.root / "aside").rename(file)
    lab.run()
    assert lab.verdicts("warm_enough")[2] == "existing_data"


@pytest.mark.slow
def test_an_ignored_first_table_stays_out_of_git_after_the_phase_turns_public(lab):
    lab.write(".gitignore", "scores.csv\n")
    lab.write("plan.yaml", FILE_PLAN)
    for name in ("scores", "public"):
        lab.write(f"{name}.csv", f"arm,prompt,score\nbase,{name},0\nwarm,{name},0\n")
    lab.add()
    lab.run(expect=3)
    lab.plan("scores.csv", "public.csv")
    lab.plan("estimates:", "estimates:\n  level: {from: scores, mean: score}")
    lab.amend()
    lab.run(expect=3)
    assert len(list((lab.root / "artifacts/shared").rglob("*.parquet"))) == 1


@pytest.mark.slow
def test_amending_in_a_clone_keeps_the_pins_of_files_that_are_not_there(lab):
    lab.write("prompts.txt", "a")
    lab.write("data/more.txt", "b")
    lab.edit("score.py", "rng =", "open('prompts.txt')\nrng =")
    lab.plan("    table: scores.csv", "    inputs: [data]\n    table: scores.csv")
    lab.add()
    lab.run(expect=3)
    clone = lab.clone()
    clone.plan("title: Warmth", "title: Warmer")
    clone.amend()
    assert (clone.deviations(), clone.states()["scores"]) == ([("wording", False)], "done")
