"""What a table holds, before any plan declares it. These are guesses for a draft, and never read evidence."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.columns import Column, ColumnType, Layout
from prereg.artifacts.engine import parquet
from prereg.artifacts.tables.delimited.headers import guess_header
from prereg.artifacts.tables.faults import blamed
from prereg.artifacts.tables.files.stages import Request, TextTable, Tidy
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.harnesses.inspect_logs import is_harness_samples, is_score, metric_paths
from prereg.artifacts.tables.lookup.documents import TOP
from prereg.artifacts.tables.lookup.fields import field_of
from prereg.artifacts.tables.preparation import json_rows, tidied
from prereg.artifacts.tables.reading import open_table
from prereg.artifacts.tables.values import decimal_comma_columns, typed
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_FIELDS = 200
_FIELDS_AT_ONCE = 20
"""DuckDB parses a row of JSON again for each field of a query, and keeps every copy."""
_FORMATTED_NUMBER = r"[+-]?([$€£]\pZ?[\d.,]+|[\d.,]+\pZ?[%€]|\d{1,3}([,\pZ]\d{3})+([.,]\d+)?)"
"""Such a value is refused as a number, but it is no label either."""

Steps = list[str]


class ColumnProfile(Struct, kw_only=True):
    field: str
    steps: Steps
    """The header, or the keys that lead to it."""
    type: ColumnType
    """The narrowest that every row fits."""
    filled: int
    distinct: int
    rarest: int
    """How many rows have its least common value."""
    longest: int
    """In characters."""
    largest: float
    """The greatest absolute value of its numbers."""
    is_consecutive: bool
    """Whether its values are whole numbers with no gap between them."""
    strays: int
    """Of a text column that is mostly numbers, the values that are not."""
    is_score: bool
    """Whether the harness that wrote the file says so."""


class TableProfile(NamedTuple):
    columns: list[ColumnProfile]
    unread: list[str]
    """The fields that were not looked at, because their name repeats or the table is very wide."""
    layout: Layout


class _Counts(NamedTuple):
    """What `_counts_sql` gives for a column."""

    filled: int
    distinct: int
    rarest: int
    longest: int
    zero_padded: int
    unlike_versions: int
    numbers: int
    formatted_numbers: int
    distinct_numbers: int
    not_booleans: int
    not_integers: int
    not_numbers: int
    lowest: float
    highest: float


def profile_table(
    connection: DuckDBPyConnection, path: Path, shown: str, layout: Layout, matters: Callable[[Steps], bool]
) -> TableProfile:
    """Describe each column that holds a value. Of a harness's log, that is its scores, ids and metadata.

    A column whose name `matters` is always looked at, however far to the right it lies.
    """
    with blamed(path, shown), tidied(path, Request(None, given_layout=layout)) as file:
        paths = list(_paths(connection, file))
        if not paths:
            raise FileFault("is empty: it has no rows with plain values.")
    if file.needs_rows_at or file.rows_at not in (None, TOP):
        layout = replace(layout, rows_at=file.rows_at)
    fields = {_field(steps): (steps, score) for steps, score in paths}
    chosen = _worth_reading([steps for steps, _ in paths], matters)
    columns = {field: Column("number", field=field, layout=layout) for field in fields if field in chosen}
    if not columns:
        raise TableError(f"{shown} gives each of its columns the name of another. Rename them.")
    with open_table(connection, path, shown, columns, {}) as source:
        counts = _count_values(connection, source, columns)
    described = [_describe(field, *fields[field], counts[field]) for field in columns if field in counts]
    filled = [column for column in described if column.filled]
    if not filled:
        raise TableError(f"{shown} has no rows, so nothing shows what its columns hold.")
    return TableProfile(filled, [field for field in fields if field not in chosen], layout)


def _field(steps: Steps) -> str:
    return steps[0] if len(steps) == 1 else field_of(steps)


def _worth_reading(paths: list[Steps], matters: Callable[[Steps], bool]) -> set[str]:
    """Choose the fields to look at. One that matters and repeats is kept, for the reader to refuse."""
    times = Counter(map(_field, paths))
    important, others = [], []
    for steps in paths:
        if matters(steps):
            important.append(_field(steps))
        elif times[_field(steps)] == 1:
            others.append(_field(steps))
    important.sort(key=len)  # `score` comes before a thousand like `task_17_score`.
    return set([*important, *others][:_MOST_FIELDS])


def _paths(connection: DuckDBPyConnection, file: Tidy) -> Iterator[tuple[Steps, bool]]:
    """Yield the steps to each plain value, and whether it is known to be a score."""
    if table_format(file.path) == "csv":
        yield from (([name], False) for name in guess_header(file.path).names if name.strip())
        return
    leaves = _leaves_of_rows(connection, file)
    if file.log == "inspect":
        own = (steps for steps in leaves if steps in (["id"], ["epoch"]) or steps[0] == "metadata")
        yield from ((steps, True) for steps in leaves if is_score(steps) and steps[2] != "epoch_value")
        yield from ((steps, False) for steps in own)
    elif file.log == "harness" or is_harness_samples(file.path):
        metrics = metric_paths(file.path)
        yield from ((steps, True) for steps in leaves if steps in metrics)
        yield ["doc_id"], False
    else:
        yield from ((steps, False) for steps in leaves)


def _leaves_of_rows(connection: DuckDBPyConnection, file: Tidy) -> list[Steps]:
    if table_format(file.path) == "parquet":
        rows = f"(SELECT to_json(whole) AS json FROM (FROM {parquet([file.path])} LIMIT 1000) AS whole)"
    else:
        rows = json_rows(file.path)
    # One row of each shape, since they are merged in memory.
    shapes = f"SELECT min(json::VARCHAR)::JSON AS json FROM {rows} GROUP BY json_structure(json)"
    query = f"SELECT json_structure(to_json(list(json ORDER BY json))) -> 0 FROM ({shapes})"
    [(structure,)] = connection.execute(query).fetchall()
    return list(_leaves(json.loads(structure or "{}"), []))


def _leaves(structure: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(structure, dict):
        for key, inner in structure.items():
            if key.strip():
                yield from _leaves(inner, [*steps, key])
    elif steps and not isinstance(structure, list):
        yield steps


def _count_values(
    connection: DuckDBPyConnection, source: TextTable, columns: Mapping[str, Column]
) -> dict[str, _Counts]:
    commas = decimal_comma_columns(connection, source, columns)
    counts = {}
    for has_commas in (False, True):
        fields = [field for field in source.fields if (field in commas) == has_commas]
        for start in range(0, len(fields), _FIELDS_AT_ONCE):
            batch = fields[start : start + _FIELDS_AT_ONCE]
            texts = ", ".join(source.fields[field] for field in batch)
            values = (
                f"SELECT unnest(range({len(batch)})) AS place, unnest([{texts}]) AS text "
                f"FROM {source.sql} WHERE NOT ({source.blank})"
            )
            # Labels recur, so each distinct text is looked at once.
            distinct = f"SELECT place, text, count(*) AS n FROM ({values}) GROUP BY ALL"
            query = f"SELECT place, {_counts_sql(has_commas)} FROM ({distinct}) GROUP BY place"
            for place, *row in connection.execute(query).fetchall():
                counts[batch[place]] = _Counts(*row)
    return counts


def _counts_sql(decimal_commas: bool) -> str:
    """Return the aggregates of `_Counts`, over rows that each hold a `text` and its count `n`."""
    label, _ = typed("text", "text", False)
    number, is_no_number = typed("text", "number", decimal_commas)
    counts = (
        f"sum(if({label} IS NOT NULL, n, 0))",
        f"count(DISTINCT CASE WHEN text != '' THEN hash({label}) END)",
        f"min(if({label} IS NOT NULL, n, NULL))",
        "max(length(text))",
        r"count_if(regexp_full_match(text, '0\d+'))",
        r"count_if(NOT regexp_full_match(text, '[1-9]\d*\.\d+'))",
        f"sum(if({number} IS NOT NULL, n, 0))",
        f"sum(if({number} IS NULL AND regexp_full_match(text, '{_FORMATTED_NUMBER}'), n, 0))",
        f"count(DISTINCT {number})",
        f"sum(if({typed('text', 'boolean', False)[1]}, n, 0))",
        f"sum(if({typed('text', 'integer', False)[1]}, n, 0))",
        f"sum(if({is_no_number}, n, 0))",
        f"min({number})",
        f"max({number})",
    )
    return ", ".join(f"coalesce({count}, 0)" for count in counts)


def _describe(field: str, steps: Steps, score: bool, counts: _Counts) -> ColumnProfile:
    kind = _narrowest_type(counts)
    words = counts.not_numbers - counts.formatted_numbers
    is_mostly_numbers = kind == "text" and counts.numbers + counts.formatted_numbers >= words
    is_all_missing = kind == "boolean" and not counts.numbers and not counts.not_numbers
    return ColumnProfile(
        field=field,
        steps=steps,
        type=kind,
        filled=0 if is_all_missing else counts.filled,
        distinct=counts.distinct,
        rarest=counts.rarest,
        longest=counts.longest,
        largest=max(abs(counts.lowest), abs(counts.highest)),
        is_consecutive=kind == "integer" and counts.highest - counts.lowest + 1 == counts.distinct_numbers,
        strays=counts.not_numbers if is_mostly_numbers else 0,
        is_score=score,
    )


def _narrowest_type(counts: _Counts) -> ColumnType:
    # As numbers, 007 and 7 would be one label, and so would 1.10 and 1.1.
    if counts.zero_padded or (not counts.unlike_versions and counts.distinct_numbers < counts.distinct):
        return "text"
    if not counts.not_booleans:
        return "boolean"
    if not counts.not_integers:
        return "integer"
    return "text" if counts.not_numbers else "number"
