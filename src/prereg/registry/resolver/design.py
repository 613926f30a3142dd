"""The keys of an estimate that say how its table came about, and what the columns' names add to them.

What a name suggests is stored in the estimate, so its numbers stay as they are when the words change.
"""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.artifacts.column_names import last_word, meaning_of
from prereg.artifacts.columns import Column

_ROW_NUMBERS = ("id", "idx", "index", "uuid", "sample")
"""Alone, these may name an item. Beside a column of items, they only number its rows."""
_REPEATS = ("row", "rollout", "response", "completion", "generation", "trial", "attempt", "epoch")
"""So do these, as in `rollout_id`."""
_COLLECTIONS = ("dataset", "split", "subset", "benchmark", "suite")
"""Each of these may number its items afresh."""


def with_design(estimate: Estimate, declared: Mapping[str, Column]) -> Estimate:
    """Return the estimate with what its table's columns say of its units."""
    if estimate.cluster:
        return replace(estimate, has_runs=are_runs(estimate.cluster))
    if estimate.cluster is None or estimate.folds:
        return estimate
    return replace(estimate, row_key=_row_key(estimate, declared))


def are_runs(units: list[str]) -> bool:
    """Return whether the outermost of these units are runs, such as seeds."""
    return meaning_of(units[:1]) == "run"


def _row_key(estimate: Estimate, declared: Mapping[str, Column]) -> list[str]:
    """Return the columns that together name the item of a row, or none if the table seems to have none."""
    in_use = {*estimate.columns, *estimate.compare, *estimate.by, *estimate.fixed}
    labels = [name for name in declared if name not in in_use and declared[name].type in ("text", "integer")]
    items = [name for name in labels if meaning_of([name]) in ("id", "item")]
    items = [name for name in items if not _may_number_rows(name)] or items
    if not items:
        return []
    collections = [name for name in labels if last_word([name]) in _COLLECTIONS]
    return [*estimate.fixed, *collections, *items]


def _may_number_rows(name: str) -> bool:
    words = re.findall(r"[a-z]+", name.casefold())
    return all(word in (*_ROW_NUMBERS, *_REPEATS) for word in words)
