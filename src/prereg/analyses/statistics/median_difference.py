"""The median of the differences within pairs, which is not the difference of the two arms' medians."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.analyses.estimate import SINGLE_ROUNDING, Estimate, Value
from prereg.analyses.statistics.median import Median

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample


class MedianDifference(Median):
    """A unit's rows are averaged in each arm. The differences are then one arm, whose median is taken."""

    help = "Median, over the units that both arms have, of the first arm's value minus the second's."
    phrase = "median paired difference in {columns}"
    compares_arms = True
    needs_pairs = True
    allows_ratio = False
    works_across_groups = False

    def normalised(self) -> Estimate:
        return replace(super().normalised(), statistic=self.estimate.statistic)

    def auto_resamples(self) -> bool:
        return not self.estimate.has_one_level()

    def infer(self, sample: Sample, standard: Callable[[Estimate, Sample], Value]) -> Value:
        import numpy as np

        from prereg.analyses.inference.design import Sample
        from prereg.analyses.inference.pairs import pairs_of

        design, gains, unpaired = pairs_of(self.estimate, sample)
        # Only the values can tell that differences vary by mere rounding, and the median will not see those.
        if np.ptp(gains) <= 4 * SINGLE_ROUNDING * np.quantile(np.abs(sample.columns[0]), 0.9):
            gains = np.full(len(gains), np.median(gains))
        median = replace(self.estimate, statistic="median", compare={})
        return replace(standard(median, Sample(design, [gains])), missing=unpaired)
