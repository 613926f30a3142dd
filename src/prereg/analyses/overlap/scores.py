"""Reading columns of scores into arrays, split into arms and labelled by unit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.estimate import Estimate, Filter
from prereg.artifacts.columns import ColumnType
from prereg.artifacts.engine import identifier, literal, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Floats = NDArray[np.float64]
Keys = NDArray[np.uint64]
"""Labels are held as their hashes."""
Columns = tuple[str, ...]

MOST_UNITS = 5_000
"""An arm is judged by about so many of its units, or of its first rows."""
EVERY_KEY = 2**64 - 1
_MOST_LABEL_COLUMNS = 4
_MOST_EARLIER_ARMS = 64
_MOST_ROWS_AT_ONCE = 1_000_000
_LARGEST_SCORE = 1e150
"""This leaves out NaN, infinity, and scores so large that their squares would overflow."""


class Units(NamedTuple):
    """An arm's units, in the order of their keys."""

    keys: Keys
    means: Floats
    sizes: NDArray[np.intp]
    """How many rows each has."""
    places: NDArray[np.intp]
    """Where in the arm each first occurs."""


class Arm:
    """The rows of one arm, in their table's order. What is derived from them is derived once."""

    def __init__(self, scores: Floats, labels: Mapping[str, Keys]) -> None:
        self.scores = scores
        self.labels = labels
        self._units: dict[tuple[Columns, int], Units] = {}

    def part(self, is_kept: NDArray[np.bool_], without: Columns = ()) -> Arm:
        """Return some of the rows, without some of the columns of labels."""
        labels = {name: keys[is_kept] for name, keys in self.labels.items() if name not in without}
        return Arm(self.scores[is_kept], labels)

    @cached_property
    def ordered(self) -> Floats:
        """The scores, from the least to the greatest."""
        return np.sort(self.scores)

    @cached_property
    def namings(self) -> list[Columns]:
        """Each set of columns that might name a unit."""
        names = tuple(self.labels)[:_MOST_LABEL_COLUMNS]
        sizes = sorted({1, 2, len(names)} - {0})
        return [columns for size in sizes for columns in combinations(names, size)]

    def keys(self, columns: Columns) -> Keys:
        """Return a hash of each row's labels in these columns."""
        keys = self.labels[columns[0]]
        for name in columns[1:]:
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + self.labels[name]
        return keys

    def units(self, columns: Columns, largest_key: int) -> Units:
        """Return the units up to a key. Two tables that stop at one key are left with the same units."""
        if (columns, largest_key) not in self._units:
            keys = self.keys(columns)
            rows = np.flatnonzero(keys <= np.uint64(largest_key))
            rows = rows[np.argsort(keys[rows], kind="stable")]
            starts, sizes = runs(keys[rows])
            means = np.add.reduceat(self.scores[rows], starts) / sizes
            self._units[columns, largest_key] = Units(keys[rows[starts]], means, sizes, rows[starts])
        return self._units[columns, largest_key]


class NewScores:
    """One column of the scores behind an estimate, in the estimate's arms."""

    def __init__(self, arms: list[Arm]) -> None:
        self.arms = arms

    @cached_property
    def largest_keys(self) -> dict[Columns, int]:
        """For each set of columns that might name a unit, the key at which there are enough units."""
        arm = self.arms[0]
        stride = 1 + len(arm.scores) // (40 * MOST_UNITS)
        largest = {}
        for columns in arm.namings:
            keys = np.sort(arm.keys(columns)[::stride])
            starts, _ = runs(keys)
            largest[columns] = int(keys[starts[MOST_UNITS]]) if len(starts) > MOST_UNITS else EVERY_KEY
        return largest


class OldScores:
    """One column of an earlier table, with each way in which the table might split into arms."""

    def __init__(self, whole: Arm, splits: Iterable[Columns], *, may_be_given: bool = False) -> None:
        self.whole = whole
        self.may_be_given = may_be_given
        """Whether the column may be part of the data set, such as gold answers or lengths, and no result."""
        self.splits = [[whole]]
        for columns in splits:
            keys = whole.keys(columns)
            ordered = np.sort(keys)
            starts, _ = runs(ordered)
            if 1 < len(starts) <= _MOST_EARLIER_ARMS:
                self.splits.append([whole.part(keys == key, without=columns) for key in ordered[starts]])


class Layout(NamedTuple):
    """What the columns of an earlier table are for. Tables with one layout can be read together."""

    scores: Columns
    labels: Columns
    splits: tuple[Columns, ...]
    may_be_given: Columns = ()
    """The columns among `scores` that may be part of the data set, and no results."""


def runs(ordered: Keys | Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return where each run of equal values starts, and how long it is."""
    is_edge = np.ones(len(ordered) + 1, dtype=bool)
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:] - edges[:-1]


def layout_of(types: Mapping[str, ColumnType], leaves: Sequence[Estimate]) -> Layout:
    """Return the layout of a table, going by the estimates that read it."""
    measured = {name for leaf in leaves for name in leaf.columns}
    scores = []
    for name, kind in types.items():
        # Whole numbers that no estimate reads are more often ids than scores.
        if kind in ("number", "boolean") or (name in measured and kind != "text"):
            scores.append(name)
    labels = _label_columns(types, leaves)
    splits = set()
    for leaf in leaves:
        splits |= {tuple(leaf.compare), (*leaf.compare, *leaf.where)}
    if not any(leaf.compare for leaf in leaves):
        splits |= {(name,) for name in labels}
    usable = sorted(columns for columns in splits if columns and types.keys() >= set(columns))
    for columns in usable:
        labels += [name for name in columns if name not in labels]
    return Layout(tuple(scores), tuple(labels), tuple(usable))


def _label_columns(types: Mapping[str, ColumnType], leaves: Sequence[Estimate]) -> list[str]:
    """Return the few columns that are likeliest to name units, the likeliest first."""
    candidates: list[str] = []
    excluded: set[str] = set()
    for leaf in leaves:
        candidates += [*reversed(leaf.cluster or []), *leaf.by]
        excluded |= {*leaf.compare, *leaf.columns}
    candidates += [name for name, kind in types.items() if kind in ("text", "integer")]
    usable = types.keys() - excluded
    return [name for name in dict.fromkeys(candidates) if name in usable][:_MOST_LABEL_COLUMNS]


def read_new(
    connection: DuckDBPyConnection, table: str, types: Mapping[str, ColumnType], leaf: Estimate
) -> list[NewScores]:
    """Return each column of numbers that a leaf measures in a table expression."""
    scores = [name for name in leaf.columns if types[name] != "text"]
    cases = " ".join(f"WHEN {_condition(arm)} THEN {number}" for number, arm in enumerate(leaf.arms()))
    arm_number = f"(CASE {cases} ELSE -1 END)::TINYINT"
    numbers, columns = _read(connection, table, arm_number, scores, _label_columns(types, [leaf]))
    found = []
    for column in columns:
        is_usable = np.abs(column.scores) < _LARGEST_SCORE
        arms = [column.part(is_usable & (numbers == number)) for number in range(len(leaf.arms()))]
        found.append(NewScores(arms))
    return found


def read_old(
    connection: DuckDBPyConnection, layout: Layout, stacks: Mapping[Columns, int]
) -> Iterator[tuple[Columns, dict[str, OldScores]]]:
    """Yield each stack of Parquet files with its scores by column. `stacks` gives the rows that each has.

    Small stacks are read many at a time, since a query costs more than their rows do.
    """
    batch: list[Columns] = []
    rows = 0
    for stack, size in stacks.items():
        if batch and rows + size > _MOST_ROWS_AT_ONCE:
            yield from _read_stacks(connection, layout, batch)
            batch, rows = [], 0
        batch.append(stack)
        rows += size
    if batch:
        yield from _read_stacks(connection, layout, batch)


def _read_stacks(
    connection: DuckDBPyConnection, layout: Layout, stacks: list[Columns]
) -> Iterator[tuple[Columns, dict[str, OldScores]]]:
    files = [file for stack in stacks for file in stack]
    # A column of the table's own that is called `file_index` would hide DuckDB's.
    names = ", ".join(map(identifier, dict.fromkeys(layout.scores + layout.labels)))
    parts = [f"SELECT {names}, file_index AS prereg_file FROM {parquet(files)}"]
    if "file_index" in map(str.lower, layout.scores + layout.labels):
        parts = [f"SELECT {names}, {n} AS prereg_file FROM {parquet([file])}" for n, file in enumerate(files)]
    table = f"({' UNION ALL '.join(parts)})"
    file_numbers, columns = _read(connection, table, "prereg_file::INTEGER", layout.scores, layout.labels)

    edges = np.searchsorted(file_numbers, np.cumsum([0, *map(len, stacks)]))
    for stack, start, end in zip(stacks, edges, edges[1:], strict=False):
        by_name = {}
        for name, column in zip(layout.scores, columns, strict=True):
            whole = Arm(
                column.scores[start:end], {key: keys[start:end] for key, keys in column.labels.items()}
            )
            is_usable = np.abs(whole.scores) < _LARGEST_SCORE
            if is_usable.any():
                usable = whole if is_usable.all() else whole.part(is_usable)
                by_name[name] = OldScores(usable, layout.splits, may_be_given=name in layout.may_be_given)
        yield stack, by_name


def _read(
    connection: DuckDBPyConnection, table: str, part: str, scores: Sequence[str], labels: Sequence[str]
) -> tuple[NDArray[np.int32], list[Arm]]:
    """Return the value of the SQL `part` for each row, and each column of scores with all the labels."""
    selected = [part]
    selected += [f"coalesce({identifier(name)}::DOUBLE, 'NaN')" for name in scores]
    selected += [f"hash({identifier(name)}::VARCHAR)" for name in labels]
    named = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(selected))
    parts, *arrays = map(np.asarray, connection.execute(f"SELECT {named} FROM {table}").fetchnumpy().values())
    keys = dict(zip(labels, arrays[len(scores) :], strict=True))
    return parts, [Arm(array, keys) for array in arrays[: len(scores)]]


def _condition(arm: Filter) -> str:
    conditions = [
        f"{identifier(name)} IN ({', '.join(map(literal, labels))})" for name, labels in arm.items()
    ]
    return " AND ".join(conditions) or "true"
