"""A rule that makes no sense is refused."""

import pytest

from prereg.analyses.rules.shapes import Shape, Symbol, check_rule
from prereg.analyses.rules.syntax import RuleError

NAMES = {
    "t": Symbol(),
    "x": Symbol(attributes=frozenset({"n"})),
    "g": Symbol(Shape(by=("g",), groups=frozenset({("a",), ("b",)})), frozenset({"n"})),
    "other": Symbol(Shape(by=("k",), groups=frozenset({("a",)})), frozenset({"n"})),
}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("x and t", "needs a comparison"),
        ("(x > 0) + 1 > 0", "needs a number"),
        ("t.low > x", "only an estimate"),
        ("x.__class__ > 0", "has no .__class__"),
        ("count(x > 0) > 0", "has none"),
        ("sum(g) > 0", "no function sum"),
        ("abs(x, t) > 0", "takes 1 argument"),
        ('g["z"] > 0', "not a listed group"),
        ("g[a] > 0", "in quotes"),
        ("all(g > other)", "other groups"),
        ("x > 0 if t else x < 0", "not part of"),
        ("x is t", "not part of"),
        ("x > True", "not part of"),
        ("x > " + "-" * 200 + "1", "nested"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(rule, message):
    with pytest.raises(RuleError, match=message):
        check_rule(rule, NAMES)
