"""What a table holds, before any plan declares it. These are guesses for a draft, and never evidence."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.columns import Column, ColumnType, Layout
from prereg.artifacts.engine import parquet
from prereg.artifacts.tables.delimited.headers import guess_header
from prereg.artifacts.tables.faults import naming_the_file
from prereg.artifacts.tables.files.json_text import json_rows
from prereg.artifacts.tables.files.stages import PreparedFile, ReadRequest
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.formats.jsonl import keys_of_rows
from prereg.artifacts.tables.harnesses import inspect_logs, lm_eval
from prereg.artifacts.tables.lookup.document_shapes import TOP
from prereg.artifacts.tables.lookup.fields import Steps, field_of, fold
from prereg.artifacts.tables.preparation import prepared_file
from prereg.artifacts.tables.reading import open_table
from prereg.artifacts.tables.value_counts import ValueCounts, count_values
from prereg.errors import FileFault, TableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_FIELDS = 200


class ColumnProfile(Struct, kw_only=True):
    """A column's profile has what a draft needs to guess its role."""

    field: str
    steps: Steps
    """This is the header, or the keys that lead to the column."""
    type: ColumnType
    """This is the narrowest type that every row fits."""
    filled: int
    distinct: int
    rarest: int
    """This many rows have the least common value."""
    longest: int
    """The longest value has this many characters."""
    largest: float
    """This is the greatest absolute value of the column's numbers."""
    is_consecutive: bool
    """This is true if the values are whole numbers with no gap between them."""
    strays: int
    """In a text column that is mostly numbers, this many values are not."""
    is_score: bool
    """This is true if the harness that wrote the file says so."""


class TableProfile(NamedTuple):
    """A table's profile describes its columns, and has the layout that a plan needs to read them."""

    columns: list[ColumnProfile]
    unread: list[str]
    """These fields were not looked at, because their name repeats or the table is very wide."""
    layout: Layout
    possible_places: list[str]
    """These lists or sheets all have the columns, and the user must choose if there are several."""


class _Leaf(NamedTuple):
    """A leaf is a place in the rows that holds plain values, and so could be a column."""

    steps: Steps
    is_score: bool = False

    @property
    def field(self) -> str:
        return self.steps[0] if len(self.steps) == 1 else field_of(self.steps)


def profile_table(
    connection: DuckDBPyConnection, path: Path, shown: str, layout: Layout, matters: Callable[[Steps], bool]
) -> TableProfile:
    """Describe each column that holds a value. Of a harness's log, that is its scores, ids and metadata.

    A column whose name `matters` is looked at however far to the right it lies. Raises TableError.
    """
    with naming_the_file(path, shown), prepared_file(path, ReadRequest(None, draft_layout=layout)) as file:
        leaves = _leaves_of(connection, file)
        if not leaves:
            raise FileFault("is empty: it has no rows with plain values.")
    names = {fold(leaf.steps[0]) for leaf in leaves}
    possible_places = [] if layout.rows_at else _places_with_all(names, file)
    shares_a_name = any(names & others for others in file.names_elsewhere.values())
    if shares_a_name or file.rows_at not in (None, TOP):
        layout = replace(layout, rows_at=file.rows_at)

    chosen = _fields_worth_reading(leaves, matters)
    if not chosen:
        raise TableError(f"{shown} gives each of its columns the name of another. Rename them.")
    leaf_by_field = {leaf.field: leaf for leaf in leaves}
    columns = {}
    unread = []
    for field in leaf_by_field:
        if field in chosen:
            columns[field] = Column("number", field=field, layout=layout)
        else:
            unread.append(field)

    with open_table(connection, path, shown, columns, {}) as table:
        counts = count_values(connection, table, columns)
    profiles = [_profile(leaf_by_field[field], counts[field]) for field in columns if field in counts]
    filled = [profile for profile in profiles if profile.filled]
    if not filled:
        raise TableError(f"{shown} has no rows, so nothing shows what its columns hold.")
    return TableProfile(filled, unread, layout, possible_places)


def _places_with_all(names: set[str], file: PreparedFile) -> list[str]:
    """Return the place that was read, followed by any other that has all of its columns."""
    places = [file.rows_at] if file.rows_at else []
    for place, others in file.names_elsewhere.items():
        if place != TOP and names <= others:  # The document's own values are a summary of its rows.
            places.append(place)
    return places


def _fields_worth_reading(leaves: list[_Leaf], matters: Callable[[Steps], bool]) -> set[str]:
    """Choose the fields to look at. One that matters and repeats is kept, for the reader to refuse."""
    occurrences = Counter(leaf.field for leaf in leaves)
    important = []
    others = []
    for leaf in leaves:
        if matters(leaf.steps):
            important.append(leaf.field)
        elif occurrences[leaf.field] == 1:
            others.append(leaf.field)
    important.sort(key=len)  # `score` comes before a thousand like `task_17_score`.
    return set([*important, *others][:_MOST_FIELDS])


def _leaves_of(connection: DuckDBPyConnection, file: PreparedFile) -> list[_Leaf]:
    """Return the leaves that a draft may declare."""
    kind = table_format(file.path)
    if kind == "csv":
        return [_Leaf([name]) for name in guess_header(file.path).names if name.strip()]
    if kind == "parquet":
        rows = f"(SELECT to_json(whole) AS json FROM (FROM {parquet([file.path])} LIMIT 1000) AS whole)"
        return [_Leaf(steps) for steps in _paths_in_rows(connection, rows)]
    paths = _paths_in_rows(connection, json_rows(file.path))
    if file.harness == "inspect":
        return _inspect_leaves(paths)
    if file.harness == "lm-eval" or lm_eval.is_samples_file(file.path):
        metrics = lm_eval.metric_paths(file.path)
        scores = [_Leaf(steps, is_score=True) for steps in paths if steps in metrics]
        return [*scores, _Leaf(["doc_id"])]
    return _leaves_spelled_once(connection, file, paths)


def _leaves_spelled_once(
    connection: DuckDBPyConnection, file: PreparedFile, paths: list[Steps]
) -> list[_Leaf]:
    """Return the leaves of JSON rows, with one for all the spellings of a key."""
    if not paths:
        return []
    spellings = keys_of_rows(connection, json_rows(file.path), {}) or {}
    leaves = {}
    for key, *below in paths:
        steps = [spellings[key][0], *below]
        leaves[tuple(steps)] = _Leaf(steps)
    return list(leaves.values())


def _inspect_leaves(paths: list[Steps]) -> list[_Leaf]:
    scores = []
    labels = []
    for steps in paths:
        if inspect_logs.is_score(steps) and steps[2] == "value":
            scores.append(_Leaf(steps, is_score=True))
        elif steps in (["id"], ["epoch"]) or steps[0] == "metadata":
            labels.append(_Leaf(steps))
    return scores + labels


def _paths_in_rows(connection: DuckDBPyConnection, rows: str) -> list[Steps]:
    """Return the steps to each plain value that any row has. `rows` has one column, called `json`."""
    # Only one row of each shape is taken, since the rows are merged in memory.
    shapes = f"SELECT min(json::VARCHAR)::JSON AS json FROM {rows} GROUP BY json_structure(json)"
    query = f"SELECT json_structure(to_json(list(json ORDER BY json))) -> 0 FROM ({shapes})"
    [(structure,)] = connection.execute(query).fetchall()
    return list(_paths_in_structure(json.loads(structure or "{}"), []))


def _paths_in_structure(structure: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(structure, dict):
        for key, inner in structure.items():
            if key.strip():
                yield from _paths_in_structure(inner, [*steps, key])
    elif steps and not isinstance(structure, list):
        yield steps


def _profile(leaf: _Leaf, counts: ValueCounts) -> ColumnProfile:
    kind = _narrowest_type(counts)
    words = counts.not_numbers - counts.formatted_numbers
    is_mostly_numbers = kind == "text" and counts.numbers + counts.formatted_numbers >= words
    is_all_missing = kind == "boolean" and not counts.numbers and not counts.not_numbers
    span = counts.highest - counts.lowest + 1
    return ColumnProfile(
        field=leaf.field,
        steps=leaf.steps,
        type=kind,
        filled=0 if is_all_missing else counts.filled,
        distinct=counts.distinct,
        rarest=counts.rarest,
        longest=counts.longest,
        largest=max(abs(counts.lowest), abs(counts.highest)),
        is_consecutive=kind == "integer" and span == counts.distinct_numbers,
        strays=counts.not_numbers if is_mostly_numbers else 0,
        is_score=leaf.is_score,
    )


def _narrowest_type(counts: ValueCounts) -> ColumnType:
    # As numbers, 007 and 7 would be one label, and so would the versions 1.10 and 1.1.
    would_merge_versions = not counts.unlike_versions and counts.distinct_numbers < counts.distinct
    if counts.zero_padded or would_merge_versions:
        return "text"
    if not counts.not_booleans:
        return "boolean"
    if not counts.not_integers:
        return "integer"
    return "text" if counts.not_numbers else "number"
