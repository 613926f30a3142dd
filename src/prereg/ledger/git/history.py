"""What git remembers of a ledger, held against what is on disk.

Hashes cannot show that the newest records are gone, or that every hash was worked out afresh. History can,
by two rules:

1. Nothing is lost. Each file still begins with all that was ever soundly committed to it.
2. Nothing is inserted. Records beyond that come from somewhere: prereg wrote them or has a copy, or
   they are staged, or they are in a commit that HEAD has left, as after `git reset`.

A version is sound if it passes `chain`'s rules for one file and extends the sound version before it. So a
bad edit that was committed and then restored does no lasting harm.
"""

import shlex
from collections.abc import Collection, Mapping

from msgspec import Struct

from prereg.ledger.chain import read_file
from prereg.ledger.damage import Damage
from prereg.ledger.git.blobs import is_blob, staged_blobs
from prereg.ledger.git.copies import FileCopy, advice_to_restore, compare_with_copy
from prereg.ledger.git.repository import Repository
from prereg.ledger.git.versions import CommitWalk, FileVersion, read_versions
from prereg.ledger.lfs import parse_pointer
from prereg.ledger.record import RECORD_FOLDERS

_INSERTED = "holds records that were inserted: git has never seen them and prereg did not write them here"
_NOT_DOWNLOADED = "went into Git LFS as bytes that are not on this machine"
_COMMITS_LEFT_BY_HEAD = ("--reflog", "--all", "ORIG_HEAD", "--not", "HEAD")


class HistoryFindings(Struct):
    """What git's history shows about a ledger's files."""

    damage: list[Damage] = []
    uncommitted: list[str] = []
    """The files with records that are accounted for, but not in HEAD's history."""
    filtered: list[str] = []
    """The files that first went into git in a form that cannot be read, as through a filter."""


class History:
    """A ledger's history up to HEAD. Git reads it in the background from the moment that this is made."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._walk = CommitWalk(repository, "HEAD")
        if self._walk.is_empty and repository.resolve("HEAD"):
            repository.ask("rev-list", "HEAD", "--")  # the repository is broken, and this raises git's reason

    def compare(
        self, files: Mapping[str, bytes], announced: Collection[str], copied: Collection[str]
    ) -> HistoryFindings:
        """Apply both rules. prereg is still to commit the `announced` files, and has all of the `copied`."""
        findings = HistoryFindings()
        committed = self._versions_of_doubtful_files(files)
        shortened = []
        grown = []
        for path, versions in committed.items():
            on_disk = files.get(path)
            if _find_loss(path, on_disk, versions):
                shortened.append(path)
                continue
            if _began_unreadable(path, versions):
                findings.filtered.append(path)
            if on_disk is not None and path not in announced and _has_grown(path, on_disk, versions):
                grown.append(path)

        findings.uncommitted = [path for path in grown if path in copied]
        findings.uncommitted += self._staged_as_they_are(
            [path for path in grown if path not in copied], files
        )
        unexplained = sorted(set(grown).difference(findings.uncommitted))

        # An undone commit may account for a file's growth, or hold a longer copy to restore it from.
        for path, undone in self._undone_versions(shortened + unexplained).items():
            damage = _find_damage(path, files.get(path), committed[path] + undone)
            if damage:
                findings.damage.append(damage)
            else:
                findings.uncommitted.append(path)
        return findings

    def _versions_of_doubtful_files(self, files: Mapping[str, bytes]) -> dict[str, list[FileVersion]]:
        """Return the versions of every file, on disk or in history, that is not just as first committed."""
        committed = self._walk.blobs()
        doubtful: dict[str, list[str]] = {path: [] for path in files if path not in committed}
        for path, blobs in committed.items():
            if not _is_as_first_committed(files.get(path), blobs):
                doubtful[path] = blobs
        return read_versions(self._repository, doubtful)

    def _staged_as_they_are(self, paths: list[str], files: Mapping[str, bytes]) -> list[str]:
        if not paths:
            return []
        staged = staged_blobs(self._repository)
        return [path for path in paths if is_blob(files[path], staged.get(path))]

    def _undone_versions(self, paths: list[str]) -> dict[str, list[FileVersion]]:
        """Return the versions of these files in commits that were reset, amended or left on a branch."""
        if not paths:
            return {}
        undone = CommitWalk(self._repository, *_COMMITS_LEFT_BY_HEAD).blobs()
        return read_versions(self._repository, {path: undone.get(path, []) for path in paths})


def _is_as_first_committed(on_disk: bytes | None, blobs: list[str]) -> bool:
    if on_disk is None or len(blobs) > 1:
        return False
    return is_blob(on_disk, blobs[0]) and not parse_pointer(on_disk)


def _find_damage(path: str, on_disk: bytes | None, versions: list[FileVersion]) -> Damage | None:
    """Apply both rules to a file for which nothing but these versions can account."""
    loss = _find_loss(path, on_disk, versions)
    if loss or on_disk is None:
        return loss
    if _exceeds(on_disk, _last_sound_copy(path, versions)):
        return _insertion(path, on_disk)
    return None


def _find_loss(path: str, on_disk: bytes | None, versions: list[FileVersion]) -> Damage | None:
    """Apply rule 1. A version that cannot be looked at counts as damage, since it may hold anything."""
    absent = [version for version in versions if version.content is None]
    if absent:
        return _not_downloaded(path, on_disk, absent[-1])
    copy = _last_sound_copy(path, versions)
    if copy is None:
        return None
    return compare_with_copy(path, on_disk, copy)


def _not_downloaded(path: str, on_disk: bytes | None, version: FileVersion) -> Damage:
    if on_disk is None or parse_pointer(on_disk):
        remedy = advice_to_restore(path, on_disk, FileCopy(b"", version.command))
    else:
        remedy = "To check it against them, first run: git lfs fetch --all"
    return Damage(path, _NOT_DOWNLOADED, remedy)


def _has_grown(path: str, on_disk: bytes, versions: list[FileVersion]) -> bool:
    """Return whether a file holds records beyond these versions, which rule 2 must account for."""
    copy = _last_sound_copy(path, versions)
    if versions and copy is None:  # unreadable versions say nothing of how long the file was
        return False
    return _exceeds(on_disk, copy)


def _exceeds(on_disk: bytes, copy: FileCopy | None) -> bool:
    """Return whether a file has whole lines beyond its copy. With no copy, any file does."""
    return copy is None or on_disk.count(b"\n") > copy.content.count(b"\n")


def _insertion(path: str, on_disk: bytes) -> Damage:
    if _is_sound(path, on_disk):
        remedy = f"If you know that they are this study's own, keep them with: git add -f {shlex.quote(path)}"
    else:
        remedy = "Git has no copy of it. If it is no record of this study, move it out of ledger/."
    return Damage(path, _INSERTED, remedy)


def _last_sound_copy(path: str, versions: list[FileVersion]) -> FileCopy | None:
    """Return the end of a file's honest growth, or None if no version is sound."""
    last: FileCopy | None = None
    for version in versions:
        if not version.content:
            continue
        is_extension = last is None or version.content.startswith(last.content)
        if is_extension and _is_sound(path, version.content):
            last = FileCopy(version.content, version.command)
    return last


def _began_unreadable(path: str, versions: list[FileVersion]) -> bool:
    """Return whether git's first version of a file cannot vouch for it, even if the file is now gone."""
    if not versions or not path.startswith(RECORD_FOLDERS):  # a stray file never held records
        return False
    return not _is_sound(path, versions[0].content or b"")


def _is_sound(path: str, data: bytes) -> bool:
    return not read_file(path, data).damage
