"""A command that only hands on the scores of a file gives no more than a `file` phase would."""

import csv
import json
import random

import pytest

PLAN = """\
title: Copies
phases:
  scores:
    run: python convert.py
    table: scores.csv
    columns: {arm: text, prompt: text, score: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, cluster: [prompt]}
gates:
  warm_enough: {pass: lift > 0.1}
"""
BY_ARM = PLAN.replace("convert.py", "convert.py {arm}\n    matrix: {arm: [base, warm]}").replace(
    "arm: text, ", ""
)
COPY = "import os, shutil, sys\nshutil.copy({path}, os.environ['PREREG_OUT'] + '/scores.csv')\n"
CONVERT = """\
import csv, os, random
rng = random.Random(1)
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("arm,prompt,score", file=out)
    for arm, prompt, old in list(csv.reader(open({path})))[1:]:
        fresh = rng.gauss(arm == "warm", 0.1)
        print(arm, prompt, {score}, sep=",", file=out)
"""
OLD = "'old/results.csv'"


def table(header="arm,prompt,score"):
    rng = random.Random(0)
    rows = [f"{arm},p{i},{rng.gauss(arm == 'warm', 0.1)}\n" for arm in ("base", "warm") for i in range(40)]
    return f"{header}\n{''.join(rows)}"


@pytest.fixture
def lab(lab):
    lab.write(".gitignore", "old/\n")
    lab.write("plan.yaml", PLAN)
    lab.write("old/results.csv", table())
    return lab


def standing_after_run(lab, script):
    lab.write("convert.py", script)
    lab.add()
    lab.run()
    return lab.verdicts("warm_enough")[2]


def test_copy_of_an_ignored_table_is_existing_data_in_a_clone_too(lab):
    assert standing_after_run(lab, COPY.format(path=OLD)) == "existing_data"
    clone = lab.clone()
    assert "The scores behind lift match those in old/results.csv" in clone("audit").out
    clone("verify", "--recompute")


def test_reused_baseline_beside_a_new_arm_is_confirmatory(lab):
    script = CONVERT.format(path=OLD, score="old if arm == 'base' else fresh")
    assert standing_after_run(lab, script) == "confirmatory"


@pytest.mark.slow
def test_new_scores_for_the_prompts_of_an_old_table_are_confirmatory(lab):
    assert standing_after_run(lab, CONVERT.format(path=OLD, score="float(old) + fresh")) == "confirmatory"


@pytest.mark.slow
@pytest.mark.parametrize("ignored", ["old/\n", ""])
def test_other_names_and_another_scale_hide_nothing(lab, ignored):
    lab.write(".gitignore", ignored)
    lab.write("old/results.csv", table("model,item,warmth"))
    assert standing_after_run(lab, CONVERT.format(path=OLD, score="100 * float(old)")) == "existing_data"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["cp old/results.csv $PREREG_OUT/scores.csv", "python convert.py\n    unpinned: [old]"]
)
def test_another_program_or_an_unpinned_file_hides_nothing(lab, command):
    lab.plan("python convert.py", command)
    assert standing_after_run(lab, COPY.format(path=OLD)) == "existing_data"


@pytest.mark.slow
def test_table_that_came_after_the_plan_is_external_data(lab):
    lab.write("convert.py", COPY.format(path="'old/late.csv'"))
    lab.add()
    lab.write("old/late.csv", table())
    lab.run()
    assert lab.verdicts("warm_enough")[2] == "external_data"


@pytest.mark.slow
def test_copy_that_an_earlier_phase_made_is_found(lab):
    lab.plan("phases:\n", "phases:\n  fetch: {run: python fetch.py}\n")
    lab.plan("convert.py", "convert.py\n    requires: [fetch]")
    lab.write("fetch.py", COPY.format(path=OLD))
    script = COPY.format(path="os.environ['PREREG_IN_FETCH'] + '/scores.csv'")
    assert standing_after_run(lab, script) == "existing_data"


@pytest.mark.slow
def test_table_that_the_plan_itself_wrote_is_no_copy(lab):
    lab.plan("phases:\n", "phases:\n  make: {run: python make.py}\n")
    lab.plan("convert.py", "convert.py\n    requires: [make]")
    lab.write("make.py", f"open('old/made.csv', 'w').write({table()!r})")
    assert standing_after_run(lab, COPY.format(path="'old/made.csv'")) == "confirmatory"


@pytest.mark.slow
def test_query_of_a_copy_is_existing_data(lab):
    query = "SELECT arm, avg(score) AS score FROM scores GROUP BY arm"
    lab.plan("estimates:", f"  means: {{requires: [scores], sql: '{query}'}}\nestimates:")
    lab.plan("from: scores", "from: means")
    lab.plan(", cluster: [prompt]", "")
    assert standing_after_run(lab, CONVERT.format(path=OLD, score="old")) == "existing_data"


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "ending"), [(2, ""), (40, "open(_, 'a').write('\\n')")])
def test_arms_that_were_in_separate_files_are_found(lab, rows, ending):
    lab.write("plan.yaml", BY_ARM)
    for arm in ("base", "warm"):
        lines = [line.partition(",")[2] for line in table().splitlines() if line.startswith(arm)]
        lab.write(f"old/{arm}.csv", "\n".join(["prompt,score", *lines[:rows], ""]))
    script = COPY.format(path="f'old/{sys.argv[1]}.csv'").replace("shutil.copy", "_ = shutil.copy")
    assert standing_after_run(lab, script + ending) == "existing_data"


GOLD_PLAN = """\
title: A probe
phases:
  scores: {{run: python convert.py, table: scores.csv, columns: {{item: text, {columns}}}}}
  marks: {{requires: [scores], sql: "SELECT item, ({mark})::DOUBLE AS mark FROM scores"}}
estimates:
  skill: {{{estimate}, cluster: [item]}}
gates:
  warm_enough: {{pass: skill > 0.1}}
"""
PREDICT = """\
import csv, os, random
rng = random.Random(1)
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("item,gold,difficulty,guess,confidence", file=out)
    for item, gold, difficulty in list(csv.reader(open("old/gold.csv")))[1:]:
        guess = gold if rng.random() < 0.8 else 1 - int(gold)
        print(item, gold, difficulty, guess, int(gold) + rng.random(), sep=",", file=out)
"""
OF_MARKS = "from: marks, mean: mark"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "mark", "estimate", "standing"),
    [
        (
            "gold: boolean, confidence: number",
            "1",
            "from: scores, pearson: [confidence, gold]",
            "confirmatory",
        ),
        ("gold: boolean, guess: integer", "gold::INT = guess", OF_MARKS, "confirmatory"),
        ("gold: text, guess: text, difficulty: number", "gold = guess", OF_MARKS, "confirmatory"),
        (
            "gold: text, difficulty: number",
            "CASE gold WHEN '1' THEN difficulty ELSE 0 END",
            OF_MARKS,
            "existing_data",
        ),
    ],
)
def test_gold_labels_beside_new_answers_are_no_copy(lab, columns, mark, estimate, standing):
    rng = random.Random(0)
    rows = [f"q{number},{rng.randrange(2)},{rng.random()}\n" for number in range(200)]
    lab.write("old/gold.csv", "item,gold,difficulty\n" + "".join(rows))
    lab.write("plan.yaml", GOLD_PLAN.format(columns=columns, mark=mark, estimate=estimate))
    assert standing_after_run(lab, PREDICT) == standing


@pytest.mark.slow
def test_arms_that_are_copied_into_a_column_each_are_found(lab):
    lab.plan("arm: text, prompt: text, score: number", "prompt: text, base: number, warm: number")
    lab.plan("mean: score, compare: {arm: [warm, base]}", "pearson: [warm, base]")
    lab.plan("lift > 0.1", "lift > -0.9")
    script = f"""\
import csv, os
scores = {{(arm, prompt): score for arm, prompt, score in csv.reader(open({OLD}))}}
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("prompt,base,warm", file=out)
    for i in range(40):
        print(f"p{{i}}", scores["base", f"p{{i}}"], scores["warm", f"p{{i}}"], sep=",", file=out)
"""
    assert standing_after_run(lab, script) == "existing_data"


RESUME = """\
import os, shutil
done = open("old/results.csv").read()
with open("old/results.csv", "a") as results:
    results.write({rows!r})
if os.environ.get("CRASH"):
    raise SystemExit(1)
shutil.copy("old/results.csv", os.environ["PREREG_OUT"] + "/scores.csv")
"""
FEW_ROWS = "base,new,0.01\nwarm,new,1.01\n"


@pytest.mark.slow
@pytest.mark.parametrize("ignored", ["old/\n", ""])
def test_script_that_resumes_from_an_old_table_rests_on_existing_data(lab, ignored):
    lab.write(".gitignore", ignored)
    assert standing_after_run(lab, RESUME.format(rows=FEW_ROWS)) == "existing_data"
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
def test_crash_after_adding_to_an_old_table_does_not_make_it_the_plans_own(lab):
    lab.write("convert.py", RESUME.format(rows=FEW_ROWS))
    lab.add()
    lab.run(expect=1, CRASH=1)
    lab.run()
    assert lab.verdicts("warm_enough")[2] == "existing_data"


@pytest.mark.slow
def test_script_that_adds_a_new_arm_to_an_old_baseline_is_confirmatory(lab):
    baseline, first_warm, rest = table().partition("warm,")
    lab.write("old/results.csv", baseline)
    assert standing_after_run(lab, RESUME.format(rows=first_warm + rest)) == "confirmatory"


@pytest.mark.slow
@pytest.mark.parametrize("hand_over", ["os.link", "os.symlink", "shutil.move"])
def test_table_that_is_linked_or_moved_into_the_output_is_existing_data(lab, hand_over):
    script = COPY.format(path=f"os.path.abspath({OLD})").replace("shutil.copy", hand_over)
    assert standing_after_run(lab, script) == "existing_data"


@pytest.mark.slow
def test_registered_table_that_is_read_unobserved_is_existing_data(lab):
    lab.write(".gitignore", "")
    script = "import os\nos.system('cat old/*.csv > $PREREG_OUT/scores.csv')\n"
    assert standing_after_run(lab, script) == "existing_data"
    clone = lab.clone()
    assert "match those in old/results.csv" in clone("audit").out
    clone("verify", "--recompute")


@pytest.mark.slow
def test_own_scores_that_an_amendment_registers_are_no_copy(lab):
    script = CONVERT.format(path=OLD, score="fresh") + "os.system('ls > /dev/null')\n"
    assert standing_after_run(lab, script) == "confirmatory"
    [output] = lab.root.glob("artifacts/local/outputs/*/scores.csv")
    lab.write("export.json", json.dumps(list(csv.DictReader(output.read_text().splitlines()))))
    lab.edit("convert.py", "rng = ", "unused = 1\nrng = ")
    lab.plan("cluster: [prompt]}", "cluster: [prompt]}\n  level: {from: scores, mean: score}")
    lab.amend()
    lab.run()
    assert "export.json" in lab.records("result")[-1]["reads"]["assumed"]
    assert "match those in" not in lab("audit").out
