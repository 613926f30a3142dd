"""Documents that were registered or attached, and whose working copies have been edited since.

That is no damage, since the ledger has the text as it was. But people read the working copy.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from prereg.artifacts.store import MOST_SHARED_BYTES
from prereg.audit.lineage import Lineage
from prereg.errors import PlanError
from prereg.registry.planfile.markdown import is_markdown
from prereg.workspace.workspace import Workspace


def describe_edited_documents(workspace: Workspace, lineages: Iterable[Lineage]) -> list[str]:
    """Return a sentence on each edited document of these plans. A file goes by the last entry to have it."""
    sentences: dict[str, str | None] = {}
    for lineage in lineages:
        for version in lineage.versions:
            for path, digest in version.body.attachments.items():
                entry = workspace.replay().name(version.record)
                sentences[path] = _describe_attachment(workspace, path, digest, entry)
        current = lineage.current
        if is_markdown(current.body.path):
            entry = workspace.replay().name(current.record)
            sentences[current.body.path] = _describe_prose(
                workspace, current.body.path, current.plan.prose, entry
            )
    return [sentence for sentence in sentences.values() if sentence]


def _is_here(workspace: Workspace, path: str) -> bool:
    return workspace.store.boundary.holds(path) and (workspace.root / path).is_file()


def _describe_attachment(workspace: Workspace, path: str, digest: str, entry: str) -> str | None:
    store = workspace.store
    if not _is_here(workspace, path) or store.hash_file(workspace.root / path) == digest:
        return None
    sentence = f"{path} has been edited since it was attached to entry {entry}."
    copy = store.find(digest)
    if copy is None:
        return sentence
    attached = workspace.root / copy
    # Git may check a text out with other line endings, which is nobody's edit.
    if attached.stat().st_size <= MOST_SHARED_BYTES and _has_same_lines(attached, workspace.root / path):
        return None
    return f"{sentence} What was attached is {os.path.relpath(attached, workspace.root)}."


def _has_same_lines(small: Path, other: Path) -> bool:
    if other.stat().st_size > 2 * MOST_SHARED_BYTES:
        return False
    return small.read_bytes().splitlines() == other.read_bytes().splitlines()


def _describe_prose(workspace: Workspace, path: str, registered: str, entry: str) -> str | None:
    from prereg.registry.planfile.document import Document, read_start

    if not _is_here(workspace, path):
        return None
    try:
        if Document(read_start(workspace.root / path), path).prose == registered:
            return None
    except PlanError:
        return f"{path} has been edited since entry {entry} registered it, and can no longer be read."
    return (
        f"The prose of {path} has been edited since entry {entry} registered it, and no amendment says so. "
        f"What was registered: prereg show {entry}"
    )
