"""All that the report says, gathered before any of it is drawn. It has a chapter for each plan."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from prereg.audit.deviation import Deviation
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.prose import prose_diff
from prereg.audit.verdicts.sensitivity import Sweep, sweeps
from prereg.audit.views.planned import additions, planned, under_latest_names
from prereg.ledger.record import Record
from prereg.registry.format.graph import GATES, PHASES, Node
from prereg.report.figures.flow import Flow, build_flow
from prereg.report.figures.forests import Forest, build_forests
from prereg.report.figures.promised.contents import PromisedFigure
from prereg.report.html.timeline import Event, build_timeline
from prereg.report.summary.structs import AuditSummary, Decision, DeviationSummary
from prereg.report.wording.opening import Opening, build_opening
from prereg.report.wording.phases import describe_delivery, describe_promise
from prereg.report.wording.seals import seal_lines
from prereg.report.wording.sentences import change_anchor
from prereg.verify.assurance import Assurance

Differ = Callable[[str, str, str], list[str] | None]
"""A function from a pinned path and two of its hashes to their line diff, or None if it may not be shown."""


class DecisionSection(Struct):
    """A gate or a hypothesis, with its plots and with how its verdict would turn if a threshold moved."""

    kind: str
    name: str
    decision: Decision
    forests: list[Forest]
    sweeps: list[Sweep]
    is_swept_as_registered: bool


class DeviationSection(Struct):
    """A deviation or an amendment, with the line diff of each pinned file that it changed."""

    summary: DeviationSummary
    diffs: dict[str, list[str]]
    anchor: str = ""
    """What the opening calls it in links. An amendment, which no opening mentions, has none."""


class Delivery(Struct):
    """What one phase was planned to deliver, against what it did."""

    phase: str
    state: str
    planned: str
    delivered: str
    gaps: list[str]


class Chapter(Struct):
    """All that the report says of one plan."""

    audit: AuditSummary
    opening: Opening
    flow: Flow
    decisions: list[DecisionSection]
    timeline: list[Event]
    deviations: list[DeviationSection]
    harmless_changes: list[DeviationSection]
    deliveries: list[Delivery]
    promised: list[PromisedFigure] = []
    """The figures that the plan registers. They may need tables, so they are added afterwards."""

    def figures(self) -> dict[str, Flow | Forest]:
        """Return the chapter's figures, each under a name for its file."""
        figures: dict[str, Flow | Forest] = {"phases": self.flow} if self.flow.steps else {}
        for section in self.decisions:
            for forest in section.forests:
                figures[f"{section.name}-{forest.estimate}"] = forest
        return figures


class ReportContents(Struct):
    """The whole report."""

    chapters: list[Chapter]
    left_out: int
    """How many of the ledger's plans it does not cover."""
    notes: list[Event]
    checkpoint: str
    ledger: Assurance
    origin: str | None = None
    """The address from which the study can be cloned, if it has one."""
    is_anonymous: bool = False

    @property
    def is_timestamped(self) -> bool:
        """Whether a timestamp that was checked dates any of the ledger."""
        return any(witness.time for witness in self.ledger.witnessed)

    @property
    def seals(self) -> list[str]:
        """The sentences that say who signed the ledger and what witnessed it."""
        return [line.text for line in seal_lines(self.ledger)] + self.ledger.notes


def build_chapter(
    lineage_audit: LineageAudit, audit: AuditSummary, entries: Iterable[Record], differ: Differ
) -> Chapter:
    """Return the chapter of a lineage. `entries` are its entries, with the notes about them."""
    amendments = [item for item in lineage_audit.amendments_and_deviations if item.kind == "amendment"]
    changes = _deviation_sections(audit.amendments, amendments, differ)
    deviations = _deviation_sections(audit.deviations, lineage_audit.deviations, differ)
    for position, section in enumerate(deviations):
        section.anchor = change_anchor(position)
        changes.append(section)
    return Chapter(
        audit=audit,
        opening=build_opening(audit),
        flow=build_flow(lineage_audit, audit),
        decisions=[_decision_section(lineage_audit, audit, node) for node in lineage_audit.decisions()],
        timeline=build_timeline(lineage_audit, entries),
        deviations=[section for section in changes if not section.summary.is_harmless],
        harmless_changes=[section for section in changes if section.summary.is_harmless],
        deliveries=_deliveries(lineage_audit, audit),
    )


def _decision_section(lineage_audit: LineageAudit, audit: AuditSummary, node: Node) -> DecisionSection:
    registered_sweeps = sweeps(lineage_audit.registered(node), node)
    is_registered = bool(registered_sweeps)
    shown_sweeps = registered_sweeps or sweeps(lineage_audit.current, node)
    is_gate = node.section == GATES
    return DecisionSection(
        kind="Gate" if is_gate else "Hypothesis",
        name=node.name,
        decision=audit.gates[node.name] if is_gate else audit.hypotheses[node.name],
        forests=build_forests(lineage_audit, node, shown_sweeps, is_swept_as_registered=is_registered),
        sweeps=shown_sweeps,
        is_swept_as_registered=is_registered,
    )


def _deviation_sections(
    summaries: list[DeviationSummary], deviations: Iterable[Deviation], differ: Differ
) -> list[DeviationSection]:
    sections = []
    for summary, deviation in zip(summaries, deviations, strict=True):
        pin_changes = {change.detail: change for change in deviation.changes if change.field == "pins"}
        diffs = {}
        for path, change in pin_changes.items():
            lines = differ(path, change.before, change.after)
            if lines:
                diffs[path] = lines
        for change in deviation.changes:
            if change.field == "prose":
                diffs["The prose"] = prose_diff(change.before, change.after)
        sections.append(DeviationSection(summary, diffs))
    return sections


def _deliveries(lineage_audit: LineageAudit, audit: AuditSummary) -> list[Delivery]:
    """Return a delivery for every phase that was planned, is planned now, or has ever run."""
    lineage = lineage_audit.lineage
    planned_phases = under_latest_names(lineage_audit, PHASES, planned(lineage_audit).phases)
    attempted = under_latest_names(lineage_audit, PHASES, lineage.attempts)
    added_in = additions(lineage_audit)
    deliveries = []
    for name in dict.fromkeys([*planned_phases, *audit.phases, *attempted]):
        promises = [describe_promise(planned_phases[name])] if name in planned_phases else []
        version = added_in.get(lineage_audit.history.renames.node(PHASES, name))
        if version is not None:
            verb = "extended" if promises else "added"
            entry = lineage_audit.replay.name(lineage.versions[version].record)
            promises.append(f"{verb} after results, by entry {entry}")
        summary = audit.phases.get(name)
        delivery = Delivery(
            phase=name,
            state=summary.state if summary else "removed",
            planned="; ".join(promises),
            delivered=describe_delivery(summary) if summary else "",
            gaps=_gap_lines(lineage_audit, name),
        )
        deliveries.append(delivery)
    return deliveries


def _gap_lines(lineage_audit: LineageAudit, phase: str) -> list[str]:
    """Return a line for each way in which a phase fell short, including those that were later made good."""
    renames = lineage_audit.history.renames
    tallies = []
    for _, tally in lineage_audit.lineage.tallies.values():
        if renames.node(PHASES, tally.phase) == renames.node(PHASES, phase):
            tallies.append(tally)
    lines = []
    for tally in tallies:
        for gap in tally.gaps:
            start = "Planned" if gap in tallies[-1].gaps else "Earlier, planned"
            lines.append(f"{start} {gap.planned}; delivered {gap.delivered}")
    return list(dict.fromkeys(lines))
