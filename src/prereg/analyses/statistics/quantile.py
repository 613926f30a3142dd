"""A quantile, interpolated between order statistics as numpy does (Hyndman and Fan's type 7)."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prereg.analyses.estimate import ROUNDING, Estimate
from prereg.analyses.statistics.base import Misfit, Statistic, StatisticOption

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class Quantile(Statistic):
    """One arm with one level of units has an interval from its order statistics. Others are bootstrapped."""

    help = "Quantile `q` of a column, interpolated as numpy does."
    phrase = "{estimate.quantile:g} quantile of {columns}"
    options: tuple[StatisticOption, ...] = (
        StatisticOption(
            "q", "quantile", float, "Which quantile, such as 0.9.", example="0.9", between=(0, 1)
        ),
    )
    allows_ratio = True
    works_across_groups = True
    keeps_unit = True
    is_location = True
    is_smooth = False
    depends_on_ties = True

    def misfits(self) -> Iterator[Misfit]:
        if self.estimate.interval == "t":
            name = self.estimate.statistic
            yield Misfit("interval", f"a {name} has no t interval. Use auto, percentile or bca.")

    def normalised(self) -> Estimate:
        estimate = super().normalised()
        return replace(estimate, statistic="median") if estimate.quantile == 0.5 else estimate

    def auto_resamples(self) -> bool:
        return bool(self.estimate.compare) or not self.estimate.has_one_level()

    def _auto_is_binomial(self) -> bool:
        """Return whether `auto` is sure to count units on each side. Runs of many rows get a t interval."""
        return not self.auto_resamples() and not self.estimate.has_runs

    def units_needed(self, attribute: str) -> int:
        """A bound exists once it is unlikely that every unit lies on the quantile's other side."""
        q = self.estimate.quantile
        other_side = 1 - q if attribute == "low" else q
        if not self._auto_is_binomial() or attribute not in ("low", "high") or not 0 < other_side < 1:
            return 2
        tail = (1 - self.estimate.level) / 2
        return max(2, math.ceil(math.log(tail, other_side) - 1e-6))

    def exact_test_chance(self) -> float | None:
        if self.estimate.interval != "auto" or not self._auto_is_binomial():
            return None
        return min(self.estimate.quantile, 1 - self.estimate.quantile)

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        import numpy as np

        values = sample.columns[0][rows]
        order = np.argsort(values, kind="stable")
        ordered = values[order]

        def evaluate(weights: Floats) -> Any:
            cumulative = np.cumsum(weights.take(order, axis=1), axis=1)
            position = (cumulative[:, -1:] - 1) * self.estimate.quantile
            below = ordered.take((cumulative <= np.floor(position)).sum(axis=1), mode="clip")
            above = ordered.take((cumulative <= np.ceil(position)).sum(axis=1), mode="clip")
            interpolated = below + (position % 1)[:, 0] * (above - below)
            return np.where(cumulative[:, -1] > 0, interpolated, np.nan)

        return evaluate

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the exact interval (Thompson 1936), which assumes only that the units are independent.

        With too few units, a bound is infinite. Tied ratings can truly pin the quantile to one value.
        """
        import numpy as np
        from scipy.special import bdtr, bdtrc

        from prereg.analyses.inference.intervals import Interval, NoSpread
        from prereg.analyses.inference.quantiles import of_clustered_rows

        q = self.estimate.quantile
        ordered = np.sort(sample.columns[0])
        size = len(ordered)
        if ordered[-1] - ordered[0] <= ROUNDING * np.abs(ordered).max():
            raise NoSpread
        if sample.design.has_shared_units:
            return of_clustered_rows(self.estimate, sample.design, sample.columns[0])
        padded = np.concatenate([[-math.inf], ordered, [math.inf]])

        def rank(tail: float, share: float) -> int:
            return bisect_right(range(size), tail, key=lambda below: float(bdtr(below, size, share)))

        def bounds(tail: float) -> tuple[float, float]:
            return float(padded[rank(tail, q)]), float(padded[size + 1 - rank(tail, 1 - q)])

        def tails(null: float) -> tuple[float, float]:
            slack = ROUNDING * abs(null)
            at_most = int((ordered <= null + slack).sum())
            below = int((ordered < null - slack).sum())
            return float(bdtr(at_most, size, q)), float(bdtrc(below - 1, size, q))

        return Interval("order statistics", bounds, tails, may_be_one_value=True)
