"""Following which files differ from the registered ones, at the cost of one `stat` a file."""

import os
import threading
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from prereg.artifacts.boundary import repository_top
from prereg.artifacts.store import Store
from prereg.ledger.git.repository import Repository
from prereg.registry.pins.snapshot import RegisteredFiles, Registration
from prereg.runner.observing.startup.prereg_tracer import stamp_of
from prereg.runner.observing.trace import FileStamp


class TreeState(NamedTuple):
    """The working tree at one moment."""

    stamps: dict[str, FileStamp | None]
    """By absolute path."""
    differing: frozenset[str]
    """The names of the files that are changed, deleted or new."""


class WorkingTree:
    """The registered files and the new ones. A file's name is its path from the study's root."""

    def __init__(self, store: Store, registration: Registration, repository: Repository | None) -> None:
        root = store.root
        self.store = store
        self.registration = registration
        self.repository = repository or Repository.around(root)
        self.files = RegisteredFiles(store, registration, self.repository)
        self.root = os.path.realpath(root)
        self.top = os.path.join(os.path.realpath(repository_top(root)), "")
        own_folders = [f"{self.top}.git", f"{self.root}/ledger", f"{self.root}/artifacts/shared"]
        own_folders += [f"{root}/artifacts/local", os.path.realpath(root / "artifacts" / "local")]
        self.own_folders = tuple(f"{folder}/" for folder in own_folders)
        """Where git and prereg keep their records, and the cells' inputs and outputs."""
        self.registered = frozenset(self.files.paths())
        self.names: dict[str, str] = {}
        """The name for each absolute path. A pinned file behind a link has two such paths."""
        self._stamps: dict[str, FileStamp | None] = {}
        self.linked_names: dict[str, str] = {}
        """The names of only those second paths."""
        self.links: set[str] = set()
        """The links of which only the text is registered. A pin, in contrast, covers the file behind one."""
        self._real_folders: dict[str, str] = {}
        self._lock = threading.Lock()
        # Stamps come first, so that an edit made meanwhile is found by the next refresh.
        for name in sorted(self.registered):
            self._add(name)
        self._differing = self.files.differences()
        self.differing_at_first = sorted(self._differing)
        for name in self._differing - self.registered:
            self._add(name)

    def _add(self, name: str) -> None:
        path = self.path_of(name)
        self.names[path] = name
        self.linked_names.pop(path, None)
        self._stamps[path] = stamp_of(path)
        folder, file_name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        is_link = os.path.islink(path)
        if name not in self.registration.pins:
            if is_link:
                self.links.add(path)
        elif is_link or self._real_folders[folder] != folder:
            real = os.path.realpath(os.path.join(self._real_folders[folder], file_name))
            if os.path.isfile(real) and real not in self.names:
                self.names[real] = self.linked_names[real] = name
                self._stamps[real] = self._stamps[path]

    @cached_property
    def folders(self) -> set[str]:
        """The absolute paths of the folders that hold any of the files."""
        return {os.path.dirname(path) for path in self.names}

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def name_of(self, path: str) -> str:
        """Return the name of any absolute path. One outside the repository is its own name."""
        if path in self.names:
            return self.names[path]
        return os.path.relpath(path, self.root) if path.startswith(self.top) else path

    def look(self) -> TreeState:
        """Return the state of the files now. The cells of a parallel run call this from their threads."""
        with self._lock:
            self._refresh()
            return TreeState(dict(self._stamps), frozenset(self._differing))

    def _refresh(self) -> None:
        moved = set()
        for path, earlier in self._stamps.items():
            stamp = stamp_of(path)
            if stamp != earlier:
                self._stamps[path] = stamp
                moved.add(self.names[path])
        if moved:
            self._differing = (self._differing - moved) | self.files.differing(moved)


class WorkingTrees:
    """Compares the working tree with each entry once in a run, and follows it from then on."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._trees: dict[str, WorkingTree] = {}

    def of(
        self, entry: str, registration: Callable[[], Registration], repository: Repository | None = None
    ) -> WorkingTree:
        """Return the tree for an entry's hash. `registration` is called only the first time.

        A caller that has the study's `repository` spares git the same questions again.
        """
        if entry not in self._trees:
            self._trees[entry] = WorkingTree(self._store, registration(), repository)
        return self._trees[entry]
