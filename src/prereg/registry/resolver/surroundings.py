"""What the settings of `uses` phases name outside the plan: files to pin, and models to fix at a commit."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from prereg.artifacts.boundary import StudyBoundary
from prereg.artifacts.engine import connect
from prereg.artifacts.hub import commit_of
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.reading import open_table
from prereg.errors import PhaseError
from prereg.registry.format.phase import Outline, Phase
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.pins.references import References
from prereg.words import suggestion

_REPOSITORY = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w./-]+))?")


class Surroundings:
    """With no `root`, nothing is looked up. `online` allows asking the hub for commits."""

    def __init__(
        self, root: Path | None = None, earlier: Sequence[Plan] = (), *, online: bool = False
    ) -> None:
        self.root, self.earlier, self.online = root, earlier, online
        # A branch may have moved since the lineage began, and that is no change by the researcher.
        self.commits = {name: commit for plan in earlier for name, commit in plan.revisions().items()}
        self.warnings: list[str] = []

    def outline_of(self, name: str, phase: Phase) -> Outline:
        """Of a `file` phase: all its columns if it is here to be looked at, or else those read before."""
        cell = next(iter(phase.cells().values()))
        path = fill(phase.source, cell)
        if self.root and StudyBoundary(self.root).holds(path) and table_files(self.root, path):
            with (
                connect() as connection,
                open_table(connection, self.root / path, path, phase.columns, phase.labels(cell)) as source,
            ):
                return Outline(undeclared=source.undeclared, is_open=source.empty)
        phases = self.earlier[-1].phases.values() if self.earlier else ()
        settings = (item for other in phases if name in other.reads for item in other.options.items())
        texts = {str(text) for key, text in settings if key.endswith("text") and text}
        return Outline(undeclared=sorted(texts), is_open=True)


class Collector:
    """The `Registrar` of one cell."""

    def __init__(self, surroundings: Surroundings, phases: Collection[str]) -> None:
        self._around, self._known = surroundings, phases
        self.files: set[str] = set()
        self.phases: set[str] = set()
        self.revisions: dict[str, str] = {}

    def file(self, path: str) -> str:
        path, root = os.path.normpath(path), self._around.root
        if os.path.isabs(path) or path.split("/")[0] in ("..", "~"):
            raise ValueError(f"{path[:80]} is outside the study. Give a path relative to it, or link it in.")
        if root and (len(path) > 250 or not (References(root).expand(path) or self._was_pinned(path))):
            raise ValueError(f"{path[:80]!r} matches no file. Paths start at the study's root.")
        self.files.add(path)
        return path

    def _was_pinned(self, path: str) -> bool:
        """If so, it may be on another machine, which pinning knows how to tell."""
        phases = self._around.earlier[-1].phases.values() if self._around.earlier else ()
        return any(path in phase.inputs_of(label) for phase in phases for label in phase.cells())

    def phase(self, name: str) -> str:
        if name not in self._known:
            raise ValueError(f"{name} is not a phase. {suggestion(name, self._known)}")
        self.phases.add(name)
        return name

    def model(self, name: str) -> str:
        root = self._around.root
        is_path = name.startswith((".", "/", "~")) or (name.count("/") > 1 and "@" not in name)
        if is_path or (root and len(name) < 250 and (root / name).is_dir()) or self._was_pinned(name):
            return f"./{self.file(name)}"
        return self._at_commit(name, "model")

    def dataset(self, name: str) -> str:
        return self._at_commit(name, "dataset")

    def _at_commit(self, name: str, kind: str) -> str:
        if not (found := _REPOSITORY.fullmatch(name)):
            raise ValueError(f"{name[:80]!r} is not a {kind}. Write owner/name, or owner/name@REVISION.")
        repository, revision = found.groups()
        if re.fullmatch(r"[0-9a-f]{40}", revision or ""):
            return name
        commits, key = self._around.commits, f"{kind}s/{name}"
        if key not in commits:
            if not self._around.online:
                return name
            try:
                commits[key] = commit_of(repository, revision, kind)
            except PhaseError as error:
                raise ValueError(str(error)) from None
        self.revisions[key] = commits[key]
        return f"{repository}@{commits[key]}"
