"""Taking the output of a command that writes it into the study, at the path that its phase `writes`.

No row that was there before can pass for a new one, and no file of the user's is lost:

- A `*` stands for a name that is new each time. What matched before stays where it is, and never counts.
- Whatever any other path stands for is moved aside first, and put back unless the command replaces it.

A path that ends with a slash is a folder, whose content becomes the output.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.patterns import find_matches, is_pattern, split_pattern
from prereg.ledger.disk import locked, read_if_there, write_whole
from prereg.registry.format.keys import key_of
from prereg.registry.pins.references import is_own
from prereg.words import listing

_REPLACED = "replaced"


class _Turn(Struct):
    """A turn is kept in a file, so that anyone can end it if its runner is killed."""

    path: str
    out: str
    """This is the attempt's output folder, from the study's root."""
    old: list[str]
    """These are the marks of the matches that were left in place."""


class WrittenPath:
    """The path that one cell `writes`. Attempts that could write the same file take turns."""

    def __init__(self, store: Store, path: str) -> None:
        self._store = store
        self._path = path
        folder, self._pattern = split_pattern(path.rstrip("/"))
        self._folder = store.within(store.root / folder)
        self._reach = os.path.realpath(self._folder / ("" if is_pattern(path) else self._pattern))
        """All that the path can stand for is here or below."""
        self._turn_file = self._lock_of(self._reach).with_suffix(".turn")
        self.complaint: str | None = None
        """Once the turn has ended, this says why it gave no output, if reading the table would not say."""

    @contextmanager
    def collect_into(self, out: Path) -> Iterator[None]:
        """Wait for a turn. When the block ends, even by a crash, copy what was written into `out`."""
        with self._locked():
            self._end_turn()  # The last runner to hold the lock may have been killed.
            self._begin_turn(out)
            try:
                yield
            finally:
                self.complaint = self._end_turn()

    def recover(self) -> None:
        """End the turn of an attempt whose runner was killed, unless a later attempt has done so."""
        with locked(self._lock_of(self._reach), wait=False) as is_free:
            if is_free:
                self._end_turn()

    def put_back(self, out: Path) -> None:
        """Restore what the attempt with this output folder replaced.

        What is there now is moved into the attempt's folder, since the user may have edited it.
        """
        with self._locked():
            self._end_turn()
            for name in self._matches(out.parent / _REPLACED):
                if (self._folder / name).exists():
                    _move(self._store.within(self._folder / name), out.parent / f"written-{name}")
            self._restore(out)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock of the path's reach, and share those of the folders above, from the top down."""
        with ExitStack() as locks:
            for folder in reversed(Path(self._reach).parents):
                locks.enter_context(locked(self._lock_of(str(folder)), shared=True))
            locks.enter_context(locked(self._lock_of(self._reach)))
            yield

    def _lock_of(self, place: str) -> Path:
        # The key is relative, since the machines of a cluster may mount the study in different places.
        name = os.path.relpath(place, os.path.realpath(self._store.root))
        return self._store.local / "turns" / key_of(name)

    def _matches(self, folder: Path) -> list[str]:
        """Return the matches in the path's own folder, or in one to which they were moved."""
        names = []
        for name, _ in find_matches(folder, self._pattern):
            # A pattern such as `**/metrics.json` also reaches the ledger, and other cells' outputs.
            if is_own(os.path.relpath(self._folder / name, self._store.root)):
                continue
            if not self._path.endswith("/") or (folder / name).is_dir():
                names.append(name)
        return names

    def _begin_turn(self, out: Path) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        found = self._matches(self._folder)
        stays = "*" in self._pattern
        old = []
        if stays and found:
            for name in found:
                old += _marks_of(self._folder / name)
            time.sleep(_time_to_next_second(self._folder / name for name in found))
        elif found:
            self._put_aside(found, out)
        turn = _Turn(self._path, os.path.relpath(out, self._store.root), old)
        write_whole(self._turn_file, msgspec.json.encode(turn), synced=False)

    def _put_aside(self, names: list[str], out: Path) -> None:
        for name in names:
            self._store.within(self._folder / name)
        for name in names:
            target = out.parent / _REPLACED / name
            if target.exists():  # A job that is requeued must not replace what its first start put aside.
                target = out.parent / f"{_REPLACED}-{os.urandom(4).hex()}" / name
            _move(self._folder / name, target)

    def _end_turn(self) -> str | None:
        """Give what was written to the attempt whose turn it was, and return any complaint about it."""
        content = read_if_there(self._turn_file)
        if not content:
            return None
        turn = msgspec.json.decode(content, type=_Turn)
        out = self._store.within(self._store.root / turn.out)
        complaint = None
        if out.is_dir():
            holder = WrittenPath(self._store, turn.path)  # Other patterns in this folder share the turn.
            complaint = holder._collect(out, set(turn.old))
            holder._restore(out)
        self._turn_file.unlink()
        return complaint

    def _collect(self, out: Path, old: set[str]) -> str | None:
        found = self._matches(self._folder)
        new = [name for name in found if old.isdisjoint(_marks_of(self._folder / name))]
        is_one_folder = self._path.endswith("/") and len(new) == 1
        for name in new:
            _copy(self._store.within(self._folder / name), out if is_one_folder else out / name)
        if not new and found:
            return (
                f"wrote no new {self._path}. What matched before it started is never taken, even if it "
                "wrote there again. If its path is the same each time, name that without a `*`."
            )
        if self._path.endswith("/") and not is_one_folder:
            return f"must write one folder {self._path}, and it wrote {listing(new) or 'none'}."
        return None

    def _restore(self, out: Path) -> None:
        """Put back each thing that was moved aside, unless something else has its place now."""
        aside = out.parent / _REPLACED
        for name in self._matches(aside):
            if not (self._folder / name).exists():
                _move(aside / name, self._folder / name)


def _marks_of(path: Path) -> list[str]:
    """Return what an old match is known by: its place, and also itself in case it is renamed or linked."""
    status = path.stat()
    return [key_of(os.fsencode(path.resolve()).hex()), f"{status.st_ino} {status.st_mtime_ns}"]


def _time_to_next_second(paths: Iterator[Path]) -> float:
    """Return how long to wait until a timestamp in seconds differs from those of these old matches."""
    newest = max(path.stat().st_mtime for path in paths)
    return min(max(int(newest) + 1.02 - time.time(), 0), 1.02)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _copy(source: Path, target: Path) -> None:
    """Copy a file, or the files of a folder. Links to folders, such as `latest`, are left out."""
    for name in files_in(source) if source.is_dir() else [""]:
        if (source / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)
