"""Which cases of a long sweep the default run takes. `.ci/run` takes them all."""

import os

import pytest


def slow_except(cases, *kept):
    """Return the cases of a parametrised test, with all but those kept marked `slow`."""
    assert set(kept) <= set(cases)
    return [pytest.param(case, marks=() if case in kept else pytest.mark.slow) for case in cases]


SIMULATED_SEEDS = range(5 * int(os.environ.get("PREREG_SEQUENCES", 0)) or 3)
"""Five for each sequence that was asked for, since simulated ones are quick, and otherwise three."""
