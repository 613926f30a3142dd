"""Audits, with what needs more than one lineage's records: the ledger's seals, related entries, tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.api.given import Entry
from prereg.api.witnessing import NO_TRUST, Examination, Trust
from prereg.audit.related import Relations
from prereg.audit.story import Story
from prereg.errors import IntegrityError
from prereg.report.assurance import Assurance
from prereg.report.summarising import add_relations, summarise
from prereg.report.summary import Audit, Audits

if TYPE_CHECKING:
    from prereg.api.study import Study

_MOST_RELATED = 5


def audit(
    study: Study, entry: Entry | None = None, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST
) -> Audit:
    """Of one plan with its amendments. With None, `diagnostics` are added if its tables are small."""
    return audited(study, [study.story(entry)], diagnostics, assure(study, trust))[0]


def audits(study: Study, *, diagnostics: bool | None = False, trust: Trust = NO_TRUST) -> Audits:
    """Of every plan. With None, `diagnostics` are added if there is one plan and its tables are small."""
    stories = list(study.books.stories().values())
    wanted = False if diagnostics is None and len(stories) > 1 else diagnostics
    return audited(study, stories, wanted, assure(study, trust))


def assure(study: Study, trust: Trust) -> Assurance:
    examination = Examination(study, study.books.ledger.records(), trust)
    assurance = examination.assurance(study.books.replay())
    if examination.problems:
        raise IntegrityError("\n".join(examination.problems))
    return assurance


def audited(study: Study, stories: list[Story], diagnostics: bool | None, ledger: Assurance) -> Audits:
    relations, found = Relations(study.books.replay()), Audits()
    known = {story.lineage.id: story for story in stories}
    most_related = _MOST_RELATED if len(stories) > 1 else None
    for story in stories:
        found.append(summary := summarise(story, study.exists))
        summary.ledger = ledger
        for name, phase in summary.phases.items():
            if phase.state == "running":
                phase.logs = _live_logs(study, story, name)
        add_relations(
            summary, story, relations, lambda key: known.get(key) or study.books.story(key), most_related
        )
        if diagnostics is not False:
            from prereg.api.diagnosing import diagnose_entry

            summary.diagnostics = diagnose_entry(study, story, any_size=bool(diagnostics))
    return found


def _live_logs(study: Study, story: Story, phase: str) -> dict[str, str]:
    from prereg.runner.tasks import LOG

    logs = {}
    for attempt in story.lineage.tries_of(phase):
        if attempt.status == "open" and story.is_running(attempt):
            log = study.books.store.attempt(attempt.record.hash) / LOG
            if log.exists():
                logs[attempt.label] = str(log.relative_to(study.root))
    return logs
