"""Taking a table from a command that always writes it to the same place in the study.

No row that was there before can pass for a new one, and no file of the user's is lost.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.ledger.disk import locked, read_if_there
from prereg.registry.format.keys import key_of


class FixedPath:
    """The path that a phase names under `writes`. Attempts that share one take turns at it."""

    def __init__(self, store: Store, path: str) -> None:
        self._file = store.within(store.root / path)
        self._name = Path(path).name
        self._lock = store.local / "turns" / key_of(path)
        self._turn = self._lock.with_suffix(".out")
        """This file names the output folder of the attempt whose turn it is."""

    @contextmanager
    def collect_into(self, out: Path) -> Iterator[None]:
        """Wait for a turn. When the block ends, even by a crash, copy what is at the path into `out`."""
        with locked(self._lock):
            self._end_turn()  # The last runner to hold the lock may have been killed.
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._put_old_file_aside(out)
            self._turn.write_bytes(os.fsencode(os.path.relpath(out, self._lock.parent)))
            try:
                yield
            finally:
                self._end_turn()

    def recover(self) -> None:
        """End the turn of an attempt whose runner was killed, unless a later attempt has done so."""
        with locked(self._lock, wait=False) as is_free:
            if is_free:
                self._end_turn()

    def put_back(self, out: Path) -> None:
        """Restore the file that the attempt with this output folder found at the path, if there was one.

        What is there now is moved into the attempt's folder, since the user may have edited it.
        """
        aside = self._place_aside(out)
        if not aside.exists():
            return
        with locked(self._lock):
            self._end_turn()
            if self._file.is_file():
                shutil.move(self._file, out.parent / f"written-{self._name}")
            shutil.move(aside, self._file)

    def _put_old_file_aside(self, out: Path) -> None:
        if not self._file.is_file():
            return
        target = self._place_aside(out)
        target.parent.mkdir(exist_ok=True)
        if target.exists():
            # A job that is requeued must not replace what its first start put aside.
            target = target.with_suffix(f".{os.urandom(4).hex()}")
        shutil.move(self._file, target)

    def _end_turn(self) -> None:
        """Give the file to the attempt whose turn it was. If that wrote none, put the old file back."""
        holder = os.fsdecode(read_if_there(self._turn))
        out = self._lock.parent / holder
        if holder and out.is_dir():
            if self._file.is_file():
                shutil.copyfile(self._file, out / self._name)
            elif self._place_aside(out).exists():
                shutil.move(self._place_aside(out), self._file)
        self._turn.unlink(missing_ok=True)

    def _place_aside(self, out: Path) -> Path:
        """Return where the attempt with this output folder keeps the file that it found at the path."""
        return out.parent / "replaced" / self._name
