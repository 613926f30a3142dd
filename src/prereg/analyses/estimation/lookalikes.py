"""Labels that are nearly one that an estimate asks for. Leaving out their rows in silence would bias it."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.analyses.estimate import Estimate, Filter
from prereg.artifacts.columns import TypedLabels
from prereg.artifacts.engine import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def lookalike_note(
    connection: DuckDBPyConnection, estimate: Estimate, table: str, groups: Sequence[TypedLabels] | None
) -> str | None:
    """Return a note on the first such label in the table, or None if there is none.

    `groups` are those that the plan expects. The label is so near to one in the plan that quoting it
    tells no secret.
    """
    wanted: Filter = {}
    if groups:
        for column in estimate.by:
            wanted[column] = [group[column] for group in groups]
    wanted |= estimate.where | estimate.compare

    for column, labels in wanted.items():
        by_plain_form = {plain_form(label): label for label in labels if isinstance(label, str)}
        if not by_plain_form:
            continue
        rows = connection.execute(f"SELECT DISTINCT {identifier(column)} FROM {table}").fetchall()
        others = {label for (label,) in rows} - {None, *labels}
        for label in sorted(others):
            intended = by_plain_form.get(plain_form(label))
            if intended:
                return f"some rows have the {column} {label!r}, which may or may not mean {intended!r}"
    return None


def plain_form(label: str) -> str:
    """Return the label without its letter case, spacing, Unicode variants or final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
