"""Arithmetic and three-valued logic for rules.

Guarantees: None stands for an unknown number or truth, and a result is known only if it would be the same
whatever the unknowns turned out to be. Numbers that agree to 12 significant digits are equal.
"""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import product

from msgspec import Struct

Truth = bool | None


class Span(Struct, frozen=True):
    """A number that is known only to lie between two ends, such as a count over partly unknown groups."""

    least: float
    most: float


Number = float | Span | None


def nearly_equal(first: float, second: float) -> bool:
    """Return whether two numbers agree to 12 significant digits, so that the mean of three 0.7s is 0.7."""
    return math.isclose(first, second, rel_tol=5e-13) or f"{first:.11e}" == f"{second:.11e}"


def subtract(first: float, second: float) -> float:
    """Return the difference, which is exactly 0 for numbers that count as equal."""
    return 0.0 if nearly_equal(first, second) else first - second


def add(first: float, second: float) -> float:
    """Return the sum, which is exactly 0 for numbers that cancel but for rounding."""
    return subtract(first, -second)


def ends(number: float | Span) -> tuple[float, ...]:
    """Return both ends of a span, or a plain number alone."""
    return (number.least, number.most) if isinstance(number, Span) else (number,)


def calculate(operation: Callable[[float, float], float], first: Number, second: Number) -> Number:
    """Apply an arithmetic operation. The result is unknown if it could be undefined or infinite."""
    if first is None or second is None:
        return None
    pairs = product(_critical_points(first), _critical_points(second))
    try:
        results = [float(operation(left, right)) for left, right in pairs]
    except (ArithmeticError, ValueError):
        return None
    if not all(map(math.isfinite, results)):
        return None
    if min(results) == max(results):
        return results[0]
    return Span(min(results), max(results))


def _critical_points(number: float | Span) -> tuple[float, ...]:
    """Return where an operation of the rule language can take its extremes: at an end, or at 0."""
    if isinstance(number, Span) and number.least < 0 < number.most:
        return (number.least, number.most, 0.0)
    return ends(number)


def compare(allowed_signs: Collection[int], first: Number, second: Number) -> Truth:
    """Return whether the sign of `first - second` is an allowed one, or None if that is not yet certain."""
    if first is None or second is None:
        return None
    signs = [_sign_of_difference(left, right) for left, right in product(ends(first), ends(second))]
    answers = {sign in allowed_signs for sign in range(min(signs), max(signs) + 1)}
    return answers.pop() if len(answers) == 1 else None


def _sign_of_difference(first: float, second: float) -> int:
    if nearly_equal(first, second):
        return 0
    return 1 if first > second else -1


def every(truths: Sequence[Truth]) -> Truth:
    """Return the `and` of some truths. One that is false decides it, even beside unknown ones."""
    if False in truths:
        return False
    return None if None in truths else True


def some(truths: Sequence[Truth]) -> Truth:
    """Return the `or` of some truths. One that is true decides it, even beside unknown ones."""
    if True in truths:
        return True
    return None if None in truths else False


def negate(truth: Truth) -> Truth:
    """Return the `not` of a truth. An unknown one stays unknown."""
    return None if truth is None else not truth


def count(truths: Sequence[Truth]) -> Number:
    """Return how many of the truths hold, as a span if some are unknown."""
    holding = truths.count(True)
    unknown = truths.count(None)
    return Span(holding, holding + unknown) if unknown else float(holding)


def summarise(function: str, numbers: Sequence[Number]) -> Number:
    """Return the `mean`, `median`, `min` or `max`. It is unknown unless every number is known exactly."""
    known = sorted(_exactly_known(numbers))
    if not known or len(known) < len(numbers):
        return None
    if function == "mean":
        return _mean(known)
    if function == "median":
        lower_middle = known[(len(known) - 1) // 2]
        upper_middle = known[len(known) // 2]
        return add(lower_middle / 2, upper_middle / 2)
    return known[0] if function == "min" else known[-1]


def _exactly_known(numbers: Sequence[Number]) -> list[float]:
    return [number for number in numbers if isinstance(number, float)]


def _mean(numbers: list[float]) -> float:
    """Sum the gains and the losses apart, so that the mean is exactly 0 when they cancel but for rounding."""
    shares = [number / len(numbers) for number in numbers]
    gains = math.fsum(share for share in shares if share > 0)
    losses = math.fsum(-share for share in shares if share < 0)
    return subtract(gains, losses)


def spearman(first: Sequence[Number], second: Sequence[Number]) -> Number:
    """Return Spearman's correlation, which is Pearson's correlation of the average ranks.

    It is unknown if any number is, or if either side is constant.
    """
    from statistics import StatisticsError, correlation

    first_known = _exactly_known(first)
    second_known = _exactly_known(second)
    if len(first_known) < len(first) or len(second_known) < len(second):
        return None
    try:
        return correlation(_ranks(first_known), _ranks(second_known))
    except StatisticsError:
        return None


def _ranks(numbers: list[float]) -> list[float]:
    """Return each number's rank from 1. Numbers that count as equal share the mean of their ranks.

    This is written out because importing scipy.stats would take longer than the rest of an audit.
    """
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    ranks = [0.0] * len(numbers)
    start = 0
    while start < len(order):
        end = start + 1
        while end < len(order) and nearly_equal(numbers[order[end]], numbers[order[start]]):
            end += 1
        for index in order[start:end]:
            ranks[index] = (start + 1 + end) / 2
        start = end
    return ranks
