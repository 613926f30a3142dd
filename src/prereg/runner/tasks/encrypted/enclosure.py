"""The private folder in which a cell has an encrypted set's plain text, and does all its writing."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.boundary import repository_top
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.store import LOG, Store
from prereg.errors import PhaseError
from prereg.registry.format.cells import Cell
from prereg.registry.format.held_out import ENCRYPTED_SUFFIX, HeldOut
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import input_variable
from prereg.runner.tasks.encrypted.keys import Key, find_key_file
from prereg.runner.tasks.encrypted.release import DeclaredTable, WithheldTable, release_table
from prereg.runner.tasks.endings import OUT

WITHHELD = "withheld.tar.age"
"""This file in an attempt's folder has its log and all that it wrote."""
_SETS, _WORK, _TEMPORARY = "sets", "work", "tmp"
# The guard removes the folder when its input closes, which also happens if the runner is killed outright.
_GUARD = ["/bin/sh", "-c", 'trap "" INT TERM HUP USR2; read _; chmod -R u+rwx "$0"; rm -rf "$0"']


class EncryptedFile(Struct):
    path: str
    """Its path in the study."""
    sha256: str
    plain_path: str
    """Its plain text's path in the enclosure."""


class Enclosure(Struct, kw_only=True):
    """All that is needed to make one cell's private folder, on whichever machine runs it."""

    folder: str
    key_file: str
    sets: list[str]
    files: list[EncryptedFile]
    table: DeclaredTable | None

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)

    def variables(self) -> dict[str, str]:
        """Return the variables that lead a command to the sets, and that make it write here."""
        variables = {input_variable(name): os.path.join(self.folder, _SETS, name) for name in self.sets}
        for variable, part in (("PREREG_OUT", OUT), ("PREREG_WORK", _WORK), ("TMPDIR", _TEMPORARY)):
            variables[variable] = os.path.join(self.folder, part)
        return variables

    def changed_files(self, store: Store) -> list[str]:
        """Return the encrypted files that are missing, or are not the registered ones."""
        changed = []
        for file in self.files:
            if (
                not (store.root / file.path).is_file()
                or store.hash_file(store.root / file.path) != file.sha256
            ):
                changed.append(file.path)
        return changed


def plan_enclosure(root: Path, sets: Mapping[str, HeldOut], phase: Phase, cell: Cell) -> Enclosure | None:
    """Return the enclosure that a cell needs, or None if it opens nothing encrypted.

    This comes before the attempt, so that no look is spent on a missing or wrong key. Raises PhaseError.
    """
    names = [name for name in phase.opens if sets[name].encrypted_files()]
    if not names:
        return None
    files = []
    for name in names:
        paths = sets[name].encrypted_files()
        common = os.path.commonpath([os.path.dirname(path) for path in paths])
        for path in paths:
            plain_name = os.path.relpath(path, common or ".").removesuffix(ENCRYPTED_SUFFIX)
            files.append(EncryptedFile(path, sets[name].files[path].sha256, f"{_SETS}/{name}/{plain_name}"))

    key_file = find_key_file(files[0].path)
    Key(key_file).decrypt(root, files[0].path, Path(os.devnull))
    temporary = Path(tempfile.gettempdir()).resolve()
    if temporary.is_relative_to(repository_top(root).resolve()):
        raise PhaseError(
            f"Plain text would be put in {temporary}, inside the repository. Set TMPDIR elsewhere."
        )
    return Enclosure(
        folder=str(temporary / f"prereg-{os.urandom(8).hex()}"),
        key_file=str(key_file),
        sets=names,
        files=files,
        table=DeclaredTable(phase.table_of(cell), phase.columns, phase.labels(cell)) if phase.table else None,
    )


class OpenEnclosure:
    """An enclosure that is on the disk."""

    def __init__(self, enclosure: Enclosure, key: Key, attempt_folder: Path) -> None:
        self._enclosure = enclosure
        self._key = key
        self._folder = Path(enclosure.folder)
        self._attempt_folder = attempt_folder
        self._has_released = False

    def release(self, *, is_whole: bool) -> str | None:
        """Put the table into the attempt's output, or return why it stays inside. It is tried only once."""
        table = self._enclosure.table
        if self._has_released or table is None:
            return None
        self._has_released = True
        source = self._folder / OUT / table.name
        if not source.exists():
            return None
        try:
            release_table(table, source, self._attempt_folder / OUT / table.name, partial=not is_whole)
        except WithheldTable as error:
            with self._enclosure.log.open("a", errors="replace") as log:
                print(error.__cause__ or error, file=log)
            return str(error)
        return None

    def withhold_the_rest(self) -> None:
        """Leave the log and all that the cell wrote in the attempt's folder, encrypted."""
        import tarfile

        log = self._enclosure.log
        has_written = any(files_in(self._folder / part) for part in (OUT, _WORK))
        if not (has_written or (log.exists() and log.stat().st_size)):
            return
        withheld = self._attempt_folder / WITHHELD
        with (self._attempt_folder / LOG).open("a") as notice:
            print("This cell opened an encrypted set, so its log and files are encrypted too.", file=notice)
            print(
                f"To read them, in a folder outside the study: age -d -i KEY {withheld} | tar x", file=notice
            )
        archive = self._folder / "withheld.tar"
        with tarfile.open(archive, "w") as tar:
            for part in (LOG, OUT, _WORK):
                if (self._folder / part).exists():
                    tar.add(self._folder / part, part)
        self._key.encrypt(archive, withheld)


@contextmanager
def entered(enclosure: Enclosure, root: Path, attempt_folder: Path) -> Iterator[OpenEnclosure]:
    """Decrypt the sets for as long as the block lasts. Raises PhaseError if that cannot be done."""
    key = Key(Path(enclosure.key_file))
    folder = Path(enclosure.folder)
    folder.mkdir(mode=0o700, parents=True)
    with subprocess.Popen([*_GUARD, enclosure.folder], stdin=subprocess.PIPE, process_group=0):
        for part in (OUT, _WORK, _TEMPORARY):
            (folder / part).mkdir()
        for file in enclosure.files:
            (folder / file.plain_path).parent.mkdir(parents=True, exist_ok=True)
            key.decrypt(root, file.path, folder / file.plain_path)
        opened = OpenEnclosure(enclosure, key, attempt_folder)
        try:
            yield opened
        finally:
            opened.release(is_whole=False)  # The rows of an interrupted cell count, like any others.
            opened.withhold_the_rest()
