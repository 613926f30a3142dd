"""What the forest plots of a gate or a hypothesis show: one plot for each estimate that its rules read."""

from msgspec import Struct

from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Value
from prereg.analyses.rules.reference_lines import ReferenceLine, find_reference_lines
from prereg.audit.evaluator import Evaluator
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.sensitivity import Sweep
from prereg.registry.format.graph import Node
from prereg.report.wording import phrases


class Row(Struct):
    label: str
    registered: Value | None = None
    current: Value | None = None
    """Only where it differs."""


class Forest(Struct):
    estimate: str
    definition: str
    redefinition: str
    """If the current values are of another statistic."""
    unit: str | None
    levels: list[float]
    rows: list[Row]
    registered: list[ReferenceLine]
    moved: list[ReferenceLine]
    anchors: dict[str, Value]
    strips: list[tuple[str, Sweep]]
    """Each with its label."""


def forests(
    lineage_audit: LineageAudit, decision: Node, sweeps: list[Sweep], *, is_swept_as_registered: bool
) -> list[Forest]:
    first, now = lineage_audit.registered(decision), lineage_audit.current
    values = [_values(view, decision) for view in (first, now)]
    lines = [_reference_lines(view, decision) for view in (first, now)]
    found, when = [], "" if is_swept_as_registered else " now"
    for name in {**values[0], **values[1]}:
        view = first if name in values[0] else now
        estimate = view.plan.estimates[name]
        latest = now.plan.estimates[name] if name in values[1] else estimate
        registered, current = ([line for line in each if line.estimate == name] for each in lines)
        own = [sweep for sweep in sweeps if name in sweep.cutoff.estimates and sweep.stretches]
        found.append(
            Forest(
                name,
                describe_estimate(estimate),
                describe_estimate(latest) if describe_estimate(latest) != describe_estimate(estimate) else "",
                estimate.unit,
                list(dict.fromkeys((estimate.level, latest.level))),
                _rows(name, values[0].get(name, []), values[1].get(name, [])),
                # The 0 of `x.low > 0` is drawn as the axis's own zero, unless it is the only threshold.
                [line for line in registered if line.value or line.label] or registered,
                [line for line in current if line.value not in {old.value for old in registered}],
                _anchors(view, registered + current),
                [((f"by {sweep.cutoff.name}" if own[1:] else "verdict") + when, sweep) for sweep in own],
            )
        )
    return found


def _values(view: Evaluator, decision: Node) -> dict[str, list[Value]]:
    names = (name for name in view.graph.names_in_rules(decision) if name in view.plan.estimates)
    return {name: values for name in names if (values := view.reported_values(name))}


def _reference_lines(view: Evaluator, decision: Node) -> list[ReferenceLine]:
    """They need no data: a view may lack the results that the other one has."""
    evidence = {
        name: view.threshold(name) if name in view.plan.thresholds else list[Value]()
        for name in view.graph.names_in_rules(decision)
    }
    return find_reference_lines(view.graph.rules(decision), evidence) if evidence else []


def _rows(name: str, registered: list[Value], current: list[Value]) -> list[Row]:
    rows: dict[str, Row] = {}
    for value in registered:
        rows[str(value.group)] = Row(phrases.group_name(value.group) or name, value)
    for value in current:
        row = rows.setdefault(str(value.group), Row(phrases.group_name(value.group) or name))
        old = row.registered
        if old is None or (old.value, old.low, old.high) != (value.value, value.low, value.high):
            row.current = value
    return list(rows.values())


def _anchors(view: Evaluator, lines: list[ReferenceLine]) -> dict[str, Value]:
    named = {name for line in lines for name in line.thresholds}
    return {item.anchor: item.span for item in view.anchorings if item.threshold in named and item.span}
