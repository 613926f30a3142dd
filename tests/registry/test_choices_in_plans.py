"""What a plan may say about a choice, and what it is told when that cannot work."""

import pytest
from manual import blocks
from simulator import Simulator
from sweeps import PLAN

from prereg.errors import PlanError
from prereg.registry.checks.winners import check_winners


def resolved(*edits):
    study = Simulator(PLAN)
    study.register(*edits)
    return study.audit().plan


def test_naming_a_chosen_value_is_enough_to_require_the_choice():
    assert resolved().phases["test"].reads == ["best"]


def test_a_choice_has_a_cell_only_for_the_groups_that_were_swept():
    plan = resolved(
        ("lr: [1e-3, 0.1]}", "lr: [1e-3, 0.1], model: [x, y]}\n    exclude: [{dataset: b, model: y}]"),
        ("by: [dataset]", "by: [dataset, model]"),
        ("{dataset: [a, b]}", "{dataset: [a, b], model: [x]}"),
    )
    assert list(plan.phases["best"].cells()) == [
        "dataset=a,model=x",
        "dataset=a,model=y",
        "dataset=b,model=x",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{best.lr}", "{best.rate}", "best does not choose rate"),
        ("{best.lr}", "{bets.lr}", "is not a key"),
        ("choose: lr", "choose: [lr, depth]", "sweep declares no column depth"),
        ("choose: lr", "choose: [lr, dataset]", "dataset is named twice"),
        ("highest: score", "highest: item", "item is text"),
        ("highest: score, ", "", "say how to choose"),
        ("highest: score", "highest: score, lowest: score", "say how to choose"),
        ("choose: lr, ", "sql: FROM sweep, ", "go with `choose`"),
        ("by: [dataset]", "by: [item]", "item is in neither the matrix"),
        ("requires: [sweep], ", "", "name the one phase"),
        ("{dataset: [a, b]}", "{dataset: [a, c]}", "best makes no choice for dataset=c"),
        ("test {dataset} {best.lr}\n    matrix: {dataset: [a, b]}", "{best.lr}", "a choice for each dataset"),
        ("{dataset: [a, b]}", "{dataset: [a, b], best: {x: {lr: 1}}}", "both a choice and a key"),
        ("{dataset: [a, b]}", "{dataset: [a, b]}\n    inputs: ['{best.lr}.txt']", "is chosen later"),
        ("valid {dataset} {lr}", "valid {dataset} {lr} {best.lr}", "a cycle"),
    ],
)
def test_a_choice_that_cannot_work_is_refused_with_its_cause(old, new, message):
    with pytest.raises(PlanError, match=message):
        resolved((old, new))


@pytest.mark.parametrize("source, is_warned", [("test", False), ("best", True), ("won", True)])
def test_a_hypothesis_on_the_scores_that_picked_the_winner_is_warned_of(source, is_warned):
    won = "{requires: sweep, sql: 'FROM sweep WHERE lr = {best.lr}', matrix: {dataset: [a, b]}}"
    plan = resolved(
        ("  test:\n", f"  won: {won}\n  test:\n"),
        ("from: test, mean: score, cluster: [item]", f"from: {source}, mean: score"),
    )
    assert ["flatters the winner" in item.message for item in check_winners(plan)] == [True] * is_warned


@pytest.mark.parametrize("text", blocks("docs/how-to/choices.md", "yaml"))
def test_the_manuals_plans_are_valid(text):
    study = Simulator(text)
    study.register()
    assert any(phase.choice for phase in study.audit().plan.phases.values())


def test_a_choice_that_lists_its_cells_keeps_each_to_its_own_rows():
    wider = ("{dataset: [a, b]}", "{dataset: [a, b], item: [x, y]}")
    by_matrix = resolved(("by: [dataset]", "matrix: {item: [x, y]}"), wider)
    by_cells = resolved(("by: [dataset]", "cells: [{item: x}, {item: y}]"), wider)
    assert by_cells.phases["best"].source.endswith('WHERE "item" = {item}')
    assert by_cells.phases == by_matrix.phases
