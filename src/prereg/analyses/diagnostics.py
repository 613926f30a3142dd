"""A look at what a meter is really measuring. None of this enters a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.estimation.tail_signs import TailSign, find_tail_signs
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import ColumnType, Label
from prereg.artifacts.engine import identifier
from prereg.ledger.secrets.search import without_secrets

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_EXTREMES = 3
_SHOWN_CHARACTERS = 200
_SHORTEST_TEXT = 8
"""A column whose values are shorter than this on average holds labels, and not the text that was scored."""


class ExtremeRow(Struct):
    """A row with one of the highest or lowest scores."""

    score: float
    labels: dict[str, Label | None]
    text: str | None


class ArmSummary(Struct):
    """One arm's number of rows, how many of them have no score, and the mean length of their text."""

    labels: dict[str, Label | None]
    rows: int
    missing: int
    mean_length: float | None


class Diagnosis(Struct, kw_only=True):
    """What a table shows about one of its columns of scores. A figure that does not apply is None."""

    phase: str
    column: str
    text_column: str | None
    arms: list[ArmSummary]
    highest: list[ExtremeRow]
    lowest: list[ExtremeRow]
    length_correlation: float | None
    """Spearman's correlation of the score with the text's length in characters."""
    identical_rows: int | None
    """The rows whose text (or score, if there is no text) another arm has for the same unit."""
    per_seed: dict[str, list[Value]]
    tail_signs: dict[str, list[TailSign]] = {}
    """The units that stand far apart from the others, for each estimate that has any."""


def diagnose(
    connection: DuckDBPyConnection,
    table: str,
    types: Mapping[str, ColumnType],
    column: str,
    estimates: Mapping[str, Estimate],
    *,
    with_text: bool,
) -> Diagnosis:
    """Return the diagnosis of one column of one table. It quotes rows' text only if `with_text` is set.

    `estimates` are those that read the column, and they say what its arms and units are.
    """
    leaves = list(estimates.values())
    rows = _ScoredRows(connection, table, types, column, leaves)
    has_extremes = types[column] != "boolean"
    per_seed = {}
    tail_signs: dict[str, list[TailSign]] = {}
    for name, leaf in estimates.items():
        values = _per_seed(connection, table, types, leaf)
        if values:
            per_seed[name] = values
        for sign in find_tail_signs(connection, leaf, table):
            tail_signs.setdefault(name, []).append(replace(sign, group=_shown_labels(sign.group.items())))
    return Diagnosis(
        phase=leaves[0].source,
        column=column,
        text_column=rows.text_column,
        arms=rows.by_arm(),
        highest=rows.extremes("DESC", with_text) if has_extremes else [],
        lowest=rows.extremes("ASC", with_text) if has_extremes else [],
        length_correlation=rows.length_correlation(),
        identical_rows=rows.identical_rows(),
        per_seed=per_seed,
        tail_signs=tail_signs,
    )


class _ScoredRows:
    """Queries on a table's scores, with the labels of their arms and units and the text that was scored."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        table: str,
        types: Mapping[str, ColumnType],
        column: str,
        leaves: Sequence[Estimate],
    ) -> None:
        self._connection = connection
        self._score_type = types[column]
        self._arm_columns, unit_columns = _arm_and_unit_columns(leaves)
        self._label_columns = self._arm_columns + unit_columns
        other_text = [name for name in types if types[name] == "text" and name not in self._label_columns]
        self.text_column = _wordiest_column(connection, table, other_text)

        # The columns get names of our own, so that none can clash with `score` or `text`.
        aliases = {name: f"l{index}" for index, name in enumerate(self._label_columns)}
        self._arms = [aliases[name] for name in self._arm_columns]
        self._units = [aliases[name] for name in unit_columns]
        score = f"{identifier(column)}::DOUBLE"
        text = identifier(self.text_column) if self.text_column else "NULL::VARCHAR"
        fields = [f"{identifier(name)} AS {alias}" for name, alias in aliases.items()]
        fields += [f"if(isfinite({score}), {score}, NULL) AS score", f"{text} AS text"]
        self._rows = f"(SELECT {', '.join(fields)} FROM {table})"

    def by_arm(self) -> list[ArmSummary]:
        fields = ", ".join([*self._arms, "count(*)", "count(*) - count(score)", "avg(length(text))"])
        query = f"SELECT {fields} FROM {self._rows} GROUP BY ALL ORDER BY ALL"
        arms = []
        for *labels, rows, missing, length in self._fetch(query):
            arms.append(
                ArmSummary(_shown_labels(zip(self._arm_columns, labels, strict=True)), rows, missing, length)
            )
        return arms

    def extremes(self, direction: str, with_text: bool) -> list[ExtremeRow]:
        """Return the first few rows in the order of their scores. `direction` is ASC or DESC."""
        fields = ", ".join([*self._arms, *self._units, "score", "text" if with_text else "NULL"])
        order = ", ".join([f"score {direction}", *self._arms, *self._units, "text"])
        query = (
            f"SELECT {fields} FROM {self._rows} WHERE score IS NOT NULL ORDER BY {order} LIMIT {_EXTREMES}"
        )
        rows = []
        for *labels, score, text in self._fetch(query):
            shown_labels = _shown_labels(zip(self._label_columns, labels, strict=True))
            rows.append(ExtremeRow(score, shown_labels, _excerpt(text)))
        return rows

    def length_correlation(self) -> float | None:
        if not self.text_column:
            return None
        ranks = f"{_midrank('score')} AS of_score, {_midrank('length(text)')} AS of_length"
        ranked = f"SELECT {ranks} FROM {self._rows} WHERE score IS NOT NULL AND text IS NOT NULL"
        [(correlation,)] = self._fetch(f"SELECT corr(of_score, of_length) FROM ({ranked})")
        # It is NULL without rows, and NaN if either column is constant.
        return correlation if correlation is not None and math.isfinite(correlation) else None

    def identical_rows(self) -> int | None:
        # Equal whole numbers or yes/no scores are common by chance, and so show nothing.
        if not self._arms or not (self.text_column or self._score_type == "number"):
            return None
        compared = "text" if self.text_column else "score"
        [(count,)] = self._fetch(
            "SELECT coalesce(sum(n), 0) FROM ("
            f"SELECT count(*) AS n FROM {self._rows} WHERE {compared} IS NOT NULL"
            f" GROUP BY {', '.join([*self._units, compared])}"
            f" HAVING count(DISTINCT row({', '.join(self._arms)})) > 1)"
        )
        return int(count)

    def _fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(query).fetchall()


def _arm_and_unit_columns(leaves: Sequence[Estimate]) -> tuple[list[str], list[str]]:
    """Return the columns by which estimates pick their rows, and the others by which they group them."""
    arms: list[str] = []
    units: list[str] = []
    for leaf in leaves:
        arms += [*leaf.compare, *leaf.where]
        units += [*leaf.by, *(leaf.cluster or ())]
    return list(dict.fromkeys(arms)), [name for name in dict.fromkeys(units) if name not in arms]


def _wordiest_column(connection: DuckDBPyConnection, table: str, candidates: Sequence[str]) -> str | None:
    """Return the column with the longest words, which is most likely what was scored, or None."""
    if not candidates:
        return None
    mean_lengths = [
        f"coalesce(avg(if(try_cast({name} AS DOUBLE) IS NULL, length({name}), NULL)), 0)"
        for name in map(identifier, candidates)
    ]
    [lengths] = connection.execute(f"SELECT {', '.join(mean_lengths)} FROM {table}").fetchall()
    length, name = max(zip(lengths, candidates, strict=True))
    return name if length >= _SHORTEST_TEXT else None


def _shown_labels(labels: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return these labels by their columns, with any secret in them masked."""
    return {name: without_secrets(label) if isinstance(label, str) else label for name, label in labels}


def _excerpt(text: str | None) -> str | None:
    """Return the start of a text. Secrets are masked first, since half of a key would not be recognised."""
    return None if text is None else without_secrets(text)[:_SHOWN_CHARACTERS]


def _midrank(value: str) -> str:
    """Return SQL for the value's rank, where tied values share the mean of theirs."""
    return f"rank() OVER (ORDER BY {value}) + (count(*) OVER (PARTITION BY {value}) - 1) / 2"


def _per_seed(
    connection: DuckDBPyConnection, table: str, types: Mapping[str, ColumnType], leaf: Estimate
) -> list[Value]:
    """Return the estimate within each seed or run, where one run that carries the whole effect stands out."""
    from prereg.analyses.estimation.from_tables import compute

    by_seed = _grouped_by_seed(leaf, types)
    if by_seed is None:
        return []
    values = compute(connection, by_seed, {leaf.source: table}, [None])
    has_number_for_each_arm = leaf.compare and not statistic_of(leaf).compares_arms
    if has_number_for_each_arm and all(value.value is None for value in values):
        # The arms have runs of their own, so each run has a level but no contrast.
        by_arm_and_seed = replace(
            by_seed,
            by=[*leaf.compare, *by_seed.by],
            where={**leaf.where, **leaf.compare},
            compare={},
            contrast="difference",
        )
        values = compute(connection, by_arm_and_seed, {leaf.source: table}, [None])
    return [
        Value(group=_shown_labels(value.group.items()), value=value.value, n=value.n, missing=value.missing)
        for value in values
    ]


def _grouped_by_seed(leaf: Estimate, types: Mapping[str, ColumnType]) -> Estimate | None:
    """Return the estimate with a group for each seed and no interval, or None if it cannot be split."""
    cluster = leaf.cluster or []
    seed = cluster[0] if len(cluster) == 2 else "seed"
    if seed not in types or seed in (*leaf.by, *leaf.compare, *leaf.columns):
        return None
    if leaf.function or leaf.versus:
        return None
    inner_units = [name for name in cluster if name != seed]
    if statistic_of(leaf).needs_pairs and not inner_units:  # A seed is then a single pair.
        return None
    whole = replace(leaf, fixed_arm={}, folds=0, row_key=[], interval="none")
    return replace(whole, by=[*leaf.by, seed], cluster=inner_units or None)
