"""The normal and t distributions agree with scipy's, and a gate on an interval does without scipy."""

import math
import subprocess
import sys

import pytest
from pytest import approx
from scipy import special

from prereg.analyses.inference import distributions

DFS = [0.5, 1, 1.7, 2, 5, 29, 599, 1e4, 9e5, 2e6, math.inf]


@pytest.mark.parametrize("df", DFS)
def test_tails_and_quantiles_of_t(df):
    for t in (-math.inf, -30, -12, -3, -1.7, -0.01, 0, 0.4, 2, 9, 1e200):
        assert distributions.stdtr(df, t) == approx(
            special.stdtr(df, t), rel=1e-7 if abs(t) < 20 else 1e-4, abs=0
        )
    for chance in (0, 1e-33, 1e-9, 0.0005, 0.025, 0.4999, 0.5, 0.975, 1):
        expected = special.stdtrit(df, chance) if 0 < chance < 1 else special.ndtri(chance)
        assert distributions.stdtrit(df, chance) == approx(expected, rel=1e-8, abs=1e-12)


def test_tails_and_quantiles_of_the_normal():
    for z in (-math.inf, -30, -2, 0, 1, math.inf):
        assert distributions.ndtr(z) == approx(special.ndtr(z), rel=1e-12, abs=0)
        assert distributions.ndtri(special.ndtr(z)) == approx(z)
    assert math.isnan(distributions.ndtri(math.nan)) and math.isnan(distributions.stdtr(3, math.nan))


def test_version_1_gets_scipys_own_digits():
    with distributions.from_scipy():
        assert [distributions.stdtrit(df, 0.025) for df in DFS] == [special.stdtrit(df, 0.025) for df in DFS]


def test_the_intervals_of_a_mean_and_a_rate_do_not_import_scipy():
    program = """
import sys
import numpy as np
from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design
for statistic in ("mean", "rate"):
    estimate = Estimate(source="", statistic=statistic, columns=[], cluster=[], auto_version=2)
    assert infer(estimate, Design.grid(60), [np.arange(60) % 3 / 2]).low > 0
sys.exit("scipy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
