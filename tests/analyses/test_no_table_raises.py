"""An estimate is computed from any table without raising, in any row order, and with few imports."""

import json
import math
import random
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from analyses.tables import CONNECTION, load, numbers, resolved, value
from lab import FILE_PLAN

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.columns import Column
from prereg.errors import UsageError

A, B = np.random.default_rng(7).normal(size=(2, 20))


@pytest.mark.slow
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


@pytest.mark.slow
def test_awkward_tables_never_raise_or_give_a_non_finite_number(tables=80):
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


def test_values_whose_influences_overflow_have_no_bca_interval():
    found = value({"x": [1.0] * 20 + [1e308] * 20}, median="x", cluster="rows", interval="bca")
    assert (found.low, found.high, found.note) == (None, None, "the values are too large for an interval")


def test_a_statistic_from_a_later_release_is_refused():
    with pytest.raises(UsageError, match="Upgrade"):
        compute(CONNECTION, Estimate(source="t", statistic="new", columns=["x"]), {"t": "t"}, [None])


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


@pytest.mark.slow
def test_an_audit_diagnoses_a_share_improved_whose_pairs_are_seeds(lab):
    estimate = "improved: score, compare: {arm: [warm, base]}, cluster: [seed]"
    plan = FILE_PLAN.replace("mean: score, compare: {arm: [warm, base]}, cluster: [prompt]", estimate)
    lab.write("plan.yaml", plan.replace("prompt: text", "seed: integer"))
    lab.write("scores.csv", "arm,seed,score\nwarm,0,1\nbase,0,0\nwarm,1,0\nbase,1,1\n")
    lab.add()
    lab.run("--phase", "scores")
    audit = lab.audit(options=())
    assert (audit["estimates"]["lift"][0]["value"], audit["diagnostics"][0]["per_seed"]) == (0.5, {})
