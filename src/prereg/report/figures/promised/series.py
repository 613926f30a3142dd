"""Sorting a figure's groups into rows and series, and naming them."""

from collections.abc import Iterable, Sequence

from prereg.artifacts.columns import Label, TypedLabels, label_text
from prereg.report.figures.promised.contents import Measure, PromisedFigure

Key = tuple[Label, ...]
"""A group's labels in some of its columns."""


def key_of(group: TypedLabels, columns: Sequence[str]) -> Key:
    """Return a group's labels in these columns."""
    return tuple(group[column] for column in columns)


def keys_in_order(
    promised: PromisedFigure, groups: Iterable[TypedLabels], columns: Sequence[str]
) -> list[Key]:
    """Return the keys that the groups have, in the order in which the plan lists their labels."""

    def rank(key: Key) -> list[tuple[int, Label]]:
        ranks = []
        for column, label in zip(columns, key, strict=True):
            listed = promised.order.get(column, [])
            ranks.append((listed.index(label) if label in listed else len(listed), label))
        return ranks

    return sorted({key_of(group, columns) for group in groups}, key=rank)


def name_of(promised: PromisedFigure, labels: Iterable[Label]) -> str:
    """Return the words for some labels or columns: those that the plan gives, or else their own."""
    names = []
    for label in labels:
        text = label_text(label)
        short = text.removesuffix(".0") if isinstance(label, float) else text
        names.append(promised.figure.labels.get(text) or promised.figure.labels.get(short) or short)
    return ", ".join(names)


def title_of(promised: PromisedFigure, measure: Measure) -> str:
    """Return the title of a measure's axis."""
    name = name_of(promised, [measure.name])
    return f"{name} ({measure.unit})" if measure.unit else name
