"""Moving the artifacts that are not in git between machines. Each is named by its hash, and checked by it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from prereg.api.given import Entry, LabelsLike, Names, PathLike, as_cell, as_names
from prereg.artifacts.output_folders import files_in
from prereg.errors import UsageError
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.api.study import Study


class Artifact(Struct):
    entry: str
    phase: str
    cell: str
    kind: Literal["outputs", "files"]
    """A cell's whole folder, or its table's declared columns."""
    name: str
    here: bool = False
    size: int | None = None
    """In bytes."""


def artifacts(
    study: Study,
    entry: Entry | None = None,
    *,
    phases: Names = (),
    cell: LabelsLike | None = None,
) -> list[Artifact]:
    """Those of every attempt, of one lineage or of all."""
    replay, found = study.workspace.replay(), {}
    lineages = [study.lineage(entry)] if entry else list(replay.lineages.values())
    phases, labels = as_names(phases), as_cell(cell)
    known = {name for lineage in lineages for version in lineage.versions for name in version.plan.phases}
    for name in set(phases) - known:
        raise UsageError(f"There is no phase {name}. {suggestion(name, sorted(known))}")
    for lineage, item in ((each, item) for each in lineages for item in each.all_attempts()):
        is_asked = (not phases or item.body.phase in phases) and labels.items() <= item.body.cell.items()
        if is_asked and (result := item.result):
            place = replay.lineage_name(lineage), item.body.phase, item.label
            if result.output:
                found[result.output] = Artifact(*place, "outputs", result.output)
            if result.table and result.table.file not in replay.shared:
                found[result.table.file] = Artifact(*place, "files", result.table.file)
    for artifact in found.values():
        if (path := _place(study, artifact)).exists():
            files = [path / name for name in files_in(path)] if path.is_dir() else [path]
            artifact.here, artifact.size = True, sum(file.lstat().st_size for file in files)
    return list(found.values())


def _place(study: Study, artifact: Artifact) -> Path:
    return study.workspace.store.place_of(artifact.kind, artifact.name)


def export_artifacts(study: Study, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
    """Copy those that are here, and return them."""
    present = [artifact for artifact in wanted if artifact.here]
    for artifact in present:
        if not (target := Path(folder, artifact.kind, artifact.name)).exists():
            study.workspace.store.copy_checked(_place(study, artifact), target)
    return present


def import_artifacts(study: Study, wanted: list[Artifact], folder: PathLike) -> list[Artifact]:
    """From an export or another copy of the study. Returns those that came, and marks them as here."""
    source, store = Path(folder), study.workspace.store
    if not source.is_dir():
        raise UsageError(f"There is no folder {os.fspath(folder)}.")
    if (source / "artifacts" / "local").is_dir():
        source = source / "artifacts" / "local"
    came = [item for item in wanted if not item.here and (source / item.kind / item.name).exists()]
    for artifact in came:
        store.bring(source, artifact.kind, artifact.name)
        artifact.here = True
    return came
