"""What the statistics of labels and ratings share: a range, and an interval that holds at its edge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.analyses.estimate import Unknown
from prereg.analyses.missing import for_arm
from prereg.analyses.statistics.base import Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.dirichlet import ExtraUnit
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class BoundedStatistic(Statistic):
    """A subclass gives three methods of one arm's columns. `inference.dirichlet` makes the interval."""

    column_count: int | None = 2
    least = 0.0
    most = 1.0
    allows_averaging = False
    depends_on_ties = True
    needs_spread = False

    def of_columns(self, columns: Sequence[Floats]) -> Weighted:
        """Return the statistic in the form of `inference.weighted`, for weights that need not be whole."""
        raise NotImplementedError

    def extreme_units(self, columns: Sequence[Floats], units: Codes) -> list[ExtraUnit]:
        """Return units among which are the one that would lower the statistic most, and its opposite."""
        raise NotImplementedError

    def why_undefined(self, columns: Sequence[Floats]) -> str | None:
        """Return why the rows give no value, or None if they give one."""
        raise NotImplementedError

    def auto_resamples(self) -> bool:
        return True

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        return self.of_columns([column[rows] for column in sample.columns])

    def value(self, sample: Sample) -> float:
        for arm, rows in enumerate(sample.design.arm_rows):
            reason = self.why_undefined([column[rows] for column in sample.columns])
            if reason:
                raise Unknown(f"the statistic is not defined{for_arm(self.estimate, arm)}: {reason}")
        return super().value(sample)

    def interval(self, sample: Sample, value: float) -> Interval:
        from prereg.analyses.inference import dirichlet

        if self.estimate.interval != "auto":
            return super().interval(sample, value)
        model = dirichlet.Model(
            self.of_columns, self.extreme_units, self.weighted(sample), self.contrast_range()
        )
        return dirichlet.interval(self.estimate, sample, value, model)


def most_in_a_unit(units: Codes) -> int:
    """Return the most rows that any one unit has among these, and at least 1."""
    import numpy as np

    return int(np.bincount(units).max(initial=1))
