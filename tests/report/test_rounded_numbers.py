"""Measured numbers as people read them."""

import pytest

from prereg.words import figure


@pytest.mark.parametrize(
    ("value", "shown"),
    [(999.4, "999"), (999.7, "1000"), (-999.7, "-1000"), (1234.6, "1235"), (-0.0, "0"), (2e15, "2e+15")],
)
def test_only_a_huge_number_gets_an_exponent(value, shown):
    assert figure(value) == shown
