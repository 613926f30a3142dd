"""Exact tests for two rates, given how many yeses there are in all. They bound a score interval from few."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammaln

from prereg.analyses.inference.intervals import Interval, solve


class Exact(NamedTuple):
    """A test of how many yeses the first arm has on average, which fixes the difference and the ratio."""

    name: str
    least: int
    most: int
    tails: Callable[[float], tuple[float, float]]
    """For a mean between `least` and `most`."""


def sign_tails(gained: int, lost: int, chance: float = 0.5) -> tuple[float, float]:
    """The binomial chances of so many gains or more, and of so many losses or more."""
    return (
        float(betainc(gained, lost + 1, chance)) if gained else 1.0,
        float(betainc(lost, gained + 1, 1 - chance)) if lost else 1.0,
    )


def mcnemar(gained: int, lost: int, both: int) -> Exact:
    split = gained + lost
    return Exact("McNemar", both, both + split, lambda mean: sign_tails(gained, lost, (mean - both) / split))


def fisher(first: int, total: int, sizes: list[int]) -> Exact:
    """Fisher's test, at the odds ratio of the table that has these margins (Thomas and Gart 1977)."""
    least, most = max(total - sizes[1], 0), min(total, sizes[0])
    counts = np.arange(least, most + 1)
    cells = (counts, sizes[0] - counts, total - counts, sizes[1] - total + counts)
    ways = -sum(gammaln(cell + 1) for cell in cells)

    def tails(mean: float) -> tuple[float, float]:
        odds = mean * (sizes[1] - total + mean) / ((sizes[0] - mean) * (total - mean))
        logs = ways + counts * math.log(odds)
        chances = np.exp(logs - logs.max())
        chances /= chances.sum()
        return float(chances[first - least :].sum()), float(chances[: first - least + 1].sum())

    return Exact("Fisher", least, most, tails)


def no_narrower(found: Interval, exact: Exact, total: int, sizes: list[int], is_ratio: bool) -> Interval:
    """Excludes a value only if both `found` and the exact test do."""
    if exact.least == exact.most:
        return found
    slack = 1e-9 * (exact.most - exact.least)
    least, most = exact.least + slack, exact.most - slack

    def mean_at(null: float) -> float:
        if not is_ratio:
            return sizes[0] * (total + null * sizes[1]) / sum(sizes)
        return total - total * sizes[1] / (max(null, 0.0) * sizes[0] + sizes[1])

    def contrast(mean: float) -> float:
        first, second = mean / sizes[0], (total - mean) / sizes[1]
        return first / second if is_ratio else first - second

    def exact_tails(mean: float) -> tuple[float, float]:
        # These margins say nothing of a null that they cannot produce, so the score test decides it.
        return exact.tails(mean) if least <= mean <= most else (0.0, 0.0)

    def bounds(tail: float) -> tuple[float, float]:
        low, high = found.bounds(tail)
        if exact_tails(mean_at(low))[0] > tail:
            low = contrast(solve(lambda mean: exact.tails(mean)[0] < tail, least, mean_at(low)))
        if exact_tails(mean_at(high))[1] > tail:
            high = contrast(solve(lambda mean: exact.tails(mean)[1] > tail, mean_at(high), most))
        return low, high

    def tails(null: float) -> tuple[float, float]:
        (greater, less), (exact_greater, exact_less) = found.tails(null), exact_tails(mean_at(null))
        return max(greater, exact_greater), max(less, exact_less)

    return Interval(f"{found.method}, no narrower than {exact.name}'s exact test", bounds, tails)
