"""The cells of a phase's matrix, and the labels that pick out cells, rows and groups."""

from collections.abc import Mapping
from itertools import product
from typing import TypeVar

from prereg.artifacts.columns import Label, label_text

Cell = dict[str, str]
"""One cell of a phase's matrix: its label for each key, and any settings, under keys such as `size.layer`."""
Labels = dict[str, str]
"""Labels by key, as text, that pick out a group or some cells. With no keys, they pick out everything."""
T = TypeVar("T")

MOST_CELLS = 100_000

_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"%,/")}


def cell_label(cell: Cell) -> str:
    """Return a cell's name in records, messages and folders, such as `arm=warm,seed=0`.

    The name does not depend on the order of the keys, and leaves out the cell's settings.
    """
    return ",".join([f"{key}={cell[key].translate(_ESCAPES)}" for key in sorted(cell) if "." not in key])


def cell_name(phase: str, label: str) -> str:
    """Return a cell with its phase, such as `scores[arm=warm]`. A phase's only cell has the phase's name."""
    return f"{phase}[{label}]" if label else phase


def labels_agree(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    """Return whether two sets of labels are the same wherever both have a key."""
    return all(second.get(key, label) == label for key, label in first.items())


def labels_as_text(labels: Mapping[str, Label | None]) -> Labels:
    """Return labels in a form that can be compared across phases, whose columns may differ in type.

    None stands for a label that the plan does not list. It becomes a NUL, which no plan may hold.
    """
    return {key: "\0" if label is None else label_text(label) for key, label in labels.items()}


def combinations(choices: Mapping[str, list[T]]) -> list[dict[str, T]]:
    """Return every way to choose one value for each key. The last key varies fastest."""
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def common_and_own(by_cell: Mapping[str, Mapping[str, T]]) -> tuple[dict[str, T], dict[str, dict[str, T]]]:
    """Split the cells' items into those that all share, which are stored once, and the rest by cell.

    A cell that has no item of its own is left out of the second mapping.
    """
    first, *others = by_cell.values()
    common = {}
    for key, item in first.items():
        if all(key in other and other[key] == item for other in others):
            common[key] = item
    own_by_cell = {}
    for label, items in by_cell.items():
        own = {key: item for key, item in items.items() if key not in common}
        if own:
            own_by_cell[label] = own
    return common, own_by_cell
