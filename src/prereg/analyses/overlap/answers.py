"""Whether a column of texts or whole numbers holds answers that no earlier table had.

A known yes/no column may be an old score, or only the gold label against which new answers are marked. The
answers then sit in a column that is no score, and so does the name of an arm. Answers are told from names by
pairing rows on their unit: an arm's name follows from some earlier column, however it is spelled now.

Rows that cannot be paired show nothing, so the scores beside them stay known.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from prereg.analyses.overlap.scores import Keys
from prereg.artifacts.engine import identifier, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

HashedTable = Mapping[str, Keys]
"""The hash of each value of a table, by column."""


def read_hashed(connection: DuckDBPyConnection, file: str, columns: Iterable[str]) -> HashedTable:
    """Return these columns of a Parquet file, with each value as its hash."""
    selected = ", ".join(f"hash({name}::VARCHAR) AS {name}" for name in map(identifier, columns))
    arrays = connection.execute(f"SELECT {selected} FROM {parquet([file])}").fetchnumpy()
    return {name: np.asarray(array) for name, array in arrays.items()}


def has_new_answers(new: HashedTable, column: str, earlier: Iterable[HashedTable]) -> bool:
    """Return whether some earlier table has this one's units, and none of those gives its `column`."""
    was_paired = False
    for old in earlier:
        for unit in (new.keys() & old.keys()) - {column}:
            if not (_is_unique(new[unit]) and _is_unique(old[unit])):
                continue
            _, here, there = np.intersect1d(new[unit], old[unit], assume_unique=True, return_indices=True)
            if 2 * len(here) <= len(new[unit]):
                continue
            if any(_gives(values[there], new[column][here]) for values in old.values()):
                return False
            was_paired = True
    return was_paired


def _is_unique(values: Keys) -> bool:
    return len(np.unique(values)) == len(values)


def _gives(old: Keys, new: Keys) -> bool:
    """Return whether the new values are the old ones, or are other names for their groups."""
    if np.array_equal(old, new):
        return True
    groups = len(np.unique(old))
    if 2 * groups > len(old):  # Any column follows from one whose values seldom repeat.
        return False
    return len(np.unique(np.column_stack([old, new]), axis=0)) == groups
