"""What callers may give the API where it needs an entry, a cell, some names or a path."""

import os
from collections.abc import Mapping, Sequence
from typing import Protocol

from prereg.artifacts.columns import Label, label_text
from prereg.registry.format.cells import Labels


class HasEntry(Protocol):
    @property
    def entry(self) -> str: ...


Entry = int | str | HasEntry
"""A number such as 18, a name such as "G1", or what `add_entry` or `audit` returned."""
LabelsLike = Mapping[str, Label]
Names = str | Sequence[str]
PathLike = str | os.PathLike[str]


def entry_name(entry: Entry) -> str:
    return str(getattr(entry, "entry", entry))


def as_cell(labels: LabelsLike | None) -> Labels:
    return {key: label_text(label) for key, label in (labels or {}).items()}


def as_names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
