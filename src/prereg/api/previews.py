"""Checking a plan or an amendment, and saying what registering it would record. Nothing here writes."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from prereg.api.advice import Alternative, amendment_alternatives, latest_changes, retry_alternatives
from prereg.api.arguments import Entry, find_lineage_audit, required_text
from prereg.api.commits import open_page
from prereg.artifacts.tables.files.patterns import PathSet
from prereg.audit.deviations.looks import possible_copies
from prereg.audit.lineage_audit import LineageAudit
from prereg.authoring.plan_choice import choose_plan, named_plan
from prereg.errors import UsageError
from prereg.ledger.secrets.search import refuse_secrets, without_secrets
from prereg.registry.format.paths import has_code_suffix
from prereg.registry.format.phase import Pins
from prereg.registry.format.records import PlanEntry
from prereg.report.summary.builder import summarise_deviations
from prereg.report.summary.structs import DeviationSummary
from prereg.report.wording.deviations import cost_lines
from prereg.runner.dry_run import DryRunStep, preview
from prereg.runner.selection import Selection
from prereg.workspace.entries.amendments import audit_if_added, with_kept_cells
from prereg.workspace.entries.publication import untracked_files
from prereg.workspace.location import PathLike
from prereg.workspace.workspace import Workspace

_BACKUP_ENDINGS = (".bak", ".orig", ".swp", "~")


class Preview(Struct, kw_only=True):
    """What registering a plan would record."""

    path: str
    title: str
    is_prose_alone: bool = False
    pins: Pins
    revisions: dict[str, str]
    """The commits that models and datasets were fixed at."""
    warnings: list[str]
    amends: str | None = None
    changes: list[DeviationSummary] = []
    cost: list[str] = []
    """What those changes would cost, in sentences. It is empty if they cost nothing."""
    alternatives: list[Alternative] = []
    """The commands that would make them cost less, or spare finished work."""
    changed_files: list[str] = []
    """The files that differ from those of the amended entry, whether or not any cell has read them."""
    steps: list[DryRunStep] = []
    """What the next run would do after an amendment."""
    untracked: list[str] = []
    """The files that would go into git for the first time."""


class DraftEntry(Struct):
    """A plan that is checked and pinned, and that `Study.add_entry` can register as it is."""

    preview: Preview
    file: Path
    body: PlanEntry
    workspace: Workspace
    """The study as it was opened for the preview, which spares registering a second reading."""


def check(workspace: Workspace, plan: PathLike | None) -> Preview:
    """Run the pre-launch checks on a plan file, without contacting a hub."""
    file = _plan_file(workspace, plan, registered_too=True)
    return _draft(workspace, file, online=False).preview


def preview_entry(
    workspace: Workspace,
    plan: PathLike | None,
    amends: Entry | None,
    reason: str,
    keep: Sequence[str] = (),
    proof: str | None = None,
) -> DraftEntry:
    """Draft the entry for a new plan or, with `amends`, for an amendment."""
    workspace.ledger.tip()  # It raises if the ledger is damaged, which matters more than a bad plan.
    if amends is not None:
        draft = _draft_amendment(workspace, find_lineage_audit(workspace, amends), plan, reason, keep, proof)
    elif keep or proof:
        raise UsageError("--keep and --proof go with --amends.")
    else:
        draft = _draft_new_plan(workspace, plan, reason)
    draft.preview.cost = cost_lines(draft.preview.changes)
    if draft.body.plan.held_out:
        _preview_looks(audit_if_added(workspace, draft.body), draft.preview)
    draft.preview.untracked = untracked_files(workspace, draft.file, draft.body)
    return draft


def _preview_looks(new: LineageAudit, summary: Preview) -> None:
    """Add to a preview what the plan's held-out sets would cost it."""
    from prereg.runner.sealing import spent_warnings  # It loads the observer.

    spent = spent_warnings(new)
    summary.warnings += spent
    if spent and summary.amends:
        summary.cost.append(
            "The work that is left needs another look at a held-out set. "
            "That takes an override, and is flagged if it gives new scores."
        )
    for copy in possible_copies(new, new.study_sets, new.held_sets):
        summary.warnings.append(
            f"The verdicts on this set will be `revised`: {copy.done}. "
            "Fresh data avoids that by having a path of its own before it is first opened."
        )


def _plan_file(workspace: Workspace, plan: PathLike | None, *, registered_too: bool = False) -> Path:
    if plan is not None:
        return named_plan(workspace.root, plan)
    registered = open_page(workspace).plans() if workspace.ledger.repository else {}
    return choose_plan(workspace.root, registered, registered_too=registered_too)


def _draft(
    workspace: Workspace, file: Path, amended: LineageAudit | None = None, *, online: bool = True
) -> DraftEntry:
    from prereg.workspace.entries.plans import prepare_entry

    body = prepare_entry(workspace, file, amended, online=online)
    summary = Preview(
        path=body.path,
        title=body.plan.title,
        is_prose_alone=not body.plan.phases,
        pins=body.all_pins(),
        revisions=body.plan.revisions(),
        warnings=[without_secrets(warning) for warning in body.warnings],  # They may quote a table.
    )
    return DraftEntry(summary, file, body, workspace)


def _draft_new_plan(workspace: Workspace, plan: PathLike | None, reason: str) -> DraftEntry:
    draft = _draft(workspace, _plan_file(workspace, plan))
    follows = draft.body.plan.follows
    if reason and not follows:
        raise UsageError(
            "--reason goes with --amends, or with a plan that `follows` another. "
            "For a remark, use `prereg add note`."
        )
    if follows and not follows.reason:
        reason = required_text(reason, "`follows` needs --reason: say why the question is asked again.")
    refuse_secrets(reason, "The reason")
    draft.body = replace(draft.body, reason=reason)
    page = open_page(workspace)
    if page.may_be_a_try(draft.body.plan):
        _preview_retries(workspace, draft)
    earlier = page.plans().get(draft.body.path)
    # The advice on a flagged retry says all that this warning would.
    if earlier and not follows and not page.is_stopped(earlier) and not draft.preview.alternatives:
        workspace.watcher.warning(
            f"{draft.body.path} is already entry {earlier}. This starts again beside it, and the audit "
            f"lists both. To change that entry instead, use --amends {earlier}."
        )
    return draft


def _preview_retries(workspace: Workspace, draft: DraftEntry) -> None:
    """Add to the preview what it costs that a new plan asks an old question again."""
    new = audit_if_added(workspace, draft.body)
    retries = [deviation for deviation in new.deviations if deviation.kind == "retry"]
    draft.preview.changes = summarise_deviations(new, retries)
    draft.preview.alternatives = list(retry_alternatives(retries, _as_typed(draft)))


def _draft_amendment(
    workspace: Workspace,
    old: LineageAudit,
    plan: PathLike | None,
    reason: str,
    keep: Sequence[str],
    proof: str | None,
) -> DraftEntry:
    reason = required_text(reason, "--amends needs --reason: say why the plan changes.")
    refuse_secrets(reason, "The reason")  # The ledger would refuse it too, but after the preview showed it.
    if old.lineage.stops:
        raise UsageError(
            f"Entry {old.name} was stopped. Register a new plan, which can `adopt` its finished cells."
        )
    current = old.lineage.current
    file = named_plan(workspace.root, plan) if plan else workspace.root / current.body.path
    if not plan and not file.exists():
        raise UsageError(
            f"Entry {old.name} was registered from {current.body.path}, which is gone. "
            f'If it has moved, name it: prereg add entry FILE --amends {old.name} --reason "..."'
        )
    draft = _draft(workspace, file, old)
    draft.body = replace(draft.body, amends=current.record.hash, reason=reason)
    if keep or proof:
        _check_phases_stay(old, draft.body, (*keep, proof) if proof else tuple(keep))
        draft.body = with_kept_cells(workspace, old, draft.body, keep, proof)
    _preview_changes(workspace, old, draft)
    return draft


def _check_phases_stay(old: LineageAudit, amendment: PlanEntry, names: tuple[str, ...]) -> None:
    """Raise UsageError unless the plan has each of these phases both before and after an amendment."""
    for name in names:
        if (name in old.plan.phases) != (name in amendment.plan.phases):
            raise UsageError(
                f"This amendment adds, drops or renames {name}. --keep and --proof need a phase that has "
                "that name both before and after. A renamed phase runs again."
            )
    Selection(names).check(old)


def _preview_changes(workspace: Workspace, old: LineageAudit, draft: DraftEntry) -> None:
    """Add to the preview how the amendment would be classed. Raises UsageError if it changes nothing."""
    new = audit_if_added(workspace, draft.body)
    amendments = latest_changes(new)
    changes_plan = any(amendment.changes for amendment in amendments)
    changes_smoke = draft.body.smoke != old.lineage.current.body.smoke
    changed_files = _changed_files(draft.body)
    # An amendment that changes nothing still has a use: it chooses between two that a merge brought together.
    if not (changes_plan or changes_smoke or changed_files or old.replay.competing(old.lineage)):
        raise UsageError(
            f"Nothing to amend: {draft.body.path} and its files "
            f"are as entry {old.current_name} registered them."
        )
    draft.preview.amends = new.name
    draft.preview.changed_files = _worth_listing(changed_files, draft.body, old)
    draft.preview.changes = summarise_deviations(new, amendments)
    draft.preview.steps = list(preview(workspace, new, Selection()))
    alternatives = amendment_alternatives(workspace, old, new, draft.body, _as_typed(draft))
    draft.preview.alternatives = list(alternatives)


def _as_typed(draft: DraftEntry) -> str:
    """Return the plan file's path for a command that is typed in the working directory."""
    path = os.path.relpath(draft.file)
    return os.fspath(draft.file) if path.startswith("..") else path


def _changed_files(amendment: PlanEntry) -> list[str]:
    """Return the files that an amendment changes, less the plan itself and the tables that phases write."""
    accounted_for = {amendment.path}
    for phase in amendment.plan.phases.values():
        accounted_for.update(phase.written_paths())
    outputs = PathSet.of(accounted_for)
    return [path for path in amendment.changed_files if path not in outputs or has_code_suffix(path)]


def _worth_listing(paths: list[str], amendment: PlanEntry, old: LineageAudit) -> list[str]:
    """Return the changed files, less the backups that no cell uses. A later cell may read any other."""
    used = set(amendment.all_pins())
    for attempt in old.lineage.all_attempts():
        if attempt.reads:
            used |= attempt.reads.among(paths)
    return [path for path in paths if path in used or not path.endswith(_BACKUP_ENDINGS)]
