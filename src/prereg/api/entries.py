"""Registering a plan, or an amendment to one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prereg.api.adding import PLAIN, Added, Filing, add
from prereg.api.given import Entry, PathLike
from prereg.api.plans import publishable
from prereg.api.previews import Draft, preview_entry
from prereg.errors import UsageError

if TYPE_CHECKING:
    from prereg.api.study import Study


def add_entry(
    study: Study,
    plan: PathLike | Mapping[str, Any] | Draft | None = None,
    *,
    amends: Entry | None = None,
    reason: str = "",
    filing: Filing = PLAIN,
) -> Added:
    """Register a plan or an amendment: a file, a dict, or the draft that `preview_entry` made."""
    if isinstance(plan, Mapping):
        from prereg.api.composing import Composed

        composed = Composed(study, plan, amends)
        if added := composed.registered_as(reason):
            return added
        with composed.written() as file:
            plan = _checked(study, file, amends, reason)
    return _register(
        study, plan if isinstance(plan, Draft) else _checked(study, plan, amends, reason), filing
    )


def _checked(study: Study, plan: PathLike | None, amends: Entry | None, reason: str) -> Draft:
    draft = preview_entry(study, plan, amends=amends, reason=reason)
    for warning in draft.preview.warnings:
        study.watcher.warning(warning)
    for change in draft.preview.changes:
        if change.flagged:
            study.watcher.warning(f"This change is flagged as {change.kind}: {change.done}")
    return draft


def _register(study: Study, draft: Draft, filing: Filing) -> Added:
    workspace, body = study.workspace, draft.body
    with workspace.ledger.lock():
        workspace.ledger.tip()
        workspace.ledger.git.require_no_operation()
        lineage = workspace.replay().lineage_of(body.amends) if body.amends else None
        if lineage and lineage.current.record.hash != body.amends:
            raise UsageError(
                "Another amendment was added meanwhile. Look at it with `prereg log`, and try again."
            )
        shared, files = publishable(study, draft.file, body)
        body = replace(body, shared=shared, commit=workspace.ledger.git.resolve("HEAD"))
        if draft.preview.untracked:
            study.watcher.committing(draft.preview.untracked)
        return add(study, body, filing, body.reason or body.plan.title, files)
