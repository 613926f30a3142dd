"""Audits, with the parts that need more than one lineage's records: seals, related entries and tables."""

from functools import partial

from prereg.api.arguments import Entry, find_lineage_audit
from prereg.artifacts.store import LOG
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.views.related import Relations
from prereg.report.audits import Audit, Audits, build_audit
from prereg.report.summary.builder import add_relations
from prereg.verify.assurance import Assurance, Trust
from prereg.verify.witnesses import require_assurance
from prereg.workspace.entries.edited_documents import describe_edited_documents
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace

_MOST_RELATED = 5
"""How many related entries an audit lists when it is one of several."""


def audit(workspace: Workspace, entry: Entry | None, diagnostics: bool | None, trust: Trust) -> Audit:
    """Return the audit of one lineage."""
    lineage_audit = find_lineage_audit(workspace, entry)
    return build_audits(workspace, [lineage_audit], diagnostics, require_assurance(workspace, trust))[0]


def audit_all(workspace: Workspace, diagnostics: bool | None, trust: Trust) -> Audits:
    """Return the audit of every lineage."""
    lineage_audits = list(workspace.lineage_audits().values())
    if diagnostics is None and len(lineage_audits) > 1:
        diagnostics = False
    return build_audits(workspace, lineage_audits, diagnostics, require_assurance(workspace, trust))


def build_audits(
    workspace: Workspace, lineage_audits: list[LineageAudit], diagnostics: bool | None, assurance: Assurance
) -> Audits:
    """Return the full audits of these lineages. With None, `diagnostics` cover only the small tables."""
    relations = Relations(workspace.replay())
    workspace.warn_of_lacking()
    by_id = {lineage_audit.lineage.id: lineage_audit for lineage_audit in lineage_audits}
    most_related = _MOST_RELATED if len(lineage_audits) > 1 else None

    def audit_of(lineage_id: str) -> LineageAudit:
        return by_id.get(lineage_id) or workspace.lineage_audit(lineage_id)

    audits = Audits()
    for lineage_audit in lineage_audits:
        summary = build_audit(lineage_audit, partial(has_file, workspace))
        summary.ledger = assurance
        summary.warnings = summary.warnings + describe_edited_documents(workspace, [lineage_audit.lineage])
        for name, phase in summary.phases.items():
            if phase.state == "running":
                phase.logs = _live_logs(workspace, lineage_audit, name)
        add_relations(summary, lineage_audit, relations, audit_of, most_related)
        if diagnostics is not False:
            from prereg.workspace.diagnostics import diagnose_lineage

            summary.diagnostics = diagnose_lineage(workspace, lineage_audit, any_size=bool(diagnostics))
            if any(estimate.is_version_1 for estimate in lineage_audit.plan.estimates.values()):
                from prereg.runner.decisions.newest_methods import differences

                summary.warnings += differences(workspace, lineage_audit, any_size=bool(diagnostics))
        audits.append(summary)
    return audits


def _live_logs(workspace: Workspace, lineage_audit: LineageAudit, phase: str) -> dict[str, str]:
    """Return the path of the log of each cell that is running on this machine, by the cell's label."""
    logs = {}
    for attempt in lineage_audit.lineage.attempts_of(phase):
        if attempt.status == "open" and lineage_audit.is_running(attempt):
            log = workspace.store.attempt(attempt.record.hash) / LOG
            if log.exists():
                logs[attempt.label] = str(log.relative_to(workspace.root))
    return logs
