"""The interquartile mean, which Agarwal and others (2021) recommend for a few runs on many tasks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.base import Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.dirichlet import ExtraUnit
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted

_PLENTY_OF_ROWS = 1000
"""Among more rows than this, an extreme one moves no bound, and the draws would take long."""


class InterquartileMean(Statistic):
    """The mean of n values without the lowest and the highest ⌊n / 4⌋, as in scipy's `trim_mean`."""

    help = "Interquartile mean: the mean of a column's middle half."
    phrase = "interquartile mean of {columns}"
    works_across_groups = True
    keeps_unit = True
    is_location = True

    def auto_resamples(self) -> bool:
        return True

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        # A resample of another size trims the same share, so that one unit cannot make the value jump.
        return _trimmed_mean([sample.columns[0][rows]], share=(len(rows) // 4) / len(rows))

    def interval(self, sample: Sample, value: float) -> Interval:
        """`auto` is the Bayesian bootstrap's interval, and no narrower than the jackknife t interval.

        Only the first sees a long tail that was trimmed. The second holds with few units of many rows.
        """
        from prereg.analyses.inference import dirichlet, jackknife
        from prereg.analyses.inference.intervals import no_narrower
        from prereg.analyses.inference.student import t_interval

        if self.estimate.interval != "auto":
            return super().interval(sample, value)
        whole = self.weighted(sample)
        uncertainty = jackknife.uncertainty(sample.design, whole)
        # As in Yuen's (1974) test, the half that was trimmed gives no degrees of freedom.
        of_jackknife = t_interval(value, uncertainty._replace(df=max(uncertainty.df / 2, 1.0)), "jackknife t")
        is_tied = not uncertainty.error > ROUNDING * abs(value)
        if not is_tied and min(map(len, sample.design.arm_rows)) > _PLENTY_OF_ROWS:
            return of_jackknife
        model = dirichlet.Model(_trimmed_mean, _lowest_and_highest, whole, self.contrast_range())
        drawn = dirichlet.interval(self.estimate, sample, value, model)
        return drawn if is_tied else no_narrower(drawn, of_jackknife)


def _trimmed_mean(columns: Sequence[Floats], share: float = 0.25) -> Weighted:
    """Return the mean without this share of the weight at each end."""
    import numpy as np

    from prereg.analyses.inference.weighted import mean

    order = np.argsort(columns[0], kind="stable")
    ordered = columns[0][order]

    def evaluate(weights: Floats) -> Any:
        cumulative = np.cumsum(weights.take(order, axis=1), axis=1)
        size = cumulative[:, -1:]
        # A trimmed outlier must not keep a rounding error's worth of weight.
        trimmed = np.round(share * size, 9)
        kept = np.diff(cumulative.clip(trimmed, size - trimmed), axis=1, prepend=trimmed)
        return without_rounding(mean(kept, ordered), mean(kept, np.abs(ordered)))

    return evaluate


def _lowest_and_highest(columns: Sequence[Floats], units: Codes) -> list[ExtraUnit]:
    from prereg.analyses.inference.dirichlet import ExtraUnit

    return [ExtraUnit([columns[0].min()], 1), ExtraUnit([columns[0].max()], 1)]
