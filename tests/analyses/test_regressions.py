"""Slopes and adjusted contrasts match R and statsmodels, and say why when a table gives none."""

import numpy as np
import pandas as pd
import pytest
from analyses.tables import numbers, resolved, value

from prereg.artifacts.columns import Column

ROW = np.arange(60)
UNIT = np.sqrt(ROW).astype(int)
IS_FIRST = UNIT % 3 == 0
TABLE = {
    "unit": UNIT,
    "own": [f"unit {unit}" for unit in UNIT],
    "arm": np.where(IS_FIRST, "a", "b"),
    "x": np.sin(ROW),
    "z": np.cos(3 * ROW),
    "topic": ["abc"[row % 3] for row in ROW],
    "y": np.sin(ROW) + np.cos(3 * ROW) / 2 + IS_FIRST + np.sin(ROW**2) + np.sin(5 * UNIT),
    "yes": np.sin(ROW) / 2 + IS_FIRST / 2 + np.sin(ROW**2) > 0,
}
ARMS = {"compare": {"arm": ["a", "b"]}}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"slope": ["y", "x"], "covariates": ["z", "topic"]},
            (0.918420683346940, 0.693276546218637, 1.143564820475244, 0.000124694363962),
        ),
        (
            {"adjusted_difference": "y", "covariates": ["z", "topic"], **ARMS},
            (0.450534048488, -2.383038785468, 3.284106882443, 0.617386601578),
        ),
        (
            {"slope": ["y", "x"], "covariates": "own"},
            (1.01080067284, 0.877950046098, 1.14365129958, 9.65530775230e-06),
        ),
        (
            {"log_odds_slope": ["yes", "x"], "covariates": "z"},
            (0.94931471850035, 0.53441974854844, 1.36420968845225, 0.00191283069975),
        ),
        (
            {"log_odds_ratio": "yes", "covariates": "z", **ARMS},
            (0.251269306395, -1.240950079809, 1.743488692598, 0.596573819110),
        ),
    ],
)
def test_eight_unequal_clusters_match_clubsandwich(keys, expected):
    """The figures are `conf_int(model, vcov="CR2", cluster=unit)` in clubSandwich 0.5.8.

    For the logistic ones the model is `lm` on the last weighted step of `glm`. On `glm` itself, clubSandwich
    weights the rows of a cluster otherwise, and these bounds move by 0.001.
    """
    assert numbers(value(TABLE, cluster="unit", **keys)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_compared_slopes_are_statsmodels_interaction():
    import statsmodels.formula.api as smf

    frame = pd.DataFrame(TABLE).assign(first=IS_FIRST * 1, yes=TABLE["yes"] * 1)
    linear = smf.ols("y ~ first * (x + z + topic)", frame).fit().params["first:x"]
    logistic = smf.logit("yes ~ first * (x + z)", frame).fit(disp=False).params["first:x"]
    assert value(TABLE, slope=["y", "x"], covariates=["topic", "z"], **ARMS).value == pytest.approx(linear)
    assert value(TABLE, log_odds_slope=["yes", "x"], covariates="z", **ARMS).value == pytest.approx(logistic)


def test_the_scale_and_origin_of_a_column_change_only_the_slope_scale():
    moved = {**TABLE, "x": 1.7e9 + 1e4 * TABLE["x"], "z": 1e-20 * TABLE["z"]}
    keys = {"slope": ["y", "x"], "covariates": "z", "cluster": "unit"}
    expected = np.array(numbers(value(TABLE, **keys))) / [1e4, 1e4, 1e4, 1]
    assert numbers(value(moved, **keys)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("changes", "keys", "note"),
    [
        ({"z": 2 * TABLE["x"] + 1}, {"slope": ["y", "x"], "covariates": "z"}, "collinear"),
        ({"x": np.full(60, 0.1)}, {"slope": ["y", "x"]}, "collinear"),
        ({}, {"adjusted_difference": "y", "covariates": "own", **ARMS}, "collinear"),
        ({"yes": TABLE["x"] > 0}, {"log_odds_slope": ["yes", "x"]}, "separate"),
        ({"yes": TABLE["yes"] & IS_FIRST}, {"log_odds_ratio": "yes", **ARMS}, "separate"),
        ({"yes": ROW < 0}, {"log_odds_ratio": "yes", **ARMS}, "separate"),
        ({}, {"log_odds_slope": ["y", "x"]}, "only 0 and 1"),
    ],
)
def test_a_degenerate_table_gives_no_value(changes, keys, note):
    found = value({**TABLE, **changes}, cluster="unit", **keys)
    assert numbers(found) == (None,) * 4 and note in found.note


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"y": 3 * TABLE["x"] + 1}, "do not vary"),
        ({"y": np.float32(3 * TABLE["x"] + 1).astype(float)}, "do not vary"),
        ({"x": (UNIT == 7) * 1.0}, "single unit"),
    ],
)
def test_a_slope_without_independent_noise_has_no_interval(changes, note):
    found = value({**TABLE, **changes}, slope=["y", "x"], cluster="unit")
    assert found.value is not None and (found.low, found.p) == (None, None) and note in found.note


def test_an_outcome_that_only_the_covariate_moves_has_a_slope_of_exactly_0():
    assert value({**TABLE, "y": 0.1 * TABLE["z"]}, slope=["y", "x"], covariates="z").value == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"slope": ["y", "x"], "covariates": "x"}, "x is twice in slope"),
        ({"slope": ["y", "topic"]}, "topic is text"),
        ({"mean": "y", "covariates": "x"}, "covariates goes with adjusted_difference"),
        ({"adjusted_difference": "y"}, "compares two arms"),
    ],
)
def test_a_regression_that_makes_no_sense_is_refused(keys, message):
    columns = {"x": Column("number"), "y": Column("number"), "topic": Column("text")}
    _, [(_, problem)] = resolved({"e": {"from": "t", **keys}}, {"t": columns})
    assert message in problem
