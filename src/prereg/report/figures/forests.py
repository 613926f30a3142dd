"""What the forest plots of a gate or a hypothesis show: one plot for each estimate that its rules read."""

from typing import NamedTuple

from msgspec import Struct

from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.reference_lines import ReferenceLine, find_reference_lines
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.renames import Renames
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.sensitivity import Sweep
from prereg.registry.format.graph import ESTIMATES, Node
from prereg.report.wording.estimates import group_name


class ForestRow(Struct):
    """One group's value as registered and, only where that differs, its value now."""

    label: str
    registered: Value | None = None
    current: Value | None = None


class VerdictStrip(NamedTuple):
    """A band under a plot that gives the verdict at each place where a threshold could have stood."""

    label: str
    sweep: Sweep


class Forest(Struct):
    """The values of one estimate, against the thresholds that one decision's rules hold them to."""

    estimate: str
    definition: str
    redefinition: str
    """The estimate's definition now, or an empty text if it has not changed."""
    unit: str | None
    levels: list[float]
    rows: list[ForestRow]
    registered_lines: list[ReferenceLine]
    moved_lines: list[ReferenceLine]
    anchors: dict[str, Value]
    strips: list[VerdictStrip]


class _PlanReading:
    """The values and the thresholds that a decision reads under one version of its plan.

    Estimates go by their latest names here, so that a renamed one has a single plot.
    """

    def __init__(self, evaluator: Evaluator, decision: Node, renames: Renames) -> None:
        self.evaluator = evaluator
        self._own_names = {renames.latest(ESTIMATES, name): name for name in evaluator.plan.estimates}
        self.values: dict[str, list[Value]] = {}
        names = evaluator.graph.names_in_rules(decision)
        for name in names:
            values = evaluator.reported_values(name) if name in evaluator.plan.estimates else []
            if values:
                self.values[renames.latest(ESTIMATES, name)] = values
        # The lines are found without data, because one version may lack the results that the other has.
        evidence = {
            name: evaluator.threshold(name) if name in evaluator.plan.thresholds else list[Value]()
            for name in names
        }
        self._lines = find_reference_lines(evaluator.graph.rules(decision), evidence) if evidence else []

    def lines_of(self, estimate: str) -> list[ReferenceLine]:
        return [line for line in self._lines if line.estimate == self._own_names.get(estimate)]

    def estimate(self, name: str) -> Estimate:
        return self.evaluator.plan.estimates[self._own_names[name]]


def build_forests(
    lineage_audit: LineageAudit, decision: Node, sweeps: list[Sweep], *, is_swept_as_registered: bool
) -> list[Forest]:
    """Return a plot for each estimate with values that a decision reads, as registered or now."""
    renames = lineage_audit.history.renames
    registered = _PlanReading(lineage_audit.registered(decision), decision, renames)
    current = _PlanReading(lineage_audit.current, decision, renames)
    forests = []
    for name in {**registered.values, **current.values}:
        strips = _strips(renames.all_names(ESTIMATES, name), sweeps, is_swept_as_registered)
        forests.append(_build_forest(name, registered, current, strips))
    return forests


def _build_forest(
    name: str, registered: _PlanReading, current: _PlanReading, strips: list[VerdictStrip]
) -> Forest:
    reading = registered if name in registered.values else current
    estimate = reading.estimate(name)
    latest = current.estimate(name) if name in current.values else estimate
    definition = describe_estimate(estimate)
    latest_definition = describe_estimate(latest)
    registered_lines = registered.lines_of(name)
    current_lines = current.lines_of(name)
    registered_places = {line.value for line in registered_lines}
    return Forest(
        estimate=name,
        definition=definition,
        redefinition="" if latest_definition == definition else latest_definition,
        unit=estimate.unit,
        levels=list(dict.fromkeys((estimate.level, latest.level))),
        rows=_rows(name, registered.values.get(name, []), current.values.get(name, [])),
        registered_lines=_without_bare_zero(registered_lines),
        moved_lines=[line for line in current_lines if line.value not in registered_places],
        anchors=_anchors(reading.evaluator, registered_lines + current_lines),
        strips=strips,
    )


def _without_bare_zero(lines: list[ReferenceLine]) -> list[ReferenceLine]:
    """Leave out the 0 of `x.low > 0`, which the axis's own zero shows, unless it is the only threshold."""
    return [line for line in lines if line.value or line.label] or lines


def _strips(names: list[str], sweeps: list[Sweep], is_swept_as_registered: bool) -> list[VerdictStrip]:
    own_sweeps = []
    for sweep in sweeps:
        if sweep.stretches and any(name in sweep.cutoff.estimates for name in names):
            own_sweeps.append(sweep)
    strips = []
    for sweep in own_sweeps:
        # A bare "verdict" would read as the verdict at each value of the estimate.
        verdict = "The verdict" if is_swept_as_registered else "The latest plan's verdict"
        moved = sweep.cutoff.name if len(own_sweeps) > 1 else "the threshold"
        strips.append(VerdictStrip(f"{verdict}, if {moved} were moved along this axis:", sweep))
    return strips


def _rows(estimate: str, registered: list[Value], current: list[Value]) -> list[ForestRow]:
    rows: dict[str, ForestRow] = {}
    for value in registered:
        rows[str(value.group)] = ForestRow(group_name(value.group) or estimate, value)
    for value in current:
        row = rows.setdefault(str(value.group), ForestRow(group_name(value.group) or estimate))
        old = row.registered
        if old is None or (old.value, old.low, old.high) != (value.value, value.low, value.high):
            row.current = value
    return list(rows.values())


def _anchors(evaluator: Evaluator, lines: list[ReferenceLine]) -> dict[str, Value]:
    """Return the span of each anchor of the thresholds that these lines are drawn for."""
    thresholds: set[str] = set()
    for line in lines:
        thresholds.update(line.thresholds)
    spans = {}
    for anchoring in evaluator.anchorings:
        if anchoring.span and anchoring.threshold in thresholds:
            spans[anchoring.anchor] = anchoring.span
    return spans
