"""Labels that are nearly one that an estimate asks for. Leaving out their rows in silence would bias it."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Label
from prereg.artifacts.engine import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def lookalike(
    connection: DuckDBPyConnection, estimate: Estimate, table: str, groups: Sequence[dict[str, Label]] | None
) -> str | None:
    """A note on the first such label. It is so near to one in the plan that quoting it tells no secret."""
    listed = {name: [group[name] for group in groups] for name in estimate.by} if groups else {}
    for column, labels in {**listed, **estimate.where, **estimate.compare}.items():
        if wanted := {_fold(label): label for label in labels if isinstance(label, str)}:
            found = connection.execute(f"SELECT DISTINCT {identifier(column)} FROM {table}").fetchall()
            for label in sorted({row[0] for row in found}.difference(labels, [None])):
                if twin := wanted.get(_fold(label)):
                    return f"some rows have the {column} {label!r}, which may or may not mean {twin!r}"
    return None


def _fold(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
