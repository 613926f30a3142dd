"""The snapshot that goes into a plan entry, and the files that an amendment changes."""

from msgspec.structs import replace

from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.references import is_code
from prereg.registry.pins.snapshot import RegisteredFiles, Registration, take_snapshot
from prereg.workspace.workspace import Workspace


def registered_files(workspace: Workspace, entry: PlanEntry) -> RegisteredFiles:
    """Return the files that an entry registered."""
    return RegisteredFiles(workspace.store, Registration.of(entry), workspace.ledger.repository)


def with_snapshot(workspace: Workspace, entry: PlanEntry, amended: LineageAudit | None) -> PlanEntry:
    """Return the entry with the repository as it stands and, for an amendment, with what has changed."""
    repository = workspace.ledger.repository
    if repository is None:
        return entry
    if amended is None:
        return replace(entry, snapshot=take_snapshot(workspace.store, repository, lambda _: False))
    before = registered_files(workspace, amended.lineage.current.body)

    def came_with_a_run(path: str) -> bool:
        file = workspace.root / path
        return path not in before and file.is_file() and not is_code(file) and workspace.is_side_effect(file)

    entry = replace(entry, snapshot=take_snapshot(workspace.store, repository, came_with_a_run))
    return replace(entry, changed_files=before.changes_to(registered_files(workspace, entry)))
