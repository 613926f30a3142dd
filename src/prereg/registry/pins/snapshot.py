"""The files that an entry registered: the whole repository, and whatever else its plan names.

Guarantees: a snapshot holds hashes and no content. Comments and formatting of Python, and rotated
credentials, are no change. Masked bytes are never given out as a file's registered content.

An entry of format 1 has only its pins. So has one whose tree git lacks, as a shallow clone may.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from hashlib import sha256

from msgspec import Struct

from prereg.artifacts.store import MOST_SHARED_BYTES, Store
from prereg.ledger.disk import write_whole
from prereg.ledger.git.blobs import read_blobs
from prereg.ledger.git.repository import Repository
from prereg.ledger.git.trees import TreeFile, files_in_tree, files_to_compare, head_tree
from prereg.ledger.lfs import MOST_POINTER_BYTES, parse_pointer
from prereg.ledger.secrets.search import MASK
from prereg.registry.format.paths import could_be_settings, is_code_or_settings
from prereg.registry.format.phase import Pins
from prereg.registry.format.reads import FileChange, Snapshot
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.files import has_pin, is_small, keep_copy, pinned_content
from prereg.registry.pins.pin_cache import PinCache
from prereg.registry.pins.references import is_own
from prereg.registry.pins.same_program import is_same_program

_MOST_COPIES = 500
"""So many uncommitted files are a data set or a vendored library, and copying each would take seconds."""
_OWN_FOLDER = re.compile(r"(^|/)(ledger/entries|ledger/runs|artifacts/shared|__pycache__)/")
"""Another study in the same repository writes the first three."""


class Registration(Struct, frozen=True):
    """All that `RegisteredFiles` needs of an entry, in a form that can be sent to another process."""

    snapshot: Snapshot | None
    pins: Pins
    plan_file: str = ""

    @classmethod
    def of(cls, entry: PlanEntry) -> "Registration":
        """Return an entry's registration. An adopted cell's pins are of another time, and are left out."""
        pins: Pins = {}
        for phase in (*entry.smoke.values(), *entry.plan.phases.values()):
            if not phase.adopted:
                pins.update(phase.all_pins())
                continue
            for label in phase.cells().keys() - phase.adopted.keys():
                pins.update(phase.pins_of(label))
        for function_pins in entry.plan.function_pins.values():
            pins.update(function_pins)
        return cls(entry.snapshot, pins, entry.path)


def take_snapshot(store: Store, repository: Repository, leaves_out: Callable[[str], bool]) -> Snapshot:
    """Return the repository as it stands, without the untracked files that `leaves_out` picks."""
    tree = head_tree(repository)
    tracked = (files_in_tree(repository, tree) if tree else None) or {}
    cache = PinCache(store, repository)
    files = {}
    deleted = []
    for path in sorted(filter(can_be_registered, files_to_compare(repository, tree))):
        pin = cache.pin(path)
        if pin is None and path in tracked:
            deleted.append(path)
        elif pin and (path in tracked or not leaves_out(path)):
            files[path] = pin
    cache.save()
    return Snapshot(tree, files, deleted)


def keep_uncommitted_code(store: Store, snapshot: Snapshot) -> None:
    """Keep local copies of the code and settings that git lacks, so that they can be run and compared."""
    paths = sorted(filter(could_be_settings, snapshot.files), key=_likeliest_code_first)
    for path in paths[:_MOST_COPIES]:
        file = store.root / path
        if file.is_file() and not file.is_symlink() and is_small(store, path):
            keep_copy(store, path, snapshot.files[path])


def _likeliest_code_first(path: str) -> tuple[bool, int]:
    return not is_code_or_settings(path), path.count("/")


def can_be_registered(path: str) -> bool:
    """Return whether a snapshot may hold this path. It is not prereg's own, and a record can spell it."""
    if is_own(path) or _OWN_FOLDER.search(path):
        return False
    return path.isascii() or os.fsencode(path).decode(errors="replace") == path


class RegisteredFiles:
    """Answers questions about one entry's files. Every answer about the working tree is a fresh one."""

    def __init__(
        self, store: Store, registration: Registration, repository: Repository | None = None
    ) -> None:
        self._store = store
        self._snapshot = registration.snapshot
        self._pins = registration.pins
        self._known_repository = repository
        self._hashed: Pins = {**(self._snapshot.files if self._snapshot else {}), **self._pins}
        self._tracked_pins: Pins = {}

    @cached_property
    def _repository(self) -> Repository | None:
        return self._known_repository or Repository.around(self._store.root)

    @cached_property
    def _cache(self) -> PinCache:
        assert self._repository
        return PinCache(self._store, self._repository)

    @cached_property
    def _tree(self) -> dict[str, TreeFile] | None:
        if self._snapshot is None or self._repository is None:
            return None
        files = files_in_tree(self._repository, self._snapshot.tree) if self._snapshot.tree else {}
        if files is None:
            return None
        deleted = set(self._snapshot.deleted)
        return {path: file for path, file in files.items() if path not in deleted and can_be_registered(path)}

    @property
    def covers_repository(self) -> bool:
        """Whether every file of the repository is accounted for, and not only the pinned ones."""
        return self._tree is not None

    def paths(self) -> set[str]:
        """Return every registered file."""
        return {*self._pins} if self._tree is None else {*self._tree, *self._hashed}

    def __contains__(self, path: str) -> bool:
        if path in self._pins:
            return True
        return self._tree is not None and (path in self._tree or path in self._hashed)

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Return those of these unregistered files that no snapshot would hold. The others are new."""
        paths = set(paths)
        if self._repository is None or not self.covers_repository:
            return paths
        candidates = set(filter(can_be_registered, paths))
        return (paths - candidates) | self._repository.ignored(candidates)

    def is_as_registered(self, path: str) -> bool:
        """Return whether a registered file is there and unchanged."""
        return path in self and not self.differing([path])

    def differences(self) -> set[str]:
        """Return the registered files that are changed or gone, and the new ones that git does not ignore."""
        return self.differing(self._suspects() | self._pins.keys())

    def _suspects(self) -> set[str]:
        """Return the files of the repository that git cannot vouch for."""
        if self._snapshot is None or self._repository is None or self._tree is None:
            return set()
        listed = filter(can_be_registered, files_to_compare(self._repository, self._snapshot.tree))
        return {*listed, *self._snapshot.files, *self._snapshot.deleted}

    def differing(self, paths: Iterable[str]) -> set[str]:
        """Return those of these files that are changed, gone or new."""
        paths = set(paths)
        self.pins_of(path for path in paths if path in self and path not in self._hashed)
        self._store.hash_ahead(paths & self._pins.keys())
        differing = {path for path in paths if self._differs(path)}
        if "_cache" in vars(self):
            self._cache.save()
        return differing

    def _differs(self, path: str) -> bool:
        if path in self._pins:
            return not ((self._store.root / path).is_file() and has_pin(self._store, path, self._pins[path]))
        if path not in self:
            return (self._store.root / path).is_symlink() or (self._store.root / path).is_file()
        current = self._cache.pin(path)
        if current is None:
            return True
        registered = self._hashed.get(path) or self._tracked_pins[path]
        if current == registered:
            return False
        file = self._store.root / path
        if not path.endswith(".py") or file.is_symlink():
            return True
        before = self._pinned_content(path, registered)
        return before is None or not is_same_program(path, before, pinned_content(path, file.read_bytes()))

    def pins_of(self, paths: Iterable[str]) -> Pins:
        """Return the pin that each of these registered files had. It asks git at most once."""
        paths = list(paths)
        unknown = [path for path in paths if path not in self._hashed and path not in self._tracked_pins]
        for path, content in self._blobs(unknown).items():
            pointer = parse_pointer(content[:MOST_POINTER_BYTES])
            pin = pointer.digest if pointer else sha256(pinned_content(path, content)).hexdigest()
            self._tracked_pins[path] = pin
        return {path: self._hashed.get(path) or self._tracked_pins[path] for path in paths}

    def content_id(self, path: str) -> str:
        """Return a name for a registered file's content that costs nothing: its pin, or git's id."""
        return self._hashed.get(path) or (self._tree or {})[path].blob

    def _blobs(self, paths: list[str]) -> dict[str, bytes]:
        """Return what the tree has for those of these files that are in it."""
        if not paths or not self._tree or self._repository is None:
            return {}
        blobs = {path: self._tree[path].blob for path in paths if path in self._tree}
        contents = read_blobs(self._repository, blobs.values())
        return {path: contents[blob] for path, blob in blobs.items()}

    def _pinned_content(self, path: str, pin: str) -> bytes | None:
        """Return what a pin is the hash of, in which credentials are masked, if this machine has it."""
        content = self.content(path)
        if content is not None:
            return pinned_content(path, content)
        copy = self._store.find(pin)
        return (self._store.root / copy).read_bytes() if copy else None

    def content(self, path: str) -> bytes | None:
        """Return a file's registered bytes, or None if this machine lacks them or has them only masked."""
        if path not in self:
            return None
        pin = self.pins_of([path])[path]
        copy = self._store.find(pin)
        if copy:
            content = (self._store.root / copy).read_bytes()
            if MASK.encode() not in content:
                return content
        if self._tree is None or path not in self._tree or self._tree[path].is_link:
            return None
        blob = self._blobs([path])[path]
        return blob if sha256(pinned_content(path, blob)).hexdigest() == pin else None

    def present_pins_outside(self, later: "RegisteredFiles") -> Pins:
        """Return the present pins of the snapshot's files that `later` lacks, since git now ignores them."""
        if self._snapshot is None or self._repository is None:
            return {}
        pins = {}
        for path in sorted({*(self._tree or {}), *self._snapshot.files} - later.paths()):
            pin = self._cache.pin(path)
            if pin:
                pins[path] = pin
        return pins

    def files_elsewhere(self) -> Pins:
        """Return the files that were registered uncommitted, and that this machine may never have had."""
        if self._snapshot is None or self._repository is None:
            return {}
        elsewhere = {}
        for path, pin in self._snapshot.files.items():
            was_here = self._cache.has_seen(path) or path in (self._tree or {}) or self._store.find(pin)
            if not (was_here or os.path.lexists(self._store.root / path)):
                elsewhere[path] = pin
        return elsewhere

    def changes_to(self, later: "RegisteredFiles") -> dict[str, FileChange]:
        """Return how the files that have just been registered as `later` differ from these."""
        suspects = {*self._suspects(), *self._pins, *later._pins}
        paths = self.differing(suspects)
        before = self.pins_of(path for path in paths if path in self)
        after = later.pins_of(path for path in paths if path in later)
        changes = {path: FileChange(before.get(path), after.get(path)) for path in sorted(paths)}
        return {path: change for path, change in changes.items() if change.before != change.after}

    def keep_copies(self, paths: Iterable[str]) -> None:
        """Put the registered versions of these files into the local store, so that changes can be shown."""
        for path, pin in self.pins_of(path for path in paths if path in self).items():
            content = None if self._store.find(pin) else self._pinned_content(path, pin)
            if content and len(content) <= MOST_SHARED_BYTES and sha256(content).hexdigest() == pin:
                write_whole(self._store.local / "files" / pin, content)
