"""Rows, labels or groups that are missing make an estimate unknown, unless the plan allows for them."""

import math

import numpy as np
import pytest
from analyses.tables import CONNECTION, compared, load, numbers, resolved, stacked, value, values
from pytest import approx

from prereg.analyses.estimation.from_tables import compute

UNKNOWN = (None, None, None, None)
A, B = np.random.default_rng(7).normal(size=(2, 20))
both_routes = pytest.mark.parametrize("cluster", [None, "item"])


@both_routes
@pytest.mark.parametrize(
    ("column", "bad"),
    [("x", None), ("x", math.nan), ("x", math.inf), ("x", -math.inf), ("arm", None), ("run", None)],
)
def test_one_missing_value_or_label_makes_the_estimate_unknown(cluster, column, bad):
    columns = stacked(a=A, b=B)
    columns[column][3] = bad
    found = compared(columns, cluster, where={"run": "0"})
    assert (numbers(found), found.missing) == (UNKNOWN, 1)
    assert "1 of 20 rows for arm=a are missing" in found.note
    allowed = compared(columns, cluster, where={"run": "0"}, max_missing="0.05")
    assert (allowed.value, allowed.missing) == (approx(np.delete(A, 3).mean() - B.mean()), 1)


@pytest.mark.parametrize("bad", [None, math.nan])
def test_a_row_with_no_unit_is_missing(bad):
    assert value({"item": [0.0, 1.0, bad], "x": A[:3]}, mean="x", cluster="item").value is None


@both_routes
def test_missing_values_cannot_hide_in_a_small_arm(cluster):
    found = compared(stacked(a=np.tile(A, 10), b=[1, 2, math.nan, math.nan]), cluster, max_missing=0.1)
    assert numbers(found) == UNKNOWN and "arm=b" in found.note


def test_missing_units_cannot_hide_behind_one_with_many_rows():
    columns = {"item": [0] * 96 + [1, 2, 3, 4], "x": [1.0] * 96 + [2.0, None, None, None]}
    found = value(columns, mean="x", cluster="item", max_missing=0.1)
    assert numbers(found) == UNKNOWN and "3 of 5 item units" in found.note


@both_routes
def test_rows_that_the_estimate_does_not_read_may_be_missing(cluster):
    assert compared(stacked(a=A, b=B, c=[math.nan]), cluster).value == approx(A.mean() - B.mean())


@both_routes
def test_an_absent_arm_or_an_empty_table_gives_one_unknown_value(cluster):
    assert compared(stacked(a=A), cluster).note == "no rows for arm=b"
    empty = value(stacked(a=A), table="(FROM t LIMIT 0)", mean="x", cluster=cluster)
    assert (numbers(empty), empty.note) == (UNKNOWN, "no rows")


def test_an_empty_table_has_no_count():
    assert value({"x": A}, table="(FROM t LIMIT 0)", count="rows").value is None


@both_routes
def test_groups_are_those_listed_or_else_those_found(cluster):
    columns, keys = stacked(b=B, a=A, c=[math.nan], d=A + 1), {"mean": "x", "by": "arm", "cluster": cluster}
    found = [(one.group["arm"], one.value) for one in values(columns, **keys)]
    assert found == [
        ("a", approx(A.mean())),
        ("b", approx(B.mean())),
        ("c", None),
        ("d", approx(A.mean() + 1)),
    ]
    listed = values(columns, groups=[{"arm": "b"}, {"arm": "z"}], **keys)
    assert [(one.value, one.note) for one in listed] == [(approx(B.mean()), ""), (None, "no rows")]


@both_routes
def test_a_row_with_no_group_is_missing_from_every_group(cluster):
    columns = stacked(a=A, b=B)
    columns["arm"][0] = None
    assert [one.value for one in values(columns, mean="x", by="arm", cluster=cluster)] == [None, None]


@both_routes
def test_names_and_labels_stay_text_in_sql(cluster):
    first, name = "it's\"; DROP TABLE t; --", 'x0" FROM t --'
    columns = {"usable": [first] * 20 + ["é"] * 20, "item": [*range(20)] * 2, name: np.r_[A, B]}
    found = value(columns, mean=name, compare={"usable": [first, "é"]}, cluster=cluster)
    assert found.value == approx(A.mean() - B.mean())


def test_an_absent_group_makes_an_estimate_across_groups_unknown():
    written = {"each": {"from": "t", "mean": "x", "by": "item"}, "all": {"mean": "each", "across": "item"}}
    estimate = resolved(written, {"t": load(stacked(a=A))})[0]["all"]
    whole, short = (
        compute(CONNECTION, estimate, {"t": "t"}, [[{"item": item} for item in range(size)]])[0]
        for size in (20, 21)
    )
    assert numbers(whole) == approx(numbers(value({"x": A}, mean="x", cluster="rows")))
    assert numbers(short) == UNKNOWN and "1 of 21 groups" in short.note
