"""What has been written but not committed, noted inside the git folder.

It lets the next command commit what a killed one left. It also keeps a spare copy of each record until git
has it, so that `git clean` or `rm` in between is noticed and loses nothing.
"""

import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from prereg.ledger.damage import Damage
from prereg.ledger.disk import append_to, read_if_there, write_whole
from prereg.ledger.git.copies import FileCopy, compare_with_copy
from prereg.ledger.git.process import join_with_nuls, split_at_nuls
from prereg.ledger.git.repository import Repository


class Outbox:
    """One study's uncommitted files. Use it only under the ledger's lock."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._spares_folder = folder / "uncommitted"
        self._attachments_file = folder / "attached"

    def _spare_file(self, path: str) -> Path:
        return self._spares_folder / path.replace("/", "+")

    def _spare_files(self) -> list[Path]:
        return list(self._spares_folder.glob("ledger+*"))

    def announce(self, path: str, attachments: Iterable[str]) -> None:
        """Note that a record is about to be written to `path`, so that no crash leaves it unaccounted for."""
        spare = self._spare_file(path)
        if not spare.exists():
            write_whole(spare, read_if_there(self._repository.root / path))
        names = join_with_nuls(attachments)
        if names:
            append_to(self._attachments_file, names, synced=False)

    def extend_spare(self, path: str, written: bytes, *, offset: int) -> None:
        """Copy the bytes that have just been written at `offset` in a record file.

        The record itself is safe by now, so a full disk is no error. The spare then stops growing, and stays
        a true beginning of its file.
        """
        spare = self._spare_file(path)
        with suppress(OSError):
            if spare.stat().st_size == offset:
                append_to(spare, written, synced=False)

    def spares(self) -> dict[str, bytes]:
        """Return the spare copy of each uncommitted record file, by the file's path."""
        return {spare.name.replace("+", "/"): spare.read_bytes() for spare in self._spare_files()}

    def compare(self, files: Mapping[str, bytes], spares: Mapping[str, bytes]) -> list[Damage]:
        """Return how the files on disk fall short of their spare copies."""
        all_damage = []
        for path, spare in spares.items():
            if not spare:  # the record was announced, and may never have been written
                continue
            on_disk = files.get(path)
            # The user may have committed it by hand and then switched to another branch.
            if on_disk is None and self._repository.is_on_a_branch(path):
                continue
            command = f"cat {shlex.quote(str(self._spare_file(path)))}"
            damage = compare_with_copy(path, on_disk, FileCopy(spare, command))
            if damage:
                all_damage.append(damage)
        return all_damage

    def paths(self) -> list[str]:
        """Return the record files and attachments that are waiting to be committed, and are still on disk."""
        attachments = split_at_nuls(read_if_there(self._attachments_file))
        unique_paths = dict.fromkeys([*self.spares(), *attachments])
        return [path for path in unique_paths if (self._repository.root / path).is_file()]

    def clear(self) -> None:
        """Forget everything, now that git has it."""
        for spare in self._spare_files():
            spare.unlink()
        self._attachments_file.unlink(missing_ok=True)
