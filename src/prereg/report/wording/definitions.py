"""What a paper's tables and figures share: an estimate's definition, and its groups' order and names."""

from collections.abc import Iterable, Mapping, Sequence

from prereg.analyses.corrections import adjusts_intervals
from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Label, TypedLabels, label_text
from prereg.registry.format.plan import Plan

Key = tuple[Label, ...]
"""A group's labels in some of its columns."""


def define_estimate(plan: Plan, name: str) -> str:
    """Return a sentence such as: lift is the mean of score, warm minus base, with 95% intervals."""
    estimate = plan.estimates[name]
    return f"{name} is the {describe_estimate(estimate)}, {_describe_intervals(plan, estimate)}."


def _describe_intervals(plan: Plan, estimate: Estimate) -> str:
    if estimate.cluster is None:
        return "with no interval"
    allowances = []
    if adjusts_intervals(estimate):
        allowances.append("multiple comparisons")
    if plan.is_staged(estimate):
        allowances.append("early stopping")
    level = f"{estimate.level * 100:g}%"
    intervals = f"{level} intervals" if estimate.by else f"its {level} interval"
    units = " and ".join(estimate.cluster) or "rows"
    widened = f", widened for {' and '.join(allowances)}" if allowances else ""
    return f"with {intervals} over {units}{widened}"


def listed_order(plan: Plan, estimate: Estimate) -> dict[str, list[Label]]:
    """Return the labels of each of an estimate's columns in the order of the plan, where it lists them."""
    order = plan.phases[estimate.source].listed_labels()
    if estimate.versus:
        order[estimate.by[-1]] = estimate.versus
    return order


def group_key(group: TypedLabels, columns: Sequence[str]) -> Key:
    """Return a group's labels in these columns."""
    return tuple(group[column] for column in columns)


def keys_in_order(
    order: Mapping[str, list[Label]], groups: Iterable[TypedLabels], columns: Sequence[str]
) -> list[Key]:
    """Return the keys that the groups have. Labels that `order` does not list come last, and are sorted."""

    def rank(key: Key) -> list[tuple[int, Label]]:
        ranks = []
        for column, label in zip(columns, key, strict=True):
            listed = order.get(column, [])
            ranks.append((listed.index(label) if label in listed else len(listed), label))
        return ranks

    return sorted({group_key(group, columns) for group in groups}, key=rank)


def short_label(label: Label) -> str:
    """Return a label as a paper would print it, in which a whole number has no decimal point."""
    return label_text(label).removesuffix(".0") if isinstance(label, float) else label_text(label)
