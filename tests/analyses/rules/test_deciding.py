"""Rules are decided in three-valued logic, and show their working."""

import itertools
import random

import pytest
from scipy import stats

from prereg.analyses.estimate import Value
from prereg.analyses.rules.ruling import decide


def grouped(*numbers):
    return [
        Value(group={"g": name}, value=number, low=number and number - 1)
        for name, number in zip("abcdefgh", numbers, strict=False)
    ]


EVIDENCE = {
    "t": 0.15,
    "x": [Value(group={}, value=0.5, low=0.1, high=0.9, p=0.01, n=30)],
    "u": [Value(group={})],
    "g": grouped(1.0, 2.0, 6.0),
    "h": grouped(3.0, None, 1.0),
    "sevens": grouped(0.7, 0.7, 0.7),
}


@pytest.mark.parametrize(
    ("rule", "truth"),
    [
        ("x >= t and x.low > 0 and x.high < 1 and x.p < 0.05 and x.n == 30", True),
        ("0 < x < 0.4", False),
        ("abs(-x) * 2 - 1 / 2 == x ** 1", True),
        ("u > 0", None),
        ("not u > 0", None),
        ("u > 0 or x > 0", True),
        ("u > 0 and x < 0", False),
        ("u > 0 and x > 0", None),
        ("u * 0 == 0", None),
        ("x / 0 > 1", None),
        ("(-x) ** 0.5 > 0", None),
        ("10 ** 400 > x", None),
        ("count(g >= 2 and g.low > 1) == 1", True),
        ("mean(g) == 3 and median(g) == 2 and min(g) == 1 and max(g) == 6 and max(x, t) == x", True),
        ('g["c"] - g["a"] == 5 and g["c"].low == g.low["c"] == 5', True),
        ("all(g > x) and any(g > 5) and not any(g > 6)", True),
        ("all(h > 0)", None),
        ("all(h > 2)", False),
        ("any(h > 2)", True),
        ("mean(h) > 0", None),
        ("spearman(g, h) < 0", None),
        ("spearman(g, sevens) >= -1", None),
        ("mean(sevens) >= 0.7 and mean(sevens) == 0.7 and mean(sevens) - 0.7 == 0", True),
        ("mean(sevens) > 0.7", False),
        ("0.1 + 0.2 - 0.3 > 0 * x", False),
        ("x + 1e-10 > x", True),
    ],
)
def test_rules_follow_three_valued_logic(rule, truth):
    assert decide(rule, EVIDENCE).truth is truth


@pytest.mark.parametrize(
    "rule", ["count(g > 0) >= 2", "count(g > 0) == 2", "count(g > 0) / 3 < 0.5", "abs(count(g > 0) - 1) < 1"]
)
def test_a_count_is_decided_exactly_when_no_unknown_group_could_change_it(rule):
    for numbers in itertools.product((1.0, -1.0, None), repeat=3):
        worlds = itertools.product(*([1.0, -1.0] if number is None else [number] for number in numbers))
        truths = {decide(rule, {"g": grouped(*world)}).truth for world in worlds}
        assert decide(rule, {"g": grouped(*numbers)}).truth is (truths.pop() if len(truths) == 1 else None)


@pytest.mark.parametrize("seed", range(5))
def test_spearman_matches_scipy_with_ties(seed):
    rng = random.Random(seed)
    first, second = ([float(rng.randrange(5)) for _ in range(8)] for _ in range(2))
    expected = stats.spearmanr(first, second).statistic
    assert decide(
        f"abs(spearman(a, b) - {expected}) < 1e-12", {"a": grouped(*first), "b": grouped(*second)}
    ).truth


def test_working_shows_enough_digits_to_explain_the_verdict():
    assert (
        decide("x >= t and count(h > 2) >= 1", EVIDENCE).working == "0.5 >= 0.15 and 1 of 3 (1 unknown) >= 1"
    )
    assert decide("x >= t", {"t": 0.15, "x": [Value(group={}, value=0.14999)]}).working == "0.14999 >= 0.15"
