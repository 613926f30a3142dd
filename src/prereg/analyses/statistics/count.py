"""The number of rows, of a column's values, or of a boolean column's true values."""

from prereg.analyses.statistics.base import COUNT, Statistic


class ExactCount(Statistic):
    """A count has no interval, so it needs no arrays and is written in SQL alone."""

    help = "Number of `rows`, of a column's values, or of a boolean column's true ones. It has no interval."
    reads_categories = True
    has_interval = False
    allows_ratio = True
    least = 0.0
    is_whole = True
    kind = COUNT
    can_be_simulated = False

    def measured_columns(self) -> list[str]:
        return [] if self.estimate.columns == ["rows"] else self.estimate.columns

    def sql_aggregates(self) -> list[str]:
        if not self.estimate.columns:
            return ["count(*)"]
        return ["count_if(typeof(x0) != 'BOOLEAN' OR TRY_CAST(x0 AS BOOLEAN))"]
