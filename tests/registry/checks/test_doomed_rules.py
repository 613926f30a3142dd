"""A gate or outcome that the data cannot move is refused."""

import pytest

from prereg.errors import PlanError


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("x >= normalised", "normalised is in normalised units, but x is in nats"),
        ('abs(2 * g["g0"].low - 1) / 3 < -normalised + 9', "but g.low is in nats"),
        ("count(max(g, 0) >= normalised) > 1", "but g is in nats"),
        ("x.p < nat", "x.p is a p-value"),
        ("count(g > 0) > nat", "is a count"),
        ("spearman(g, h) > nat", "is a correlation"),
        ("x / mean(g) > nat", "is a ratio"),
        ("count(g > 0) >= 4", r"never pass.*count\(g > 0\) lies from 0 to 3"),
        ("count(g > 1) > 2 and count(g > 0) < 3", "never pass"),
        ("any(h > 1)", "never pass"),
        ("r >= 1.5", "never pass"),
        ("r.low >= 1", "never pass"),
        ("r.high <= 0", "never pass"),
        ("r > nat", "r is a share"),
        ("x.p < 0", "never pass"),
        ("1 / r > 0 and r < -1", "never pass"),
        ("x > 1 and x < 0", "never pass: its conditions contradict"),
        ("x.low > x.high", "never pass"),
        ("x.low > bare and x.high < 0", "never pass"),
        ("x > half and x <= half", "never pass"),
        ("x > 0 or x <= 0", "never fail"),
        ("spearman(g, h) >= -1", "never fail"),
        ("abs(x) >= 0", "never fail"),
    ],
)
def test_doomed_gate_is_refused_with_its_line(check, rule, message):
    with pytest.raises(PlanError, match=f"p.yaml line 20: gates.gate.pass: .*{message}"):
        check(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "x >= nat and x >= bare and spearman(g, h) >= rho",
        "x * x > normalised",
        "r >= 1",
        "x > half",
        "count(g > 0) >= 3",
        "y.low > y",
        "x >= 1 and x <= 0.9999999999999",
        'g["g0"] > 1 and g["g1"] < 0',
        "any(g > 1) and any(g < 0)",
    ],
)
def test_gate_that_data_could_move_is_accepted(check, rule):
    assert [warning for warning in check(rule) if "no declared unit" not in warning] == []


def test_outcome_hidden_by_an_earlier_one_is_refused_and_a_spare_otherwise_is_not(check):
    with pytest.raises(PlanError, match=r"outcomes\.b: .* so does a, which is tried first"):
        check("x > 0", ("a: x > 0,", "a: x > 0.1, b: x > 0.2,"))
    assert check("x > 0", ("a: x > 0,", "b: x > 0.2, a: x > 0.1,")) == []
    assert "cover every value" in check("x > 0", ("a: x > 0,", "a: x > 0, b: x <= 0,"))[-1]


def test_outcome_that_its_gate_rules_out_is_a_warning(check):
    edit = "a: x > 0,", "a: x > 0.5, b: x < 0,"
    (warning,) = check("x > 0.2", edit)
    assert "outcomes.b: this outcome cannot be reached once gate has passed" in warning
    assert check("x > 0.2", edit, ("'}", "', if_failed: exploratory}")) == []
