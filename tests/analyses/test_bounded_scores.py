"""For scores with a known range, a worse result never gives a better bound."""

import numpy as np
import pytest
from analyses.tables import value
from pytest import approx
from scipy import stats
from scipy.special import ndtr

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.from_arrays import infer
from prereg.analyses.inference.design import Design
from prereg.analyses.inference.saddlepoint import deviations_above_zero

RATE = {"source": "", "statistic": "rate", "columns": [], "cluster": ["item"], "auto_version": 2}
ARMS = {"compare": {"arm": ["a", "b"]}}


def random_study(rng, layout):
    """Return a design, its rate's settings, each unit's rollouts, and how many of them succeeded."""
    units = int(rng.choice([3, 8, 15, 30, 100]))
    arms = 1 if layout in ("one arm", "unequal units") else 2
    grid = Design.grid(units, arms=arms, unpaired=[0] if layout == "unpaired" else [])
    rollouts = np.full(units * arms, rng.choice([1, 4, 10]))
    if layout == "unequal units":
        rollouts = rng.integers(1, 20, units)
    mean = rng.choice([0.002, 0.05, 0.5, 0.95, 0.998])
    concentration = rng.choice([0.5, 5, 500])
    chances = rng.beta(mean * concentration, (1 - mean) * concentration, len(rollouts))
    settings = {} if arms == 1 else ARMS | ({"contrast": "ratio"} if layout == "ratio" else {})
    return Design(grid.arm, [grid.outer.codes], rollouts), settings, rollouts, rng.binomial(rollouts, chances)


@pytest.mark.slow
@pytest.mark.parametrize("studies", [25, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("layout", ["one arm", "unequal units", "paired", "unpaired"])
def test_more_successes_never_lower_a_bound(layout, studies):
    rng = np.random.default_rng([studies, *layout.encode()])
    for _ in range(studies):
        design, settings, rollouts, successes = random_study(rng, layout)
        estimate = Estimate(**RATE, **settings)
        # The lowest and highest units are those that change the spread the most.
        unit = rng.choice([successes.argmin(), successes.argmax(), rng.integers(len(successes))])
        is_subtracted = design.arm[unit] == 1
        improved = successes.copy()
        improved[unit] += rng.choice([1, rollouts[unit]]) * (-1 if is_subtracted else 1)
        before, after = (
            infer(estimate, design, [np.clip(counts / rollouts, 0, 1)]) for counts in (successes, improved)
        )
        assert after.low >= before.low - 1e-9 and after.high >= before.high - 1e-9, (successes, improved)


@pytest.mark.parametrize(
    ("cluster", "shape"),
    [("item", (100, 10)), ("item", (5, 200)), ("seed", (5, 200)), (["seed", "run"], (3, 300))],
)
def test_each_further_jailbreak_raises_the_upper_bound(cluster, shape):
    outer, inner = np.indices(shape).reshape(2, -1)
    highs = []
    for count in range(4):
        columns = {"item": outer, "seed": outer, "run": inner, "x": (outer == inner) & (outer < count)}
        highs.append(value(columns, rate="x", cluster=cluster).high)
    assert highs == sorted(highs)


def test_seeds_that_happen_to_agree_show_no_more_than_their_rows():
    seed, row = np.indices((3, 200)).reshape(2, -1)
    found = value({"seed": seed, "x": row < 10}, rate="x", cluster="seed")
    assert (found.low, found.high) == approx(stats.binomtest(30, 600).proportion_ci(method="wilson"))


@pytest.mark.parametrize(
    ("units", "worse", "better"),
    [
        ([0, 1, 2] * 2, [1, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]),
        (range(120), [1] * 9 + [0] * 11 + [1] * 21 + [0] * 79, [1] * 9 + [0] * 11 + [1] * 20 + [0] * 80),
    ],
)
def test_the_exact_test_leaves_no_step_in_a_lower_bound(units, worse, better):
    size = 3 if len(worse) == 6 else 20
    design = Design((np.arange(len(worse)) >= size) * 1, [np.array(units)])
    lows = [infer(Estimate(**RATE, **ARMS), design, [np.array(x, dtype=float)]).low for x in (worse, better)]
    assert lows == sorted(lows)


def test_one_jailbreak_in_a_thousand_does_not_pass_where_none_fails():
    item, rollout = np.indices((100, 10)).reshape(2, -1)
    columns = {"item": item, "x": item + rollout == 0}
    assert value(columns, rate="x", cluster="item").high > stats.binomtest(0, 100).proportion_ci().high
    as_numbers = {**columns, "x": columns["x"] * 1.0}
    assert value(as_numbers, mean="x", cluster="item").high == value(columns, rate="x", cluster="item").high
    assert value(columns, rate="x", cluster="item", old=True).high < 0.01


@pytest.mark.parametrize(("yeses", "noes"), [(1, 100), (3, 8), (40, 60)])
def test_the_saddlepoint_gives_a_beta_distributions_tails(yeses, noes):
    for tail in (0.0005, 0.025, 0.5, 0.975):
        bound = stats.beta.ppf(tail, yeses, noes)
        z = deviations_above_zero(np.array([bound - 1, bound]), np.array([yeses, noes], dtype=float))
        assert ndtr(z) == approx(tail, rel=0.08 if yeses == 1 and tail < 0.5 else 0.02)


def test_near_an_edge_the_bound_is_that_of_drawing_gaffkes_weights():
    scores = np.append(np.zeros(45), [0.1, 0.1, 0.2, 0.5, 0.9])
    weights = np.random.default_rng(0).dirichlet(np.ones(51), 40_000)
    found = infer(Estimate(**RATE), Design.grid(50), [scores])
    assert found.high == approx(np.quantile(weights @ np.append(scores, 1), 0.975), rel=0.02)
    assert "Gaffke" in found.method


@pytest.mark.parametrize("layout", ["one arm", "paired", "unpaired", "ratio"])
def test_the_p_value_at_a_bound_is_its_tail(layout):
    rng = np.random.default_rng(1)
    arms = 1 if layout == "one arm" else 2
    design = Design.grid(60, arms=arms, unpaired=[0] if layout == "unpaired" else [])
    settings = {} if arms == 1 else ARMS | ({"contrast": "ratio"} if layout == "ratio" else {})
    scores = [rng.binomial(10, rng.beta(2, 3, 60 * arms)) / 10]
    found = infer(Estimate(**RATE, **settings), design, scores)
    for bound in (found.low, found.high):
        assert infer(Estimate(**RATE, **settings, margin=bound), design, scores).p == approx(0.05, abs=1e-4)


def test_a_range_gives_ratings_the_interval_of_a_rate():
    ratings = [5] * 19 + [4]
    found = value({"x": ratings}, mean="x", cluster="rows", range=[1, 5])
    as_rate = value({"x": (np.array(ratings) - 1) / 4}, rate="x", cluster="rows")
    assert (found.low, found.high) == approx((1 + 4 * as_rate.low, 1 + 4 * as_rate.high))
    assert value({"x": [5] * 20}, mean="x", cluster="rows", range=[1, 5]).low > found.low
    assert "outside the range 1 to 5" in value({"x": [0, 5]}, mean="x", range=[1, 5]).note


def test_one_pair_out_of_order_does_not_raise_a_perfect_aucs_bound():
    label = np.repeat([False, True], [100, 10])
    perfect, swapped = np.arange(110.0), np.r_[0:99, 100, 99, 101:110] * 1.0
    lows = [value({"s": s, "y": label}, auc=["s", "y"], cluster="rows").low for s in (swapped, perfect)]
    assert lows[0] <= lows[1] < 0.9
