"""A second model is marked against the same gold labels as the first, and its result is still new."""

import random

import pytest

PLAN = """\
title: Model {entry}
seed: {seed}
phases:
  items: {{file: gold.csv, columns: {{item: text, gold: boolean}}}}
  replies: {{run: python answer.py {entry}, table: replies.csv, columns: {{item: text, {columns}}}}}
  marks: {{requires: [{reads}], sql: "{query}"}}
estimates:
  skill: {{{estimate}}}
gates:
  skilled: {{pass: skill > 0.{entry}}}
"""
ANSWER = """\
import csv, os, random, sys
rng = random.Random(os.environ["PREREG_SEED"])
entry = sys.argv[1]
with open(os.environ["PREREG_OUT"] + "/replies.csv", "w") as out:
    print("item,gold,guess,perfect,reply,arm", file=out)
    for item, gold in list(csv.reader(open("gold.csv")))[1:]:
        guess = gold if rng.random() < 0.8 else 1 - int(gold)
        perfect = gold if entry == "2" else guess
        arm = entry + "ab"[int(item[1:]) % 2]
        print(item, gold, guess, perfect, f"{guess} since {rng.random()}", arm, sep=",", file=out)
"""
MARKED = "SELECT avg((gold::INT = guess::INT)::INT) AS mark FROM replies"
KNOWN = [("prior_results", True)]


def deviations_of_second_plan(
    lab, columns, query, estimate="from: marks, mean: mark", seeds=(1, 2), samples=1
):
    rng = random.Random(0)
    lab.write("gold.csv", "item,gold\n" + "".join(f"q{n},{rng.randrange(2)}\n" for n in range(200)))
    lab.write("answer.py", ANSWER.replace("[1:]:", f"[1:] * {samples}:"))
    reads = "replies, items" if "items" in query else "replies"
    for entry, seed in enumerate(seeds, 1):
        parts = {"columns": columns, "reads": reads, "query": query, "estimate": estimate}
        lab.write("plan.yaml", PLAN.format(entry=entry, seed=seed, **parts))
        lab.add()
        lab.run(entry=entry)
    return lab.deviations(2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "query"),
    [
        ("gold: boolean, guess: integer", MARKED),
        ("gold: boolean, reply: text", MARKED.replace("guess", "reply[1]")),
        ("gold: boolean, guess: text", "SELECT avg(gold::INT) AS mark FROM replies WHERE guess = '1'"),
        ("guess: text", f"{MARKED} JOIN items USING (item)"),
    ],
)
def test_new_answers_that_a_query_marks_are_not_flagged(lab, columns, query):
    assert deviations_of_second_plan(lab, columns, query) == []
    assert lab("verify", "--recompute", "--json").json["not_recomputed"] == []
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "expected"), [((1, 2), []), ((1, 1), KNOWN)])
@pytest.mark.parametrize(
    ("columns", "query"),
    [("gold: boolean, guess: integer", MARKED), ("guess: text", f"{MARKED} JOIN items USING (item)")],
)
def test_an_item_may_have_several_samples(lab, columns, query, seeds, expected):
    assert deviations_of_second_plan(lab, columns, query, seeds=seeds, samples=3) == expected


@pytest.mark.slow
def test_model_that_is_always_right_is_not_flagged(lab):
    estimate = "from: replies, kappa: [perfect, gold]"
    assert deviations_of_second_plan(lab, "gold: boolean, perfect: boolean", "SELECT 1 AS x", estimate) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "query"),
    [("gold: boolean, guess: integer", MARKED), ("guess: text", f"{MARKED} JOIN items USING (item)")],
)
def test_the_same_answers_again_are_flagged(lab, columns, query):
    assert deviations_of_second_plan(lab, columns, query, seeds=(1, 1)) == KNOWN


@pytest.mark.slow
@pytest.mark.parametrize("samples", [1, 3])
def test_known_scores_under_renamed_arms_are_flagged(lab, samples):
    query = "SELECT avg(guess::INT) FILTER (arm LIKE '%a') AS mark FROM replies"
    assert (
        deviations_of_second_plan(lab, "guess: boolean, arm: text", query, seeds=(1, 1), samples=samples)
        == KNOWN
    )


@pytest.mark.slow
@pytest.mark.parametrize("new_name", ["guess", "hit"])
def test_known_scores_that_are_sorted_into_new_groups_are_flagged(lab, new_name):
    """The first plan measures a yes/no column by itself, so it is no gold label."""
    lab.write("gold.csv", "item,gold\n" + "".join(f"q{n},{n % 2}\n" for n in range(200)))
    lab.write(
        "answer.py", ANSWER.replace('"ab"[int(item[1:]) % 2]', 'random.Random(entry + item).choice("ab")')
    )
    for entry, name, where in [(1, "guess", ""), (2, new_name, "WHERE arm = '2a'")]:
        lab.edit("answer.py", "gold,guess,", f"gold,{name},")
        query = f"SELECT avg({name}::INT) AS mark FROM replies {where}"
        parts = {"columns": f"{name}: boolean, arm: text", "reads": "replies", "query": query}
        lab.write("plan.yaml", PLAN.format(entry=entry, seed=1, estimate="from: marks, mean: mark", **parts))
        lab.add()
        lab.run(entry=entry)
    assert lab.deviations(2) == KNOWN


@pytest.mark.slow
def test_a_plan_may_also_give_the_balance_of_its_labels(lab):
    estimates = "from: marks, mean: mark}\n  balance: {from: replies, rate: gold"
    assert deviations_of_second_plan(lab, "gold: boolean, guess: integer", MARKED, estimates) == []


@pytest.mark.slow
@pytest.mark.parametrize(("where", "new_name"), [("", "gold"), ("WHERE gold OR NOT gold", "guess")])
def test_a_score_is_no_label_under_a_labels_name_or_after_a_filter(lab, where, new_name):
    lab.write("gold.csv", "item,gold\n" + "".join(f"q{n},{n % 2}\n" for n in range(200)))
    lab.write("answer.py", ANSWER)
    parts = {"seed": 1, "reads": "replies", "estimate": "from: marks, mean: mark"}
    query = f"SELECT avg(guess::INT) AS mark FROM replies {where}"
    lab.write(
        "plan.yaml", PLAN.format(entry=1, columns="gold: boolean, guess: boolean", query=query, **parts)
    )
    lab.add()
    lab.run()

    lab.edit("answer.py", "item,gold,guess,", f"item,unused,{new_name},")
    query = f"SELECT avg({new_name}::INT) AS mark FROM replies WHERE reply <> ''"
    lab.write(
        "plan.yaml", PLAN.format(entry=2, columns=f"{new_name}: boolean, reply: text", query=query, **parts)
    )
    lab.add()
    lab.run(entry=2)
    assert lab.deviations(2) == KNOWN
