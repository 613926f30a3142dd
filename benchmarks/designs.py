"""The simulated studies on which `calibration.py` measures intervals. Each knows its true value."""

import csv
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prereg.analyses.inference.design import Design

ARMS = {"arm": ["a", "b"]}


class Case(NamedTuple):
    name: str
    truth: float
    design: Design
    draw: Callable
    """From a random generator to one array for each measured column."""
    settings: dict


def case(name, truth, design, draw, statistic="mean", **settings):
    cluster = ["run", "item"][-len(design.levels) :]
    compare = ARMS if design.arms == 2 else {}
    return Case(
        name, truth, design, draw, {"statistic": statistic, "cluster": cluster, "compare": compare} | settings
    )


def sample(name, truth, size, draw, statistic="mean", **settings):
    return case(name, truth, Design.grid(size), lambda rng: [draw(rng, size)], statistic, **settings)


def lognormal(size, sigma):
    name = f"{size} lognormal values, σ = {sigma}"
    return sample(name, math.exp(sigma**2 / 2), size, lambda rng, n: rng.lognormal(0, sigma, n))


def rate(chance, size):
    name = f"A rate of {chance:.2f} from {size} items"
    return sample(name, chance, size, lambda rng, n: (rng.random(n) < chance) * 1.0, "rate")


def rollouts(rng):
    prompts = rng.normal(0, 1, 50) + rng.normal(0, 0.5, (2, 50))
    return [(prompts[..., None] + rng.normal(0, 1, (2, 50, 10))).mean(axis=-1)]


def judged_rollouts(rng):
    chances = rng.beta(0.5, 2, 50)
    return [rng.binomial(10, [0.5 * chances + 0.5 * rng.beta(0.5, 2, 50), chances]) / 10]


def crossed(place, runs, items, unpaired=(0,)):
    """`runs` and `items` are the deviations of each arm's run and item effects; the noise's is 1."""

    def draw(rng):
        effects = rng.normal(0, runs, (2, 3, 1)) + rng.normal(0, items, (2, 1, 500)) + rng.normal(0, 1, 500)
        return [effects + rng.normal(0, 1, (2, 3, 500))]

    name = f"3 runs × 500 items, {'unpaired' if unpaired else 'paired'} runs, variance in {place}"
    return case(name, 0.0, Design.grid(3, 500, arms=2, unpaired=unpaired), draw)


def uneven_runs():
    """The second arm has a run more, and a third of the cells are absent."""
    full = Design.grid(4, 200, arms=2, unpaired=[0])
    kept = (np.random.default_rng(0).random(1600) < 2 / 3) & (full.outer.codes > 0)
    design = Design(full.arm[kept], [level.codes[kept] for level in full.levels])

    def draw(rng):
        effects = rng.normal(0, 0.15, (2, 4, 1)) + rng.normal(0, 0.7, (2, 1, 200)) + rng.normal(0, 1, 200)
        return [(effects + rng.normal(0, 1, (2, 4, 200))).ravel()[kept]]

    return case("3 and 4 runs × 200 items, a third of cells absent", 0.0, design, draw)


def judged_runs():
    def draw(rng):
        odds = np.exp(-3 + rng.normal(0, 0.3, (2, 3, 1)) + rng.normal(0, 1, 200))
        return [(rng.random(odds.shape) < odds / (1 + odds)) * 1.0]

    design = Design.grid(3, 200, arms=2, unpaired=[0])
    return case("3 runs × 200 items, yes/no, rates near 0.07", 0.0, design, draw, "rate")


def real_differences(scores, arm):
    with scores.open() as file:
        score = {(row["arm"], row["prompt"]): float(row["sociot"]) for row in csv.DictReader(file)}
    differences = np.array(
        [x - score["baseline", prompt] for (own, prompt), x in score.items() if own == arm]
    )
    name = f"600 real differences, {arm} − baseline, resampled"
    return sample(name, differences.mean(), len(differences), lambda rng, n: rng.choice(differences, n))


def targets(scores):
    paired = Design.grid(50, arms=2)
    yield case("50 prompts × 10 rollouts, scores", 0.0, paired, rollouts)
    yield case("50 prompts × 10 rollouts, yes/no", 0.0, paired, judged_rollouts, "rate")
    if scores.exists():
        yield real_differences(scores, "warm")
    yield lognormal(600, 1)
    for unpaired in ((0,), ()):
        yield crossed("runs", 0.5, 0.0, unpaired)
        yield crossed("items", 0.0, 1.0, unpaired)
    yield rate(0.1, 50)


def harder_means(scores):
    if scores.exists():
        yield real_differences(scores, "cold")
    yield from (lognormal(600, 1.5), lognormal(50, 1), lognormal(10, 1))
    yield sample("10 normal values", 0.0, 10, lambda rng, n: rng.normal(size=n))
    for unpaired in ((0,), ()):
        yield crossed("both", 0.15, 1.0, unpaired)
    yield crossed("neither", 0.0, 0.0)
    yield from (uneven_runs(), judged_runs())
    yield from (rate(0.01, 50), rate(0.5, 20))
    rare = lambda rng, n: rng.binomial(10, rng.beta(0.1, 4.9, n)) / 10  # noqa: E731
    yield sample("A rate of 0.02, 50 prompts × 10 rollouts", 0.02, 50, rare, "rate")
    paired, apart = Design.grid(50, arms=2), Design.grid(50, arms=2, unpaired=[0])
    partly = Design(np.repeat([0, 1], 30), [np.r_[0:30, 15:45]])

    def answers(shared):
        def draw(rng):
            same = rng.random(50) < shared
            return [(np.where(same, rng.random(50), rng.random((2, 50))) < [[0.2], [0.1]]) * 1.0]

        return draw

    yield case("Rates of 0.2 and 0.1, 50 pairs", 0.1, paired, answers(0.5), "rate")
    yield case("Rates of 0.2 and 0.1, 50 an arm", 0.1, apart, answers(0.0), "rate")
    scored = lambda rng: [rng.normal(size=45)[partly.outer.codes] + rng.normal(0, 0.5, 60)]  # noqa: E731
    yield case("30 units an arm, 15 of them shared", 0.0, partly, scored)
    amounts = lambda rng: [rng.gamma(2, [[2.0], [1.0]], (2, 50))]  # noqa: E731
    yield case("A ratio of skewed means, 50 an arm", 2.0, apart, amounts, contrast="ratio")


def tiny_answers(_):
    def even(size):
        return lambda rng: [(rng.random((2, size)) < 0.5) * 1.0]

    def opposite(size):
        return lambda rng: [((rng.random(size) < 0.5) ^ np.array([[True], [False]])) * 1.0]

    yield from (rate(0.5, 4), rate(0.8, 15))
    for size in (2, 3, 10):
        apart = Design.grid(size, arms=2, unpaired=[0])
        yield case(f"Equal rates of 0.5, {size} an arm", 0.0, apart, even(size), "rate")
    for size in (4, 8, 16):
        yield case(
            f"Equal rates, {size} pairs that all disagree",
            0.0,
            Design.grid(size, arms=2),
            opposite(size),
            "rate",
        )


def tied_ratings():
    for size in (20, 200):
        draw = lambda rng, size=size: [rng.integers(1, 6, (2, size)) * 1.0]  # noqa: E731
        yield case(
            f"`improved`, {size} pairs of ratings from 1 to 5",
            0.0,
            Design.grid(size, arms=2),
            draw,
            "improved",
        )
    runs = lambda rng: [np.rint(rng.normal(3, 0.3, (2, 5, 1)) + rng.normal(0, 1, (2, 5, 100))).clip(1, 5)]  # noqa: E731
    yield case("`improved`, 5 runs × 100 ratings", 0.0, Design.grid(5, 100, arms=2), runs, "improved")


def other_statistics(_):
    def correlated(size):
        return lambda rng: list(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], size).T)

    def raters(rng):
        first = rng.random(50) < 0.5
        return [first * 1.0, (first ^ (rng.random(50) < 0.1)) * 1.0]

    labels, apart = np.arange(50) % 2 * 1.0, Design.grid(30, arms=2, unpaired=[0])
    shifted = lambda rng: [rng.normal([[0.5], [0.0]], 1, (2, 30))]  # noqa: E731
    ranks = 6 / math.pi * math.asin(0.35)
    yield sample("Median of 50 lognormal values", 1.0, 50, lambda rng, n: rng.lognormal(size=n), "median")
    yield case("Difference of medians, 30 an arm", 0.5, apart, shifted, "median", resamples=1000)
    yield sample("SD of 12 normal values", 1.0, 12, lambda rng, n: rng.normal(size=n), "sd")
    yield sample("SD of 50 normal values", 1.0, 50, lambda rng, n: rng.normal(size=n), "sd")
    yield sample("SD of 50 exponential values", 1.0, 50, lambda rng, n: rng.exponential(size=n), "sd")
    yield sample("SD of 50 Laplace values", 2**0.5, 50, lambda rng, n: rng.laplace(size=n), "sd")
    yield case("Cohen's d of 0.5, 30 an arm", 0.5, apart, shifted, "cohens_d")
    large = lambda rng: [rng.normal([[1.0], [0.0]], 1, (2, 20))]  # noqa: E731
    yield case("Cohen's d of 1, 20 an arm", 1.0, Design.grid(20, arms=2, unpaired=[0]), large, "cohens_d")
    yield case("Pearson of 0.7, 30 units", 0.7, Design.grid(30), correlated(30), "pearson")
    for size in (30, 6):
        yield case(f"Spearman of 0.68, {size} units", ranks, Design.grid(size), correlated(size), "spearman")
    tau = 2 / math.pi * math.asin(0.7)
    for size in (30, 6):
        yield case(
            f"Kendall's tau of 0.49, {size} units", tau, Design.grid(size), correlated(size), "kendall"
        )
    yield case("Kappa of 0.8, 50 units", 0.8, Design.grid(50), raters, "kappa")
    auc = (1 + math.erf(0.75)) / 2
    yield case(
        "AUC of 0.86, 50 units", auc, Design.grid(50), lambda rng: [rng.normal(1.5 * labels), labels], "auc"
    )
