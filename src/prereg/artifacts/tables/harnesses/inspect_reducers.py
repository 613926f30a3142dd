"""Inspect's built-in reducers, which turn a sample's scores from several epochs into one.

They are computed as `inspect_ai.scorer._reducer` computes them.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

GRADES = {"C": "1", "I": "0", "N": "0", "P": "0.5", "yes": "1", "true": "1", "no": "0", "false": "0"}
"""Inspect's metrics read these words as these numbers. They read any other as 0, which prereg refuses."""

_BUILT_IN = re.compile(r"mean|median|mode|majority|max|min|(at_least|pass_at|pass_k)_\d+")


def is_built_in(reducer: str) -> bool:
    """Return whether `reduce_scores` knows a reducer."""
    return bool(_BUILT_IN.fullmatch(reducer))


def is_unscored(value: Any) -> bool:
    """Return whether an epoch has no score, which Inspect writes as null or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_number(value: Any) -> float | None:
    """Return the number that a score or a grade stands for, or None if there is none."""
    if isinstance(value, str):
        grade = value if len(value) == 1 else value.lower()
        value = GRADES.get(grade, value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) else number


def reduce_scores(reducer: str, values: Sequence[Any]) -> Any:
    """Reduce one sample's values, given in the order of their epochs. None means that there is no score.

    A dict or a list is reduced item by item.
    """
    scored = [value for value in values if not is_unscored(value)]
    if not scored:
        return None
    # An unscored epoch still counts towards the total of which `majority` needs more than half.
    unscored = [None] * (len(values) - len(scored))
    if isinstance(scored[0], dict):
        reduced = {}
        for key in scored[0]:
            reduced[key] = reduce_scores(reducer, [value.get(key) for value in scored] + unscored)
        return reduced
    if isinstance(scored[0], list):
        return [reduce_scores(reducer, [*items, *unscored]) for items in zip(*scored, strict=True)]
    if reducer in ("mode", "majority"):
        [(commonest, votes)] = Counter(scored).most_common(1)
        return commonest if reducer == "mode" or 2 * votes > len(values) else None
    return _reduce_as_numbers(reducer, scored)


def _reduce_as_numbers(reducer: str, scored: list[Any]) -> Any:
    numbers = []
    for value in scored:
        number = as_number(value)
        if number is None:
            return value  # The word is refused if a plan reads it as a number.
        numbers.append(number)
    if reducer == "max":
        return scored[numbers.index(max(numbers))]
    if reducer == "min":
        return scored[numbers.index(min(numbers))]
    if reducer == "mean":
        return statistics.mean(numbers)
    if reducer == "median":
        return statistics.median(numbers)
    name, _, k = reducer.rpartition("_")
    correct = sum(number >= 1 for number in numbers)
    return _reduce_counts(name, int(k), correct=correct, total=len(numbers))


def _reduce_counts(name: str, k: int, *, correct: int, total: int) -> float | None:
    """Return `at_least`, `pass_at` or `pass_k`, or None if there are too few epochs.

    Of k epochs drawn without replacement, `pass_at` is the chance that one succeeds (Chen et al. 2021),
    and `pass_k` the chance that all do.
    """
    if name == "at_least":
        return int(correct >= k)
    if total < k:
        return None
    if name == "pass_at":
        return 1 - math.comb(total - correct, k) / math.comb(total, k)
    return math.comb(correct, k) / math.comb(total, k)
