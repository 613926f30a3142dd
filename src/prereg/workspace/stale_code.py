"""The files behind a verdict that are no longer what they were when it was earned."""

from collections.abc import Iterable
from pathlib import Path

from prereg.audit.lineage import Attempt, Version
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import ESTIMATES, PHASES, Node, names_of
from prereg.registry.format.paths import is_code_or_settings
from prereg.registry.pins.files import is_small
from prereg.workspace.entries.snapshots import registered_files
from prereg.workspace.workspace import Workspace


def changed_since_verdict(workspace: Workspace, lineage_audit: LineageAudit, decision: Node) -> list[str]:
    """Return the changed files that were read for a decision, or for a gate above it.

    Large files are passed over, and so is data that is not on this machine.
    """
    nodes = lineage_audit.graph.above(decision)
    paths_by_version: dict[Version, set[str]] = {lineage_audit.lineage.current: set()}
    for name in names_of(ESTIMATES, nodes):
        paths_by_version[lineage_audit.lineage.current].update(lineage_audit.plan.function_pins.get(name, ()))
    for name in names_of(PHASES, nodes):
        for label in lineage_audit.latest.finished(name):
            attempt = lineage_audit.latest.last_attempt(name, label)
            if attempt and attempt.planned.runs_code:
                paths_by_version.setdefault(attempt.version, set()).update(_files_read(attempt))

    changed: set[str] = set()
    for version, paths in paths_by_version.items():
        worth_checking = [path for path in paths if _is_worth_checking(workspace, path)]
        registered = registered_files(workspace, version.body)
        for path in registered.differing(path for path in worth_checking if path in registered):
            if not _differs_only_in_line_endings(workspace.root / path, registered.content(path)):
                changed.add(path)
    return sorted(changed)


def _differs_only_in_line_endings(file: Path, registered: bytes | None) -> bool:
    """Git may check a text out with other line endings, which is nobody's edit."""
    if registered is None or not file.is_file():
        return False
    return file.read_bytes().replace(b"\r\n", b"\n") == registered.replace(b"\r\n", b"\n")


def _files_read(attempt: Attempt) -> Iterable[str]:
    return attempt.reads.files if attempt.reads else attempt.planned.pins_of(attempt.label)


def _is_worth_checking(workspace: Workspace, path: str) -> bool:
    if not workspace.store.boundary.holds(path):
        return False
    if (workspace.root / path).is_file():
        return is_small(workspace.store, path)
    return is_code_or_settings(path)
