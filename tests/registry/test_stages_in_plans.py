"""What a plan may say under `stages`."""

import pytest
from manual import blocks
from simulator import Simulator

from prereg.errors import PlanError

PLAN = blocks("docs/how-to/stages.md", "yaml")[0]


def resolved(*edits):
    study = Simulator(PLAN)
    study.register(*edits)
    return study.audit().plan


def test_seeds_are_dealt_in_their_order_to_the_measured_phase_and_to_the_one_that_feeds_it():
    plan = resolved()
    assert plan.phases["train"].stages == plan.phases["scores"].stages
    assert [len(labels) for labels in plan.stages().labels] == [9, 9, 9]
    assert plan.stages().labels[1][0] == "10"


def test_a_phase_that_a_gate_must_see_whole_is_not_staged():
    plan = resolved(
        ("    matrix: &runs", "    table: log.csv\n    columns: {loss: number}\n    matrix: &runs"),
        ("requires: [train]", "requires: [train, fit]"),
        ("estimates:", "gates: {fit: {pass: loss < 1}}\nestimates:\n  loss: {from: train, mean: loss}"),
    )
    assert (plan.phases["train"].stages, bool(plan.phases["scores"].stages)) == (None, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("over: seed", "over: sed", "Did you mean seed"),
        ("over: seed\n  after: [9, 18, 27]", "over: arm", "a stage needs both arms"),
        ("[9, 18, 27]", "[9, 18]", "end at 27"),
        ("[9, 18, 27]", "[18, 9, 27]", "rising counts"),
        ("[9, 18, 27]", "[27]", "at least two"),
        ("[9, 18, 27]", "[9, 18, 27]\n  split: [0.5, 0.5, 0.5]", "adding up to 1"),
        ("[9, 18, 27]", "[9, 18, 27]\n  split: [0.5, 0.5]", "each of the 3 stages"),
        ("success: lift.low", "success: lfit.low", "Did you mean lift"),
        ("    matrix: *runs", "    matrix: *runs\n    expect: {rows: 48}", "may stop early"),
        ("    matrix: *runs", "    matrix: *runs\n    exclude: [{seed: 3}]", "the same values"),
        ("estimates:", "  plot: {requires: [scores], run: python plot.py}\nestimates:", "one seed at a time"),
    ],
)
def test_stages_that_cannot_work_are_refused_with_the_cause(old, new, message):
    with pytest.raises(PlanError, match=message):
        resolved((old, new))
