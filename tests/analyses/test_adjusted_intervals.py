"""With `adjust`, an interval allows for every value in its family."""

import numpy as np
import pytest
from analyses.tables import CONNECTION, load, resolved, values
from msgspec.structs import replace
from scipy import stats

from prereg.analyses.estimation.from_tables import compute

SCORES = stats.norm.ppf((np.arange(12) + 0.5) / 12) + 0.7
TABLE = {"g": np.repeat(list("abcd"), 12), "item": np.tile(np.arange(12), 4), "x": np.tile(SCORES, 4)}
KEYS = {"mean": "x", "by": "g", "cluster": "item"}


def t_interval(tests):
    return pytest.approx(tuple(stats.ttest_1samp(SCORES, 0).confidence_interval(1 - 0.05 / tests)))


@pytest.mark.parametrize("adjust", ["holm", "bh"])
def test_each_group_has_bonferronis_interval_and_its_own_p_value(adjust):
    for found in values(TABLE, adjust=adjust, **KEYS):
        assert (found.low, found.high) == t_interval(4) and "a family of 4" in found.method
        assert found.p == pytest.approx(stats.ttest_1samp(SCORES, 0).pvalue)


def test_a_listed_group_that_has_no_rows_still_counts():
    first, *_ = values(TABLE, groups=[{"g": label} for label in "abcdef"], adjust="holm", **KEYS)
    assert (first.low, first.high) == t_interval(6)


def test_an_estimate_that_was_stored_under_version_1_keeps_its_interval():
    estimates, _ = resolved({"e": {"from": "t", "adjust": "holm", **KEYS}}, {"t": load(TABLE)})
    first, *_ = compute(CONNECTION, replace(estimates["e"], auto_version=1), {"t": "t"}, [None])
    assert (first.low, first.high) == t_interval(1)


PLAN = """\
title: Family
phases:
  t: {file: t.csv, columns: {g: text, item: integer, x: number}, expect: {cells: {g: [a, b, c, d]}}}
estimates:
  each: {from: t, mean: x, by: [g], cluster: [item], adjust: holm, family: all}
  one: {from: t, mean: x, where: {g: a}, cluster: [item], adjust: holm, family: all}
gates:
  above: {pass: one.low > 0}
"""


@pytest.fixture
def family(lab):
    rows = [TABLE, *zip(*TABLE.values(), strict=True)]
    lab.write("t.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
    lab.write("plan.yaml", PLAN)
    return lab


def test_a_bound_that_clears_only_by_itself_fails_in_a_family(family):
    assert stats.ttest_1samp(SCORES, 0).confidence_interval().low > 0
    family.add()
    family.run(expect=None)
    assert family.verdicts("above")[0] == "failed"
    [one] = family.audit()["estimates"]["one"]
    assert (one["low"], one["high"]) == t_interval(5)


@pytest.mark.slow
def test_power_simulates_the_wider_interval(family):
    """A t test of 12 units with an effect of one deviation has a power of 0.88 at 0.05, and 0.63 at 0.01."""
    options = ("--effect", "one=1", "--sd", "one=1", "--n", 12, "--simulations", 300, "--target", 0.01)
    gate = family("power", "plan.yaml", *options, "--json").json["gates"]["above"]
    assert gate["effect"]["passed"]["share"] == pytest.approx(0.63, abs=0.09)


def test_a_family_whose_size_is_not_known_is_refused(family):
    family.plan(", expect: {cells: {g: [a, b, c, d]}}", "")
    assert "every group of each, which the plan does not list" in family.add(expect=2).text
