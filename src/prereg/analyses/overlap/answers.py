"""Whether a column of texts or whole numbers holds answers that no earlier table had.

A known yes/no column may be an old score, or only the gold label against which new answers are marked. The
answers then sit in a column that is no score, and so does the name of an arm. Answers are told from names by
pairing rows on their item: an arm's name follows from some earlier column, however it is spelled now.

Rows that cannot be paired show nothing, so the scores beside them stay known.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.overlap.scores import Keys
from prereg.artifacts.engine import identifier, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

HashedTable = Mapping[str, Keys]
"""The hash of each value of a table, by column."""
_FEWEST_ITEMS = 10
"""A column with fewer values, some of which repeat, names arms or seeds."""


def read_hashed(connection: DuckDBPyConnection, file: str, columns: Iterable[str]) -> HashedTable:
    """Return these columns of a Parquet file, with each value as its hash."""
    selected = ", ".join(f"hash({name}::VARCHAR) AS {name}" for name in map(identifier, columns))
    arrays = connection.execute(f"SELECT {selected} FROM {parquet([file])}").fetchnumpy()
    return {name: np.asarray(array) for name, array in arrays.items()}


def has_new_answers(new: HashedTable, column: str, labels: Set[str], earlier: Sequence[HashedTable]) -> bool:
    """Return whether some earlier table has this one's items, and none of those gives its `column`.

    `labels` are the columns of this table that would be the gold labels.
    """
    items = [name for name in new.keys() - labels - {column} if _may_name_items(new, name, labels)]
    was_paired = False
    for item in items:
        new_items, new_places = np.unique(new[item], return_inverse=True)
        answers = _of_each_item(new[column], new_places)
        for old in earlier:
            if item not in old:
                continue
            old_items, old_places = np.unique(old[item], return_inverse=True)
            _, here, there = np.intersect1d(new_items, old_items, assume_unique=True, return_indices=True)
            if 2 * len(here) <= len(new_items):
                continue
            if any(
                _gives(_of_each_item(values, old_places)[there], answers[here]) for values in old.values()
            ):
                return False
            was_paired = True
    return was_paired


def _may_name_items(table: HashedTable, name: str, labels: Set[str]) -> bool:
    """Return whether a column has many values, and each has one gold label in all of its rows."""
    count = len(np.unique(table[name]))
    if count < min(_FEWEST_ITEMS, len(table[name])):
        return False
    return all(_count_pairs(table[name], table[label]) == count for label in labels)


def _of_each_item(values: Keys, places: NDArray[np.intp]) -> Keys:
    """Return one hash of each item's values, whatever their order. `places` numbers each row's item."""
    sums = np.zeros(places.max(initial=-1) + 1, np.uint64)
    np.add.at(sums, places, values)
    return sums


def _count_pairs(first: Keys, second: Keys) -> int:
    return len(np.unique(np.column_stack([first, second]), axis=0))


def _gives(old: Keys, new: Keys) -> bool:
    """Return whether the new values are the old ones, or are other names for their groups."""
    if np.array_equal(old, new):
        return True
    groups = len(np.unique(old))
    if 2 * groups > len(old):  # Any column follows from one whose values seldom repeat.
        return False
    return _count_pairs(old, new) == groups
