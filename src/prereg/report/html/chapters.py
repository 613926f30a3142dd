"""All that a report says of one plan, gathered before any of it is drawn."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from prereg.audit.deviation import Deviation
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.planned import additions, planned
from prereg.audit.sensitivity import Sweep, sweeps
from prereg.ledger.record import Record
from prereg.registry.format.graph import GATES, PHASES, Node
from prereg.report.figures.flow import Flow, flow
from prereg.report.figures.forests import Forest, forests
from prereg.report.html.timeline import Event, timeline
from prereg.report.summary.structs import AuditSummary, Decision, DeviationSummary
from prereg.report.wording import phrases
from prereg.report.wording.seals import seal_lines
from prereg.verify.assurance import Assurance

Differ = Callable[[str, str, str], list[str] | None]
"""From a pinned path and two of its hashes to their line diff, if that may be shown."""
Departure = tuple[DeviationSummary, dict[str, list[str]]]
"""With the line diff of each pinned file that it changed."""


class Evidence(Struct):
    kind: str
    name: str
    decision: Decision
    forests: list[Forest]
    sweeps: list[Sweep]
    is_swept_as_registered: bool


class Delivery(Struct):
    phase: str
    state: str
    planned: str
    delivered: str
    gaps: list[str]


class Chapter(Struct):
    audit: AuditSummary
    flow: Flow
    evidence: list[Evidence]
    timeline: list[Event]
    deviations: list[Departure]
    amendments: list[Departure]
    deliveries: list[Delivery]

    def figures(self) -> dict[str, Flow | Forest]:
        """By a name for their files."""
        plots = {
            f"{item.name}-{forest.estimate}": forest for item in self.evidence for forest in item.forests
        }
        return {"phases": self.flow, **plots}


class Book(Struct):
    chapters: list[Chapter]
    left_out: int
    """How many of the ledger's plans it does not cover."""
    notes: list[Event]
    checkpoint: str
    ledger: Assurance

    @property
    def seals(self) -> list[str]:
        return [text for _, text in seal_lines(self.ledger)] + self.ledger.notes

    def glossary(self) -> dict[str, str]:
        """Of the words that its verdicts use."""
        decisions = (item.decision for chapter in self.chapters for item in chapter.evidence)
        used = {word for item in decisions for word in (item.standing, item.registered, item.current)}
        used.update(chapter.audit.standing for chapter in self.chapters)
        return {word: meaning for word, meaning in phrases.MEANINGS.items() if word in used}


def build_chapter(
    lineage_audit: LineageAudit, audit: AuditSummary, entries: Iterable[Record], differ: Differ
) -> Chapter:
    def with_diffs(summary: DeviationSummary, item: Deviation) -> Departure:
        pins = {
            change.detail: (change.before, change.after) for change in item.changes if change.field == "pins"
        }
        diffs = {path: lines for path, hashes in pins.items() if (lines := differ(path, *hashes))}
        return summary, diffs

    amendments = (item for item in lineage_audit.amendments_and_deviations if item.kind == "amendment")
    return Chapter(
        audit,
        flow(lineage_audit, audit),
        [_evidence(lineage_audit, audit, node) for node in lineage_audit.decisions()],
        timeline(lineage_audit, entries),
        list(map(with_diffs, audit.deviations, lineage_audit.deviations)),
        list(map(with_diffs, audit.amendments, amendments)),
        list(_deliveries(lineage_audit, audit)),
    )


def _evidence(lineage_audit: LineageAudit, audit: AuditSummary, node: Node) -> Evidence:
    registered = sweeps(lineage_audit.registered(node), node)
    swept = registered or sweeps(lineage_audit.current, node)
    kind, decisions = ("Gate", audit.gates) if node.section == GATES else ("Hypothesis", audit.hypotheses)
    plots = forests(lineage_audit, node, swept, is_swept_as_registered=bool(registered))
    return Evidence(kind, node.name, decisions[node.name], plots, swept, bool(registered))


def _deliveries(lineage_audit: LineageAudit, audit: AuditSummary) -> Iterator[Delivery]:
    phases, versions, added = (
        planned(lineage_audit).phases,
        lineage_audit.lineage.versions,
        additions(lineage_audit),
    )
    tallies = [tally for _, tally in lineage_audit.lineage.tallies.values()]
    for name in dict.fromkeys([*phases, *audit.phases, *lineage_audit.lineage.attempts]):
        promise, done = [phrases.promise(phases[name])] if name in phases else [], audit.phases.get(name)
        if (at := added.get(Node(PHASES, name))) is not None:
            verb = "extended" if promise else "added"
            promise.append(f"{verb} after results, by entry {lineage_audit.replay.name(versions[at].record)}")
        own = [tally for tally in tallies if tally.phase == name]
        starts = (
            (gap, "Planned" if gap in own[-1].gaps else "Earlier, planned")
            for tally in own
            for gap in tally.gaps
        )
        gaps = (f"{start} {gap.planned}; delivered {gap.delivered}" for gap, start in starts)
        state, delivered = (done.state, phrases.delivery(done)) if done else ("removed", "")
        yield Delivery(name, state, "; ".join(promise), delivered, list(dict.fromkeys(gaps)))
