"""Hashing the ignored, outside and unpinned files that a cell reads, so that cells can be compared."""

import hashlib
import marshal
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from prereg.ledger.disk import read_if_there, write_whole
from prereg.registry.pins.files import pin_of
from prereg.runner.observing.file_kinds import is_incidental
from prereg.runner.observing.programs import is_python
from prereg.runner.observing.referee import ReadRules
from prereg.runner.observing.startup.prereg_tracer import stamp_of
from prereg.runner.observing.trace import FileStamp, Trace
from prereg.runner.observing.working_tree import WorkingTree
from prereg.runner.observing.writers import Writer, Writers

_MOST_QUICK_BYTES = 5_000_000


class _Version(NamedTuple):
    """A file or a folder, as the cell found it."""

    digest: str
    newest_file: str
    changed_ns: int


class OtherInputs(NamedTuple):
    """What a cell took from outside the registration. A folder that was read whole ends with a slash."""

    hashes: dict[str, str]
    changed_ns: dict[str, int]
    """When each last changed, if that was a person's doing and the plan does not leave it free."""
    missing: list[str]


class OtherFiles:
    """Each hash is taken as soon as the read is logged, so that a later edit is not laid to this cell."""

    def __init__(self, rules: ReadRules, tree: WorkingTree, trace: Trace) -> None:
        self._tree = tree
        self._rules = rules
        self._store = tree.store
        self._trace = trace
        self._versions: dict[str, _Version] = {}
        """By absolute path."""
        self._considered: set[str] = set()

    def update(self) -> None:
        """Hash the files that have been logged since the last call."""
        for folder in self._trace.whole_folders - self._considered:
            self._considered.add(folder)
            if self._is_worth_recording(f"{folder}/") and folder not in self._tree.folders:
                self._add_folder(folder)
        for path in self._trace.unlisted.keys() - self._considered:
            self._add_file(path, self._trace.unlisted[path])

    def settle(self, writers: Writers) -> OtherInputs:
        """Return the inputs of a cell that has ended, less what the plan's own cells wrote."""
        self.update()
        for path in self._files_read_in_passing():
            stamp = stamp_of(path)
            if stamp and path not in self._considered:
                self._add_file(path, stamp)

        inputs = OtherInputs({}, {}, self._missing_files())
        written_folders = {_folder_of(path) for path in self._trace.written}
        # A held-out file is here only because an argument names it. A read of one is reported otherwise.
        sealed = {file.sha256 for file in self._rules.sealed.values()}
        for path, version in self._versions.items():
            if version.digest in sealed:
                continue
            is_folder = path.endswith("/")
            if path in written_folders or (not is_folder and _folder_of(path) in self._versions):
                continue
            writer = writers.writer_of(version.newest_file, changed_ns=version.changed_ns)
            if not is_folder and self._is_own_work(path, version, writer):
                continue
            name = self._tree.name_of(path).rstrip("/") + ("/" if is_folder else "")
            # A file that the cell rewrites can be hashed in time only by luck, and cells must agree on it.
            inputs.hashes[name] = (
                _stand_in(version.changed_ns) if path in self._trace.written else version.digest
            )
            if writer is Writer.PERSON and not self._rules.is_free(name):
                inputs.changed_ns[name] = version.changed_ns
        return inputs

    def _is_own_work(self, path: str, version: _Version, writer: Writer) -> bool:
        if writer is Writer.PERHAPS_CELL:
            return version.changed_ns >= self._trace.started_at_ns
        is_own_cache = path in self._trace.written and "cache" in os.path.basename(path).lower()
        return writer is Writer.CELL or is_own_cache

    def _missing_files(self) -> list[str]:
        """Return the files that the cell looked for, and did without."""
        paths = filter(self._is_worth_recording, self._trace.missing - self._trace.written)
        return sorted(self._tree.name_of(path) for path in paths if not os.path.lexists(path))

    def _files_read_in_passing(self) -> list[str]:
        """Return the new files that a tracer let pass, and the others that an untraced program was given."""
        tree = self._tree
        paths = [path for path in self._trace.opened if tree.names[path] not in tree.registered]
        if self._trace.has_blind_spots:
            for word in self._trace.programs.named_files():
                path = os.path.realpath(os.path.join(tree.root, word))
                is_held = path in tree.names and not self._rules.is_free(tree.names[path])
                if not is_held and os.path.isfile(path) and not is_python(tree.root, path):
                    paths.append(path)
        return paths

    def _is_worth_recording(self, path: str) -> bool:
        own_folders = self._tree.own_folders + self._rules.private_folders
        return not (path.startswith(own_folders) or is_incidental(path, self._tree.top))

    def _add_file(self, path: str, stamp_when_read: FileStamp) -> None:
        self._considered.add(path)
        if _folder_of(path) in self._versions or not self._is_worth_recording(path):
            return
        _, size, _, changed_ns = stamp_when_read
        digest = None
        with suppress(OSError):
            if size <= _MOST_QUICK_BYTES:
                digest = pin_of(self._store, path)
            else:
                digest = self._remembered(path, stamp_when_read, lambda: self._store.hash_file(path))
        if digest is None or stamp_of(path) != stamp_when_read:
            digest = _stand_in(changed_ns)
        self._versions[path] = _Version(digest, path, changed_ns)

    def _add_folder(self, folder: str) -> None:
        """Hash the names and contents of a folder's files. Their contents are read only if a stamp is new."""
        stamps = []
        with suppress(OSError), ExitStack() as stack:
            # Given a descriptor, the kernel need not follow the folder's whole path for each file.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            for entry in stack.enter_context(os.scandir(descriptor)):
                if entry.is_file():
                    status = entry.stat()
                    stamps.append((status.st_ctime_ns, entry.name, status.st_size))
        digest = self._remembered(
            folder, stamps, lambda: _hash_files(folder, [name for _, name, _ in stamps])
        )
        changed_ns, newest, _ = max(stamps, default=(0, "", 0))
        self._versions[f"{folder}/"] = _Version(digest, f"{folder}/{newest}", changed_ns)

    def _remembered(self, path: str, stamps: object, compute: Callable[[], str]) -> str:
        """Return the hash of something large, which is computed again only when its stamps change."""
        key = hashlib.sha256(marshal.dumps((path, stamps), 2)).hexdigest()  # type: ignore[arg-type]
        note = self._store.local / "hashes" / key
        if not read_if_there(note):
            write_whole(note, compute().encode(), synced=False)
        return note.read_text()


def _folder_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), "")


def _stand_in(changed_ns: int) -> str:
    """Return a digest for content that is gone. The time of its writing tells it from every other version."""
    return hashlib.sha256(str(changed_ns).encode()).hexdigest()


def _hash_files(folder: str, names: list[str]) -> str:
    digest = hashlib.sha256()
    for name in sorted(names):
        with suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:
            digest.update(os.fsencode(name) + b"\0%d\0" % os.fstat(file.fileno()).st_size)
            while block := file.read(1 << 16):
                digest.update(block)
    return digest.hexdigest()
