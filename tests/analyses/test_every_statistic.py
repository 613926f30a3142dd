"""Every statistic in the registry goes from a plan to a verdict, so none can register and then fail.

The estimates are written from what each statistic declares, so a new one is covered as it stands.
"""

import subprocess
import sys

import numpy as np
import pytest
import yaml
from analyses.tables import value
from cases import slow_except

from prereg.analyses.statistics import all_statistics

STATISTICS = all_statistics()
RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 2, 80) * 1.0
COLUMNS = {
    "arm": ["a"] * 40 + ["b"] * 40,
    "item": [*range(40), *range(40)],
    "x": 0.3 * LABELS + 0.7 * RNG.random(80),
    "rating": np.where(RNG.random(80) < 0.8, LABELS, 1 - LABELS),
    "label": LABELS,
}


def written(name):
    """Return the keys of an estimate of this statistic, on columns that suit any of them."""
    statistic = STATISTICS[name]
    takes_labels = statistic.reads_categories or (not statistic.allows_averaging and name != "auc")
    column = "rating" if takes_labels else "x"
    has_two = statistic.column_count == 2 or statistic.fewest_values == 2
    keys = {name: [column, "label"] if has_two else column}
    if name == "log_odds_slope":  # On a second label, too many resamples would be separated.
        keys[name] = ["rating", "x"]
    for option in statistic.options:
        if option.is_required:
            keys[option.key] = option.type(option.example)
    if statistic.compares_arms:
        keys["compare"] = {"arm": ["b", "a"]}
    else:
        keys["where"] = {"arm": "a"}
    if statistic.has_interval:
        keys["cluster"] = ["item"]
    return keys


def write_study(lab, names):
    """Write a plan with an estimate and a gate for each statistic, and its table."""
    columns = {"arm": "text", "item": "integer", "x": "number", "rating": "number", "label": "number"}
    plan = {"title": "All", "phases": {"t": {"file": "t.csv", "columns": columns}}}
    plan["estimates"] = {f"of_{name}": {"from": "t", **written(name)} for name in names}
    plan["gates"] = {}
    for name in names:
        number = f"of_{name}.high" if STATISTICS[name].has_interval else f"of_{name}"
        plan["gates"][f"on_{name}"] = {"pass": f"{number} > 0.1"}
    lab.write("plan.yaml", yaml.safe_dump(plan))
    rows = [COLUMNS, *zip(*COLUMNS.values(), strict=True)]
    lab.write("t.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
    lab.write("analyses/stats.py", "def name(x):\n    return x.mean()\n")


@pytest.mark.slow
def test_every_statistic_is_registered_decided_and_verified(lab):
    write_study(lab, STATISTICS)
    lab.add()
    lab.run()
    gates = lab.audit()["gates"]
    assert {name: gates[f"on_{name}"]["registered"] for name in STATISTICS} == dict.fromkeys(
        STATISTICS, "passed"
    )
    assert f"{len(STATISTICS)} estimates" in lab("verify", "--recompute", "--run-code").out


@pytest.mark.slow
def test_every_statistic_that_claims_it_can_be_simulated_is(lab):
    options = ("--pilot", "t=t.csv", "--n", 40, "--simulations", 20, "--target", 0.01, "--json")
    for name, statistic in STATISTICS.items():
        if statistic.can_be_simulated:
            write_study(lab, [name])
            gate = lab("power", "plan.yaml", *options).json["gates"][f"on_{name}"]
            assert gate["effect"]["passed"]["share"] > 0.5, name


@pytest.mark.parametrize("interval", slow_except(["auto", "percentile", "bca"], "auto"))
@pytest.mark.parametrize("name", [name for name in STATISTICS if STATISTICS[name].has_interval])
def test_every_interval_holds_a_value_that_is_in_the_declared_range(name, interval):
    result = value(COLUMNS, interval=interval, resamples=200, custom_function=np.mean, **written(name))
    assert result.low <= result.value <= result.high and 0 <= result.p <= 1
    assert STATISTICS[name].least <= result.value <= STATISTICS[name].most


def test_the_statistics_files_import_nothing_heavy():
    script = """
import sys
from prereg.analyses.statistics import all_statistics
all_statistics()
print([name for name in ("numpy", "scipy", "pydantic", "duckdb") if name in sys.modules])
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == "[]"
