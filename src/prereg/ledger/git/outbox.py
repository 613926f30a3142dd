"""What has been written but not committed, noted inside the git folder.

It lets the next command commit what a killed one left.
"""

from collections.abc import Iterable
from pathlib import Path

from prereg.ledger.disk import append_to, read_if_there, write_whole
from prereg.ledger.git.process import join_with_nuls, split_at_nuls


class Outbox:
    """One study's uncommitted files. Use it only under the ledger's lock."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._markers_folder = folder / "uncommitted"
        self._attachments_file = folder / "attached"

    def _markers(self) -> list[Path]:
        return list(self._markers_folder.glob("ledger+*"))

    def announce(self, path: str) -> None:
        """Note that a record is about to be written to `path`, so that no crash leaves it unaccounted for."""
        marker = self._markers_folder / path.replace("/", "+")
        if not marker.exists():
            write_whole(marker, b"")

    def attach(self, paths: Iterable[str]) -> None:
        """Note other files that belong in the next commit."""
        names = join_with_nuls(paths)
        if names:
            self._attachments_file.parent.mkdir(parents=True, exist_ok=True)
            append_to(self._attachments_file, names, synced=False)

    def announced(self) -> list[str]:
        """Return the record files that prereg has written to in this working tree since its last commit."""
        return [marker.name.replace("+", "/") for marker in self._markers()]

    def paths(self) -> list[str]:
        """Return the record files and attachments that are waiting to be committed, and are still on disk."""
        attachments = split_at_nuls(read_if_there(self._attachments_file))
        unique_paths = dict.fromkeys([*self.announced(), *attachments])
        return [path for path in unique_paths if (self._root / path).is_file()]

    def clear(self) -> None:
        """Forget everything, now that git has it."""
        for marker in self._markers():
            marker.unlink()
        self._attachments_file.unlink(missing_ok=True)
