"""A rule in English states the same condition, and shows the numbers that the estimates do not."""

import pytest

from prereg.analyses.estimate import Value
from prereg.analyses.rules.paraphrase import paraphrase

INPUTS = {
    "least": 0.15,
    "x": [Value(group={}, value=0.3, low=0.1, high=0.5, p=0.004)],
    "near": [Value(group={}, value=0.14996)],
    "g": [Value(group={"k": k}, value=value) for k, value in (("a", 0.1), ("b", 0.2), ("c", None))],
}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("x >= least and x.low > 0", "x is at least 0.15 and the lower end of the interval of x is above 0"),
        ("near >= least", "near (here 0.14996) is at least 0.15"),
        ("x.p < 0.05", "the p-value of x (here 0.004) is below 0.05"),
        ("x > 1 or (x > 0 and near < 1)", "x is above 1 or (x is above 0 and near is below 1)"),
        ("not (x > 1 or x < 0)", "it is not so that (x is above 1 or x is below 0)"),
        ("-0.1 < x <= 2 * least", "-0.1 is below x and x is at most 0.3"),
        ("abs(x - near) < 1", "the size of x - near (here 0.15) is below 1"),
        ('g["a"] != 0', "g for a is other than 0"),
        ("any(g > least)", "g is above 0.15 in some group (here 1 of 3, and unknown in 1)"),
        (
            "count(g > 0) >= 2",
            "the number of groups in which g is above 0 (here 2 of 3, and unknown in 1) is at least 2",
        ),
        ("otherwise", ""),
    ],
)
def test_a_rule_is_put_into_english(rule, words):
    assert paraphrase(rule, INPUTS) == words
