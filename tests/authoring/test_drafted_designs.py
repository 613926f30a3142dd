"""A draft states the design that its table has, so that it registers and gives an interval as it is."""

import random
from itertools import product

import pytest

from prereg.authoring.draft import draft_plan

RUNS = [("base", 0), ("tuned", 0), ("tuned", 1), ("tuned", 2)]
ARMS = ("base", "tuned")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "rows", "design"),
    [
        ("arm,task", list(product(ARMS, "abcde")) * 8, "paired by task"),
        ("arm,repeat,fold", list(product(ARMS, range(3), range(5))), "paired by repeat and fold"),
        ("arm,seed,prompt", [(*run, item) for run in RUNS for item in range(20)], "with arm=base fixed"),
    ],
)
def test_the_draft_registers_and_has_an_interval(lab, header, rows, design):
    rng = random.Random(0)
    lines = [",".join(map(str, (*row, rng.random()))) for row in rows]
    lab.write("r.csv", "\n".join([f"{header},score", *lines]))
    lab.write("plan.yaml", draft_plan(lab.root / "r.csv", "r.csv"))
    lab.add()
    lab.run()
    [effect] = lab.audit()["estimates"]["effect"]
    assert effect["design"].endswith(design) and effect["low"] is not None
