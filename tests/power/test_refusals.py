"""What cannot be simulated is refused with a way on."""

import pytest
from power.plans import CROSSED, RATE, STATED


@pytest.mark.parametrize(
    ("options", "edits", "message"),
    [
        ("", [], "give a pilot with --pilot scores=FILE"),
        ("--effect lift=1", [], "lift has no spread"),
        ("--effect lfit=1", [], "Did you mean lift?"),
        ("--effect lift=big", [], "Cannot read --effect"),
        ("--effect lift=nan", [], "finite"),
        ("--effect lift[x]=1 --sd lift=1", [], "no such group"),
        ("--pilot scores=absent.csv", [], "no pilot file"),
        ("--pilot scores=p.yaml", [], "p.yaml"),
        (f"{STATED} --target 80", [], "between 0 and 1"),
        (f"{STATED} --n 0", [], "--n must be"),
        (f"{STATED} --n 9000000", [], "is the most"),
        (STATED, [CROSSED], "three numbers"),
        (STATED, [(", rows_per_cell: 20", "")], "Give --n item=NUMBER"),
        ("--effect lift=0.1", [RATE], "Give --baseline lift=NUMBER"),
        ("--effect lift=0.5 --baseline lift=0.8", [RATE], "rate of 1.3"),
        (f"{STATED} --effect other=1", [("[c, b]", "[a, b]")], "share arms"),
        (STATED, [("lift: {from: scores, mean", "lift: {from: scores, sd")], "Give a pilot"),
    ],
)
def test_what_cannot_be_simulated_is_a_clear_error(power, options, edits, message):
    assert message in power(options, *edits, expect=2)
