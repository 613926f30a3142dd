"""What has been written but not committed, noted inside the git folder.

It lets the next command commit what a killed one left, and keeps a spare copy of each record
until git has it, so that `git clean` or `rm` in between is noticed and loses nothing.
"""

import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from prereg.ledger.chain import Damage
from prereg.ledger.disk import append_to, read_if_there, write_whole
from prereg.ledger.git.history import departure, restoring
from prereg.ledger.git.repository import Repository


class Outbox:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._spares = folder / "uncommitted"
        self._attached = folder / "attached"

    def _spare(self, path: str) -> Path:
        return self._spares / path.replace("/", "+")

    def announce(self, path: str, attachments: Iterable[str]) -> None:
        """Call before writing to `path`, so that a crash never leaves a record unaccounted for."""
        if not self._spare(path).exists():
            write_whole(self._spare(path), read_if_there(self._repository.root / path))
        if names := b"".join(os.fsencode(name) + b"\0" for name in attachments):
            append_to(self._attached, names, synced=False)

    def copy(self, path: str, written: bytes, at: int) -> None:
        """The record itself is safe by now. On a full disk the spare stays a true start of its file."""
        with suppress(OSError):
            if self._spare(path).stat().st_size == at:
                append_to(self._spare(path), written, synced=False)

    def spares(self) -> dict[str, bytes]:
        found = self._spares.glob("ledger+*")
        return {spare.name.replace("+", "/"): spare.read_bytes() for spare in found}

    def compare(self, files: Mapping[str, bytes], spares: Mapping[str, bytes]) -> list[Damage]:
        damage = []
        for path, spare in spares.items():
            found = files.get(path)
            problem = departure(found, spare) if spare else None
            if problem and (found is not None or not self._is_on_a_branch(path)):
                command = f"cat {shlex.quote(str(self._spare(path)))}"
                damage.append(Damage(path, problem, restoring(path, command, found, spare)))
        return damage

    def _is_on_a_branch(self, path: str) -> bool:
        """The user may have committed it by hand and then switched to another branch."""
        return bool(self._repository.ask("rev-list", "-1", "--branches", "--remotes", "--", path))

    def paths(self) -> list[str]:
        attached = os.fsdecode(read_if_there(self._attached)).split("\0")[:-1]
        named = dict.fromkeys([*self.spares(), *attached])
        return [path for path in named if (self._repository.root / path).is_file()]

    def clear(self) -> None:
        for spare in self._spares.glob("ledger+*"):
            spare.unlink()
        self._attached.unlink(missing_ok=True)
