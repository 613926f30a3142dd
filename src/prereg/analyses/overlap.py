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
from collections.abc import Iterable, Mapping, Sequence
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
_MOST_LABEL_COLUMNS = 4


class Scores(Struct):
    table: str
    """A table expression."""
    types: Mapping[str, ColumnType]
    column: str
    estimates: Sequence[Estimate]
    """The estimates on this table, which say how it splits into arms."""

    def label_columns(self) -> list[str]:
        units = [name for item in self.estimates for name in (*(item.cluster or ())[::-1], *item.by)]
        others = [name for name, kind in self.types.items() if kind in ("text", "integer")]
        arms = {name for estimate in self.estimates for name in (*estimate.compare, *estimate.columns)}
        return list(dict.fromkeys(name for name in units + others if name not in arms))[:_MOST_LABEL_COLUMNS]

    def rows(self, arm: str, label: str | None = None) -> str:
        """A table expression with `arm`, `label` and the score `v`."""
        value = f"{identifier(self.column)}::DOUBLE + 0.0"
        unit = f"{identifier(label)}::VARCHAR" if label else "''"
        rows = f"SELECT {arm} AS arm, {unit} AS label, {value} AS v FROM {self.table}"
        return f"(FROM ({rows}) WHERE arm IS NOT NULL AND abs(v) < 1e150)"

    def splits(self) -> list[str]:
        """SQL for each way to name a row's arm."""
        ways = {(), *((name,) for name in self.label_columns() if not self.estimates)}
        for item in self.estimates:
            ways |= {tuple(item.compare), (*item.compare, *item.where)}
        return [f"json_array({', '.join(map(identifier, way))})::VARCHAR" for way in sorted(ways)]


class _Held(NamedTuple):
    """How one arm's scores occur in the earlier column: a row of `_VALUES`."""

    rows: int
    distinct: int
    held: int
    own: int
    """The distinct scores that no other arm has."""
    own_held: int
    hits: int
    """Own scores that the earlier column holds just once."""
    chance: float


def files_with_any(
    connection: DuckDBPyConnection, new: Scores, files: Sequence[str], column: str
) -> set[str]:
    """The Parquet files whose `column` has a score of `new`: one query that rules most tables out."""
    rows = connection.execute(
        f"SELECT DISTINCT prereg_file FROM {parquet(files, file_column='prereg_file')} "
        f"WHERE {identifier(column)}::DOUBLE IN (SELECT v FROM {new.rows('0')})"
    )
    return {file for (file,) in rows.fetchall()}


def held_share(connection: DuckDBPyConnection, new: Scores, old: Scores) -> float | None:
    """The share of the scores behind `new.estimates[0]` that `old` holds. None if they do not match."""
    arms = new.estimates[0].arms()
    cases = " ".join(f"WHEN {_is_in(arm)} THEN {at}" for at, arm in enumerate(arms))
    arm = f"CASE {cases} END"
    rows = connection.execute(_VALUES.format(new=new.rows(arm), old=old.rows("0"))).fetchall()
    found = [_Held(*row) for row in rows]
    if len(found) < len(arms) or any(item.held < _LEAST_SHARE * item.distinct for item in found):
        return None
    share = min(item.own_held / item.own if item.own else 1.0 for item in found)
    surprise = sum(_surprise(item.hits, item.rows, item.chance) for item in found)
    if share >= _LEAST_SHARE and surprise >= _LEAST_SURPRISE:
        return float(share)
    labellings = [(None, None), *product(new.label_columns(), old.label_columns())]
    for split, (label, old_label) in product(old.splits(), labellings):
        template = _UNITS if label else _COUNTS
        query = template.format(new=new.rows(arm, label), old=old.rows(split, old_label))
        if matched := _pair_off(connection.execute(query).fetchall(), len(arms)):
            return matched
    return None


def _is_in(arm: Filter) -> str:
    each = (f"{identifier(name)} IN ({', '.join(map(literal, labels))})" for name, labels in arm.items())
    return " AND ".join(each) or "true"


def _surprise(hits: int, draws: int, chance: float) -> float:
    """Chernoff's bound on the binomial tail, as minus the log of its probability."""
    rate = hits / draws
    if rate <= chance:
        return 0.0
    misses = (1 - rate) * math.log((1 - rate) / (1 - chance)) if rate < 1 else 0.0
    return draws * (rate * math.log(rate / chance) + misses)


def _pair_off(matches: Iterable[tuple[int, str, float, float]], arms: int) -> float | None:
    """Each arm needs an earlier arm of its own: a treatment that changed nothing is not an old result."""
    scores = {(arm, old): (share, surprise) for arm, old, share, surprise in matches}
    for olds in permutations(sorted({old for _, old in scores})[:12], arms):
        chosen = [scores[pair] for pair in enumerate(olds) if pair in scores]
        if len(chosen) == arms and sum(surprise for _, surprise in chosen) >= _LEAST_SURPRISE:
            return min(share for share, _ in chosen)
    return None


# A score that two arms share says nothing of their contrast, so `own` leaves it out. Where the earlier
# scores fill a grid, as token counts do, a hit is as likely as a neighbour one step away.
_VALUES = """
WITH old AS (SELECT v, count(*) AS times, lead(v) OVER (ORDER BY v) - v AS step FROM {old} GROUP BY v),
whole AS (SELECT min(step) AS grid, (2 * count(*) FILTER (times = 2) + 1) / sum(times) AS chance FROM old),
new AS (SELECT arm, v, count(*) AS rows, count(*) OVER (PARTITION BY v) = 1 AS own FROM {new} GROUP BY arm, v)
SELECT sum(rows), count(*), count(times), count(*) FILTER (own), count(times) FILTER (own),
    count(*) FILTER (times = 1 AND own),
    greatest(any_value(chance), (count(*) FILTER (step < 1.5 * grid) - 1) / count(*))
FROM new LEFT JOIN old USING (v), whole GROUP BY arm
"""

_UNITS = f"""
WITH old AS (SELECT arm, label, round(favg(v), 9) AS v FROM {{old}} GROUP BY arm, label),
means AS (SELECT arm, label, round(favg(v), 9) AS v FROM {{new}} GROUP BY arm, label),
new AS (
    SELECT *, count(*) OVER (PARTITION BY arm) AS units, count(*) OVER (PARTITION BY arm, v) AS alike
    FROM means
)
SELECT new.arm, old.arm, count(*) / any_value(units), sum(ln(units / alike))
FROM new JOIN old USING (label) GROUP BY new.arm, old.arm
HAVING bool_and(new.v = old.v) AND count(*) >= {_LEAST_SHARE} * any_value(units)
"""

# Two samples agree on a count of c with probability near 1 / sqrt(4 pi c). The largest count is then fixed.
_COUNTS = """
WITH old AS (SELECT arm, count(*) AS rows, sum(hash(v)) AS mark FROM {old} GROUP BY arm),
bins AS (SELECT arm, v, count(*) AS c FROM {new} GROUP BY arm, v),
new AS (
    SELECT arm, sum(c) AS rows, sum(hash(v)::HUGEINT * c) AS mark,
        (sum(ln(4 * pi() * c)) - ln(4 * pi() * sum(c))) / 2 AS surprise
    FROM bins GROUP BY arm
)
SELECT new.arm, old.arm, 1.0::DOUBLE, surprise FROM new JOIN old USING (rows, mark)
"""
