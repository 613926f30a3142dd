"""The score of each sample in an Inspect log that has several epochs and a reducer.

A log usually holds each sample's reduced score, and that is used whatever the reducer. Where it does not,
a built-in reducer is computed, and the result is checked against the log's own figures.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prereg.artifacts.tables.harnesses.inspect_reducers import (
    as_number,
    is_built_in,
    is_unscored,
    reduce_scores,
)
from prereg.artifacts.tables.lookup.document_shapes import JsonObject
from prereg.errors import FileFault

_ROW_PRESERVING = ("mean", "collect")
"""Under these reducers, each epoch's row keeps its own score."""
_TOLERANCE = 1e-6


class EpochScores:
    """This holds the scores of one log's samples in every epoch, and reduces them."""

    def __init__(self, log: JsonObject) -> None:
        results = log.get("results") or {}
        self._reported_figures = results.get("scores") or []
        self._reducers = _reducers_of(log)
        self._values_by_epoch: dict[tuple[str, str], dict[int, Any]] = {}
        """The keys are a scorer and a sample's id."""
        self._logged_reductions: dict[tuple[str, str, str], Any] = {}
        """The keys are a reducer, a scorer and a sample's id."""
        for reduction in log.get("reductions") or results.get("sample_reductions") or ():
            for sample in reduction["samples"]:
                key = (reduction.get("reducer"), reduction["scorer"], str(sample["sample_id"]))
                self._logged_reductions[key] = sample["value"]

    @property
    def needs_reducing(self) -> bool:
        """Return whether the log reports anything but the mean, which the rows give as they are."""
        return any(reducer not in _ROW_PRESERVING for reducer in self._reducers)

    @property
    def has_only_built_in_reducers(self) -> bool:
        """Return whether the scores can be computed even if the log ended before it reduced anything."""
        return all(map(is_built_in, self._reducers))

    def reduce(self, read_samples: Callable[[], Iterable[JsonObject]]) -> Iterator[JsonObject]:
        """Yield the samples with their reduced scores. They are read twice, to keep them out of memory."""
        for sample in read_samples():
            for scorer, score in _scores_of(sample).items():
                values = self._values_by_epoch.setdefault((scorer, str(sample["id"])), {})
                values[sample["epoch"]] = score["value"]
        for sample in read_samples():
            for scorer, score in _scores_of(sample).items():
                self._add_reductions(score, scorer, str(sample["id"]))
            yield sample

    def _add_reductions(self, score: JsonObject, scorer: str, sample_id: str) -> None:
        """Make a score's `value` the one behind the log's headline figure, with the others beside it."""
        score["epoch_value"] = score["value"]
        if is_unscored(score["value"]):
            return  # It stays missing, so that `max_missing` still counts it.
        score["reduced"] = {}
        for reducer in self._reducers:
            score["reduced"][reducer] = self._reduced_value(reducer, scorer, sample_id)
        headline = self._reducers[0]
        if headline not in _ROW_PRESERVING:
            score["value"] = score["reduced"][headline]

    def _reduced_value(self, reducer: str, scorer: str, sample_id: str) -> Any:
        if (reducer, scorer, sample_id) in self._logged_reductions:
            return self._logged_reductions[reducer, scorer, sample_id]
        by_epoch = self._values_by_epoch[scorer, sample_id]
        values = [by_epoch[epoch] for epoch in sorted(by_epoch)]
        if reducer == "collect":
            return values
        if not is_built_in(reducer):
            raise FileFault(
                f"combines its epochs with the reducer {reducer}, which is not one of Inspect's own, and it "
                f"holds no reduced score for sample {sample_id}. Score it again with `inspect score`."
            )
        return reduce_scores(reducer, values)

    def refuse_other_figures(self) -> None:
        """Check computed scores against the log's figures, since a reducer's name omits its parameters."""
        if self._logged_reductions:
            return
        for figure in self._reported_figures:
            reducer = figure.get("reducer")
            metrics = figure.get("metrics") or {}
            metric = metrics.get("accuracy") or metrics.get("mean")
            if not reducer or not metric or metric.get("params"):
                continue
            mean = self._mean(reducer, figure.get("scorer") or figure["name"], figure["name"])
            if mean is not None and not math.isclose(mean, metric["value"], abs_tol=_TOLERANCE):
                raise FileFault(
                    f"reports {metric['value']:g} for {figure['name']} under the reducer {reducer}, but "
                    f"its samples give {mean:g}, and it holds no reduced scores. "
                    "Score it again with `inspect score`."
                )

    def _mean(self, reducer: str, scorer: str, key: str) -> float | None:
        """Return a scorer's mean over samples, or None if it gave no numbers. `key` picks from a dict."""
        numbers = []
        for sample_scorer, sample_id in self._values_by_epoch:
            if sample_scorer != scorer:
                continue
            value = self._reduced_value(reducer, scorer, sample_id)
            number = as_number(value.get(key) if isinstance(value, dict) else value)
            if number is not None:
                numbers.append(number)
        return statistics.fmean(numbers) if numbers else None


def _scores_of(sample: JsonObject) -> JsonObject:
    return sample.get("scores") or {}


def _reducers_of(log: JsonObject) -> list[str]:
    """Return the log's reducers, starting with that of its headline figure."""
    results = log.get("results") or {}
    headline = results.get("headline") or {}
    figures = results.get("scores") or []
    names = [figure["reducer"] for figure in [headline, *figures] if figure.get("reducer")]
    if not names:
        names = log["eval"]["config"].get("epochs_reducer") or []
    return list(dict.fromkeys(names))
