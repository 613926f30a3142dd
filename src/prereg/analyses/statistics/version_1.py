"""The statistics as version 1 defined them. Entries that were registered under it keep their numbers.

Each class here overrides what has changed since, and nothing else. Do not mend them: a ledger's estimates
are computed again when it is verified, and must come out the same to the last bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import ROUNDING, Estimate, Value
from prereg.analyses.statistics.auc import units_by_class
from prereg.analyses.statistics.base import Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample
    from prereg.analyses.inference.intervals import Interval


class _Any(Statistic):
    """Every statistic averaged a unit's rows if it could, and took the plan's word for the design."""

    checks_design = False
    divides_by_spread = False

    @property
    def averages_rows(self) -> bool:
        return self.allows_averaging

    @property
    def weighs_rows(self) -> bool:
        return False

    def infer(self, sample: Sample, standard: Callable[[Estimate, Sample], Value]) -> Value:
        from prereg.analyses.inference.distributions import from_scipy

        with from_scipy():
            return super().infer(sample, standard)

    def tie_tolerance(self) -> float:
        return 0.0 if self.estimate.cluster is None else ROUNDING


class _Mean(_Any):
    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the t interval, with allowances for skew and for few runs."""
        from prereg.analyses.inference.means import interval_of_means

        return interval_of_means(self.estimate, sample.design, sample.columns[0], with_allowances=True)


class _Rate(_Mean):
    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return a score interval if each unit has one yes or no, or if nothing varies, and else a mean's."""
        from prereg.analyses.inference import rates
        from prereg.analyses.inference.intervals import NoSpread, within

        design = sample.design
        [values] = sample.columns
        if len(design.levels) == 1 and design.arms <= 2 and rates.is_binary(values):
            return rates.score_interval(self.estimate, design, values)
        try:
            return within(super().auto_interval(sample, value), *self.contrast_range())
        except NoSpread:
            return rates.score_interval(self.estimate, design, values)


class _Auc(_Any):
    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the jackknife's interval or, if the classes are wholly apart, an exact bound."""
        from prereg.analyses.inference.jackknife_intervals import of_perfect_result

        if sample.design.arms > 1 or value < 1 - ROUNDING:
            return Statistic.auto_interval(self, sample, value)
        return of_perfect_result(units_by_class(sample)[0], failure_rate_at_zero=1.0, least=self.least)


class _CohensD(_Any):
    def sql_aggregates(self) -> list[str]:
        return ["count(*)", "favg(x0 ORDER BY x0)", "var_samp(x0 ORDER BY x0)"]

    def from_aggregates(self, aggregates: Sequence[Any]) -> Any:
        from prereg.analyses.inference.weighted import Moments

        return Moments(*aggregates)


class _Pearson(_Any):
    def sql_aggregates(self) -> list[str]:
        return ["corr(x0, x1 ORDER BY x0, x1)"]


_OVERRIDES: dict[str, type[Statistic]] = {
    "mean": _Mean,
    "rate": _Rate,
    "median": _Any,
    "quantile": _Any,
    "sd": _Any,
    "count": _Any,
    "cohens_d": _CohensD,
    "improved": _Any,
    "spearman": _Any,
    "pearson": _Pearson,
    "kendall": _Any,
    "kappa": _Any,
    "auc": _Auc,
    "custom": _Any,
}


def as_it_was(name: str, statistic: type[Statistic]) -> type[Statistic]:
    """Return the class of a statistic under version 1. One that came later has only its own."""
    if name not in _OVERRIDES:
        return statistic
    return type(statistic.__name__, (_OVERRIDES[name], statistic), {})
