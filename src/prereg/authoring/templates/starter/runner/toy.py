"""A two-class task with four weak true features and one cue, and logistic regression to learn it."""

import math
import random

Example = tuple[list[float], int]


def sample(rng: random.Random, count: int, cue_agrees: float) -> list[Example]:
    """`cue_agrees` is how often the last feature points to the right label."""
    examples = []
    for _ in range(count):
        label = rng.choice((-1, 1))
        cue = label if rng.random() < cue_agrees else -label
        examples.append(([*(rng.gauss(0.5 * label, 1) for _ in range(4)), cue], label))
    return examples


def score(weights: list[float], features: list[float]) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features, strict=True))


def predict(weights: list[float], features: list[float]) -> int:
    return 1 if score(weights, features) > 0 else -1


def fit(examples: list[Example]) -> list[float]:
    weights = [0.0] * 5
    for features, label in examples * 3:
        step = 0.05 * label / (1 + math.exp(label * score(weights, features)))
        weights = [weight + step * feature for weight, feature in zip(weights, features, strict=True)]
    return weights
