"""The designs on which `statistics_calibration.py` tries each statistic's default interval.

A design draws one study as named arrays. `arm`, `run` and `item` are labels, and the rest are measured.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

Table = dict[str, np.ndarray]


class Trial(NamedTuple):
    """One estimate, as a plan would write it, on one design."""

    name: str
    keys: dict[str, Any]
    draw: Callable[[np.random.Generator], Table]


def layout(items: int, rows: int = 1, arms: int = 1, runs: int = 1, paired: bool = True) -> Table:
    """Return the labels of a full grid. Unless they are paired, the arms have items of their own."""
    arm, run, item, _ = np.indices((arms, runs, items, rows)).reshape(4, -1)
    return {"arm": arm, "run": run + arm * runs, "item": item if paired else item + arm * items}


def latent(rng: np.random.Generator, table: Table, of_item: float = 0.0, of_run: float = 0.0) -> np.ndarray:
    """Return standard normal values, of whose variance the items and the runs have these shares."""
    values = np.sqrt(1 - of_item - of_run) * rng.standard_normal(len(table["item"]))
    for unit, share in (("item", of_item), ("run", of_run)):
        values += np.sqrt(share) * rng.standard_normal(table[unit].max() + 1)[table[unit]]
    return values


def chance(rng: np.random.Generator, table: Table, rate: Any, *shares: float) -> np.ndarray:
    """Return yeses and noes with this rate, which are alike within units as `latent` is."""
    return (latent(rng, table, *shares) < ndtri(rate)) * 1.0


def classified(rng, grid, positives, recall, false_alarms, shares=()) -> Table:
    table = layout(**grid)
    label = chance(rng, table, positives, *shares[:1])
    return {**table, "y": chance(rng, table, np.where(label, recall, false_alarms), *shares), "x": label}


def judged(rng, grid, labelled, **judge) -> Table:
    table = classified(rng, grid, **judge)
    has_label = rng.permutation(len(table["x"])) < labelled
    return {**table, "x": np.where(has_label, table["x"], np.nan)}


def rated(rng, grid, cuts, noise, careless=0.0, missing=0.0, shares=()) -> Table:
    """Three raters see one quality with noise, and cut it into grades. A careless rating is any grade."""
    table = layout(**grid)
    quality = latent(rng, table, *shares)
    for rater in "yxz":
        seen = quality + noise * latent(rng, table, *shares)
        grades = seen if cuts is None else np.searchsorted(cuts, seen) * 1.0
        if careless:
            grades = np.where(
                rng.random(len(seen)) < careless, rng.integers(len(cuts) + 1, size=len(seen)), grades
            )
        table[rater] = grades
    blank = np.where(rng.random(len(quality)) < missing, rng.integers(3, size=len(quality)), -1)
    for number, rater in enumerate("yxz"):
        table[rater][blank == number] = np.nan
    return table


SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "normal": lambda z: z,
    "lognormal": np.exp,
    "ceiling": lambda z: np.searchsorted([-2.3, -1.8, -1.2, -0.4], z) + 1.0,
    "95%": lambda z: (z > -1.645) * 1.0,
    "98%": lambda z: (z > -2.054) * 1.0,
    "half": lambda z: (z > 0) * 1.0,
}


def scores(rng, grid, shape="normal", shares=(), lift=0.3) -> Table:
    table = layout(**grid)
    return {
        **table,
        "y": SHAPES[shape](
            latent(rng, table, *shares) + lift * (table["arm"] == 0) * (grid.get("arms", 1) - 1)
        ),
    }


def regressed(
    rng, grid, shape="normal", shares=(), by_item=False, skewed_x=False, first=None, effect=0.3
) -> Table:
    """The outcome depends on a predictor, on the arm and on a covariate that goes with both."""
    table = layout(**grid)
    if first:
        table["arm"] = (table["item"] >= first) * 1
    x = latent(rng, table, 1.0 if by_item else 0.0)
    z = 0.5 * x + 0.3 * table["arm"] + latent(rng, table)
    x = np.exp(x) if skewed_x else x
    signal = effect * (x - (table["arm"] - 0.5) * table["arm"].max()) + 0.2 * z
    return {**table, "x": x, "z": z, "y": SHAPES[shape](signal + latent(rng, table, *shares))}


ITEMS = {"cluster": ["item"]}
BOTH = {"cluster": ["run", "item"]}
ARMS = {"compare": {"arm": [0, 1]}}
EVEN = [-1.3, -0.5, 0.5, 1.3]
HIGH = [-2.3, -1.8, -1.2, -0.4]


def _classifier_trials() -> list[Trial]:
    designs = {
        "30 items": (ITEMS, {"items": 30}, 0.4, 0.8, 0.15, ()),
        "300 items, 4% positive": (ITEMS, {"items": 300}, 0.04, 0.7, 0.02, ()),
        "100 items, 98% right": (ITEMS, {"items": 100}, 0.5, 0.98, 0.02, ()),
        "30 × 16, 97% right, errors in few items": (
            ITEMS,
            {"items": 30, "rows": 16},
            0.4,
            0.97,
            0.03,
            (0.7,),
        ),
        "3 runs × 100 items": (BOTH, {"items": 100, "runs": 3}, 0.4, 0.85, 0.1, (0.3, 0.1)),
        "difference, 100 pairs, 97% right": (
            ITEMS | ARMS,
            {"items": 100, "arms": 2},
            0.5,
            0.97,
            0.03,
            (0.5,),
        ),
    }
    trials = []
    for statistic in ("f1", "precision", "recall"):
        for name, (keys, *settings) in designs.items():
            draw = partial(_with, classified, settings)
            trials.append(Trial(name, {statistic: ["y", "x"], **keys}, draw))
    return trials


def _with(design: Callable[..., Table], settings: list[Any], rng: np.random.Generator) -> Table:
    return design(rng, *settings)


def _judge_trials() -> list[Trial]:
    keys = {"corrected_rate": ["y", "x"], **ITEMS}
    weak = partial(judged, recall=0.7, false_alarms=0.02)
    good = partial(judged, recall=0.98, false_alarms=0.02)
    return [
        Trial(
            "judge finds 70%, 100 of 1,000 labelled",
            keys,
            partial(weak, grid={"items": 1000}, labelled=100, positives=0.1),
        ),
        Trial("the same, 30 of 200", keys, partial(weak, grid={"items": 200}, labelled=30, positives=0.3)),
        Trial(
            "2% positive, 200 of 1,000 labelled",
            keys,
            partial(weak, grid={"items": 1000}, labelled=200, positives=0.02),
        ),
        Trial(
            "the same, 150 of 50 × 10",
            keys,
            partial(weak, grid={"items": 50, "rows": 10}, labelled=150, positives=0.15, shares=(0.6,)),
        ),
        Trial(
            "judge 98% right, 90% positive, 60 of 500",
            keys,
            partial(good, grid={"items": 500}, labelled=60, positives=0.9),
        ),
        Trial(
            "difference, 200 of 300 pairs' rows",
            keys | ARMS,
            partial(weak, grid={"items": 300, "arms": 2}, labelled=200, positives=0.2, shares=(0.5,)),
        ),
    ]


def _agreement_trials() -> list[Trial]:
    designs = {
        "20 items, 5 grades": partial(rated, grid={"items": 20}, cuts=EVEN, noise=0.5),
        "100 items, 5 grades": partial(rated, grid={"items": 100}, cuts=EVEN, noise=0.5),
        "50 items, most at the top grade": partial(rated, grid={"items": 50}, cuts=HIGH, noise=0.4),
        "50 items, close but 2% careless": partial(
            rated, grid={"items": 50}, cuts=EVEN, noise=0.05, careless=0.02
        ),
        "100 items, 2 grades, one rare": partial(rated, grid={"items": 100}, cuts=[1.6], noise=0.3),
        "15 × 8, 5 grades": partial(
            rated, grid={"items": 15, "rows": 8}, cuts=EVEN, noise=0.5, shares=(0.5,)
        ),
    }
    trials = []
    for penalty in ("linear", "quadratic"):
        for name, draw in designs.items():
            trials.append(Trial(name, {"weighted_kappa": ["y", "x"], "penalty": penalty, **ITEMS}, draw))
    for scale in ("nominal", "ordinal", "interval"):
        keys = {"krippendorff": ["y", "x", "z"], "scale": scale, **ITEMS}
        for name, draw in designs.items():
            trials.append(Trial(name, keys, partial(draw, missing=0.6)))
    trials.append(
        Trial("50 items, continuous", keys, partial(rated, grid={"items": 50}, cuts=None, noise=0.3))
    )
    return trials


def _score_trials() -> list[Trial]:
    iqm = {"iqm": "y", **ITEMS}
    median = {"median_difference": "y", **ARMS, **ITEMS}
    pass_at_5 = {"pass_at_k": "y", "k": 5, **ITEMS}
    return [
        Trial("10 items", iqm, partial(scores, grid={"items": 10})),
        Trial("10 lognormal items", iqm, partial(scores, grid={"items": 10}, shape="lognormal")),
        Trial("50 lognormal items", iqm, partial(scores, grid={"items": 50}, shape="lognormal")),
        Trial("50 ratings, most at the top", iqm, partial(scores, grid={"items": 50}, shape="ceiling")),
        Trial(
            "5 × 26 lognormal",
            iqm,
            partial(scores, grid={"items": 5, "rows": 26}, shape="lognormal", shares=(0.3,)),
        ),
        Trial(
            "5 runs × 26 items, lognormal",
            iqm | BOTH,
            partial(scores, grid={"items": 26, "runs": 5}, shape="lognormal", shares=(0.5, 0.1)),
        ),
        Trial(
            "difference, 15 lognormal items an arm",
            iqm | ARMS,
            partial(scores, grid={"items": 15, "arms": 2, "paired": False}, shape="lognormal"),
        ),
        Trial("8 pairs", median, partial(scores, grid={"items": 8, "arms": 2})),
        Trial(
            "50 lognormal pairs",
            median,
            partial(scores, grid={"items": 50, "arms": 2}, shape="lognormal", shares=(0.5,)),
        ),
        Trial(
            "30 × 4 ratings, most at the top",
            median,
            partial(scores, grid={"items": 30, "rows": 4, "arms": 2}, shape="ceiling", shares=(0.5,)),
        ),
        Trial("4 runs × 30 items", median | BOTH, _paired_runs),
        Trial("20 problems × 10", pass_at_5, partial(solved, grid={"items": 20, "rows": 10}, rate=0.3)),
        Trial(
            "100 problems × 10, 1% right",
            pass_at_5,
            partial(solved, grid={"items": 100, "rows": 10}, rate=0.01),
        ),
        Trial(
            "30 problems × 16, 85% right",
            pass_at_5,
            partial(solved, grid={"items": 30, "rows": 16}, rate=0.85),
        ),
        Trial(
            "difference, 100 problems × 8, 85% right",
            pass_at_5 | ARMS,
            partial(solved, grid={"items": 100, "rows": 8, "arms": 2}, rate=0.85),
        ),
    ]


def solved(rng, grid, rate) -> Table:
    table = layout(**grid)
    return {**table, "y": chance(rng, table, rate - 0.05 * table["arm"], 0.6)}


def _paired_runs(rng: np.random.Generator) -> Table:
    table = scores(rng, {"items": 30, "runs": 4, "arms": 2}, shares=(0.3, 0.2))
    return {**table, "run": table["run"] % 4}


def _regression_trials() -> list[Trial]:
    slope = {"slope": ["y", "x"], "covariates": ["z"], **ITEMS}
    difference = {"adjusted_difference": "y", "covariates": ["z"], **ARMS, **ITEMS}
    log_slope = {"log_odds_slope": ["y", "x"], "covariates": ["z"], **ITEMS}
    odds = {"log_odds_ratio": "y", "covariates": ["z"], **ARMS, **ITEMS}
    few = {"grid": {"items": 6, "rows": 20}, "shares": (0.5,)}
    pairs = {"items": 100, "rows": 8, "arms": 2}
    return [
        Trial("12 rows", slope, partial(regressed, grid={"items": 12})),
        Trial("6 × 20, predictor set by cluster", slope, partial(regressed, **few, by_item=True)),
        Trial("50 rows, lognormal outcome", slope, partial(regressed, grid={"items": 50}, shape="lognormal")),
        Trial("30 rows, lognormal predictor", slope, partial(regressed, grid={"items": 30}, skewed_x=True)),
        Trial("50 ratings, most at the top", slope, partial(regressed, grid={"items": 50}, shape="ceiling")),
        Trial(
            "3 runs × 50 items",
            slope | BOTH,
            partial(regressed, grid={"items": 50, "runs": 3}, shares=(0.4, 0.2), by_item=True),
        ),
        Trial("3 clusters against 3, of 20 rows", difference, partial(regressed, **few, first=3)),
        Trial(
            "2 clusters against 10, of 10 rows",
            difference,
            partial(regressed, grid={"items": 12, "rows": 10}, shares=(0.5,), first=2),
        ),
        Trial(
            "50 lognormal pairs",
            difference,
            partial(regressed, grid={"items": 50, "arms": 2}, shape="lognormal", shares=(0.5,)),
        ),
        Trial(
            "20 ratings against 500, most at the top",
            difference,
            partial(regressed, grid={"items": 520}, shape="ceiling", first=20),
        ),
        Trial(
            "100 pairs × 8, 98% yes",
            difference,
            partial(regressed, grid=pairs, shape="98%", shares=(0.6,), effect=0.15),
        ),
        Trial("40 rows", log_slope, partial(regressed, grid={"items": 40}, shape="half")),
        Trial(
            "8 × 20, predictor set by cluster",
            log_slope,
            partial(regressed, grid={"items": 8, "rows": 20}, shape="half", shares=(0.3,), by_item=True),
        ),
        Trial("200 rows, 95% yes", log_slope, partial(regressed, grid={"items": 200}, shape="95%")),
        Trial(
            "100 rows, lognormal predictor",
            log_slope,
            partial(regressed, grid={"items": 100}, shape="half", skewed_x=True),
        ),
        Trial("25 rows an arm", odds, partial(regressed, grid={"items": 50}, shape="half", first=25)),
        Trial(
            "4 clusters against 4, of 20 rows",
            odds,
            partial(regressed, grid={"items": 8, "rows": 20}, shape="half", shares=(0.3,), first=4),
        ),
        Trial(
            "100 pairs × 8, 98% yes",
            odds,
            partial(regressed, grid=pairs, shape="98%", shares=(0.6,), effect=0.15),
        ),
    ]


TRIALS = [
    *_classifier_trials(),
    *_judge_trials(),
    *_agreement_trials(),
    *_score_trials(),
    *_regression_trials(),
]
