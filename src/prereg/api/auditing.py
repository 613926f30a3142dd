"""Audits, with what needs more than one lineage's records: the ledger's seals, related entries, tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.api.given import Entry
from prereg.api.witnessing import NO_TRUST, Examination, Trust
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.related import Relations
from prereg.errors import IntegrityError
from prereg.report.audits import Audit, Audits, build_audit
from prereg.report.summary.builder import add_relations
from prereg.verify.assurance import Assurance

if TYPE_CHECKING:
    from prereg.api.study import Study

_MOST_RELATED = 5


def audit(
    study: Study, entry: Entry | None = None, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST
) -> Audit:
    """Of one plan with its amendments. With None, `diagnostics` are added if its tables are small."""
    return audited(study, [study.lineage_audit(entry)], diagnostics, assure(study, trust))[0]


def audits(study: Study, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST) -> Audits:
    """Of every plan. With None, `diagnostics` are added if there is one plan and its tables are small."""
    lineage_audits = list(study.workspace.lineage_audits().values())
    wanted = False if diagnostics is None and len(lineage_audits) > 1 else diagnostics
    return audited(study, lineage_audits, wanted, assure(study, trust))


def assure(study: Study, trust: Trust) -> Assurance:
    examination = Examination(study, study.workspace.ledger.records(), trust)
    assurance = examination.assurance(study.workspace.replay())
    if examination.problems:
        raise IntegrityError("\n".join(examination.problems))
    return assurance


def audited(
    study: Study, lineage_audits: list[LineageAudit], diagnostics: bool | None, ledger: Assurance
) -> Audits:
    relations, found = Relations(study.workspace.replay()), Audits()
    known = {lineage_audit.lineage.id: lineage_audit for lineage_audit in lineage_audits}
    most_related = _MOST_RELATED if len(lineage_audits) > 1 else None
    for lineage_audit in lineage_audits:
        found.append(summary := build_audit(lineage_audit, study.exists))
        summary.ledger = ledger
        for name, phase in summary.phases.items():
            if phase.state == "running":
                phase.logs = _live_logs(study, lineage_audit, name)
        add_relations(
            summary,
            lineage_audit,
            relations,
            lambda key: known.get(key) or study.workspace.lineage_audit(key),
            most_related,
        )
        if diagnostics is not False:
            from prereg.api.diagnosing import diagnose_entry

            summary.diagnostics = diagnose_entry(study, lineage_audit, any_size=bool(diagnostics))
    return found


def _live_logs(study: Study, lineage_audit: LineageAudit, phase: str) -> dict[str, str]:
    from prereg.runner.tasks.task import LOG

    logs = {}
    for attempt in lineage_audit.lineage.attempts_of(phase):
        if attempt.status == "open" and lineage_audit.is_running(attempt):
            log = study.workspace.store.attempt(attempt.record.hash) / LOG
            if log.exists():
                logs[attempt.label] = str(log.relative_to(study.root))
    return logs
