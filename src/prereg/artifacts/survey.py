"""What a table holds, before any plan declares it. These are guesses for a draft, and never read evidence."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from prereg.artifacts.columns import Column, ColumnType
from prereg.artifacts.engine import parquet
from prereg.artifacts.eval_logs import is_harness_samples, is_score
from prereg.artifacts.faults import blamed
from prereg.artifacts.fields import field_of
from prereg.artifacts.formats import table_format
from prereg.artifacts.headers import guess_header
from prereg.artifacts.sources import Source, Tidy
from prereg.artifacts.tables import opened
from prereg.artifacts.tidying import json_rows, tidied
from prereg.artifacts.values import decimal_comma_columns, typed
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_FIELDS = 200
_NARROWEST_FIRST: tuple[ColumnType, ...] = ("boolean", "integer", "number")


class Found(Struct):
    field: str
    steps: list[str]
    """The header, or the keys that lead to it."""
    type: ColumnType
    """The narrowest that every row fits."""
    filled: int
    distinct: int
    longest: int
    """In characters."""
    strays: int
    """Of a text column that is mostly numbers, the values that are not."""
    is_score: bool
    """Whether the harness that wrote the file says so."""


def survey(connection: DuckDBPyConnection, path: Path, shown: str) -> list[Found]:
    """Each column that holds a value. Of a harness's log, only its scores, ids and metadata."""
    with blamed(path, shown), tidied(connection, path) as file:
        paths = list(islice(_paths(connection, file), _MOST_FIELDS))
        if not paths:
            raise FileFault("is empty: it has no rows with plain values.")
    fields = {steps[0] if len(steps) == 1 else field_of(steps): (steps, score) for steps, score in paths}
    columns = {field: Column("number", field=field) for field in fields}
    with opened(connection, path, shown, columns, {}) as source:
        profiles = _profiles(connection, source, decimal_comma_columns(connection, source, columns))
    found = [Found(field, steps, *profiles[field], score) for field, (steps, score) in fields.items()]
    if not any(column.filled for column in found):
        raise TableError(f"{shown} has no rows, so nothing shows what its columns hold.")
    return [column for column in found if column.filled]


def _paths(connection: DuckDBPyConnection, file: Tidy) -> Iterator[tuple[list[str], bool]]:
    """The steps to each plain value, and whether it is known to be a score."""
    if table_format(file.path) == "csv":
        names = guess_header(file.path).names
        yield from (([name], False) for name in names if name.strip() and names.count(name) == 1)
        return
    is_parquet = table_format(file.path) == "parquet"
    rows = (
        f"(SELECT to_json(whole) AS json FROM (FROM {parquet([file.path])} LIMIT 1000) AS whole)"
        if is_parquet
        else json_rows(file.path)
    )
    # One row of each shape, since they are merged in memory.
    shapes = f"SELECT min(json::VARCHAR)::JSON AS json FROM {rows} GROUP BY json_structure(json)"
    query = f"SELECT json_structure(to_json(list(json ORDER BY json))) -> 0 FROM ({shapes})"
    [(structure,)] = connection.execute(query).fetchall()
    leaves = list(_leaves(json.loads(structure or "{}"), []))
    if file.log == "inspect":
        own = (steps for steps in leaves if steps in (["id"], ["epoch"]) or steps[0] == "metadata")
        yield from ((steps, True) for steps in leaves if is_score(steps))
        yield from ((steps, False) for steps in own)
    elif file.log == "harness" or is_harness_samples(file.path):
        query = f"SELECT DISTINCT unnest(json ->> '$..metrics[*]') FROM {rows}"
        metrics = {name for (name,) in connection.execute(query).fetchall()}
        yield from ((steps, True) for steps in leaves if steps[-1] in metrics and steps[0] != "doc")
        yield ["doc_id"], False
    else:
        yield from ((steps, False) for steps in leaves)


def _leaves(structure: Any, steps: list[str]) -> Iterator[list[str]]:
    if isinstance(structure, dict):
        for key, inner in structure.items():
            yield from _leaves(inner, [*steps, key]) if key.strip() else ()
    elif steps and not isinstance(structure, list):
        yield steps


def _profiles(
    connection: DuckDBPyConnection, source: Source, commas: set[str]
) -> dict[str, tuple[ColumnType, int, int, int, int]]:
    texts = ", ".join(f"{text} AS t{at}" for at, text in enumerate(source.fields.values()))
    # Labels recur, so each distinct text is looked at once.
    counts = ", ".join(
        f"(SELECT {_counts('text', field in commas)} FROM "
        f"(SELECT t{at} AS text, count(*) AS n FROM texts GROUP BY ALL))"
        for at, field in enumerate(source.fields)
    )
    rows = f"SELECT {texts} FROM {source.sql} WHERE NOT ({source.blank})"
    [row] = connection.execute(f"WITH texts AS MATERIALIZED ({rows}) SELECT {counts}").fetchall()
    profiles: dict[str, tuple[ColumnType, int, int, int, int]] = {}
    for field, (filled, distinct, longest, padded, unlike_versions, numbers, values, *faults) in zip(
        source.fields, row, strict=True
    ):
        fitting = (kind for kind, count in zip(_NARROWEST_FIRST, faults, strict=True) if not count)
        # As numbers, 007 and 7 would be one label, and so would 1.10 and 1.1.
        is_label = padded or (not unlike_versions and values < distinct)
        kind: ColumnType = "text" if is_label else next(fitting, "text")
        strays = faults[-1] if kind == "text" and numbers >= faults[-1] else 0
        is_void = kind == "boolean" and distinct and not numbers and not faults[-1]  # nothing but NA
        profiles[field] = kind, 0 if is_void else filled, distinct, longest, strays
    return profiles


def _counts(text: str, decimal_commas: bool) -> str:
    label, number = typed(text, "text", False)[0], typed(text, "number", decimal_commas)[0]
    faults = (typed(text, kind, decimal_commas and kind == "number")[1] for kind in _NARROWEST_FIRST)
    counts = (
        f"sum(n) FILTER ({label} IS NOT NULL)",
        f"count(DISTINCT CASE WHEN {text} != '' THEN hash({label}) END)",
        f"max(length({text}))",
        rf"count_if(regexp_full_match({text}, '0\d+'))",
        rf"count_if(NOT regexp_full_match({text}, '[1-9]\d*\.\d+'))",
        f"sum(n) FILTER ({number} IS NOT NULL)",
        f"count(DISTINCT {number})",
        *(f"sum(n) FILTER ({fault})" for fault in faults),
    )
    return f"[{', '.join(f'coalesce({count}, 0)::BIGINT' for count in counts)}]"
