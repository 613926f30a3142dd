"""Inspect's epoch reducers, which turn a sample's scores from several epochs into one.

A log usually holds each sample's reduced score, and that is used whatever the reducer. Where it does not,
the built-in reducers are computed as `inspect_ai.scorer._reducer` computes them.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from prereg.errors import FileFault

GRADES = {"C": "1", "I": "0", "N": "0", "P": "0.5", "yes": "1", "true": "1", "no": "0", "false": "0"}
"""What Inspect's metrics make of a score. They also make 0 of any other word, which prereg refuses."""

_BUILT_IN = re.compile(r"mean|median|mode|majority|max|min|(at_least|pass_at|pass_k)_\d+")
_ROW_PRESERVING = ("mean", "collect")
_TOLERANCE = 1e-6


class Reduction:
    """The reduced scores of one log. Give it every sample with `add`, and then `apply` it to each."""

    def __init__(self, log: dict[str, Any]) -> None:
        results = log.get("results") or {}
        self._reported = results.get("scores") or []
        self._reducers = _reducers_of(log)
        self._epochs: dict[tuple[str, str], dict[int, Any]] = {}
        self._logged: dict[tuple[str, str, str], Any] = {}
        for reduction in log.get("reductions") or results.get("sample_reductions") or ():
            for sample in reduction["samples"]:
                key = (reduction.get("reducer"), reduction["scorer"], str(sample["sample_id"]))
                self._logged[key] = sample["value"]

    @property
    def is_needed(self) -> bool:
        """Say whether the log reports anything but the mean, which the rows give as they are."""
        return any(reducer not in _ROW_PRESERVING for reducer in self._reducers)

    def add(self, sample: dict[str, Any]) -> None:
        for scorer, score in (sample.get("scores") or {}).items():
            epochs = self._epochs.setdefault((scorer, str(sample["id"])), {})
            epochs[sample["epoch"]] = score["value"]

    def apply(self, sample: dict[str, Any]) -> None:
        """Make each score's `value` the one behind the log's headline figure, with the others beside it."""
        for scorer, score in (sample.get("scores") or {}).items():
            score["epoch_value"] = score["value"]
            if _is_unscored(score["value"]):
                continue  # It stays missing, so that `max_missing` still counts it.
            score["reduced"] = {}
            for reducer in self._reducers:
                score["reduced"][reducer] = self._value(reducer, scorer, str(sample["id"]))
            if self._reducers[0] not in _ROW_PRESERVING:
                score["value"] = score["reduced"][self._reducers[0]]

    def refuse_other_figures(self) -> None:
        """Check computed scores against the log's figures, since a reducer's name omits its parameters."""
        if self._logged:
            return
        for reported in self._reported:
            reducer, metrics = reported.get("reducer"), reported.get("metrics") or {}
            metric = metrics.get("accuracy") or metrics.get("mean")
            if not reducer or not metric or metric.get("params"):
                continue
            found = self._mean(reducer, reported.get("scorer") or reported["name"], reported["name"])
            if found is not None and not math.isclose(found, metric["value"], abs_tol=_TOLERANCE):
                raise FileFault(
                    f"reports {metric['value']:g} for {reported['name']} under the reducer {reducer}, but "
                    f"its samples give {found:g}, and it holds no reduced scores. "
                    "Score it again with `inspect score`."
                )

    def _mean(self, reducer: str, scorer: str, key: str) -> float | None:
        numbers = []
        for own_scorer, sample_id in self._epochs:
            if own_scorer != scorer:
                continue
            value = self._value(reducer, scorer, sample_id)
            number = _number(value.get(key) if isinstance(value, dict) else value)
            if number is not None:
                numbers.append(number)
        return statistics.fmean(numbers) if numbers else None

    def _value(self, reducer: str, scorer: str, sample_id: str) -> Any:
        if (reducer, scorer, sample_id) in self._logged:
            return self._logged[reducer, scorer, sample_id]
        epochs = self._epochs[scorer, sample_id]
        values = [epochs[epoch] for epoch in sorted(epochs)]
        if reducer == "collect":
            return values
        if not is_built_in(reducer):
            raise FileFault(
                f"combines its epochs with the reducer {reducer}, which is not one of Inspect's own, and it "
                f"holds no reduced score for sample {sample_id}. Score it again with `inspect score`."
            )
        return reduce_scores(reducer, values)

    def is_computable(self) -> bool:
        """Say whether the reducers can be applied to a log that ended before it reduced anything."""
        return all(is_built_in(reducer) for reducer in self._reducers)


def _reducers_of(log: dict[str, Any]) -> list[str]:
    """Return the log's reducers, starting with that of its headline figure."""
    results = log.get("results") or {}
    names = []
    for score in [results.get("headline") or {}, *(results.get("scores") or ())]:
        if score.get("reducer"):
            names.append(score["reducer"])
    return list(dict.fromkeys(names or log["eval"]["config"].get("epochs_reducer") or ()))


def is_built_in(reducer: str) -> bool:
    return bool(_BUILT_IN.fullmatch(reducer))


def reduce_scores(reducer: str, values: Sequence[Any]) -> Any:
    """Reduce one sample's values, in the order of their epochs. A dict or a list is reduced item by item."""
    scored = [value for value in values if not _is_unscored(value)]
    if not scored:
        return None
    # An unscored epoch still counts towards the total of which `majority` needs half.
    unscored = [None] * (len(values) - len(scored))
    if isinstance(scored[0], dict):
        return {key: reduce_scores(reducer, [own.get(key) for own in scored] + unscored) for key in scored[0]}
    if isinstance(scored[0], list):
        return [reduce_scores(reducer, [*items, *unscored]) for items in zip(*scored, strict=True)]
    if reducer in ("mode", "majority"):
        [(commonest, votes)] = Counter(scored).most_common(1)
        return commonest if reducer == "mode" or 2 * votes > len(values) else None
    numbers = []
    for value in scored:
        if (number := _number(value)) is None:
            return value  # The word is refused if a plan reads it as a number.
        numbers.append(number)
    if reducer in ("max", "min"):
        return scored[numbers.index(max(numbers) if reducer == "max" else min(numbers))]
    if reducer in ("mean", "median"):
        return statistics.mean(numbers) if reducer == "mean" else statistics.median(numbers)
    name, _, k = reducer.rpartition("_")
    return _from_counts(name, int(k), correct=sum(number >= 1 for number in numbers), total=len(numbers))


def _from_counts(name: str, k: int, *, correct: int, total: int) -> float | None:
    """Of k epochs drawn without replacement, `pass_at` needs one to succeed, and `pass_k` all."""
    if name == "at_least":
        return int(correct >= k)
    if total < k:
        return None
    if name == "pass_at":
        return 1 - math.comb(total - correct, k) / math.comb(total, k)
    return math.comb(correct, k) / math.comb(total, k)


def _is_unscored(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = GRADES.get(value if len(value) == 1 else value.lower(), value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) else number
