"""A change to a rule's numbers loosens it, tightens it, or has no direction."""

import pytest

from prereg.analyses.rules.direction import direction_of_rule, direction_of_threshold


@pytest.mark.parametrize(
    ("rule", "direction"),
    [
        ("x >= t", "tightened"),
        ("abs(x) <= t", "loosened"),
        ("-t < x.low and x.high < t", "loosened"),
        ("count(g >= t) <= 1", "loosened"),
        ("not x < 2 * t", "tightened"),
        ("t < x < 2 * t", ""),
        ('any(g > t, by="layer")[2]', "tightened"),
        ("x * t > 1", ""),
        ("x > 1", None),
    ],
)
def test_raising_a_threshold_loosens_or_tightens_according_to_the_rule(rule, direction):
    assert direction_of_threshold(rule, "t", rise=1) == direction


def test_a_changed_literal_has_a_direction_and_a_changed_form_has_none():
    assert direction_of_rule("count(g > 1) >= 4", "count(g > 1) >= 3") == "loosened"
    assert direction_of_rule("x.p < 0.05", "x.p < 0.01") == "tightened"
    assert direction_of_rule("x.low > 1", "x.high > 0") == ""
