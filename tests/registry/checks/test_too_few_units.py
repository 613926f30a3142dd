"""A rule that needs more units than the plan has is refused."""

from itertools import product

import numpy as np
import pytest
from lab import FILE_PLAN
from msgspec.structs import replace
from registry.checks.plans import PLAN

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design
from prereg.errors import PlanError
from prereg.registry.checks.limits import least_p
from prereg.registry.checks.sizes import GroupSize


def units(count):
    return "g: [g0, g1, g2]}", f"g: [g0, g1, g2], item: {[f'i{index}' for index in range(count)]}}}"


def given_test(keys, name="x"):
    old = {"x": "cluster: [item]}\n  y", "g": "cluster: [item]}\n  h"}[name]
    return old, old.replace("}", f", {keys}}}")


@pytest.mark.parametrize(
    ("rule", "edit", "too_few", "enough"),
    [
        ("x.p < 0.05", given_test("test: permutation"), 5, 6),
        ("x.p < 0.05", given_test("test: wilcoxon, alternative: greater"), 4, 5),
        ("any(g.p_adjusted < 0.05)", given_test("test: wilcoxon, adjust: holm", "g"), 6, 7),
        ("any(g.p_adjusted < 0.05)", given_test("test: wilcoxon, adjust: bh", "g"), 5, 6),
        ("x.low > 0", given_test("level: 0.9"), 1, 2),
        ("r.low > 0", ("rate: ok, cluster", "median: s, cluster"), 5, 6),
    ],
)
def test_too_few_units_are_refused_and_one_more_is_not(check, rule, edit, too_few, enough):
    with pytest.raises(PlanError, match=f"the plan gives {too_few} item unit"):
        check(rule, edit, units(too_few))
    (warning,) = check(rule, edit, units(enough))
    assert "percentile interval is too narrow" in warning


def rate_of(rows, keys="rate: ok, cluster: rows"):
    return (
        ("rate: ok, cluster: [item]", keys),
        ("g: [g0, g1, g2]}}", f"g: [g0, g1, g2]}}, rows: {rows}}}"),
        (", interval: percentile", ""),
    )


@pytest.mark.parametrize(
    ("rule", "too_few", "enough", "limit"),
    [("r.low > 0.95", 20, 73, "at most 0.839"), ("r.high < 0.01", 50, 381, "at least 0.0713")],
)
def test_rate_with_too_few_rows_for_its_bound_is_refused(check, rule, too_few, enough, limit):
    with pytest.raises(PlanError, match=limit):
        check(rule, *rate_of(too_few))
    with pytest.raises(PlanError, match="can never move"):
        check(rule, *rate_of(enough - 1))
    assert check(rule, *rate_of(enough)) == []


def test_rate_whose_units_may_average_several_rows_is_only_a_warning(check):
    (warning,) = check("r.low > 0.95", *rate_of(20, "rate: ok, cluster: [item]"))
    assert "if each unit has one yes or no" in warning
    # Six units with 20 rows between them do clear it.
    estimate = Estimate(source="", statistic="rate", columns=["x"], cluster=["item"])
    assert infer(estimate, Design.grid(6), [np.array([14 / 15, 1, 1, 1, 1, 1])]).low > 0.95


@pytest.mark.parametrize(
    ("rule", "statistic", "too_few", "enough"),
    [
        ("r.p < 0.05", "median: s", 3, 4),
        ("r.low > 0", "median: s", 3, 4),
        ("r.p < 0.05", "mean: s, interval: percentile", 3, 4),
        ("r.p < 0.05", "improved: s", 5, 6),
        ("r.low > 0.5", "improved: s", 5, 6),
    ],
)
def test_default_methods_with_too_few_pairs_are_refused(check, rule, statistic, too_few, enough):
    edit = "rate: ok, cluster", f"{statistic}, compare: {{arm: [a, b]}}, cluster"
    with pytest.raises(PlanError, match=f"the plan gives {too_few} item unit"):
        check(rule, edit, units(too_few))
    assert all("too narrow" in warning for warning in check(rule, edit, units(enough)))


def test_more_units_than_the_plan_has_rows_are_refused(check):
    edit = ", g: [g0, g1, g2]}", "}, rows_per_cell: 100"
    with pytest.raises(PlanError, match=r"x\.n is at most 200"):
        check("x.n >= 500", edit)
    assert check("x.n >= 200 and x.n <= 200", edit) == []


def test_rows_of_an_existing_file_are_counted_though_no_column_is_read(check, tmp_path):
    (tmp_path / "t.csv").write_text("arm,g,item,s,u,ok\na,g0,i,1,1,1\nb,g0,i,1,1,1\n")
    only_a_count = PLAN[PLAN.index("  x: {from") : PLAN.index("gates:")], "  x: {from: p, count: rows}\n"
    assert check("x.n >= 2", only_a_count) == []
    with pytest.raises(PlanError, match=r"x\.n is at most 2, which is all that t\.csv gives"):
        check("x.n >= 3", only_a_count)


def test_too_few_resamples_are_refused(check):
    with pytest.raises(PlanError, match="Add resamples"):
        check("x.p < 0.01", given_test("test: permutation, resamples: 100"))


def test_five_rows_an_arm_are_refused_only_once_they_are_known_to_be_pairs(check, tmp_path):
    edits = given_test("test: permutation"), (", g: [g0, g1, g2]}", "}, rows_per_cell: 5")
    assert "if its arms share their units" in check("x.p < 0.05", *edits)[-1]
    table = "arm,g,item,s,u,ok\n" + "".join(
        f"{arm},g0,{arm}{i},no score,1,1\n" for arm in "ab" for i in range(5)
    )
    (tmp_path / "t.csv").write_text(table)
    assert not any("reject" in warning for warning in check("x.p < 0.05", *edits))
    (tmp_path / "t.csv").write_text(table.replace(",b", ",a"))
    with pytest.raises(PlanError, match=r"at least 0\.0625, as t\.csv gives 5 item units in each arm"):
        check("x.p < 0.05", *edits)


@pytest.mark.parametrize("test", ["permutation", "wilcoxon", "mcnemar"])
def test_least_p_is_never_above_what_the_most_extreme_data_gives(test):
    base = Estimate(source="p", statistic="rate", columns=["x"], compare={"arm": ["a", "b"]}, cluster=["u"])
    estimate = replace(base, test=test)
    for count, paired, tied in product((2, 3, 5), (True, False), (True, False)):
        design = Design.grid(count, arms=2, unpaired=() if paired else (0,))
        values = np.concatenate([np.ones(count) if tied else np.linspace(0.5, 1, count), np.zeros(count)])
        if (p := infer(estimate, design, [values]).p) is not None:
            least = least_p(estimate, [GroupSize((count, count), paired, "")])
            assert least == pytest.approx(p) if paired else least <= p + 1e-12


def test_late_table_with_one_unit_does_not_block_an_amendment(lab):
    lab.write("plan.yaml", FILE_PLAN.replace("lift >= min_lift", "lift.low > 0"))
    lab.add()
    lab.write("scores.csv", "arm,prompt,score\nwarm,p,1\nbase,p,0\n")
    assert "will always be unknown" in lab("check", "plan.yaml", expect=2).err
    lab.plan("From a file", "Renamed")
    assert "will always be unknown" in lab.amend().err


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_unpaired_units_are_counted_in_each_arm(check, tmp_path, is_in_a_file):
    edits = [("cluster: [item]}\n  y:", "cluster: [item], unpaired: [item]}\n  y:")]
    if is_in_a_file:
        rows = [f"{arm},g0,{item},1,1,1\n" for arm in "ab" for item in range(3)]
        (tmp_path / "t.csv").write_text("arm,g,item,s,u,ok\n" + "".join(rows))
    else:
        edits.append(units(3))
    assert all("too narrow" in warning for warning in check("x.n >= 6", *edits))
    with pytest.raises(PlanError, match=r"x\.n is at most 6"):
        check("x.n >= 7", *edits)


def test_each_fold_of_each_round_counts_as_a_unit(check):
    folds = "cluster: [item]}\n  y:", "cluster: [g, item], folds: 2}\n  y:"
    assert all("too narrow" in warning for warning in check("x.n >= 6", folds, units(2)))
