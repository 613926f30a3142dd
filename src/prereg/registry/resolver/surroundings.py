"""What the settings of `uses` phases name outside the plan: files to pin, and models to fix at a commit."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from prereg.artifacts.boundary import VARIABLE, StudyBoundary, repository_top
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
_COMMIT = re.compile(r"[0-9a-f]{40}")
_LONGEST_PATH = 250
"""A longer setting is probably a text, and the file system would refuse to look it up."""


def leaves_folder(normalised_path: str) -> bool:
    """Return whether a path leads out of the folder that it should be relative to."""
    return os.path.isabs(normalised_path) or normalised_path.split("/")[0] in ("..", "~")


class Surroundings:
    """The study's files, the earlier versions of a plan, and the hub.

    With no `root`, no file is looked up. `online` allows asking the hub for commits.
    """

    def __init__(
        self, root: Path | None = None, versions: Sequence[Plan] = (), *, online: bool = False
    ) -> None:
        self.root = root
        self.versions = versions
        self.previous_plan = versions[-1] if versions else None
        self.warnings: list[str] = []
        self._online = online
        # A branch may have moved since the lineage began, and that is no change by the researcher.
        self._commits: dict[str, str] = {}
        for plan in versions:
            self._commits.update(plan.revisions())

    def place_fault(self, path: str) -> str | None:
        """Return why a plan may not name a path, which is in its normal form, or None if it may."""
        if not leaves_folder(path):
            return None
        outside = f"{path[:_LONGEST_PATH]} is outside the study."
        if not os.path.isabs(path):
            return f"{outside} Give its absolute path, and name its folder in ${VARIABLE}."
        if self.root is None:
            return None
        if Path(path).resolve().is_relative_to(repository_top(self.root).resolve()):
            return f"{path[:_LONGEST_PATH]} is in the repository. Give a path relative to the study."
        if StudyBoundary(self.root).holds(path):
            return None
        return f"{outside} Give a path relative to it or, if it is yours, name its folder in ${VARIABLE}."

    def previous_phases(self) -> dict[str, Phase]:
        """Return the phases of the version that is being amended. A new plan has none."""
        return self.previous_plan.phases if self.previous_plan else {}

    def was_input(self, path: str) -> bool:
        """Return whether the previous version pinned this input. If so, it may be on another machine."""
        for phase in self.previous_phases().values():
            if any(path in phase.inputs_of(label) for label in phase.cells()):
                return True
        return False

    def commit(self, key: str, repository: str, revision: str | None, kind: str) -> str | None:
        """Return a model's or a dataset's commit, or None if that needs the hub and this is offline."""
        if key not in self._commits and self._online:
            self._commits[key] = commit_of(repository, revision, kind)
        return self._commits.get(key)

    def outline_of(self, name: str, phase: Phase) -> Outline:
        """Return a `file` phase's undeclared columns: all if the file is here, or else those read before."""
        cell = next(iter(phase.cells().values()))
        path = fill(phase.source, cell)
        if self.root and StudyBoundary(self.root).holds(path) and table_files(self.root, path):
            with (
                connect() as connection,
                open_table(connection, self.root / path, path, phase.columns, phase.labels(cell)) as source,
            ):
                return Outline(undeclared=source.undeclared, is_open=source.is_empty)
        return Outline(undeclared=sorted(self._text_columns_read_before(name)), is_open=True)

    def _text_columns_read_before(self, name: str) -> set[str]:
        columns = set()
        for reader in self.previous_phases().values():
            if name not in reader.reads:
                continue
            for key, column in reader.options.items():
                if key.endswith("text") and column:
                    columns.add(str(column))
        return columns


class CellRegistrar:
    """The `Registrar` of one cell. It checks what the cell's settings name, and keeps a list of it."""

    def __init__(self, surroundings: Surroundings, phase_names: Collection[str]) -> None:
        self._surroundings = surroundings
        self._phase_names = phase_names
        self.files: set[str] = set()
        self.phases: set[str] = set()
        self.revisions: dict[str, str] = {}

    def file(self, path: str) -> str:
        """Note a file, folder or pattern to pin, and return it in its normal form."""
        path = os.path.normpath(path)
        if fault := self._surroundings.place_fault(path):
            raise ValueError(fault)
        if not self._may_exist(path):
            raise ValueError(f"{path[:80]!r} matches no file. Paths start at the study's root.")
        self.files.add(path)
        return path

    def _may_exist(self, path: str) -> bool:
        root = self._surroundings.root
        if root is None:
            return True
        if len(path) > _LONGEST_PATH:
            return False
        return bool(References(root).expand(path)) or self._surroundings.was_input(path)

    def phase(self, name: str) -> str:
        """Note a phase that is read."""
        if name not in self._phase_names:
            raise ValueError(f"{name} is not a phase. {suggestion(name, self._phase_names)}")
        self.phases.add(name)
        return name

    def model(self, name: str) -> str:
        """Return a folder of the study as `./path`, and any other model at its commit."""
        if self._is_local_model(name):
            return f"./{self.file(name)}"
        return self._at_commit(name, "model")

    def _is_local_model(self, name: str) -> bool:
        # A name on the hub has at most one slash, though its revision may have more.
        if name.startswith((".", "/", "~")) or (name.count("/") > 1 and "@" not in name):
            return True
        root = self._surroundings.root
        if root and len(name) < _LONGEST_PATH and (root / name).is_dir():
            return True
        return self._surroundings.was_input(name)

    def dataset(self, name: str) -> str:
        """Return a dataset at its commit."""
        return self._at_commit(name, "dataset")

    def _at_commit(self, name: str, kind: str) -> str:
        """Return `owner/name@COMMIT`, or the name as it is if the commit cannot be looked up offline."""
        match = _REPOSITORY.fullmatch(name)
        if not match:
            raise ValueError(f"{name[:80]!r} is not a {kind}. Write owner/name, or owner/name@REVISION.")
        repository, revision = match.groups()
        if revision and _COMMIT.fullmatch(revision):
            return name
        key = f"{kind}s/{name}"
        try:
            commit = self._surroundings.commit(key, repository, revision, kind)
        except PhaseError as error:
            raise ValueError(str(error)) from None
        if commit is None:
            return name
        self.revisions[key] = commit
        return f"{repository}@{commit}"
