"""How many rows each arm of each group has and lacks, and whether that is evidence enough."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from prereg.analyses.estimate import Estimate, Unknown
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.artifacts.columns import Label, label_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Group = tuple[Label, ...]

# Checked on rows, because a unit's average can hide a wrong value.
_RANGES = {
    "rate": ("x0 BETWEEN 0 AND 1", "a rate needs values from 0 to 1"),
    "auc": ("x1 IN (0, 1)", "the second column of an AUC must hold only 0 and 1"),
}


class Tally(NamedTuple):
    usable: int = 0
    missing: int = 0
    out_of_range: int = 0
    summary: Sequence[Any] = ()


class RowCounts:
    """One query's count of rows by group and arm, with any further `aggregates` of the usable ones."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        estimate: Estimate,
        table: str,
        aggregates: Sequence[str] = (),
        windows: Sequence[str] = (),
    ) -> None:
        self.estimate = estimate
        keys = aliases("g", estimate.by) + aliases("c", estimate.compare)
        in_range, self._range_note = _RANGES.get(estimate.statistic, ("true", ""))
        counted = ("usable", "NOT usable", f"usable AND NOT ({in_range})")
        fields = [*keys, *(f"count(*) FILTER ({condition})" for condition in counted)]
        fields += [f"{aggregate} FILTER (usable)" for aggregate in aggregates]
        rows = connection.execute(
            f"SELECT {', '.join(fields)}"
            f" FROM (SELECT {', '.join(['*', *windows])} FROM ({rows_query(estimate, table)}))"
            f" GROUP BY {', '.join(keys) or '()'}"
        ).fetchall()
        width, by = len(keys), len(estimate.by)
        ends = width + len(counted)
        self._tallies = {row[:width]: Tally._make([*row[width:ends], row[ends:]]) for row in rows}
        self._strays = {key: tally.missing for key, tally in self._tallies.items() if None in key}
        self.groups: list[Group] = sorted({row[:by] for row in rows if None not in row[:by]}) if by else [()]
        """Each group that has a row, usable or not."""

    def arms(self, group: Group) -> list[Tally]:
        """A row with a missing label counts as missing from every arm that it might belong to."""
        found = []
        for side in self.estimate.sides():
            tally = self._tallies.get(group + side, Tally())
            found.append(tally._replace(missing=tally.missing + self._stray([group + side])))
        return found

    def missing(self, group: Group) -> int:
        keys = [group + side for side in self.estimate.sides()]
        return sum(self._tallies[key].missing for key in keys if key in self._tallies) + self._stray(keys)

    def check(self, group: Group) -> None:
        """Raises Unknown unless every arm has rows, all in range, and few enough of its own are missing."""
        for arm, tally in enumerate(self.arms(group)):
            if not tally.usable and not tally.missing:
                raise Unknown(f"no rows{in_arm(self.estimate, arm)}")
            check_missing(self.estimate, tally.missing, tally.usable + tally.missing, "rows", arm)
            if tally.out_of_range:
                raise Unknown(self._range_note)

    def _stray(self, keys: Sequence[Group]) -> int:
        """The rows that lack a label, and whose other labels fit one of these keys."""
        if not self._strays:
            return 0
        blanked = {stray for key in keys for stray in product(*((label, None) for label in key))}
        return sum(self._strays.get(stray, 0) for stray in blanked)


def in_arm(estimate: Estimate, arm: int | None) -> str:
    if arm is None or not estimate.compare:
        return ""
    labels = zip(estimate.compare, estimate.sides()[arm], strict=True)
    return " for " + ", ".join(f"{column}={label_text(label)}" for column, label in labels)


def check_missing(estimate: Estimate, missing: int, total: int, what: str, arm: int | None = None) -> None:
    if missing == total:
        raise Unknown(f"all {total:,} {what}{in_arm(estimate, arm)} are missing")
    if missing / total > estimate.max_missing:
        raise Unknown(
            f"{missing:,} of {total:,} {what}{in_arm(estimate, arm)} are missing;"
            f" max_missing is {estimate.max_missing:g}"
        )
