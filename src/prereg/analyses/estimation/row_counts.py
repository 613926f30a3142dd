"""How many rows each arm of each group has and lacks, and whether that is enough evidence."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from prereg.analyses.estimate import Estimate, Unknown
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.analyses.missing import check_missing, for_arm
from prereg.analyses.statistics import statistic_of
from prereg.analyses.statistics.base import RowCheck
from prereg.artifacts.columns import Label

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TypedGroup = tuple[Label, ...]
"""The labels in an estimate's `by` columns."""
_ArmKey = tuple[Label | None, ...]
"""A group followed by an arm's labels. None stands for a label that the rows lack."""


class ArmCounts(NamedTuple):
    """The rows of one arm of one group."""

    usable: int = 0
    missing: int = 0
    out_of_range: int = 0
    aggregates: Sequence[Any] = ()


class RowCounts:
    """One query's count of the rows by group and arm, with any further `aggregates` of the usable ones."""

    def __init__(
        self, connection: DuckDBPyConnection, estimate: Estimate, table: str, aggregates: Sequence[str] = ()
    ) -> None:
        self.estimate = estimate
        # The range is checked on rows, because a unit's average can hide a wrong value.
        self._row_check = statistic_of(estimate).row_check or RowCheck("true", "")
        self._counts = self._count(connection, table, aggregates)
        self._unlabelled = {key: counts.missing for key, counts in self._counts.items() if None in key}
        groups: set[Any] = {key[: len(estimate.by)] for key in self._counts}
        self.groups: list[TypedGroup] = sorted(group for group in groups if None not in group)
        """Each group that has a row, usable or not. An estimate without `by` always has its one group."""
        if not estimate.by:
            self.groups = [()]

    def arms(self, group: TypedGroup) -> list[ArmCounts]:
        """Return each arm's counts. A row that lacks a label is missing from every arm that it might fit."""
        arms = []
        for key in self._keys(group):
            counts = self._counts.get(key, ArmCounts())
            arms.append(counts._replace(missing=counts.missing + self._unlabelled_rows([key])))
        return arms

    def missing(self, group: TypedGroup) -> int:
        """Return the number of the group's missing rows, counting each one once."""
        keys = self._keys(group)
        return sum(self._counts.get(key, ArmCounts()).missing for key in keys) + self._unlabelled_rows(keys)

    def check(self, group: TypedGroup) -> None:
        """Raise Unknown unless every arm has rows, all of them in range, and few enough are missing."""
        for arm, counts in enumerate(self.arms(group)):
            total = counts.usable + counts.missing
            if not total:
                raise Unknown(f"no rows{for_arm(self.estimate, arm)}")
            check_missing(self.estimate, counts.missing, total, "rows", arm)
            if counts.out_of_range:
                raise Unknown(self._row_check.note)

    def _count(
        self, connection: DuckDBPyConnection, table: str, aggregates: Sequence[str]
    ) -> dict[_ArmKey, ArmCounts]:
        keys = aliases("g", self.estimate.by) + aliases("c", self.estimate.compare)
        fields = [
            *keys,
            "count(*) FILTER (usable)",
            "count(*) FILTER (NOT usable)",
            f"count(*) FILTER (usable AND NOT ({self._row_check.condition}))",
            *(f"{aggregate} FILTER (usable)" for aggregate in aggregates),
        ]
        rows = connection.execute(
            f"SELECT {', '.join(fields)} FROM ({rows_query(self.estimate, table)})"
            f" GROUP BY {', '.join(keys) or '()'}"
        ).fetchall()
        counts = {}
        for row in rows:
            usable, missing, out_of_range, *results = row[len(keys) :]
            counts[row[: len(keys)]] = ArmCounts(usable, missing, out_of_range, results)
        return counts

    def _keys(self, group: TypedGroup) -> list[_ArmKey]:
        return [group + side for side in self.estimate.sides()]

    def _unlabelled_rows(self, keys: Sequence[_ArmKey]) -> int:
        """Return the number of rows that lack a label, and whose other labels fit one of these keys."""
        if not self._unlabelled:
            return 0
        fitting: set[_ArmKey] = set()
        for key in keys:
            fitting.update(product(*((label, None) for label in key)))
        return sum(self._unlabelled.get(key, 0) for key in fitting)
