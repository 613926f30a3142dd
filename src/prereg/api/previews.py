"""Checking a plan or an amendment, and saying what registering it would record."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from prereg.api.adding import required
from prereg.api.given import Entry, Names, PathLike, as_names
from prereg.api.plans import choose_plan, untracked_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.ledger.secrets.search import refuse_secrets, without_secrets
from prereg.registry.format.graph import HYPOTHESES, Node
from prereg.registry.format.phase import Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.records import PlanEntry
from prereg.report.summary.builder import summarise_deviation
from prereg.report.summary.structs import DeviationSummary
from prereg.runner.selection import Selection, Step, preview

if TYPE_CHECKING:
    from prereg.api.study import Study
    from prereg.registry.resolver.amendment import AmendedLineage


class Preview(Struct, kw_only=True):
    """What registering a plan would record."""

    path: str
    title: str
    pins: Pins
    revisions: dict[str, str]
    """The commits that models and datasets were fixed at."""
    warnings: list[str]
    amends: str | None = None
    changes: list[DeviationSummary] = []
    steps: list[Step] = []
    untracked: list[str] = []
    """The files that would go into git for the first time."""


class Draft(Struct):
    preview: Preview
    file: Path
    body: PlanEntry


def check(study: Study, plan: PathLike | None = None) -> Preview:
    """Run the pre-launch checks. Raises PlanError or TableError; writes nothing, and contacts no hub."""
    return _draft(study, choose_plan(study, plan, registered_too=True), online=False).preview


def preview_entry(
    study: Study,
    plan: PathLike | None = None,
    *,
    amends: Entry | None = None,
    reason: str = "",
    keep: Names = (),
    proof: str | None = None,
) -> Draft:
    """Check and pin a plan, and work out how an amendment would be classed. Writes nothing."""
    study.workspace.ledger.tip()  # a damaged ledger outranks a bad plan
    if amends is not None:
        draft = _amendment(study, study.lineage_audit(amends), plan, reason, as_names(keep), proof)
    elif reason or keep or proof:
        raise UsageError(
            "--reason, --keep and --proof go with --amends. For a remark, use `prereg add note`."
        )
    else:
        draft = _new_plan(study, plan)
    draft.preview.untracked = untracked_files(study, draft.file, draft.body)
    return draft


def _new_plan(study: Study, plan: PathLike | None) -> Draft:
    draft = _draft(study, choose_plan(study, plan))
    if (earlier := study.page.plans().get(draft.body.path)) and not study.page.is_stopped(earlier):
        study.watcher.warning(
            f"{draft.body.path} is already entry {earlier}. This starts again beside it, and the audit "
            f"lists both. To change that entry instead, use --amends {earlier}."
        )
    return draft


def _draft(study: Study, file: Path, amended: LineageAudit | None = None, *, online: bool = True) -> Draft:
    from prereg.api.adoption import donors
    from prereg.registry.registration import prepare

    workspace = study.workspace
    checked = prepare(
        workspace.store,
        file,
        donors(study, amended.lineage if amended else None),
        _past(study, amended) if amended else None,
        online=online,
    )
    plan = checked.plan
    sources = [workspace.replay().lineage(name) for name in plan.reuses]
    sources += filter(None, (workspace.replay().lineage_of(adoption.version) for adoption in plan.adoptions))
    body = PlanEntry(
        plan=plan,
        path=checked.path,
        text=workspace.store.hash_file(file),
        reused=sorted({lineage.id for lineage in sources}),
        warnings=checked.warnings,
        smoke=checked.smoke,
        existing=_existing(study, plan, is_amendment=amended is not None),
    )
    return Draft(
        Preview(
            path=checked.path,
            title=plan.title,
            pins=body.all_pins(),
            revisions=plan.revisions(),
            warnings=[without_secrets(warning) for warning in checked.warnings],  # they may quote a table
        ),
        file,
        body,
    )


def _existing(study: Study, plan: Plan, *, is_amendment: bool) -> list[str]:
    """Someone who ran a script by hand has seen what it will write again. A run's own files do not count."""
    files = (
        study.root / path
        for phase in plan.phases.values()
        for path in phase.written_paths()
        if study.exists(path)
    )
    earlier = (file for file in files if not (is_amendment and study.workspace.is_side_effect(file)))
    return sorted(set(map(study.workspace.store.hash_file, earlier)))


def _past(study: Study, lineage_audit: LineageAudit) -> AmendedLineage:
    from prereg.registry.resolver.amendment import AmendedLineage

    decided = {
        name
        for name in lineage_audit.plan.hypotheses
        if lineage_audit.current.evidence(Node(HYPOTHESES, name))
    }
    plans = [version.plan for version in lineage_audit.lineage.versions]
    return AmendedLineage(plans, lineage_audit.lineage.late_files(), decided, study.workspace.is_side_effect)


def _amendment(
    study: Study,
    old: LineageAudit,
    plan: PathLike | None,
    reason: str,
    keep: Sequence[str],
    proof: str | None,
) -> Draft:
    from prereg.api.adoption import imagine, with_kept

    reason, current = (
        required(reason, "--amends needs --reason: say why the plan changes."),
        old.lineage.current,
    )
    refuse_secrets(reason, "The reason")  # before a preview shows it
    if old.lineage.stops:
        raise UsageError(
            f"Entry {old.name} was stopped. Register a new plan, which can `adopt` its finished cells."
        )
    draft = _draft(study, choose_plan(study, plan) if plan else study.root / current.body.path, old)
    draft.body = with_kept(
        study, old, replace(draft.body, amends=current.record.hash, reason=reason), keep, proof
    )
    lineage_audit = imagine(study, old.lineage.id, draft.body)
    made = [
        item
        for item in lineage_audit.amendments_and_deviations
        if item.record is lineage_audit.lineage.current.record
    ]
    if not (
        any(item.changes for item in made)
        or draft.body.smoke != current.body.smoke
        or old.replay.competing(old.lineage)
    ):
        raise UsageError(
            f"Nothing to amend: {draft.body.path} and its files "
            f"are as entry {old.current_name} registered them."
        )
    draft.preview.amends = lineage_audit.name
    draft.preview.changes = [summarise_deviation(lineage_audit, item) for item in made]
    draft.preview.steps = list(preview(study.workspace, lineage_audit, Selection()))
    return draft
