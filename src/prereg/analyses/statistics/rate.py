"""The share of true values, or the mean of a column whose values lie from 0 to 1."""

from prereg.analyses.statistics.base import SHARE, RowCheck
from prereg.analyses.statistics.mean import Mean


class Rate(Mean):
    """Unlike a mean, it has an interval even if every answer is the same, since the plan gave its range."""

    help = "Share of true values. A numeric column must lie from 0 to 1."
    row_check = RowCheck("x0 BETWEEN 0 AND 1", "a rate needs values from 0 to 1")
    works_across_groups = False
    least = 0.0
    most = 1.0
    kind = SHARE
    is_share = True
    needs_spread = False
