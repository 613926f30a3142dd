"""What makes a gate or a hypothesis `revised`, for a reader who wants to look at it."""

from prereg.audit.claims import CellId
from prereg.audit.deviation import Deviation
from prereg.audit.exposure import smoke_before
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import PHASES, Node, names_of


def awaited_cells(lineage_audit: LineageAudit, decision: Node) -> list[str]:
    """Return the cells that must give the same rows again, or else a decision is flagged."""
    cells: set[str] = set()
    for deviation in _revising(lineage_audit, decision):
        cells.update(map(str, deviation.awaited))
    return sorted(cells)


def phases_to_smoke_again(lineage_audit: LineageAudit) -> tuple[str, ...]:
    """Return the phases whose smoke rows could lift a flag, by coming out the same under the changed work."""
    history = lineage_audit.history
    if history.lineage.smoke is None or not any(item.kind == "method" for item in lineage_audit.flags):
        return ()
    needed: set[Node] = set()
    for phase in history.current.plan.phases:
        for label in history.current.graph.cells(phase):
            for smoke, real in smoke_before(history.lineage, history.order, CellId(phase, label)):
                is_under_current_plan = real.version.record is lineage_audit.lineage.current.record
                if is_under_current_plan and smoke.version.record is not real.version.record:
                    needed |= lineage_audit.graph.reads(Node(PHASES, real.body.phase))
    return tuple(names_of(PHASES, needed))


def revising_entries(lineage_audit: LineageAudit, decision: Node) -> list[tuple[str, str]]:
    """Return each entry that revises a decision, after the entry that it departs from."""
    replay = lineage_audit.replay
    pairs = []
    for deviation in _revising(lineage_audit, decision):
        if deviation.earlier_try:
            pairs.append((deviation.earlier_try, replay.name(deviation.record)))
        elif deviation.changes and (amended := replay.version(deviation.record.hash).body.amends):
            pairs.append((replay.name(replay.version(amended).record), replay.name(deviation.record)))
    return list(dict.fromkeys(pairs))


def _revising(lineage_audit: LineageAudit, decision: Node) -> list[Deviation]:
    return [item for item in lineage_audit.deviations if decision in {claim.node for claim in item.revises}]
