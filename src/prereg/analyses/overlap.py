"""Whether the scores behind an estimate are scores that an earlier table already held.

Names and row order play no part. Every arm of the estimate must be held, so a reused baseline beside
a new treatment is no match, and the match must be far beyond chance. There are three ways to match:

1. *Values.* At least half of each arm's distinct scores occur in the earlier column. Chance is the
   Good-Turing (Good, 1953) rate at which a fresh draw hits a score that the column holds just once.
2. *Units.* Under some column of labels, each arm has the very means that an earlier arm had. This is
   what tells one set of yes/no answers from another.
3. *Counts.* Each arm has each score just as many times as an earlier arm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from prereg.analyses.estimate import Estimate, Filter
from prereg.artifacts.columns import ColumnType
from prereg.artifacts.engine import identifier, literal, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEAST_SHARE = 0.5
_LEAST_SURPRISE = math.log(1e6)
"""A surprise is minus the log of the probability of a match by chance."""
_MOST_LABEL_COLUMNS = 4
_MOST_EARLIER_ARMS = 12


class Scores(Struct):
    """One column of scores in one table."""

    table: str
    """A table expression."""
    types: Mapping[str, ColumnType]
    column: str
    estimates: Sequence[Estimate]
    """The estimates on this table, which say how it splits into arms."""

    def label_columns(self) -> list[str]:
        """Return the few columns that are likeliest to name units, the likeliest first."""
        candidates: list[str] = []
        excluded: set[str] = set()
        for estimate in self.estimates:
            candidates += [*reversed(estimate.cluster or []), *estimate.by]
            excluded |= {*estimate.compare, *estimate.columns}
        candidates += [name for name, kind in self.types.items() if kind in ("text", "integer")]
        return [name for name in dict.fromkeys(candidates) if name not in excluded][:_MOST_LABEL_COLUMNS]

    def rows(self, arm: str, label_column: str | None = None) -> str:
        """Return a table expression with the columns `arm`, `label` and `score`. `arm` is given as SQL."""
        score = f"{identifier(self.column)}::DOUBLE + 0.0"  # Adding 0.0 turns −0.0 into 0.0.
        label = f"{identifier(label_column)}::VARCHAR" if label_column else "''"
        rows = f"SELECT {arm} AS arm, {label} AS label, {score} AS score FROM {self.table}"
        # The limit leaves out NaN, infinity, and scores so large that their sums would overflow.
        return f"(FROM ({rows}) WHERE arm IS NOT NULL AND abs(score) < 1e150)"

    def arm_expressions(self) -> list[str]:
        """Return SQL for each way in which the table might split into arms, one of which is not at all."""
        splits: set[tuple[str, ...]] = {()}
        for estimate in self.estimates:
            splits.add(tuple(estimate.compare))
            splits.add((*estimate.compare, *estimate.where))
        if not self.estimates:
            splits.update((name,) for name in self.label_columns())
        return [f"json_array({', '.join(map(identifier, columns))})::VARCHAR" for columns in sorted(splits)]


class _ValueMatch(NamedTuple):
    """How one arm's scores occur in the earlier column. It is a row of `_VALUES_QUERY`."""

    rows: int
    distinct: int
    held: int
    """The distinct scores that the earlier column has too."""
    own: int
    """The distinct scores that no other arm has."""
    own_held: int
    hits: int
    """The own scores that the earlier column holds just once."""
    chance: float
    """The probability of such a hit for a fresh score."""

    def own_share(self) -> float:
        return self.own_held / self.own if self.own else 1.0

    def surprise(self) -> float:
        """Return Chernoff's bound on the binomial probability of so many hits, as a surprise."""
        rate = self.hits / self.rows
        if rate <= self.chance:
            return 0.0
        of_hits = rate * math.log(rate / self.chance)
        of_misses = (1 - rate) * math.log((1 - rate) / (1 - self.chance)) if rate < 1 else 0.0
        return self.rows * (of_hits + of_misses)


class _ArmMatch(NamedTuple):
    """An arm that looks like an earlier one. It is a row of `_UNITS_QUERY` or `_COUNTS_QUERY`."""

    arm: int
    earlier_arm: str
    share: float
    surprise: float


def files_with_any(
    connection: DuckDBPyConnection, new: Scores, files: Sequence[str], column: str
) -> set[str]:
    """Return the Parquet files whose `column` has a score of `new`. This one query rules most tables out."""
    rows = connection.execute(
        f"SELECT DISTINCT prereg_file FROM {parquet(files, file_column='prereg_file')} "
        f"WHERE {identifier(column)}::DOUBLE IN (SELECT score FROM {new.rows('0')})"
    )
    return {file for (file,) in rows.fetchall()}


def held_share(connection: DuckDBPyConnection, new: Scores, old: Scores) -> float | None:
    """Return the share of the scores behind `new.estimates[0]` that `old` holds, or None if no match."""
    arms = new.estimates[0].arms()
    cases = " ".join(f"WHEN {_condition(arm)} THEN {number}" for number, arm in enumerate(arms))
    arm_number = f"CASE {cases} END"

    rows = connection.execute(_VALUES_QUERY.format(new=new.rows(arm_number), old=old.rows("0"))).fetchall()
    by_arm = [_ValueMatch(*row) for row in rows]
    has_fresh_arm = any(match.held < _LEAST_SHARE * match.distinct for match in by_arm)
    if len(by_arm) < len(arms) or has_fresh_arm:
        return None
    least_share = min(match.own_share() for match in by_arm)
    if least_share >= _LEAST_SHARE and sum(match.surprise() for match in by_arm) >= _LEAST_SURPRISE:
        return float(least_share)

    # The values alone could agree by chance, as ratings from 1 to 5 always do.
    return _share_by_counts_or_units(connection, new, arm_number, old)


def _share_by_counts_or_units(
    connection: DuckDBPyConnection, new: Scores, arm_number: str, old: Scores
) -> float | None:
    """Return the share held if each arm repeats an earlier arm's counts or its units' means, or None."""
    arm_count = len(new.estimates[0].arms())
    for query in _arm_queries(new, arm_number, old):
        matches = [_ArmMatch(*row) for row in connection.execute(query).fetchall()]
        share = _share_if_all_match(matches, arm_count)
        if share:
            return share
    return None


def _condition(arm: Filter) -> str:
    conditions = [
        f"{identifier(name)} IN ({', '.join(map(literal, labels))})" for name, labels in arm.items()
    ]
    return " AND ".join(conditions) or "true"


def _arm_queries(new: Scores, arm_number: str, old: Scores) -> Iterator[str]:
    """Yield a query for each way to match arms by their counts or by their units."""
    for earlier_arm in old.arm_expressions():
        yield _COUNTS_QUERY.format(new=new.rows(arm_number), old=old.rows(earlier_arm))
        for label, earlier_label in product(new.label_columns(), old.label_columns()):
            yield _UNITS_QUERY.format(
                new=new.rows(arm_number, label), old=old.rows(earlier_arm, earlier_label)
            )


def _share_if_all_match(matches: Sequence[_ArmMatch], arms: int) -> float | None:
    """Return the least share if each arm matches an earlier arm of its own, and None otherwise.

    Two arms may not match the same one, because a treatment that changed nothing is not an old result.
    """
    by_pair = {(match.arm, match.earlier_arm): match for match in matches}
    earlier_arms = sorted({match.earlier_arm for match in matches})[:_MOST_EARLIER_ARMS]
    for assignment in permutations(earlier_arms, arms):
        chosen = [by_pair[pair] for pair in enumerate(assignment) if pair in by_pair]
        if len(chosen) == arms and sum(match.surprise for match in chosen) >= _LEAST_SURPRISE:
            return min(match.share for match in chosen)
    return None


# A score that two arms share says nothing of their contrast, so `own` leaves it out. Where the earlier
# scores fill a grid, as token counts do, a hit is as likely as a neighbour one step away.
_VALUES_QUERY = """
WITH old AS (
    SELECT score, count(*) AS times, lead(score) OVER (ORDER BY score) - score AS step
    FROM {old} GROUP BY score
),
whole AS (SELECT min(step) AS grid, (2 * count(*) FILTER (times = 2) + 1) / sum(times) AS chance FROM old),
new AS (
    SELECT arm, score, count(*) AS rows, count(*) OVER (PARTITION BY score) = 1 AS own
    FROM {new} GROUP BY arm, score
)
SELECT sum(rows), count(*), count(times), count(*) FILTER (own), count(times) FILTER (own),
    count(*) FILTER (times = 1 AND own),
    greatest(any_value(chance), (count(*) FILTER (step < 1.5 * grid) - 1) / count(*))
FROM new LEFT JOIN old USING (score), whole GROUP BY arm
"""

# A unit has the earlier mean by chance as often as the arm's units have that mean.
_UNITS_QUERY = f"""
WITH old AS (SELECT arm, label, round(favg(score), 9) AS mean FROM {{old}} GROUP BY arm, label),
means AS (SELECT arm, label, round(favg(score), 9) AS mean FROM {{new}} GROUP BY arm, label),
new AS (
    SELECT *, count(*) OVER (PARTITION BY arm) AS units, count(*) OVER (PARTITION BY arm, mean) AS alike
    FROM means
)
SELECT new.arm, old.arm, count(*) / any_value(units), sum(ln(units / alike))
FROM new JOIN old USING (label) GROUP BY new.arm, old.arm
HAVING bool_and(new.mean = old.mean) AND count(*) >= {_LEAST_SHARE} * any_value(units)
"""

# Two samples agree on a count of c with a probability near 1 / sqrt(4 pi c), and their total is fixed.
_COUNTS_QUERY = """
WITH old AS (SELECT arm, count(*) AS rows, sum(hash(score)) AS checksum FROM {old} GROUP BY arm),
bins AS (SELECT arm, score, count(*) AS times FROM {new} GROUP BY arm, score),
new AS (
    SELECT arm, sum(times) AS rows, sum(hash(score)::HUGEINT * times) AS checksum,
        (sum(ln(4 * pi() * times)) - ln(4 * pi() * sum(times))) / 2 AS surprise
    FROM bins GROUP BY arm
)
SELECT new.arm, old.arm, 1.0::DOUBLE, surprise FROM new JOIN old USING (rows, checksum)
"""
