"""Each turning point is checked against deciding the rule on either side of it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.analyses.estimate import Value
from prereg.analyses.rules.cutoffs import find_cutoffs, turning_points, with_cutoff
from prereg.analyses.rules.ruling import decide
from prereg.analyses.rules.syntax import normalise

RULES = [
    "count(x >= t and x.low > 0) >= 2",
    "all(-t <= x <= t)",
    "mean(x) - 2 * t > 0.5 or x['a'] < t / 4",
    "count(abs(x) > t + 0.1) >= 1",
    "not any(x.high < -0.25) and min(x) > -t",
]
NUMBERS = st.integers(-300, 300).map(lambda number: number / 100)


def evidence_of(numbers):
    values = [
        Value(group={"g": g}, value=x, low=x - 0.2, high=x + 0.2) for g, x in zip("abc", numbers, strict=True)
    ]
    return {"t": 0.3, "x": values}


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(RULES), st.tuples(NUMBERS, NUMBERS, NUMBERS))
def test_a_rule_changes_only_at_its_turning_points(rule, numbers):
    evidence = evidence_of(numbers)
    for cutoff in find_cutoffs([rule], evidence):
        points, truths = turning_points([rule], evidence, cutoff), {}
        for value in (step / 2.7 + 0.0013 for step in range(-12, 13)):
            truth = decide(with_cutoff(rule, cutoff, value), evidence).truth
            assert truths.setdefault(sum(point < value for point in points), truth) == truth


@pytest.mark.parametrize(
    "rule",
    ["mean(x) > t ** 2", "abs(mean(x) - t) < 1", "mean(x) > t * t", "mean(x) > 1 / t", "count(x > t) >= t"],
)
def test_a_rule_that_is_no_straight_line_gets_no_guess(rule):
    evidence = evidence_of((1, 2, 3))
    assert turning_points([rule], evidence, find_cutoffs([rule], evidence)[0]) is None


def test_one_literal_moves_in_every_outcome_but_not_where_it_is_on_another_scale():
    rules = ["x['a'] >= 0.05 and x['a'].p < 0.05 and x['a'].low > 0", "x['a'].high < 0.05"]
    size, _ = find_cutoffs(rules, evidence_of((1, 2, 3)))
    assert [with_cutoff(rule, size, 2) for rule in rules] == [
        normalise(rules[0].replace(">= 0.05", ">= 2")),
        "x['a'].high < 2",
    ]
