"""Statistics that read single rows are simulated from a pilot's rows, and give the power that theory does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

pytestmark = pytest.mark.slow

PLAN = """\
title: T
phases:
  t: {file: t.csv, columns: {item: integer, x: number, y: number, right: boolean}}
estimates:
  e: {from: t, cluster: [item], ESTIMATE}
gates:
  g: {pass: RULE}
"""


def simulate(lab, table, estimate, rule, *options):
    lab.write("t.csv", pd.DataFrame(table).to_csv(index=False))
    lab.write("plan.yaml", PLAN.replace("ESTIMATE", estimate).replace("RULE", rule))
    options = ("--pilot", "t=t.csv", "--simulations", 400, "--target", 0.001, "--json", *options)
    gate = lab("power", "plan.yaml", *options).json["gates"]["g"]
    return gate["effect"]["passed"]["share"], gate["null"]["passed"]["share"]


def test_a_slope_can_be_set_and_is_0_without_the_effect(lab):
    x = np.tile([-1.0, 1.0], 200)
    noise = np.repeat(stats.norm.ppf((np.arange(200) + 0.5) / 200), 2)
    table = {"item": range(400), "x": x, "y": 5 * x + noise}
    with_effect, without = simulate(
        lab, table, "slope: [y, x]", "e.low > 0", "--effect", "e=0.25", "--n", 100
    )
    assert with_effect == pytest.approx(stats.nct.sf(stats.t.ppf(0.975, 98), 98, 2.5), abs=0.08)
    assert without < 0.05


def test_a_problem_is_drawn_with_all_its_samples(lab):
    """Half of the problems have one right sample in three, so their pass@3 is 1 and the others' is 0."""
    table = {"item": np.arange(60) // 3, "right": np.arange(60) % 6 == 0}
    with_effect, _ = simulate(lab, table, "pass_at_k: right, k: 3", "e >= 0.55")
    assert with_effect == pytest.approx(stats.binom.sf(10, 20, 0.5), abs=0.08)
