"""What git remembers of a ledger, held against what is on disk.

Hashes cannot show that the newest records are gone, or that every hash was worked out afresh.
History can: each file must still begin with all that was ever soundly committed to it.

Records beyond that must come from somewhere: prereg wrote them here, or they are staged, or they are in a
commit that HEAD has left, as after `git reset`. No remedy that is given here discards a record.
"""

import os
import shlex
from collections.abc import Mapping

from msgspec import Struct

from prereg.ledger.chain import Chain, Damage, read_file
from prereg.ledger.git.blobs import is_blob, staged_blobs
from prereg.ledger.git.repository import Repository
from prereg.ledger.git.versions import Version, Walk, read_versions
from prereg.ledger.lfs import parse_pointer

_INSERTED = "holds records that were inserted: git has never seen them and prereg did not write them here"
_LEFT_BY_HEAD = ("--reflog", "--all", "ORIG_HEAD", "--not", "HEAD")


class Findings(Struct):
    damage: list[Damage] = []
    uncommitted: list[str] = []
    """Files with records that git knows of, but not in HEAD's history."""
    filtered: list[str] = []
    """Files that first went into git in a form that cannot be read, as through a filter."""


class History:
    """Reads git's history in the background, while the caller reads the files."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._walk = Walk(repository, "HEAD")
        if self._walk.is_empty and repository.resolve("HEAD"):
            repository.ask("rev-list", "HEAD", "--")  # a broken repository: raise git's reason

    def compare(self, files: Mapping[str, bytes], spares: Mapping[str, bytes]) -> Findings:
        """`spares` are prereg's own copies of the files that it has not committed yet."""
        findings = Findings()
        committed = self._doubtful(files)
        damaged, grown = [], []
        for path, versions in committed.items():
            found = files.get(path)
            if _damage(path, found, versions):
                damaged.append(path)
            elif found is not None:
                last = _last_sound(path, versions)
                if versions and not _is_sound(path, versions[0].content or b""):
                    findings.filtered.append(path)
                # If git has only unreadable versions, they say nothing of how long the file was.
                is_comparable = last is not None or not versions
                if is_comparable and _has_grown(found, last) and path not in spares:
                    grown.append(path)

        staged = staged_blobs(self._repository) if grown else {}
        findings.uncommitted = [path for path in grown if is_blob(files[path], staged.get(path))]
        unexplained = damaged + sorted(set(grown).difference(findings.uncommitted))
        for path, undone in self._undone(unexplained).items():
            found, versions = files.get(path), committed[path] + undone
            if damage := _damage(path, found, versions):
                findings.damage.append(damage)
            elif found is not None and _has_grown(found, _last_sound(path, versions)):
                findings.damage.append(_insertion(path, found))
            else:
                findings.uncommitted.append(path)
        return findings

    def _doubtful(self, files: Mapping[str, bytes]) -> dict[str, list[Version]]:
        """Return the versions of each file, but for the files that are just as they were first committed."""
        known = self._walk.blobs()
        doubtful: dict[str, list[str]] = {path: [] for path in files if path not in known}
        for path, blobs in known.items():
            found = files.get(path)
            if found is None or len(blobs) > 1 or not is_blob(found, blobs[0]) or parse_pointer(found):
                doubtful[path] = blobs
        return read_versions(self._repository, doubtful)

    def _undone(self, paths: list[str]) -> dict[str, list[Version]]:
        """Return the versions of these files in commits that were reset, amended or left on a branch."""
        if not paths:
            return {}
        known = Walk(self._repository, *_LEFT_BY_HEAD).blobs()
        return read_versions(self._repository, {path: known.get(path, []) for path in paths})


def _damage(path: str, found: bytes | None, versions: list[Version]) -> Damage | None:
    """Return how a file falls short of its versions in git, if it does."""
    if unread := [version for version in versions if version.content is None]:
        absent = "went into Git LFS as bytes that are not on this machine"
        if found is None or parse_pointer(found):
            return Damage(path, absent, restoring(path, unread[-1].command, found, b""))
        return Damage(path, absent, "To check it against them, first run: git lfs fetch --all")
    last = _last_sound(path, versions)
    if last and last.content and (problem := departure(found, last.content)):
        return Damage(path, problem, restoring(path, last.command, found, last.content))
    return None


def _insertion(path: str, found: bytes) -> Damage:
    if _is_sound(path, found):
        remedy = f"If you know that they are this study's own, keep them with: git add -f {shlex.quote(path)}"
    else:
        remedy = "Git has no copy of it. If it is no record of this study, move it out of ledger/."
    return Damage(path, _INSERTED, remedy)


def departure(found: bytes | None, expected: bytes) -> str | None:
    """Return how a file fails to begin with what it once held, if it does."""
    if found is None:
        return "was deleted"
    if found.startswith(expected):
        return None
    return "has had its tail cut off" if expected.startswith(found) else "is not what was recorded"


def restoring(path: str, command: str, found: bytes | None, restored: bytes) -> str:
    """Return the advice to replace a file, which holds `found`, with what `command` prints."""
    steps = [f"mkdir -p {shlex.quote(os.path.dirname(path))}"]
    if _hashes(path, found or b"") - _hashes(path, restored):
        # These records may be nowhere else, so they are not overwritten.
        steps.append(f"cat {shlex.quote(path)} >> {shlex.quote(path + '.damaged')}")
    steps.append(f"{command} > {shlex.quote(path)}")
    return f"To restore it: {' && '.join(steps)}"


def _hashes(path: str, data: bytes) -> set[str]:
    return {record.hash for record in read_file(path, data, Chain())}


def _last_sound(path: str, versions: list[Version]) -> Version | None:
    """Return the end of a file's honest growth. A bad edit that was committed and undone does no harm."""
    last, so_far = None, b""
    for version in versions:
        if version.content and version.content.startswith(so_far) and _is_sound(path, version.content):
            last, so_far = version, version.content
    return last


def _has_grown(found: bytes, last: Version | None) -> bool:
    """Return whether a file has whole lines beyond its last version. Any file that git lacks counts."""
    if last is None or last.content is None:
        return True
    return found.count(b"\n") > last.content.count(b"\n")


def _is_sound(path: str, data: bytes) -> bool:
    check = Chain()
    read_file(path, data, check)
    return not check.damage
