"""Any input to a parser gives a result or a clear error."""

import os
import random

import pytest
import targets
from cases import slow_except

EXAMPLES = int(os.environ.get("PREREG_EXAMPLES", 60))
FOUND = {
    "record": ["7815e9b6a84f67e7", "21de9c9c6041527c", "7ebcdb21708ee96d", "ca98fc75de6711", "93ee9d1c8ed8a0"]
}
"""Inputs that once gave a traceback."""


@pytest.mark.filterwarnings("error::SyntaxWarning")
@pytest.mark.parametrize("name", slow_except(["plan", "rule", "record"], "rule", "record"))
def test_any_input_gives_a_result_or_a_clear_error(name):
    """Each target asserts its own property. Some inputs must be accepted, and some refused."""
    rng = random.Random(name)
    inputs = [
        rng.randbytes(rng.choice([2, 4, 6, 7, 12])) for _ in range(EXAMPLES * (100 if name == "rule" else 1))
    ]
    assert set(map(getattr(targets, name), [*inputs, *map(bytes.fromhex, FOUND.get(name, ()))])) == {
        True,
        False,
    }
