"""The summaries of a plan's phases, and of its smoke runs."""

from collections.abc import Callable

from prereg.audit.claims import Claim
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.smoke import is_on_real_inputs, smoke_results
from prereg.audit.views.progress import progress
from prereg.report.summary.structs import PhaseSummary, SmokeSummary


def summarise_phase(lineage_audit: LineageAudit, name: str, exists: Callable[[str], bool]) -> PhaseSummary:
    """Return how far a phase has got. `exists` says whether the study has a file at a path."""
    status = progress(lineage_audit, name, exists)
    results = lineage_audit.latest.finished(name)
    return PhaseSummary(
        state=status.state,
        attempts=status.attempts,
        why=status.why,
        cells=status.cells,
        cells_done=status.cells - len(status.left),
        rows=status.rows,
        rows_read=status.rows_read,
        made_by=_cells_made_by_other_code(lineage_audit, name),
        facts={label: result.facts for label, result in results.items() if result.facts},
        reads={label: result.reads for label, result in results.items() if result.reads},
        unobserved_cells=_count_unobserved(lineage_audit, name),
    )


def _count_unobserved(lineage_audit: LineageAudit, name: str) -> int:
    if not lineage_audit.plan.phases[name].runs_code:
        return 0
    count = 0
    for label, result in lineage_audit.latest.finished(name).items():
        attempt = None if result.reads else lineage_audit.latest.last_attempt(name, label)
        if attempt and attempt.record.format > 1:
            count += 1
    return count


def _cells_made_by_other_code(lineage_audit: LineageAudit, name: str) -> dict[str, str]:
    """Return the entry whose code made each finished cell that was adopted, or kept through a change."""
    lineage = lineage_audit.lineage
    keeps_cells = any(version.body.kept for version in lineage.versions)
    if not lineage.adopted_by and not keeps_cells:
        return {}
    entries = {}
    for label, result in lineage_audit.latest.finished(name).items():
        first = next(
            attempt
            for attempt in lineage.attempts_at(name, label)
            if attempt.result and attempt.result.output == result.output
        )
        recipe_then = first.version.plan.phases[name].recipe(label, first.body.cell)
        recipe_now = lineage_audit.plan.phases[name].recipe(label, lineage_audit.graph.cells(name)[label])
        if first.version not in lineage.versions or recipe_then != recipe_now:
            entries[label] = lineage_audit.replay.name(first.version.record)
    return entries


def summarise_smoke(lineage_audit: LineageAudit, exists: Callable[[str], bool]) -> SmokeSummary | None:
    """Return what the lineage's smoke runs did, or None if there were none."""
    lineage = lineage_audit.lineage.smoke
    if not lineage or not lineage.runs:
        return None
    smoke_audit = LineageAudit(lineage_audit.replay, lineage)
    estimates = {}
    for name in smoke_audit.plan.estimates:
        values = smoke_audit.current.values(name) or ()
        known = [value for value in values if value.value is not None]
        if known:
            estimates[name] = known
    return SmokeSummary(
        attempts=sum(not attempt.body.rereads for attempt in lineage.all_attempts()),
        phases={name: progress(smoke_audit, name, exists).state for name in smoke_audit.plan.phases},
        estimates=estimates,
        counted=sorted({estimate for _, estimate, _ in smoke_results(lineage_audit.lineage)}),
        fixed=_decisions_glimpsed_in_smoke_runs(lineage_audit),
    )


def _decisions_glimpsed_in_smoke_runs(lineage_audit: LineageAudit) -> list[str]:
    history = lineage_audit.history
    smoke = history.lineage.smoke
    assert smoke
    names = []
    for decision in history.current.graph.decisions:
        attempts = []
        for cell in history.current.cells(Claim(decision)):
            if cell.phase not in lineage_audit.anchors_only:
                attempts += smoke.attempts_at(*cell)
        if any(is_on_real_inputs(attempt, history.lineage) for attempt in attempts):
            names.append(decision.name)
    return names
