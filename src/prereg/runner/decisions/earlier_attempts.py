"""Which attempts came early enough that their tables may hold a plan's scores."""

from collections.abc import Iterator

from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_audit import LineageAudit


def earlier_attempts(lineage_audit: LineageAudit, source: str) -> Iterator[list[Attempt]]:
    """Yield the sets of attempts, of any lineage, that might hold the scores of the phase `source`."""
    lineages = list(lineage_audit.replay.lineages.values())
    for other in lineage_audit.replay.lineages.values():
        if other is not lineage_audit.lineage:  # A plan's own reproductions never count against it.
            lineages += other.reproductions
    if lineage_audit.lineage.smoke:
        lineages.append(lineage_audit.lineage.smoke)
    for lineage in lineages:
        for phase in lineage.attempts:
            # The replay needs no search to know that a phase has its own scores.
            if lineage is not lineage_audit.lineage or phase != source:
                yield from _sets_of_attempts(lineage_audit, lineage, phase)


def _sets_of_attempts(lineage_audit: LineageAudit, lineage: Lineage, phase: str) -> list[list[Attempt]]:
    """Return a phase's cells' first tables as one set, their second tables as another, and so on.

    Only attempts that did not come after the current plan count, and tables in one set have the same columns.
    """
    order = lineage_audit.replay.order
    current_plan = lineage_audit.lineage.current.record.hash
    sets: dict[tuple[int, str], list[Attempt]] = {}
    for attempts in lineage.attempts[phase].values():
        turn = 0
        for attempt in attempts:
            if attempt.table and not order.precedes(current_plan, attempt.record.hash):
                sets.setdefault((turn, repr(attempt.table.columns)), []).append(attempt)
                turn += 1
    return list(sets.values())
