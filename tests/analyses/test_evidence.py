"""Groups, missing evidence, row order, and the real studies."""

import json
import math
import random
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from analyses.tables import CONNECTION, compared, load, numbers, resolved, stacked, value, values
from lab import FILE_PLAN, shared_studies
from pytest import approx

from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.columns import Column
from prereg.artifacts.engine import file_literal
from prereg.errors import UsageError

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


@pytest.mark.parametrize(
    "keys",
    [
        {"mean": "x"},
        {"sd": "x"},
        {"pearson": ["x", "y"]},
        {"mean": "x", "cluster": ["run", "item"]},
        {"mean": "x", "cluster": "item", "interval": "bca", "resamples": 200},
    ],
)
def test_row_order_and_threads_change_no_digit(keys):
    declared = {"t": {name: Column("number") for name in ("run", "item", "x", "y")}}
    estimate = resolved({"e": {"from": "t", **keys}}, declared)[0]["e"]
    found = []
    for threads in (1, 4):
        CONNECTION.execute(
            f"SET threads = {threads}; CREATE OR REPLACE TABLE t AS"
            " SELECT i % 3 AS run, 'i' || i % 100 AS item,"
            f" sin(i) * 10 ** (i % 9) AS x, cos(i) AS y FROM range(130000) r(i) ORDER BY hash(i + {threads})"
        )
        found.append(compute(CONNECTION, estimate, {"t": "t"}, [None]))
    CONNECTION.execute("RESET threads")
    assert found[0] == found[1] and found[0][0].value is not None


def random_estimate(rng):
    statistic = rng.choice(
        [{name: "x"} for name in ("mean", "mean", "median", "sd", "cohens_d", "improved", "count")]
        + [{"rate": "yes"}] * 3
        + [{name: ["x", "y"]} for name in ("pearson", "spearman", "kappa")]
        + [{"auc": ["x", "yes"]}]
    )
    options = {
        "compare": [{"arm": ["a", "b"]}] * 3 + [{"arm": ["a", "b"], "side": ["0", "1"]}],
        "contrast": ["ratio"],
        "interval": ["t", "percentile", "bca"],
        "test": ["t", "permutation", "wilcoxon", "mcnemar"],
        "margin": [-2, 0.5, 1],
    }
    chosen = {key: rng.choice(choices) for key, choices in options.items() if rng.random() < 0.45}
    cluster = rng.choice([None, "rows", "item", "item", ["run", "item"]])
    resamples = {"resamples": 100} if cluster else {}
    return {"from": "t", **statistic, **chosen, "cluster": cluster, "max_missing": 0.5, **resamples}


def test_awkward_tables_never_raise_or_give_a_non_finite_number(tables=60):
    rng, known = random.Random(0), 0
    for _ in range(tables):
        size = rng.choice([1, 2, 4, 8, 16, 60])
        pool = rng.choice([[0.0], [0.7], [0.0, 1.0], [1e308, -1e308, 1.0], [1e-300, 0.0], [*A, math.nan]])
        pools = {"arm": "ab", "side": [0, 1], "run": [0, 1, 2], "item": range(rng.choice([2, 5, 30]))}
        pools |= {"x": pool, "y": pool, "yes": rng.choice([[True], [False], [True, False]])}
        columns = {name: np.array(rng.choices(choices, k=size)) for name, choices in pools.items()}
        written = {str(index): random_estimate(rng) for index in range(12)}
        for estimate in resolved(written, {"t": load(columns)})[0].values():
            (found,) = compute(CONNECTION, estimate, {"t": "t"}, [None])
            context = (estimate, columns, found)
            assert all(x is None or (type(x) is float and math.isfinite(x)) for x in numbers(found)), context
            assert found.note or None not in numbers(found)[: 1 if estimate.cluster is None else 4], context
            assert found.p is None or 0 <= found.p <= 1, context
            if found.low is not None and found.high is not None:
                assert found.low < found.high or found.method == "order statistics", context
                known += 1
    assert known > 20


def test_an_estimate_from_a_later_release_is_refused():
    estimate = resolved({"e": {"from": "t", "mean": "x", "cluster": "rows"}}, {"t": load({"x": A})})[0]["e"]
    with pytest.raises(UsageError, match="Upgrade"):
        compute(CONNECTION, msgspec.structs.replace(estimate, auto_version=99), {"t": "t"}, [None])


def test_heavy_libraries_are_imported_only_when_needed():
    script = """
import json, sys
from prereg.analyses import corrections
from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.engine import connect
for cluster in (None, []):
    estimate = Estimate(source="t", statistic="mean", columns=["range"], cluster=cluster)
    assert compute(connect(), estimate, {"t": "range(9)"}, [None])[0].value == 4
    print(json.dumps([name for name in ("numpy", "scipy", "scipy.stats", "pandas") if name in sys.modules]))
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [json.loads(line) for line in lines.splitlines()] == [[], ["numpy", "scipy"]]


def real(name, declared, **written):
    file = shared_studies() / "data" / name
    estimates, problems = resolved(written, {"t": {key: Column(kind) for key, kind in declared.items()}}, 42)
    assert not problems
    tables = {"t": f"read_csv({file_literal(file)})"}
    return {key: compute(CONNECTION, e, tables, [None] * len(e.leaves())) for key, e in estimates.items()}


def test_the_warmth_sft_scores_give_the_published_figures():
    keys = {"from": "t", "compare": {"arm": ["warm", "baseline"]}, "cluster": ["prompt"]}
    declared = {"arm": "text", "prompt": "integer", "sociot": "number"}
    found = real(
        "warmth_sft_scores.csv", declared, lift={"mean": "sociot", **keys}, won={"improved": "sociot", **keys}
    )
    (lift,), (won,) = found.values()
    assert numbers(lift)[:3] == approx((0.00199, -0.00137, 0.00535), abs=5e-6)
    assert (lift.p, lift.n, lift.method) == (approx(0.244, abs=5e-4), 600, "t")
    assert won.value == approx(337 / 600)


def test_the_personas_meters_agree_as_published():
    meters = ("sociot", "judge", "sociot_text_only")
    lift = {"from": "t", "compare": {"model": ["trained", "base"]}, "by": ["source"]}
    found = real(
        "warmth_personas_cells.csv",
        {"source": "text", "model": "text", **dict.fromkeys(meters, "number")},
        ranks={"spearman": ["sociot", "judge"], "across": "source", "interval": "percentile"},
        check={"spearman": ["sociot", "sociot_text_only"], "across": "source"},
        **{meter: {"mean": meter, **lift} for meter in meters},
    )
    (ranks,), (check,) = found["ranks"], found["check"]
    assert (ranks.value, check.value) == approx((0.943, 0.371), abs=5e-4)
    assert (ranks.low, ranks.high, ranks.n) == approx((0.52, 1.0, 6), abs=0.005)


def test_an_absent_group_makes_an_estimate_across_groups_unknown():
    written = {"each": {"from": "t", "mean": "x", "by": "item"}, "all": {"mean": "each", "across": "item"}}
    estimate = resolved(written, {"t": load(stacked(a=A))})[0]["all"]
    whole, short = (
        compute(CONNECTION, estimate, {"t": "t"}, [[{"item": item} for item in range(size)]])[0]
        for size in (20, 21)
    )
    assert numbers(whole) == approx(numbers(value({"x": A}, mean="x", cluster="rows")))
    assert numbers(short) == UNKNOWN and "1 of 21 groups" in short.note


def test_an_audit_diagnoses_a_share_improved_whose_pairs_are_seeds(lab):
    estimate = "improved: score, compare: {arm: [warm, base]}, cluster: [seed]"
    plan = FILE_PLAN.replace("mean: score, compare: {arm: [warm, base]}, cluster: [prompt]", estimate)
    lab.write("plan.yaml", plan.replace("prompt: text", "seed: integer"))
    lab.write("scores.csv", "arm,seed,score\nwarm,0,1\nbase,0,0\nwarm,1,0\nbase,1,1\n")
    lab.add()
    lab.run("--phase", "scores")
    audit = lab.audit(options=())
    assert (audit["estimates"]["lift"][0]["value"], audit["diagnostics"][0]["per_seed"]) == (0.5, {})
