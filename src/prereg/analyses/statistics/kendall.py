"""Kendall's (1945) tau-b."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from prereg.analyses.statistics.base import CORRELATION
from prereg.analyses.statistics.rank_correlation import RankCorrelation

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.weighted import Weighted


class Kendall(RankCorrelation):
    """The pairs of units that two columns put in the same order, less those that they put in opposite orders.

    That is divided by the geometric mean of the numbers of pairs that each column does not tie.
    """

    help = "Kendall's tau-b of two columns, a rank correlation that allows for ties."
    phrase = "Kendall's tau of {columns}"
    kind = CORRELATION._replace(names=(*CORRELATION.names, "tau", "kendall"))
    fewest_units = 5
    too_few_note = "an interval for Kendall's tau needs five units"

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

    def normal_error(self, value: float, size: int) -> float:
        """Return Fieller, Hartley and Pearson's (1957) error."""
        return math.sqrt(0.437 / (size - 4))

    def one_swap(self, size: int) -> float:
        return 1 - 2 / math.comb(size, 2)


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
