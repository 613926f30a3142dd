"""A study that sweeps a setting for each data set, chooses one, and tests it."""

PLAN = """\
title: A tuned model beats chance
phases:
  sweep:
    run: python fit.py valid {dataset} {lr}
    matrix: {dataset: [a, b], lr: [1e-3, 0.1]}
    table: scores.csv
    columns: {item: text, score: number}
  best: {requires: [sweep], choose: lr, highest: score, by: [dataset]}
  test:
    run: python fit.py test {dataset} {best.lr}
    matrix: {dataset: [a, b]}
    table: scores.csv
    columns: {item: text, score: number}
estimates:
  accuracy: {from: test, mean: score, cluster: [item]}
hypotheses:
  H1: {outcomes: {supported: accuracy > 0.75, refuted: otherwise}}
"""

# On data set a the best setting is 0.01, which the first sweep lacks. On b, the higher the better.
FIT = """\
import os, sys
split, dataset, lr = sys.argv[1:]
print(split, dataset, lr, file=open(os.environ["CALLS"], "a"))
levels = {"a": {"1e-3": 0.6, "0.01": 0.9, "0.1": 0.5}, "b": {"1e-3": 0.5, "0.01": 0.6, "0.1": 0.7}}
level = levels[dataset].get(lr, 0.1) - 0.02 * (split == "test")
with open(os.environ["PREREG_OUT"] + "/scores.csv", "w") as out:
    print("item,score", file=out)
    for item in range(4):
        is_lost = os.environ.get("DIVERGES") == lr and item == 0
        print(f"{dataset}{item},{'nan' if is_lost else level + item / 1000}", file=out)
"""

WIDER = ("[1e-3, 0.1]", "[1e-3, 0.01, 0.1]")
