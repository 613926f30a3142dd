"""Exact tests for two rates, given the number of yeses in both arms together.

They keep a score interval from being too narrow when there are few answers.
"""

import math
from typing import NamedTuple

import numpy as np

from prereg.analyses.inference.intervals import Interval, Tails, bisect


class Margins(NamedTuple):
    """The totals that an exact test takes as fixed."""

    first_size: int
    second_size: int
    yeses: int


class ExactTest(NamedTuple):
    """A test of the first arm's expected number of yeses. With the margins, that fixes any contrast."""

    name: str
    least: int
    most: int
    tails: Tails
    """It takes an expected number between `least` and `most`."""


def sign_tails(gained: int, lost: int, chance: float = 0.5) -> tuple[float, float]:
    """Return the binomial probabilities of at least so many gains, and of at least so many losses."""
    from scipy.special import betainc

    greater = float(betainc(gained, lost + 1, chance)) if gained else 1.0
    less = float(betainc(lost, gained + 1, 1 - chance)) if lost else 1.0
    return greater, less


def mcnemar(gained: int, lost: int, both: int) -> ExactTest:
    """Return McNemar's (1947) exact test for paired arms, which is a sign test of the pairs that disagree."""
    disagreeing = gained + lost

    def tails(expected: float) -> tuple[float, float]:
        return sign_tails(gained, lost, (expected - both) / disagreeing)

    return ExactTest("McNemar", both, both + disagreeing, tails)


def fisher(first_yeses: int, margins: Margins) -> ExactTest:
    """Return Fisher's test for unpaired arms, at the expected table's odds ratio (Thomas and Gart 1977)."""
    from scipy.special import gammaln

    first_size, second_size, yeses = margins
    least = max(yeses - second_size, 0)
    most = min(yeses, first_size)
    counts = np.arange(least, most + 1)
    table = (counts, first_size - counts, yeses - counts, second_size - yeses + counts)
    log_ways = -sum(gammaln(entry + 1) for entry in table)
    observed = first_yeses - least

    def tails(expected: float) -> tuple[float, float]:
        odds = expected * (second_size - yeses + expected) / ((first_size - expected) * (yeses - expected))
        logs = log_ways + counts * math.log(odds)
        chances = np.exp(logs - logs.max())
        chances /= chances.sum()
        return float(chances[observed:].sum()), float(chances[: observed + 1].sum())

    return ExactTest("Fisher", least, most, tails)


def no_narrower(score: Interval, test: ExactTest, margins: Margins, is_ratio: bool) -> Interval:
    """Return an interval that excludes a value only if both the score interval and the exact test do."""
    if test.least == test.most:
        return score
    first_size, second_size, yeses = margins
    # At the very ends, the odds ratio is 0 or infinite.
    slack = 1e-9 * (test.most - test.least)
    least = test.least + slack
    most = test.most - slack

    def expected_at(contrast: float) -> float:
        if is_ratio:
            return yeses - yeses * second_size / (max(contrast, 0.0) * first_size + second_size)
        return first_size * (yeses + contrast * second_size) / (first_size + second_size)

    def contrast_at(expected: float) -> float:
        first = expected / first_size
        second = (yeses - expected) / second_size
        return first / second if is_ratio else first - second

    def exact_tails(null: float) -> tuple[float, float]:
        expected = expected_at(null)
        # These margins say nothing of a null that they cannot produce, so the score test decides it.
        return test.tails(expected) if least <= expected <= most else (0.0, 0.0)

    def bounds(tail: float) -> tuple[float, float]:
        low, high = score.bounds(tail)
        if exact_tails(low)[0] > tail:
            low = contrast_at(bisect(lambda count: test.tails(count)[0] < tail, least, expected_at(low)))
        if exact_tails(high)[1] > tail:
            high = contrast_at(bisect(lambda count: test.tails(count)[1] > tail, expected_at(high), most))
        return low, high

    def tails(null: float) -> tuple[float, float]:
        score_greater, score_less = score.tails(null)
        exact_greater, exact_less = exact_tails(null)
        return max(score_greater, exact_greater), max(score_less, exact_less)

    return Interval(f"{score.method}, no narrower than {test.name}'s exact test", bounds, tails)
