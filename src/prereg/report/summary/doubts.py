"""Facts about a verdict that its numbers do not show, where no rule can tell what they mean."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import ESTIMATES, PHASES, Node
from prereg.report.summary.structs import Doubt


def find_doubts(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    """Return the doubts about a gate or a hypothesis, as its plan now has it."""
    return [*_copies(lineage_audit, decision), *_unscored_runs(lineage_audit, decision)]


def _copies(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    history = lineage_audit.history
    doubts = []
    for name in history.current.graph.estimates_read(decision):
        if files := history.files_with_scores.get(name):
            doubts.append(Doubt("copied", history.renames.latest(ESTIMATES, name), sorted(files)))
    return doubts


def _unscored_runs(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    doubts = []
    for phase, attempts in lineage_audit.unscored_work.behind(decision).items():
        entries = dict.fromkeys(lineage_audit.replay.name(attempt.version.record) for attempt in attempts)
        doubts.append(Doubt("unscored", lineage_audit.history.renames.latest(PHASES, phase), list(entries)))
    return doubts
