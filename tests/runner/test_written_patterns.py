"""Outputs as scripts leave them: timestamped folders, a file for each subject, and a scratch disk."""

import subprocess
import sys

import pytest
from lab import wait_until

from prereg.artifacts.tables.files.patterns import covers, find_matches

STAMPED = """\
import os, sys, time
from effects import LIFT
folder = os.environ.get("FOLDER") or time.strftime("outputs/%Y-%m-%d/%H-%M-%S")
os.makedirs(folder, exist_ok=True)
open(f"{folder}/model.pt", "w").write(sys.argv[1])
with open(f"{folder}/scores.csv", "a") as out:
    out.write("prompt,score\\n" * (not out.tell()))
    out.writelines(f"p{n},{LIFT * (sys.argv[1] == 'warm') + n / 7}\\n" for n in range(20))
"""
BY_PROMPT = """\
import json, os, sys
from effects import LIFT
for n in range(int(os.environ.get("ROWS", 3))):
    folder = f"{os.environ.get('FOLDER') or os.environ['PREREG_OUT']}/runs/p{n}"
    os.makedirs(folder, exist_ok=True)
    lift = (LIFT + float(os.environ.get("LUCK", 0))) * (sys.argv[1] == "warm")
    json.dump({"score": lift + n / 7}, open(f"{folder}/metrics.json", "w"))
if "EXIT" in os.environ:
    os.makedirs(f"{folder}x")
    open(f"{folder}x/metrics.json", "w").write('{"sco')
    os.makedirs(f"{folder}y")
    open(f"{folder}y/metrics.json", "w")
    sys.exit(1)
"""
SUBJECTS = """\
title: Subjects
phases:
  answers:
    file: results/{subject}_test.csv
    columns: {subject: text, correct: boolean}
estimates:
  accuracy: {from: answers, rate: correct, by: [subject]}
"""
OLD = "prompt,score\np0,99\n"


def lift(lab):
    return lab.audit()["estimates"]["lift"][0]["value"]


def stamped(lab, keys="writes: outputs/*/*/scores.csv"):
    lab.write("score.py", STAMPED)
    lab.plan("table: scores.csv", keys)


def by_prompt(lab, key):
    lab.write("score.py", BY_PROMPT)
    lab.plan("table: scores.csv", key)
    lab.plan("rows_per_cell: 20", "rows_per_cell: 3")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{a}/{b}.csv", [("x/1.csv", {"a": "x", "b": "1"}), ("y[0]/y[0].csv", {"a": "y[0]", "b": "y[0]"})]),
        ("{a}/{a}.csv", [("y[0]/y[0].csv", {"a": "y[0]"})]),
        ("**/{n}.json", [("3.json", {"n": "3"}), ("x/deep/2.json", {"n": "2"})]),
        ("y[0]/*.csv", [("y[0]/y[0].csv", {})]),
        ("x/{a}{b}.csv", []),
    ],
)
def test_a_pattern_gives_its_named_parts_and_skips_hidden_files_and_links(tmp_path, pattern, expected):
    for name in ("x/1.csv", "x/._1.csv", "x/deep/2.json", "3.json", "y[0]/y[0].csv", ".git/4.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "latest").symlink_to("x")
    assert find_matches(tmp_path, pattern) == expected
    assert all(covers(pattern, f"{path}/part") and not covers(pattern, f"{path}x") for path, _ in expected)


@pytest.mark.slow
def test_parallel_cells_each_get_their_own_timestamped_folder_and_no_old_one(lab):
    stamped(lab)
    lab.write("outputs/2020-01-01/00-00-00/scores.csv", OLD)
    lab.add()
    lab.run("--jobs", 2, expect=3)
    assert (lift(lab), lab.deviations()) == (pytest.approx(0.05), [])
    assert lab.verdicts("warm_enough")[2] == "confirmatory"
    assert lab.read("outputs/2020-01-01/00-00-00/scores.csv") == OLD
    assert len(list(lab.root.glob("outputs/*/*/scores.csv"))) == 3


@pytest.mark.slow
def test_an_old_match_is_not_taken_even_if_the_command_writes_to_it(lab):
    stamped(lab)
    lab.write("outputs/a/b/scores.csv", OLD)
    lab.add()
    assert "wrote no new outputs/*/*/scores.csv" in lab.run(expect=1, FOLDER="outputs/a/b").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("os.renames('outputs/a/b', 'outputs/a/c')", "wrote no new"),
        ("os.symlink('b', 'outputs/a/c')", "wrote no new"),
        (
            "for x in 'cd': os.mkdir(f'outputs/a/{x}'); open(f'outputs/a/{x}/scores.csv', 'w')",
            "a/c/scores.csv and",
        ),
    ],
)
def test_a_renamed_or_linked_old_match_and_two_new_ones_are_refused(lab, script, message):
    stamped(lab)
    lab.write("score.py", f"import os\n{script}")
    lab.write(".gitignore", "outputs\n")
    lab.write("outputs/a/b/scores.csv", OLD)
    lab.add()
    ran = lab.run("--cell", "arm=base", expect=None)
    assert ran.code in (1, 2) and message in ran.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", ["writes: outputs/*/*/scores.csv", "writes: outputs/*/*/\n    table: scores.csv"]
)
def test_scores_from_a_run_by_hand_in_another_folder_are_existing_data(lab, keys):
    stamped(lab, keys)
    subprocess.run([sys.executable, "-B", "score.py", "warm"], cwd=lab.root, check=True)
    [by_hand] = lab.root.glob("outputs/*/*/scores.csv")
    by_hand.write_text(by_hand.read_text().replace("prompt", "Prompt"))
    lab.write("outputs/2020-01-01/00-00-00/scores.csv", OLD)
    lab.add()
    lab.run(expect=3)
    assert lab.verdicts("warm_enough")[2] == "existing_data"


ONE_ROW_PLAN = """\
title: One accuracy from each run
phases:
  train:
    run: python train.py {seed}
    matrix: {seed: [1, 2, 3, 4]}
    writes: outputs/*/metrics.json
    columns: {accuracy: number}
estimates:
  accuracy: {from: train, mean: accuracy, cluster: [seed]}
gates:
  high: {pass: accuracy > 0.5}
"""
ONE_ROW_SCRIPT = """\
import os, sys
os.makedirs(folder := f"outputs/new-{sys.argv[1]}")
print('{"accuracy": 0.9%s}' % sys.argv[1], file=open(f"{folder}/metrics.json", "w"))
"""


@pytest.mark.slow
@pytest.mark.parametrize("older, standing", [([0.5, 0.92], "confirmatory"), ([0.91, 0.92], "existing_data")])
def test_one_row_that_equals_an_older_runs_is_chance_unless_half_of_the_cells_do(lab, older, standing):
    lab.write("plan.yaml", ONE_ROW_PLAN)
    lab.write("train.py", ONE_ROW_SCRIPT)
    for number, accuracy in enumerate(older):
        lab.write(f"outputs/old-{number}/metrics.json", f'{{"accuracy": {accuracy}}}\n')
    lab.add()
    lab.run()
    assert lab.verdicts("high")[2] == standing


@pytest.mark.slow
@pytest.mark.parametrize(("path", "variables"), [("outputs/*/*/", {}), ("results/", {"FOLDER": "results"})])
def test_a_folder_takes_the_place_of_the_output_folder(lab, path, variables):
    stamped(lab, f"writes: {path}\n    table: scores.csv")
    lab.write("results/scores.csv", OLD)
    lab.plan("requires: [warm_enough]", "requires: [scores]")
    check = "assert open(os.environ['PREREG_IN_SCORES'] + '/arm=warm/model.pt').read() == 'warm'"
    lab.edit("probe.py", "import os", f"import os\n{check}")
    lab.add()
    lab.run(expect=3, **variables)
    assert (lift(lab), lab.states()["probe"]) == (pytest.approx(0.05), "done")
    assert OLD in [file.read_text() for file in lab.root.glob("**/scores.csv")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("writes: ./\n    table: scores.csv", "prereg's own"),
        ("writes: artifacts/\n    table: scores.csv", "prereg's own"),
        ("writes: code/\n    table: scores.csv", "code/helper.py would be pinned"),
        ("writes: results\n    table: scores.csv", "end it with a slash"),
        ("table: '{promt}.csv'", "nor a declared column. Did you mean prompt"),
    ],
)
def test_a_folder_or_a_pattern_that_cannot_be_meant_is_refused(lab, keys, message):
    lab.write("code/helper.py", "")
    lab.plan("score.py {arm}", "score.py {arm} code/helper.py")
    lab.plan("table: scores.csv", keys)
    assert message in lab("check", "plan.yaml", expect=2).err


@pytest.mark.slow
def test_a_file_for_each_run_is_one_table_for_estimates_and_later_commands(lab):
    by_prompt(lab, "table: runs/{prompt}/metrics.json")
    lab.plan("requires: [warm_enough]", "requires: [scores]")
    check = "assert json.load(open(os.environ['PREREG_IN_SCORES'] + '/scores.json'))[1] == "
    lab.edit("probe.py", "import os", f"import json, os\n{check}dict(score=1/7, arm='base', prompt='p1')")
    lab.add()
    lab.run(expect=3)
    assert (lift(lab), lab.states()["probe"], lab.deviations()) == (pytest.approx(0.05), "done", [])
    assert lab.audit(options=())["gates"]["warm_enough"]["current"] == "failed"


@pytest.mark.slow
def test_old_files_of_a_table_are_not_read_and_are_put_back(lab):
    by_prompt(lab, "writes: results/runs/{prompt}/metrics.json")
    for prompt in ("p0", "p9"):
        lab.write(f"results/runs/{prompt}/metrics.json", '{"score": 99}')
    lab.add()
    lab.run("--jobs", 2, expect=3, FOLDER="results")
    assert (lift(lab), lab.deviations()) == (pytest.approx(0.05), [])
    assert lab.read("results/runs/p9/metrics.json") == '{"score": 99}'


@pytest.mark.slow
def test_files_written_before_a_crash_are_no_free_try(lab):
    by_prompt(lab, "table: runs/{prompt}/metrics.json")
    lab.add()
    lab.run("--cell", "arm=warm", expect=1, EXIT=1)
    assert lab.records("result")[0]["table"]["rows"] == 3
    lab.run(LUCK=1)
    assert lab.deviations() == [("rerun", True)]


def subjects(lab, folder="results"):
    lab.write("plan.yaml", SUBJECTS.replace("results", str(folder)))
    lab.write(f"{folder}/high_school_law_test.csv", "id,correct\n1,1\n2,1\n3,0\n4,1\n")
    lab.write(f"{folder}/virology_test.csv", "\ufeffCorrect;id\r\nno;1\r\nyes;2\r\n")
    lab.write(f"{folder}/virology_dev.csv", "id,correct\n1,1\n")


def rows(lab):
    query = "SELECT subject, count(*) AS n, count_if(correct)::INT AS k FROM answers GROUP BY 1 ORDER BY 1"
    return [tuple(row.values()) for row in lab("sql", "--entry", 1, "--json", query).json]


def test_a_file_for_each_subject_is_pinned_and_read_as_one_table(lab):
    subjects(lab)
    lab.add()
    lab.write("results/anatomy_test.csv", "correct\n1\n")
    assert "anatomy_test.csv" in lab.run(expect=4).err
    (lab.root / "results/anatomy_test.csv").unlink()
    lab.run()
    assert rows(lab) == [("high_school_law", 4, 3), ("virology", 2, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("correct\n1\nmaybe\n", "results/art_test.csv line 3: correct is 'maybe'"),
        ("subject,correct\nlaw,1\n", "results/art_test.csv line 2: subject is 'law', which is not art"),
    ],
)
def test_a_fault_in_one_file_names_that_file_and_its_line(lab, content, message):
    subjects(lab)
    lab.write("results/art_test.csv", content)
    assert message in lab.add(expect=2).err


@pytest.mark.slow
def test_a_table_on_a_named_scratch_disk_is_read_and_stays_out_of_git(lab, tmp_path, monkeypatch):
    subjects(lab, tmp_path / "scratch")
    assert "name its folder in $PREREG_OUTSIDE" in lab.add(expect=2).err
    monkeypatch.setenv("PREREG_OUTSIDE", str(tmp_path / "scratch"))
    lab.add()
    lab.run()
    assert rows(lab) == [("high_school_law", 4, 3), ("virology", 2, 1)]
    assert not list(lab.root.glob("artifacts/shared/**/*.parquet"))
    monkeypatch.delenv("PREREG_OUTSIDE")
    lab.clone()("verify")


@pytest.mark.slow
def test_an_input_on_a_scratch_disk_is_pinned_and_an_output_there_is_taken(lab, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    monkeypatch.setenv("PREREG_OUTSIDE", str(scratch))
    lab.write(scratch / "data/train.txt", "1")
    stamped(lab, f"writes: {scratch}/runs/*/scores.csv\n    inputs: [{scratch}/data]")
    lab.edit("score.py", '"outputs/%Y-%m-%d/', f'"{scratch}/runs/')
    assert f"{scratch}/data/train.txt" in lab("add", "entry", "--json").json["pins"]
    lab.write(scratch / "data/train.txt", "2")
    assert f"{scratch}/data/train.txt" in lab.run(expect=4).err
    lab.amend()
    assert "name its folder in $PREREG_OUTSIDE" in lab.run(expect=4, PREREG_OUTSIDE="").err
    monkeypatch.setenv("PREREG_OUTSIDE", str(scratch))
    lab.run(expect=3)
    assert (lift(lab), lab.verdicts("warm_enough")[2]) == (pytest.approx(0.05), "confirmatory")
    lab("verify")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "b.json is empty"),
        ('{"test": [{"correct": 1}]}', "a.json and results/b.json have the declared columns in different"),
    ],
)
def test_a_run_cannot_vanish_as_an_empty_file_or_be_read_from_another_place(lab, content, message):
    lab.write("plan.yaml", SUBJECTS.replace("_test.csv", ".json"))
    lab.write("results/a.json", '{"val": [{"correct": 1}]}')
    lab.write("results/b.json", content)
    assert message in lab("check", "plan.yaml", expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["**/scores.csv", "**/{prompt}.json"])
def test_a_pattern_from_the_root_leaves_the_ledger_and_other_outputs_alone(lab, pattern):
    stamped(lab, f"writes: '{pattern}'")
    if "prompt" in pattern:
        lab.write("score.py", "import sys\nopen(f'{sys.argv[1]}.json', 'w').write('{\"score\": 1}')")
    lab.write(
        "score.py",
        lab.read("score.py") + "\nimport glob\nassert glob.glob('ledger/entries/**/*.json', recursive=True)",
    )
    lab.add()
    lab.run(expect=3)
    assert [result["table"]["rows"] for result in lab.records("result")] in ([20, 20], [1, 1])
    lab("verify")


@pytest.mark.slow
def test_a_runs_own_timestamped_folders_are_no_change_and_no_existing_data(lab):
    stamped(lab, "writes: outputs/*/*/\n    table: scores.csv")
    lab.add()
    lab.run("--cell", "arm=base")
    assert "Nothing to amend" in lab.amend(expect=2).err
    lab.plan("title: Warmth", "title: Another")
    lab.amend()
    lab.run(expect=3)
    lab.run("--rerun", "scores", "--reason", "again", expect=3)
    assert (lab.verdicts("warm_enough")[2], lab.audit()["changed_files"]) == ("confirmatory", {})
    lab("reproduce", "--entry", 1)


@pytest.mark.slow
def test_killing_the_runner_after_a_look_at_a_timestamped_table_is_no_free_second_try(lab):
    stamped(lab)
    lab.edit("score.py", "LIFT * (", "float(os.environ.get('LUCK', 0)) * (")
    wait = "if 'LUCK' not in os.environ: open('../seen', 'w'); time.sleep(60)"
    lab.write("score.py", lab.read("score.py") + wait)
    lab.add()
    with lab.start("run", "--cell", "arm=warm") as runner:
        wait_until((lab.root / "../seen").exists)
        runner.kill()
    lab.run(LUCK=1)
    assert lab.deviations() == [("rerun", True)]
