"""The manual's examples of statistics go from a plan to a verdict, on one table."""

import numpy as np
import pandas as pd
import pytest
import yaml
from manual import blocks

pytestmark = pytest.mark.slow


def table():
    rng = np.random.default_rng(0)
    labels = [["warm", "baseline"], range(24), range(3)]
    rows = pd.MultiIndex.from_product(labels, names=["arm", "prompt", "dose"]).to_frame(index=False)
    size = len(rows)
    rows["length"] = rng.normal(100, 20, size)
    rows["topic"] = rng.choice(["code", "advice", "trivia"], size)
    rows["score"] = (rows.arm == "warm") + rows.length / 100 + rng.normal(size=size)
    rows["refused"] = rng.random(size) < 0.2 + 0.3 * rows.dose
    rows["correct"] = rng.random(size) < 0.2
    rows["harmful"] = rng.random(size) < 0.4
    rows["flagged"] = rows.harmful ^ (rng.random(size) < 0.1)
    quality = rng.integers(1, 5, size)
    for rater in ("judge", "ann", "ben", "cam"):
        rows[rater] = quality + (rng.random(size) < 0.2)
    rows["cam"] = rows.cam.astype("Int64").mask(rng.random(size) < 0.5)
    return rows


@pytest.fixture
def study(lab):
    rows = table()
    types = {"b": "boolean", "i": "integer", "f": "number", "O": "text"}
    columns = {name: types[dtype.kind] for name, dtype in rows.dtypes.items()}
    plan = {"title": "All", "phases": {"scores": {"file": "t.csv", "columns": columns}}, "estimates": {}}
    for block in blocks("docs/reference/statistics.md", "yaml"):
        plan["estimates"] |= yaml.safe_load(block)["estimates"]
    plan["gates"] = {f"on_{name}": {"pass": f"{name}.low > 0.05"} for name in plan["estimates"]}
    lab.write("plan.yaml", yaml.safe_dump(plan))
    lab.write("t.csv", rows.to_csv(index=False))
    return lab


def test_each_example_passes_on_a_table_with_its_effect_and_is_verified(study):
    study.add()
    study.run()
    assert [gate["registered"] for gate in study.audit()["gates"].values()] == ["passed"] * 9
    assert "9 estimates" in study("verify", "--recompute").out


def test_each_example_is_simulated_from_that_table(study):
    options = ("--pilot", "scores=t.csv", "--simulations", 20, "--target", 0.01, "--json")
    gates = study("power", "plan.yaml", *options).json["gates"]
    assert [name for name, gate in gates.items() if gate["effect"]["passed"]["share"] < 0.5] == []
