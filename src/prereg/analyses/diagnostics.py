"""A look at what a meter is really measuring. None of this enters a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.selection import midrank
from prereg.artifacts.columns import ColumnType, Label
from prereg.artifacts.engine import identifier
from prereg.ledger.secrets import without_secrets

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_EXTREMES = 3
_SHOWN_CHARACTERS = 200


class Extreme(Struct):
    score: float
    labels: dict[str, Label | None]
    text: str | None


class Arm(Struct):
    labels: dict[str, Label | None]
    rows: int
    missing: int
    mean_length: float | None


class Diagnosis(Struct, kw_only=True):
    phase: str
    column: str
    text_column: str | None
    arms: list[Arm]
    highest: list[Extreme]
    lowest: list[Extreme]
    length_correlation: float | None
    """Spearman's, of the score with the text's length in characters."""
    identical_rows: int | None
    """Rows whose text (or score, without a text) another arm has for the same unit."""
    per_seed: dict[str, list[Value]]


def diagnose(
    connection: DuckDBPyConnection,
    table: str,
    types: Mapping[str, ColumnType],
    column: str,
    estimates: Mapping[str, Estimate],
    *,
    with_text: bool,
) -> Diagnosis:
    """`estimates` are those that read `column` of this one table. They say what its arms and units are."""
    leaves = list(estimates.values())
    arms = list(dict.fromkeys(name for leaf in leaves for name in (*leaf.compare, *leaf.where)))
    keys = dict.fromkeys(name for leaf in leaves for name in (*leaf.by, *(leaf.cluster or ())))
    units = [name for name in keys if name not in arms]
    others = [name for name, kind in types.items() if kind == "text" and name not in arms + units]
    text = _text_column(connection, table, others)
    labels = "".join(f"{identifier(name)} AS l{at}, " for at, name in enumerate(arms + units))
    score = f"{identifier(column)}::DOUBLE"
    words = identifier(text) if text else "NULL::VARCHAR"
    rows = f"(SELECT {labels}if(isfinite({score}), {score}, NULL) AS score, {words} AS text FROM {table})"
    query = _Rows(connection, rows, arms, units)
    has_range = types[column] != "boolean"
    can_repeat = arms and (text or types[column] == "number")
    return Diagnosis(
        phase=leaves[0].source,
        column=column,
        text_column=text,
        arms=query.by_arm(),
        highest=query.extremes("DESC", with_text) if has_range else [],
        lowest=query.extremes("ASC", with_text) if has_range else [],
        length_correlation=query.length_correlation() if text else None,
        identical_rows=query.identical("text" if text else "score") if can_repeat else None,
        per_seed={
            name: values
            for name, leaf in estimates.items()
            if (values := _per_seed(connection, table, types, leaf))
        },
    )


def _text_column(connection: DuckDBPyConnection, table: str, candidates: Sequence[str]) -> str | None:
    """The longest column of words, which is most likely what was scored."""
    if not candidates:
        return None
    fields = ", ".join(
        f"coalesce(avg(if(try_cast({name} AS DOUBLE) IS NULL, length({name}), NULL)), 0)"
        for name in map(identifier, candidates)
    )
    [lengths] = connection.execute(f"SELECT {fields} FROM {table}").fetchall()
    length, name = max(zip(lengths, candidates, strict=True))
    return name if length >= 8 else None  # anything shorter is a label


def _excerpt(text: str | None) -> str | None:
    """Secrets are masked first, since half of a key would no longer be recognised."""
    return text and without_secrets(text)[:_SHOWN_CHARACTERS]


class _Rows:
    def __init__(self, connection: DuckDBPyConnection, rows: str, arms: list[str], units: list[str]) -> None:
        self.connection, self.rows, self.names, self.arms = connection, rows, arms + units, arms
        self.fields = [f"l{at}" for at in range(len(self.names))]
        self.arm_fields, self.unit_fields = self.fields[: len(arms)], self.fields[len(arms) :]

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def by_arm(self) -> list[Arm]:
        fields = ", ".join([*self.arm_fields, "count(*)", "count(*) - count(score)", "avg(length(text))"])
        found = self.fetch(f"SELECT {fields} FROM {self.rows} GROUP BY ALL ORDER BY ALL")
        return [Arm(dict(zip(self.arms, row, strict=False)), *row[-3:]) for row in found]

    def extremes(self, direction: str, with_text: bool) -> list[Extreme]:
        text = "text" if with_text else "NULL"
        fields, ties = ", ".join([*self.fields, "score", text]), ", ".join([*self.fields, "text"])
        found = self.fetch(
            f"SELECT {fields} FROM {self.rows} WHERE score IS NOT NULL ORDER BY score {direction}, {ties} "
            f"LIMIT {_EXTREMES}"
        )
        return [
            Extreme(row[-2], dict(zip(self.names, row, strict=False)), _excerpt(row[-1])) for row in found
        ]

    def length_correlation(self) -> float | None:
        ranks = f"{midrank('score')}, {midrank('length(text)')}"
        rows = f"SELECT {ranks} FROM {self.rows} WHERE score IS NOT NULL AND text IS NOT NULL"
        [(correlation,)] = self.fetch(f"SELECT corr(a, b) FROM ({rows}) ranks(a, b)")
        return float(correlation) if correlation is not None and abs(correlation) <= 1.001 else None

    def identical(self, field: str) -> int:
        keys, arm = ", ".join([*self.unit_fields, field]), ", ".join(self.arm_fields)
        shared = f"SELECT count(*) AS n FROM {self.rows} WHERE {field} IS NOT NULL GROUP BY {keys}"
        shared += f" HAVING count(DISTINCT row({arm})) > 1"
        return int(self.fetch(f"SELECT coalesce(sum(n), 0) FROM ({shared})")[0][0])


def _per_seed(
    connection: DuckDBPyConnection, table: str, types: Mapping[str, ColumnType], leaf: Estimate
) -> list[Value]:
    """The estimate within each seed or run. One run that carries the whole effect shows at once."""
    from prereg.analyses.estimation.from_tables import compute

    cluster = leaf.cluster or []
    seed = cluster[0] if len(cluster) == 2 else "seed"
    if seed not in types or seed in (*leaf.by, *leaf.compare, *leaf.columns) or leaf.function or leaf.versus:
        return []
    inner = [name for name in cluster if name != seed] or None
    if leaf.statistic == "improved" and not inner:  # a seed is then a single pair
        return []
    each = replace(leaf, by=[*leaf.by, seed], cluster=inner, interval="none")
    values = compute(connection, each, {leaf.source: table}, [None])
    has_levels = leaf.compare and leaf.statistic not in ("cohens_d", "improved")
    if has_levels and all(value.value is None for value in values):
        # The arms have runs of their own, so each run has a level but no contrast.
        by, where = [*leaf.compare, *each.by], {**leaf.where, **leaf.compare}
        each = replace(each, by=by, where=where, compare={}, contrast="difference")
        values = compute(connection, each, {leaf.source: table}, [None])
    return [Value(group=value.group, value=value.value, n=value.n, missing=value.missing) for value in values]
