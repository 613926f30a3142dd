"""Arithmetic and three-valued logic for rules. None is unknown, and nothing unknown ever passes."""

import math
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct

Truth = bool | None


class Span(Struct, frozen=True):
    """A count over groups of which some are unknown: it is at least `least` and at most `most`."""

    least: float
    most: float


Number = float | Span | None


def same(first: float, second: float) -> bool:
    """Agreeing to 12 significant digits, so that the mean of three 0.7s is 0.7."""
    return math.isclose(first, second, rel_tol=5e-13) or f"{first:.11e}" == f"{second:.11e}"


def subtract(first: float, second: float) -> float:
    return 0.0 if same(first, second) else first - second


def add(first: float, second: float) -> float:
    return subtract(first, -second)


def ends(number: float | Span) -> tuple[float, ...]:
    return (number.least, number.most) if isinstance(number, Span) else (number,)


def _possible(number: float | Span) -> list[float]:
    least, most = ends(number)[0], ends(number)[-1]
    return [least, most, 0.0] if least < 0 < most else [least, most]


def calculate(operation: Callable[[float, float], float], first: Number, second: Number) -> Number:
    """For spans, the operations in rules take their extremes at an end or at 0."""
    if first is None or second is None:
        return None
    try:
        results = [float(operation(a, b)) for a in _possible(first) for b in _possible(second)]
    except (ArithmeticError, ValueError):
        return None
    if not all(map(math.isfinite, results)):
        return None
    return results[0] if min(results) == max(results) else Span(min(results), max(results))


def compare(allowed: Collection[int], first: Number, second: Number) -> Truth:
    """Whether the sign of `first - second` is one of `allowed`, whatever the unknown groups hold."""
    if first is None or second is None:
        return None
    signs = [0 if same(a, b) else 1 if a > b else -1 for a in ends(first) for b in ends(second)]
    answers = {sign in allowed for sign in range(min(signs), max(signs) + 1)}
    return answers.pop() if len(answers) == 1 else None


def every(truths: Sequence[Truth]) -> Truth:
    return False if False in truths else None if None in truths else True


def some(truths: Sequence[Truth]) -> Truth:
    return True if True in truths else None if None in truths else False


def negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def count(truths: Sequence[Truth]) -> Number:
    known, unknown = truths.count(True), truths.count(None)
    return Span(known, known + unknown) if unknown else float(known)


def summarise(name: str, numbers: Sequence[Number]) -> Number:
    """`mean`, `median`, `min` or `max`: unknown if any of the numbers is."""
    known = sorted(number for number in numbers if isinstance(number, float))
    if not known or len(known) < len(numbers):
        return None
    if name == "mean":
        gains, losses = (math.fsum(sign * x / len(known) for x in known if sign * x > 0) for sign in (1, -1))
        return subtract(gains, losses)
    if name == "median":
        return add(known[(len(known) - 1) // 2] / 2, known[len(known) // 2] / 2)
    return known[0] if name == "min" else known[-1]


def spearman(first: Sequence[Number], second: Sequence[Number]) -> Number:
    """Pearson's correlation of average ranks. Unknown if either side is constant."""
    from statistics import StatisticsError, correlation

    sides = [[number for number in side if isinstance(number, float)] for side in (first, second)]
    if any(len(side) < len(first) for side in sides):
        return None
    try:
        return correlation(*map(_ranks, sides))
    except StatisticsError:
        return None


def _ranks(numbers: list[float]) -> list[float]:
    """Written out because importing scipy.stats would take longer than the rest of an audit."""
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    ranks, start = [0.0] * len(numbers), 0
    for end in range(1, len(order) + 1):
        if end == len(order) or not same(numbers[order[end]], numbers[order[start]]):
            for index in order[start:end]:
                ranks[index] = (start + end + 1) / 2
            start = end
    return ranks
