"""Registration refuses an interval that would ignore how the table came about."""

import pytest

from prereg.errors import PlanError
from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.registration import read_plan

PLAN = """\
title: Seeds
phases:
  scores:
    run: echo {{arm}}
    {matrix}
    table: scores.csv
    columns: {{prompt: text, score: number}}
estimates:
  lift: {{from: scores, mean: score, compare: {{arm: [warm, base]}}, {keys}}}
"""
SEEDS = "matrix: {arm: [warm, base], seed: [0, 1, 2]}"
FOLDS = "matrix: {arm: [warm, base], repeat: [0, 1], fold: [0, 1, 2]}"
ONE_BASE = SEEDS + "\n    exclude: [{arm: base, seed: [1, 2]}]"
FEWER_BASES = SEEDS + "\n    exclude: [{arm: base, seed: 2}]"


def register(folder, matrix, keys):
    file = folder / "plan.yaml"
    file.write_text(PLAN.format(matrix=matrix, keys=keys))
    plan, document = read_plan(file, "plan.yaml")
    check_plan(plan, document)
    document.raise_problems()
    return plan.estimates["lift"]


@pytest.mark.parametrize(
    ("matrix", "keys", "advice", "mended"),
    [
        (SEEDS, "cluster: [prompt]", "cluster: [seed, prompt]", "cluster: [seed, prompt]"),
        (SEEDS, "cluster: rows", "fixed: [seed]", "cluster: rows, fixed: [seed]"),
        (SEEDS, "cluster: [prompt]", "ignores seed", "cluster: [prompt], by: [seed]"),
        (SEEDS, "cluster: [prompt]", "ignores seed", "cluster: [prompt], where: {seed: 0}"),
        (FOLDS, "cluster: [repeat, fold]", "folds: NUMBER", "cluster: [repeat, fold], folds: 3"),
        (FOLDS, "cluster: [fold], folds: 3", "cluster: [repeat, fold]", "cluster: [repeat, fold], folds: 3"),
        (
            ONE_BASE,
            "cluster: [seed, prompt]",
            "fixed: {arm: base}",
            "cluster: [seed, prompt], fixed: {arm: base}",
        ),
        (FEWER_BASES, "cluster: [seed]", "unpaired: [seed]", "cluster: [seed], unpaired: [seed]"),
        (FEWER_BASES, "cluster: [seed]", "unpaired: [seed]", "cluster: [seed], where: {seed: [0, 1]}"),
        (
            SEEDS,
            "cluster: [seed], fixed: {arm: cold}",
            "one of the two",
            "cluster: [seed], fixed: {arm: base}",
        ),
    ],
)
def test_the_refusal_names_a_design_that_is_accepted(tmp_path, matrix, keys, advice, mended):
    with pytest.raises(PlanError) as refusal:
        register(tmp_path, matrix, keys)
    assert advice in " ".join(str(refusal.value).split())
    assert register(tmp_path, matrix, mended).auto_version == 2


def test_arms_that_are_numbers_are_matched_to_their_cells(tmp_path):
    text = PLAN.format(matrix=ONE_BASE, keys="cluster: [seed]").replace("prompt: text", "arm: number")
    (tmp_path / "plan.yaml").write_text(text.replace("warm", "1").replace("base", "0"))
    plan, document = read_plan(tmp_path / "plan.yaml", "plan.yaml")
    check_plan(plan, document)
    with pytest.raises(PlanError, match="has one seed"):
        document.raise_problems()
