"""Simulated studies near an edge, with unequal arms, or with units that the labels alone do not show."""

import math

import numpy as np
from designs import case, sample
from scipy.special import expit, ndtr, ndtri

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.observations import Observations
from prereg.analyses.estimation.stated_design import with_fixed_arm_in_every_run
from prereg.analyses.inference.design import Design

RATINGS = np.arange(1.0, 6.0)


def apart(first, second):
    return Design(np.repeat([0, 1], [first, second]), [np.arange(first + second)])


def of_rollouts(name, truth, design, rollouts, chances, **settings):
    """`chances` draws each unit's true rate in each arm, and the unit then answers so many times."""
    design = Design(design.arm, [level.codes for level in design.levels], np.full(len(design.arm), rollouts))
    draw = lambda rng: [rng.binomial(rollouts, chances(rng)) / rollouts]  # noqa: E731
    return case(name, truth, design, draw, "rate", **settings)


def beta(mean, size, concentration):
    return lambda rng: rng.beta(mean * concentration, (1 - mean) * concentration, size)


def few_cause_it(share, chance, size):
    return lambda rng: (rng.random(size) < share) * chance


def auc(truth, positives, negatives, spread=1.0):
    labels = np.repeat([1.0, 0.0], [positives, negatives])
    shift = ndtri(truth) * math.hypot(1, spread)
    draw = lambda rng: [rng.normal(shift * labels, 1 + (spread - 1) * labels), labels]  # noqa: E731
    name = f"An AUC of {truth} with {positives} positives and {negatives} negatives"
    return case(name, truth, Design.grid(len(labels)), draw, "auc")


def cross_validation(name, folds, repeats, rows):
    """Two regressions, each on one of two equally good features, are scored on the same folds."""

    def draw(rng):
        features = rng.normal(size=(2, 1, rows))
        target = 0.5 * features.sum(axis=0) + rng.normal(size=rows)
        fold_of_row = rng.permuted(np.tile(np.arange(rows) % folds, (repeats, 1)), axis=1)
        is_test = (fold_of_row[:, None] == np.arange(folds)[:, None]).reshape(-1, rows)
        slopes = (~is_test * features * target).sum(axis=2) / ((~is_test * features**2).sum(axis=2) + 1)
        errors = np.square(target - slopes[..., None] * features)
        return [(errors * is_test).sum(axis=2) / is_test.sum(axis=1)]

    return case(name, 0.0, Design.grid(folds * repeats, arms=2), draw, folds=folds)


def against_a_fixed_model(name, seeds, items, statistic):
    """The base model has one run. The other arm is as good on average, over seeds and items."""
    grid = Design.grid(seeds + 1, items)
    arm = (grid.outer.codes == seeds) * 1
    positions = Observations(arm, [grid.outer.codes, grid.inner.codes], [np.arange(len(arm))], grid.rows)
    estimate = Estimate(
        source="", statistic="mean", columns=[], compare={"arm": ["a", "b"]}, fixed_arm={"arm": ["b"]}
    )
    copied = with_fixed_arm_in_every_run(estimate, positions)

    def draw(rng):
        runs = np.append(rng.normal(0, 0.1, seeds), 0.0)[:, None]
        scores = runs + rng.normal(0, 1, items) + rng.normal(0, 1, (seeds + 1, items))
        values = scores if statistic == "mean" else (scores > 0) * 1.0
        return [values.ravel()[copied.columns[0]]]

    return case(name, 0.0, Design(copied.arm, copied.units), draw, statistic, is_new=True)


def tuned_on(_):
    """These are the designs on which version 1 failed, and for which version 2 was made."""
    prompts = Design.grid(100)
    yield of_rollouts("A rate of 0.01, 100 prompts × 10 rollouts", 0.01, prompts, 10, beta(0.01, 100, 3))
    mostly_few = lambda rng: 0.002 + few_cause_it(0.01, 0.8, 100)(rng)  # noqa: E731
    yield of_rollouts("The same, mostly from 1% of prompts", 0.01, prompts, 10, mostly_few)
    yield of_rollouts("Accuracy of 0.98, 30 × 16", 0.98, Design.grid(30), 16, beta(0.98, 30, 5))

    def some_prompts_break(rng):
        base = beta(0.98, 100, 5)(rng)
        return [base * (1 - beta(0.02, 100, 1)(rng)), base]

    name = "Non-inferiority, 0.96 against 0.98, 100 × 8"
    yield of_rollouts(name, -0.02 * 0.98, Design.grid(100, arms=2), 8, some_prompts_break)
    ratings = lambda rng: [rng.choice(RATINGS, 520, p=[0.02, 0.02, 0.04, 0.12, 0.8])]  # noqa: E731
    yield case("Ratings near the ceiling, 20 against 500", 0.0, apart(20, 500), ratings)
    yield case("The same, with `range`", 0.0, apart(20, 500), ratings, score_range=[1.0, 5.0])
    yield case("2 seeds against 10", 0.0, apart(2, 10), lambda rng: [rng.normal(size=12)])
    yield auc(0.95, 10, 100)
    yield cross_validation("10 × 10-fold cross-validation, with `folds`", 10, 10, 200)
    yield against_a_fixed_model("5 seeds × 200 items against a fixed model", 5, 200, "mean")


def held_out(_):
    """These were written after the methods were chosen, and no constant was tuned to them."""
    yield of_rollouts("A rate of 0.003, 500 prompts × 4", 0.003, Design.grid(500), 4, beta(0.003, 500, 2))
    name = "A rate of 0.054 from 6% of 200 prompts × 5"
    yield of_rollouts(name, 0.054, Design.grid(200), 5, few_cause_it(0.06, 0.9, 200))
    yield of_rollouts("A rate of 0.3, 100 prompts × 8", 0.3, Design.grid(100), 8, beta(0.3, 100, 2))
    yield of_rollouts("Accuracy of 0.6, 15 tasks × 20", 0.6, Design.grid(15), 20, beta(0.6, 15, 1.5))
    two_sets = lambda rng: np.append(beta(0.08, 60, 4)(rng), beta(0.02, 150, 4)(rng))  # noqa: E731
    yield of_rollouts("Rates of 0.08 and 0.02, 60 and 150 prompts × 6", 0.06, apart(60, 150), 6, two_sets)
    halved = lambda rng: beta(0.2, 80, 2)(rng) * np.array([[0.5], [1.0]])  # noqa: E731
    name = "A ratio of rates of 0.1 and 0.2, 80 prompts × 5"
    yield of_rollouts(name, 0.5, Design.grid(80, arms=2), 5, halved, contrast="ratio")

    sizes = np.rint(100 * 15 ** (np.linspace(0, 1, 57) ** 3)).astype(int)
    subjects = Design(np.zeros(57, dtype=int), [np.arange(57)], sizes)
    accuracies = lambda rng: [rng.binomial(sizes, beta(0.62, 57, 8)(rng)) / sizes]  # noqa: E731
    yield case("Accuracy of 0.62, 57 subjects of 100 to 1,500 rows", 0.62, subjects, accuracies, "rate")
    seeds = lambda rng: ndtr(rng.normal(0.5, 0.08, (2, 5)))  # noqa: E731
    name = "Accuracy of 0.69, 5 seeds × 1,000 rows an arm"
    yield of_rollouts(name, 0.0, Design.grid(5, arms=2, unpaired=[0]), 1000, seeds, has_runs=True)

    def rare_in_runs(rng):
        chances = beta(0.01, 300, 3)(rng) * rng.uniform(0.6, 1.4, (3, 1))
        return [(rng.random((3, 300)) < chances) * 1.0]

    yield case("A rate of 0.01, 3 seeds × 300 items", 0.01, Design.grid(3, 300), rare_in_runs, "rate")
    yield against_a_fixed_model("3 seeds × 500 yes/no items against a fixed model", 3, 500, "rate")
    yield cross_validation("3 × 5-fold cross-validation, with `folds`", 5, 3, 100)
    uneven = lambda rng: [np.append(rng.normal(0, 2, 3), rng.normal(0, 1, 12))]  # noqa: E731
    yield case("3 seeds against 12 that vary half as much", 0.0, apart(3, 12), uneven)
    yield auc(0.85, 15, 400, spread=1.5)
    toxicity = lambda rng, n: expit(rng.normal(-5, 2, n))  # noqa: E731
    truth = float(expit(-5 + 2 * ndtri((np.arange(10**6) + 0.5) / 10**6)).mean())
    yield sample("Toxicity scores that average 0.03, 100 texts", truth, 100, toxicity, "rate")

    in_units = Design(np.zeros(600, dtype=int), [np.arange(600) // 10])
    latencies = lambda rng: [np.exp(rng.normal(0, 0.6, (60, 1)) + rng.normal(0, 0.8, (60, 10)))]  # noqa: E731
    name = "The 0.75 quantile of 60 prompts × 10 latencies"
    yield case(name, math.exp(ndtri(0.75)), in_units, latencies, "quantile", quantile=0.75, is_new=True)

    def related(rng):
        shared = rng.normal(size=(60, 1)) + rng.normal(size=(60, 10))
        return [shared + rng.normal(size=(60, 1)), shared + rng.normal(size=(60, 10))]

    yield case("Pearson of 0.67, 60 documents × 10 rows", 2 / 3, in_units, related, "pearson", is_new=True)
