"""The statistics as version 1 defined them. Entries that were registered under it keep their numbers.

Each class here overrides what has changed since, and nothing else. Do not mend them: a ledger's estimates
are computed again when it is verified, and must come out the same to the last bit.
"""

from __future__ import annotations

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics.base import Statistic


class _Any(Statistic):
    """Every statistic averaged a unit's rows if it could, and took the plan's word for the design."""

    checks_design = False

    @property
    def averages_rows(self) -> bool:
        return self.allows_averaging

    @property
    def weighs_rows(self) -> bool:
        return False

    def tie_tolerance(self) -> float:
        return 0.0 if self.estimate.cluster is None else ROUNDING


class _Pearson(_Any):
    def sql_aggregates(self) -> list[str]:
        return ["corr(x0, x1 ORDER BY x0, x1)"]


_OVERRIDES: dict[str, type[Statistic]] = {
    "mean": _Any,
    "rate": _Any,
    "median": _Any,
    "quantile": _Any,
    "sd": _Any,
    "count": _Any,
    "cohens_d": _Any,
    "improved": _Any,
    "spearman": _Any,
    "pearson": _Pearson,
    "kendall": _Any,
    "kappa": _Any,
    "auc": _Any,
    "custom": _Any,
}


def as_it_was(name: str, statistic: type[Statistic]) -> type[Statistic]:
    """Return the class of a statistic under version 1. One that came later has only its own."""
    if name not in _OVERRIDES:
        return statistic
    return type(statistic.__name__, (_OVERRIDES[name], statistic), {})
