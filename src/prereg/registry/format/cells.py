"""Cells."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import TypeVar

from prereg.artifacts.columns import Label, label_text

Cell = dict[str, str]
"""One cell of a phase's matrix: its label for each key, and any settings that go with them."""
Labels = dict[str, str]
"""Labels by key, as text, that pick out a group or some cells. With no keys, they pick out everything."""
T = TypeVar("T")

MOST_CELLS = 100_000


def labels_agree(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    """Whether two sets of labels are the same wherever both have a key."""
    return all(second.get(key, label) == label for key, label in first.items())


def labels_as_text(labels: Mapping[str, Label | None]) -> Cell:
    """Labels in a form that can be compared across phases, whose columns may differ in type.

    None stands for a label that the plan does not list, and so matches none.
    """
    return {key: "\0" if label is None else label_text(label) for key, label in labels.items()}


def combinations(choices: Mapping[str, list[T]]) -> list[dict[str, T]]:
    return [dict(zip(choices, chosen, strict=True)) for chosen in product(*choices.values())]


def common_and_own(by_cell: Mapping[str, Mapping[str, T]]) -> tuple[dict[str, T], dict[str, dict[str, T]]]:
    """The items that all cells share, to be stored once, and the rest by cell."""
    first, *others = by_cell.values()
    common = {
        key: item for key, item in first.items() if all(key in own and own[key] == item for own in others)
    }
    own = {label: {key: items[key] for key in items if key not in common} for label, items in by_cell.items()}
    return common, {label: items for label, items in own.items() if items}


def cell_label(cell: Cell) -> str:
    """`arm=warm,seed=0`: a name for messages and folders that does not depend on the order of the keys."""
    return ",".join([f"{key}={cell[key].translate(_ESCAPES)}" for key in sorted(cell) if "." not in key])


_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"%,/")}
