"""How often the default intervals of regressions, classifier scores, agreement and the like miss.

It prints the rows of the tables in docs/explanation/calibration.md. A design's true value is the statistic of
all its simulated studies together.
"""

import argparse

import numpy as np
from msgspec.structs import replace
from statistics_designs import TRIALS, Table, Trial

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Column
from prereg.power.sources.estimator import GroupEstimator
from prereg.power.sources.layout import GroupArms, RowLayout, SimulatedTable
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.resolver.estimates import resolve_estimates

RESAMPLES = 399
UNITS = ("run", "item")


def estimate_of(trial: Trial) -> Estimate:
    columns = dict.fromkeys(("arm", *UNITS), Column("integer")) | dict.fromkeys("xyz", Column("number"))
    model = EstimateModel.model_validate({"from": "t", "resamples": RESAMPLES, **trial.keys})
    return resolve_estimates({"e": model}, {"t": columns}, 0, print)["e"]


def as_simulated(table: Table) -> SimulatedTable:
    return SimulatedTable(RowLayout(table["arm"], {unit: table[unit] for unit in UNITS}), table)


def pooled(tables: list[Table]) -> Table:
    """Return the studies as one, in which each has units of its own."""
    whole = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    study = np.repeat(np.arange(len(tables)), len(tables[0]["arm"]))
    for unit in UNITS:
        whole[unit] += study * (whole[unit].max() + 1)
    return whole


def measure(trial: Trial, studies: int, seed: int) -> str:
    """Return the trial's row: the true value, the misses in each tail, and the median width."""
    estimate = estimate_of(trial)
    arms = GroupArms({}, [[0], [1]] if estimate.compare else [[0]])
    rng = np.random.default_rng(seed)
    tables = [trial.draw(rng) for _ in range(studies)]
    truth = (
        GroupEstimator(replace(estimate, interval="none"), arms).value(as_simulated(pooled(tables)), 0).value
    )
    estimator = GroupEstimator(estimate, arms)
    values = [estimator.value(as_simulated(table), number) for number, table in enumerate(tables)]
    low, high = np.array([(value.low, value.high) for value in values], dtype=float).T
    misses = f"{np.mean(low > truth):.1%} / {np.mean(high < truth):.1%}"
    unbounded = np.isnan(low + high).mean()
    if unbounded >= 0.0005:
        misses += f" ({unbounded:.1%} none)"
    statistic = f"`{estimate.statistic}`" + (f", {estimate.distance}" if estimate.distance else "")
    return f"| {statistic} | {trial.name} | {truth:.2g} | {misses} | {np.nanmedian(high - low):.2g} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("statistics", nargs="*", help="only these")
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for trial in TRIALS:
        if not arguments.statistics or trial.keys.keys() & arguments.statistics:
            print(measure(trial, arguments.studies, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
