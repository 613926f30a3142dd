"""Registering a plan, or an amendment to one."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from prereg.api.arguments import Entry, find_lineage_audit
from prereg.api.commits import open_page
from prereg.api.entries import Added, Filing, append_entry
from prereg.api.previews import DraftEntry, preview_entry
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.registry.format.records import PlanEntry
from prereg.workspace.entries.publication import store_plan_files
from prereg.workspace.location import PathLike
from prereg.workspace.workspace import Workspace


def add_entry(
    workspace: Workspace,
    plan: PathLike | Mapping[str, Any] | DraftEntry | None,
    amends: Entry | None,
    reason: str,
    filing: Filing,
) -> Added:
    """Register a plan in any of the forms that `Study.add_entry` takes."""
    if isinstance(plan, DraftEntry):
        return _register(workspace, plan, filing)
    if isinstance(plan, Mapping):
        return _add_dict(workspace, plan, amends, reason, filing)
    return _register(workspace, _draft_with_warnings(workspace, plan, amends, reason), filing)


def _add_dict(
    workspace: Workspace, plan: Mapping[str, Any], amends: Entry | None, reason: str, filing: Filing
) -> Added:
    """Write a dict out as files and register those, unless the same call has registered them before."""
    from prereg.authoring.dict_plan import DictPlan

    earlier = _lineage_of_dict(workspace, plan) if amends is None else find_lineage_audit(workspace, amends)
    dict_plan = DictPlan(workspace, plan, earlier.lineage if earlier else None)
    if earlier:
        version = dict_plan.repeated_version(earlier, reason, is_amendment=amends is not None)
        if version:
            record = version.record
            name = earlier.replay.name(record)
            return Added(entry=name, kind=record.kind, hash=record.hash, lineage=earlier.name)
    with dict_plan.write() as file:
        draft = _draft_with_warnings(workspace, file, amends, reason)
    return _register(workspace, draft, filing)


def _lineage_of_dict(workspace: Workspace, plan: Mapping[str, Any]) -> LineageAudit | None:
    """Return the lineage that has had a dict's title, or None if the dict is a new plan."""
    from prereg.authoring.dict_plan import lineage_retitled, path_for_title

    entry = open_page(workspace).plans().get(path_for_title(plan))
    if entry is not None:
        return find_lineage_audit(workspace, entry)
    lineage = lineage_retitled(workspace, plan)
    return workspace.lineage_audit(lineage.id) if lineage else None


def _draft_with_warnings(
    workspace: Workspace, plan: PathLike | None, amends: Entry | None, reason: str
) -> DraftEntry:
    """Draft the entry, and warn of what the caller would have seen in a preview."""
    draft = preview_entry(workspace, plan, amends, reason)
    for warning in draft.preview.warnings:
        workspace.watcher.warning(warning)
    if draft.preview.cost:
        lines = [f"{item.effect}\n  {item.command}" for item in draft.preview.alternatives]
        workspace.watcher.warning("\n".join([*draft.preview.cost, *lines]))
    return draft


def _register(workspace: Workspace, draft: DraftEntry, filing: Filing) -> Added:
    ledger = workspace.ledger
    with ledger.lock():
        ledger.tip()  # It raises if the ledger is damaged, before any file is stored.
        workspace.take_replay_from(draft.workspace)
        ledger.git.require_no_operation()
        _check_amends_latest(workspace, draft.body)
        publication = store_plan_files(workspace, draft.file, draft.body)
        body = replace(draft.body, shared=publication.artifacts, commit=ledger.git.resolve("HEAD"))
        if draft.preview.untracked:
            workspace.watcher.committing(draft.preview.untracked)
        return append_entry(
            workspace, body, filing, body.reason if body.amends else body.plan.title, publication.files
        )


def _check_amends_latest(workspace: Workspace, body: PlanEntry) -> None:
    """Refuse an amendment whose preview is out of date, because it was made without the ledger's lock."""
    if not body.amends:
        return
    lineage = workspace.replay().lineage_of(body.amends)
    if lineage and lineage.current.record.hash != body.amends:
        raise UsageError(
            "Another amendment was added meanwhile. Look at it with `prereg log`, and try again."
        )
