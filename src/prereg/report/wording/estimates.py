"""The values of estimates, and the anchors of thresholds, in words."""

from collections.abc import Mapping
from typing import NamedTuple

from prereg.analyses.estimate import Value
from prereg.artifacts.columns import Label, label_text
from prereg.audit.verdicts.evidence import Anchoring
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.sentences import series
from prereg.words import figure, join_present

AS_REGISTERED = "as registered"
_MOST_BRIEF_VALUES = 4


class ShownValue(NamedTuple):
    """One row of a table of estimates."""

    value: Value
    version: str
    """`as registered` or `now` if the table has both for this group, and otherwise empty."""
    is_a_test: bool
    is_made_as_above: bool
    """Whether the row above is of the same estimate, with the same design and method."""


def shown_values(audit: AuditSummary) -> dict[str, list[ShownValue]]:
    """Return each estimate's current values, each after the registered one that it has replaced, if any."""
    shown: dict[str, list[ShownValue]] = {}
    for name in {**audit.estimates, **audit.registered_estimates}:
        replaced = {group_name(value.group): value for value in audit.registered_estimates.get(name, ())}
        rows = []
        for value in audit.estimates.get(name, ()):
            registered = replaced.pop(group_name(value.group), None)
            if registered:
                rows.append((registered, AS_REGISTERED))
            rows.append((value, "now" if registered else ""))
        rows += [(value, AS_REGISTERED) for value in replaced.values()]

        shown[name] = []
        above = None
        for value, version in rows:
            making = (value.design, value.method)
            shown[name].append(ShownValue(value, version, name in audit.tests, making == above))
            above = making
    return shown


def group_name(group: Mapping[str, Label]) -> str:
    """Return a group's labels, without their keys."""
    return ", ".join(label_text(label) for label in group.values())


def tell_dropped(subject: str, dropped: Mapping[str, list[str]]) -> dict[str, str]:
    """Return, for each gate that drops groups, a sentence on which of them the subject leaves out."""
    return {
        gate: f"As planned, {subject} leaves out {series(groups, 8)}, which failed the gate {gate}."
        for gate, groups in dropped.items()
    }


def describe_briefly(values: list[Value], unit: str | None = None) -> str:
    """Return an estimate's values with no intervals, as in `1 for a and 2 for b`. Many give their range."""
    numbers = [value.value for value in values if value.value is not None]
    if len(values) > _MOST_BRIEF_VALUES and numbers:
        return f"{figure(min(numbers))} to {figure(max(numbers))} over {len(values):,} groups"
    texts = [
        join_present(describe_number(value, unit), group_name(value.group), separator=" for ")
        for value in values
    ]
    return series(texts, _MOST_BRIEF_VALUES)


def value_name(estimate: str, shown: ShownValue) -> str:
    """Return the name of one of an estimate's values, such as `lift: llama, as registered`."""
    group = shown.value.group
    return join_present(f"{estimate}: {group_name(group)}" if group else estimate, shown.version)


def indexed_name(estimate: str, group: Mapping[str, Label]) -> str:
    """Return the name of an estimate in one group as a rule would write it, such as `lift[llama]`."""
    return f"{estimate}[{group_name(group)}]" if group else estimate


def describe_number(value: Value, unit: str | None) -> str:
    """Return the value itself, with its unit if it is known."""
    if unit and value.value is not None:
        return f"{figure(value.value)} {unit}"
    return figure(value.value)


def describe_interval(value: Value) -> str:
    """Return a value's interval, or an empty text if it has none."""
    if not value.has_interval:
        return ""
    return f"{figure(value.low)} to {figure(value.high)}"


def describe_details(shown: ShownValue, *, with_method: bool = True) -> str:
    """Return a value's p-values and counts and, unless the row above has said so, how it was computed."""
    value = shown.value
    parts = []
    if value.p is not None and shown.is_a_test:
        parts.append(f"p = {figure(value.p)}")
    if value.p_adjusted is not None:
        parts.append(f"adjusted {figure(value.p_adjusted)}")
    parts.append(f"n = {value.n:,}")
    if value.missing:
        parts.append(f"{value.missing:,} missing")
    if not shown.is_made_as_above:
        parts += [value.design, value.method if with_method else ""]
    return join_present(*parts, value.note)


def describe_anchoring(anchoring: Anchoring) -> str:
    """Return how a threshold compares with its anchor, which shows the span of its meter."""
    threshold = anchoring.threshold
    span = anchoring.span
    if span is None:
        return f"{threshold} waits for its anchor, {anchoring.anchor}"
    anchor = f"{anchoring.anchor} = {figure(span.value)}"
    interval = describe_interval(span)
    if interval:
        anchor += f" ({interval})"
    if anchoring.verdict == "backwards":
        return f"{threshold} has an anchor that runs the other way: {anchor}"
    if anchoring.value is None or not span.value:
        return f"{threshold} has an anchor that shows no span: {anchor}"
    ratio = figure(abs(anchoring.value / span.value), 2)
    text = f"{threshold} = {figure(anchoring.value)} is {ratio}× its anchor, {anchor}"
    if span.low is not None and span.high is not None and span.low <= 0 <= span.high:
        text += ", whose interval includes no span at all"
    if anchoring.verdict == "beyond":
        text += ", which is beyond the meter's span"
    return text
