"""A threshold is in the units of what it is held against."""

import pytest

from prereg.errors import PlanError


def test_threshold_against_a_column_with_no_unit_is_a_warning(check):
    assert "Give the column u a `unit`" in check("y > nat")[0]


def test_threshold_in_other_units_than_its_anchor_is_refused(check):
    with pytest.raises(PlanError, match=r"line 6: .* bits, but its anchor x is in nats"):
        check("x > 0", ("anchor: x", "anchor: x, unit: bits"))


@pytest.mark.parametrize(
    ("rule", "unit"), [("x.n >=", "prompts"), ("r >", "fraction of prompts"), ("x.p <", "alpha")]
)
def test_pure_number_may_have_any_name_but_percent(check, rule, unit):
    edit = "value: 0.15, unit: normalised units", f"value: 0.15, unit: {unit}"
    assert check(f"{rule} normalised", edit) == []
    with pytest.raises(PlanError, match="not a percentage"):
        check(f"{rule} normalised", ("normalised units", "percent"))


def test_estimates_in_different_units_are_a_warning(check):
    (warning,) = check("x > y", ("u: number", "u: {type: number, unit: rating}"))
    assert "x is in nats, but y is in rating" in warning
