"""The summaries of a plan's held-out sets, and of the phases that were stopped at one."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.report.summary.structs import HeldOutSummary, LookSummary


def summarise_held_out(lineage_audit: LineageAudit) -> dict[str, HeldOutSummary]:
    """Return each set that a lineage has, with the looks of every plan at it."""
    summaries = {}
    for held in lineage_audit.held_sets:
        looks = []
        for look in held.looks.looks:
            summary = LookSummary(
                entry=lineage_audit.replay.lineage_name(look.lineage),
                time=look.first.record.time,
                phases=sorted({cell.phase for cell in look.attempts}),
                openings=sum(map(len, look.attempts.values())),
                declared=look.was_declared,
            )
            looks.append(summary)
        summaries[held.name] = HeldOutSummary(held.looks.budget, looks)
    return summaries


def sealed_stops(lineage_audit: LineageAudit) -> dict[str, list[str]]:
    """Return the held-out files at which each phase was stopped, in real runs and smoke runs."""
    stops: dict[str, set[str]] = {}
    for attempt in lineage_audit.lineage.real_and_smoke_attempts():
        if attempt.result and attempt.result.sealed:
            stops.setdefault(attempt.body.phase, set()).update(attempt.result.sealed)
    return {phase: sorted(files) for phase, files in stops.items()}
