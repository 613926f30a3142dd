"""The median."""

from prereg.analyses.statistics.quantile import Quantile


class Median(Quantile):
    """The quantile at a half, which is what an estimate stores unless the plan gives `q`."""

    help = "Median of a column."
    phrase = "median of {columns}"
    options = ()
