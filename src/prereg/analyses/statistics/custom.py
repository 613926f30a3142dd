"""A statistic that the study's own function computes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prereg.analyses.estimate import Unknown
from prereg.analyses.statistics.base import Statistic, StatisticOption

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.weighted import Weighted


def _fault_in_reference(reference: str) -> str | None:
    path, _, name = reference.rpartition(":")
    if path.endswith(".py") and name.isidentifier():
        return None
    return f"{reference} names no function. Write path.py:name."


class CustomStatistic(Statistic):
    """Nothing is known of the function, so it is taken to be neither smooth nor bounded."""

    help = "The columns that `function` is given, as arrays."
    phrase = "{estimate.function} of {columns}"
    column_count = None
    options = (
        StatisticOption(
            "function",
            "function",
            str,
            "`path.py:name` of a custom statistic.",
            example="analyses/stats.py:name",
            fault=_fault_in_reference,
        ),
    )
    allows_ratio = True
    works_across_groups = True
    is_smooth = False
    needs_spread = False
    can_be_simulated = False

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        import numpy as np

        function = sample.function
        if function is None:
            raise TypeError(f"compute was not given {self.estimate.function}")
        columns = [column[rows] for column in sample.columns]

        def call(counts: Codes) -> float:
            try:
                return float(function(*(np.repeat(column, counts) for column in columns)))
            except (ArithmeticError, ValueError):
                if (counts == 1).all():
                    raise
                return np.nan  # This resample is degenerate, and is counted with the other undefined ones.

        def evaluate(weights: Floats) -> Any:
            try:
                return np.array([call(counts) for counts in weights.astype(np.intp)])
            except (Exception, SystemExit) as error:
                # The error's own message may quote the data.
                raise Unknown(f"the custom statistic failed with {type(error).__name__}") from None

        return evaluate
