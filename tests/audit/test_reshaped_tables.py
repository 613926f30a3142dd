"""A command that reshapes the scores of a file has made no new ones."""

import random

import pytest

pytestmark = pytest.mark.slow

PLAN = """\
title: Reshaped
phases:
  scores:
    run: python convert.py
    table: scores.csv
    columns: {{arm: text, item: text, score: number}}
estimates:
  lift: {{from: scores, mean: score, cluster: [item]{compare}}}
gates:
  enough: {{pass: lift > -1000}}
"""
CONVERT = """\
import csv, os, random
rng = random.Random(1)
old = {{}}
for row in csv.DictReader(open("old/results.csv")):
    numbers = {{name: float(row[name]) for name in row.keys() - {{"id", "model"}}}}
    if "model" in row:
        numbers = {{row["model"]: numbers["rating"]}}
    old.setdefault(row["id"], {{}}).update(numbers)
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("arm,item,score", file=out)
    for item, numbers in old.items():
        globals().update(numbers)
        for arm, score in {arms}.items():
            print(arm, item, float(score), sep=",", file=out)
"""
DRAWS = {
    "decimals": lambda rng: rng.gauss(0, 1),
    "ratings": lambda rng: rng.randint(1, 5),
    "marks": lambda rng: rng.randint(0, 1),
}


def wide(draw):
    rng = random.Random(0)
    rows = [f"q{i},{rng.randint(5, 900)},{draw(rng)},{draw(rng)},{draw(rng)}\n" for i in range(200)]
    return "id,length,small,large,tuned\n" + "".join(rows)


def long(draw):
    rng = random.Random(0)
    rows = [f"q{i},{model},{draw(rng)}\n" for i in range(200) for model in ("small", "large", "tuned")]
    rng.shuffle(rows)
    return "id,model,rating\n" + "".join(rows)


def standing(lab, table, arms):
    compare = ", compare: {arm: [warm, base]}" if "warm" in arms else ""
    lab.write(".gitignore", "old/\n")
    lab.write("old/results.csv", table)
    lab.write("plan.yaml", PLAN.format(compare=compare))
    lab.write("convert.py", CONVERT.format(arms=f"dict({arms})"))
    lab.add()
    lab.run()
    return lab.verdicts("enough")[2]


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("shape", [wide, long])
@pytest.mark.parametrize(
    "arms", ["warm=tuned, base=small", "gain=tuned - small", "wins=tuned > small", "alone=tuned"]
)
def test_reshaped_scores_are_existing_data(lab, shape, kind, arms):
    assert standing(lab, shape(DRAWS[kind]), arms) == "existing_data"


def test_columns_that_are_made_long_and_rescaled_are_existing_data_in_a_clone_too(lab):
    assert standing(lab, wide(DRAWS["ratings"]), "warm=20 * tuned, base=20 * small") == "existing_data"
    clone = lab.clone()
    assert "The scores behind lift match those in old/results.csv" in clone("audit").out
    clone("verify", "--recompute")


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("shape", [wide, long])
@pytest.mark.parametrize("arms", ["warm=rng.randint(0, 5), base=small", "gain=rng.randint(0, 5) - small"])
def test_new_arm_against_an_old_baseline_is_confirmatory(lab, shape, kind, arms):
    assert standing(lab, shape(DRAWS[kind]), arms) == "confirmatory"


@pytest.mark.parametrize("arms", ["memory=2000 + 1.5 * length", "correct=length < 300"])
def test_score_that_a_known_length_fixes_is_confirmatory(lab, arms):
    assert standing(lab, wide(DRAWS["ratings"]), arms) == "confirmatory"


MEASURE = """\
import os, random
rng = random.Random({seed})
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("arm,item,score", file=out)
    for item in range(100):
        tuned, small = rng.gauss(0, 1), rng.gauss(0, 1)
        for arm, score in dict({arms}).items():
            print(arm, item, float(score), sep=",", file=out)
"""


@pytest.mark.parametrize(("seed", "expected"), [(1, "deviated"), (2, "confirmatory")])
def test_second_plan_that_counts_the_wins_of_the_same_run_has_known_scores(lab, seed, expected):
    lab.write("plan.yaml", PLAN.format(compare=", compare: {arm: [warm, base]}"))
    lab.write("convert.py", MEASURE.format(seed=1, arms="warm=tuned, base=small"))
    lab.add()
    lab.run()
    lab.write("plan.yaml", PLAN.format(compare="").replace("convert.py", "wins.py"))
    lab.write("wins.py", MEASURE.format(seed=seed, arms="wins=tuned > small"))
    lab.add()
    lab("run", "--entry", "2")
    assert lab.verdicts("enough", entry=2)[2] == expected
    lab.clone()("verify", "--recompute")


def with_design(**draws):
    rng = random.Random(0)
    rows = [",".join([f"q{i}", *(str(draw(rng)) for draw in draws.values())]) for i in range(300)]
    return "\n".join([",".join(["id", *draws]), *rows, ""])


def test_cliff_in_one_of_two_design_columns_is_confirmatory(lab):
    table = with_design(context=lambda rng: 4 << rng.randrange(6), needles=lambda rng: 1 << rng.randrange(5))
    assert standing(lab, table, "found=context <= 32") == "confirmatory"


def test_answers_that_mostly_repeat_the_gold_ones_are_confirmatory(lab):
    table = with_design(gold=lambda rng: rng.randrange(10**5))
    assert standing(lab, table, "answer=gold * (1 + (rng.random() < 0.3))") == "confirmatory"


def test_ratings_that_are_cut_at_a_threshold_in_both_arms_are_existing_data(lab):
    assert standing(lab, long(DRAWS["ratings"]), "warm=tuned > 3, base=small > 3") == "existing_data"
