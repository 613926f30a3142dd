"""Taking a table from a command that always writes it to the same place in the study."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.ledger.disk import locked, read_if_there
from prereg.registry.format.keys import key_of


class FixedPath:
    """Attempts that share a path take turns at it."""

    def __init__(self, store: Store, path: str) -> None:
        self._file, self._name = store.within(store.root / path), Path(path).name
        self._lock = store.local / "turns" / key_of(path)
        self._turn = self._lock.with_suffix(".out")
        """Holds the output folder of the attempt whose turn it is."""

    @contextmanager
    def collected(self, out: Path) -> Iterator[None]:
        """Whatever is at the path when the block ends is copied into `out`, after a crash too.

        A file that was there before is first put aside, so that no old row can pass for a new one.
        """
        with locked(self._lock):
            self._end_turn()
            self._file.parent.mkdir(parents=True, exist_ok=True)
            if self._file.is_file():
                (old := self._aside(out)).parent.mkdir(exist_ok=True)
                # A job that is requeued must not replace what its first start put aside.
                shutil.move(self._file, old.with_suffix(f".{os.urandom(4).hex()}") if old.exists() else old)
            self._turn.write_bytes(os.fsencode(os.path.relpath(out, self._lock.parent)))
            try:
                yield
            finally:
                self._end_turn()

    def recover(self) -> None:
        """End the turn of an attempt whose runner was killed, unless a later one has done so."""
        with locked(self._lock, wait=False) as is_free:
            if is_free:
                self._end_turn()

    def _end_turn(self) -> None:
        holder = os.fsdecode(read_if_there(self._turn))
        if holder and (out := self._lock.parent / holder).is_dir():
            if self._file.is_file():
                shutil.copyfile(self._file, out / self._name)
            elif self._aside(out).exists():
                shutil.move(self._aside(out), self._file)
        self._turn.unlink(missing_ok=True)

    def _aside(self, out: Path) -> Path:
        return out.parent / "replaced" / self._name
