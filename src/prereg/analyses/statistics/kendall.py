"""Kendall's (1945) tau-b."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import Unknown
from prereg.analyses.statistics.base import CORRELATION, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted

_FEWEST_UNITS = 5


class Kendall(Statistic):
    """The pairs of units that two columns put in the same order, less those that they put in opposite orders.

    That is divided by the geometric mean of the numbers of pairs that each column does not tie.
    """

    help = "Kendall's tau-b of two columns."
    phrase = "Kendall's tau of {columns}"
    column_count = 2
    works_across_groups = True
    least = -1.0
    most = 1.0
    kind = CORRELATION._replace(names=(*CORRELATION.names, "tau", "kendall"))
    depends_on_ties = True

    def units_needed(self, attribute: str) -> int:
        return _FEWEST_UNITS if self.estimate.has_one_level() and not self.estimate.compare else 2

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        import numpy as np

        from prereg.analyses.inference.design import joint_codes
        from prereg.analyses.inference.weighted import Ranking

        x, y = (Ranking(column[rows], self.tie_tolerance()) for column in sample.columns)
        both = Ranking(joint_codes(x.codes, y.codes).astype(float))
        count_discordant = _discordance_counter(np.lexsort((y.codes, x.codes)), y.codes)

        def untied_pairs(ranking: Ranking, weights: Floats) -> Any:
            return (weights.sum(axis=1) ** 2 - np.square(ranking.totals(weights)).sum(axis=1)) / 2

        def evaluate(weights: Floats) -> Any:
            untied_in_x = untied_pairs(x, weights)
            untied_in_y = untied_pairs(y, weights)
            untied_in_both = untied_in_x + untied_in_y - untied_pairs(both, weights)
            excess = untied_in_both - 2 * count_discordant(weights)
            return np.clip(excess / np.sqrt(untied_in_x * untied_in_y), self.least, self.most)

        return evaluate

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return version 1 of `auto`.

        One arm of independent units has at least Fieller, Hartley and Pearson's (1957) error of Fisher's z,
        which assumes that the ranks are those of a normal distribution.
        """
        from prereg.analyses.inference.jackknife_intervals import of_rank_correlation

        design = sample.design
        if design.arms > 1 or len(design.levels) > 1:
            return super().auto_interval(sample, value)
        size = design.outer.size
        if size < _FEWEST_UNITS:
            raise Unknown("an interval for Kendall's tau needs five units")
        return of_rank_correlation(
            design,
            value,
            self.weighted(sample),
            normal_error=lambda _tau: math.sqrt(0.437 / (size - 4)),
            one_swap=1 - 2 / math.comb(size, 2),
        )


def _discordance_counter(order: Codes, ranks: Codes) -> Weighted:
    """Return a function that counts the pairs in which the earlier one in `order` has the higher rank.

    Looking at every pair would cost n². Instead, a pair is counted at the highest bit in which its ranks
    differ. Among ranks that agree above that bit, each with a 0 there pairs with the earlier ones with a 1.
    """
    import numpy as np

    passes = []
    for bit in range(int(ranks.max()).bit_length()):
        grouped = order[np.argsort(ranks[order] >> (bit + 1), kind="stable")]
        higher_bits = ranks[grouped] >> (bit + 1)
        group_start = np.searchsorted(higher_bits, higher_bits)
        passes.append((grouped, group_start, (ranks[grouped] >> bit & 1).astype(bool)))

    def count(weights: Floats) -> Any:
        pairs = np.zeros(len(weights))
        for grouped, group_start, has_bit in passes:
            ordered = weights.take(grouped, axis=1)
            ones = ordered * has_bit
            earlier_ones = np.cumsum(ones, axis=1) - ones
            earlier_ones -= earlier_ones.take(group_start, axis=1)
            pairs += ((ordered - ones) * earlier_ones).sum(axis=1)
        return pairs

    return count
