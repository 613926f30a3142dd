"""Moving the artifacts that are not in git between machines. Each is named by its hash, and checked by it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from prereg.artifacts.checked_copies import copy_checked
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.store import Store
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.replay import Replay
from prereg.errors import UsageError
from prereg.registry.format.cells import Labels
from prereg.words import suggestion
from prereg.workspace.location import PathLike
from prereg.workspace.workspace import Workspace


class Artifact(Struct):
    """Something that an attempt produced, and that is kept out of git."""

    entry: str
    phase: str
    cell: str
    kind: Literal["outputs", "files"]
    """A cell's whole folder, or its table's declared columns."""
    name: str
    here: bool = False
    size: int | None = None
    """The size in bytes, if the artifact is on this machine."""


def list_artifacts(
    workspace: Workspace, lineages: list[Lineage], phases: Sequence[str], labels: Labels
) -> list[Artifact]:
    """Return the artifacts of the attempts with these labels. No `phases` means all of them."""
    _check_phases(lineages, phases)
    replay = workspace.replay()
    by_name = {}
    for lineage in lineages:
        for attempt in lineage.all_attempts():
            is_in_phases = not phases or attempt.body.phase in phases
            if is_in_phases and labels.items() <= attempt.body.cell.items():
                for artifact in _artifacts_of(replay, lineage, attempt):
                    by_name[artifact.name] = artifact
    for artifact in by_name.values():
        path = workspace.store.place_of(artifact.kind, artifact.name)
        if path.exists():
            artifact.here = True
            artifact.size = _size_of(path)
    return list(by_name.values())


def _check_phases(lineages: list[Lineage], phases: Sequence[str]) -> None:
    known: set[str] = set()
    for lineage in lineages:
        for version in lineage.versions:
            known.update(version.plan.phases)
    for name in phases:
        if name not in known:
            raise UsageError(f"There is no phase {name}. {suggestion(name, sorted(known))}")


def _artifacts_of(replay: Replay, lineage: Lineage, attempt: Attempt) -> list[Artifact]:
    result = attempt.result
    if result is None:
        return []
    entry = replay.lineage_name(lineage)
    artifacts = []
    if result.output:
        artifacts.append(Artifact(entry, attempt.body.phase, attempt.label, "outputs", result.output))
    if result.table and result.table.file not in replay.shared:
        artifacts.append(Artifact(entry, attempt.body.phase, attempt.label, "files", result.table.file))
    return artifacts


def _size_of(path: Path) -> int:
    if path.is_dir():
        return sum((path / name).lstat().st_size for name in files_in(path))
    return path.lstat().st_size


def export_artifacts(store: Store, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
    """Copy the wanted artifacts that are on this machine into a folder, and return them."""
    present = [artifact for artifact in wanted if artifact.here]
    for artifact in present:
        target = Path(folder, artifact.kind, artifact.name)
        if not target.exists():
            copy_checked(store.place_of(artifact.kind, artifact.name), target)
    return present


def import_artifacts(store: Store, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
    """Bring artifacts from an export or another copy of the study. Return those that came, marked as here."""
    source = Path(folder)
    if not source.is_dir():
        raise UsageError(f"There is no folder {os.fspath(folder)}.")
    if (source / "artifacts" / "local").is_dir():
        source = source / "artifacts" / "local"
    imported = []
    for artifact in wanted:
        if not artifact.here and (source / artifact.kind / artifact.name).exists():
            store.bring(source, artifact.kind, artifact.name)
            artifact.here = True
            imported.append(artifact)
    return imported
