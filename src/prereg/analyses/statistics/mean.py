"""The mean, in which every row counts the same or, with `weight: units`, every outer unit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics.base import Misfit, RowCheck, Statistic
from prereg.artifacts.columns import Column

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class Mean(Statistic):
    """A mean is linear, so its value and intervals have closed forms that are far faster than weights."""

    help = "Mean of a column. That of a boolean column is a rate."
    allows_ratio = True
    works_across_groups = True
    keeps_unit = True
    is_location = True
    is_mean = True

    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        if estimate.score_range:
            self.least, self.most = estimate.score_range
            condition = f"x0 BETWEEN {self.least!r} AND {self.most!r}"
            self.row_check = RowCheck(
                condition, f"a score is outside the range {self.least:g} to {self.most:g}"
            )
            self.needs_spread = False

    def misfits(self) -> Iterator[Misfit]:
        if self.least >= self.most:
            yield Misfit("range", "range is empty. Write range: [LEAST, MOST].")
        if self.estimate.score_range and self.least and self.estimate.contrast == "ratio":
            yield Misfit("range", "a ratio can use only a range that starts at 0. Remove range.")

    def for_columns(self, columns: Mapping[str, Column]) -> Estimate:
        """Return the mean of a boolean column as a rate."""
        [column] = columns.values()
        return replace(self.estimate, statistic="rate") if column.type == "boolean" else self.estimate

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        from prereg.analyses.inference.weighted import mean

        shares = sample.design.weight[rows]
        values = sample.columns[0][rows]
        return lambda weights: mean(weights * shares, values)

    def value(self, sample: Sample) -> float:
        [values] = sample.columns
        arms = []
        for mean, rows in zip(sample.design.means(values), sample.design.arm_rows, strict=True):
            arms.append(without_rounding(mean, abs(values[rows]).max()))
        return float(self.combine(arms))

    def interval(self, sample: Sample, value: float) -> Interval:
        from prereg.analyses.inference.means import interval_of_means

        [values] = sample.columns
        if self.estimate.interval == "auto":
            return self.auto_interval(sample, value)
        if self.estimate.interval == "t":
            return interval_of_means(self.estimate, sample.design, values)

        from prereg.analyses.inference import bootstrap

        return bootstrap.of_means(self.estimate, sample.design, values, value, lambda: self.weighted(sample))

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return a t interval or, if the scores have a known range, an interval that makes use of it."""
        from prereg.analyses.inference import automatic
        from prereg.analyses.inference.intervals import within

        [values] = sample.columns
        if self.estimate.folds:
            return within(automatic.of_folds(self.estimate, sample.design, values), *self.contrast_range())
        if math.isfinite(self.most):
            return automatic.of_scores(self.estimate, sample.design, values, self.least, self.most)
        if automatic.are_yeses_and_noes(sample.design, values):
            return automatic.of_rate(self.estimate, sample.design, values)
        return automatic.of_mean(self.estimate, sample.design, values)

    def sql_aggregates(self) -> list[str]:
        """Let DuckDB take a plain mean, which is what most gates read.

        Importing numpy for it would add over a tenth to a short run, and ten million rows would need
        twice the memory. A sum of doubles depends on the order of its terms, which ORDER BY fixes.
        """
        return ["favg(x0 ORDER BY x0)", "max(abs(x0))"]

    def from_aggregates(self, aggregates: Sequence[Any]) -> float:
        mean, magnitude = aggregates
        return float(without_rounding(mean, magnitude))
