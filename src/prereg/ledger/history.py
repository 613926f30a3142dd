"""What git remembers of a ledger, held against what is on disk.

Hashes cannot show that the newest records are gone, or that every hash was worked out afresh.
History can: each file must still begin with all that was ever soundly committed to it.
"""

import hashlib
import io
import os
import shlex
import threading
from collections.abc import Iterable, Mapping

from prereg.errors import UsageError
from prereg.ledger.chain import Chain, Damage, read_file
from prereg.ledger.repository import Repository

_COMMITS_PER_PROCESS = 500
_INSERTED = "holds records that were inserted: git has never seen them and prereg did not write them here"


def is_record_file(path: str) -> bool:
    return path.endswith((".json", ".jsonl")) and "/." not in path


class History:
    """Reads git's history in the background, while the caller reads the files."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        commits = repository.ask("rev-list", "--reverse", "--topo-order", "HEAD", "--", may_fail=True)
        if not commits and repository.resolve("HEAD"):
            repository.ask("rev-list", "HEAD", "--")  # a broken repository: raise git's reason
        lines = commits.splitlines(keepends=True)
        share = max(_COMMITS_PER_PROCESS, -(-len(lines) // (os.cpu_count() or 1)))
        batches = [b"".join(lines[start : start + share]) for start in range(0, len(lines), share)]
        self._diffs: list[list[str] | Exception] = [[] for _ in batches]
        self._readers = [threading.Thread(target=self._diff, args=batch) for batch in enumerate(batches)]
        for reader in self._readers:
            reader.start()

    def _diff(self, index: int, commits: bytes) -> None:
        # Without -m, a merge that drops records would go unseen.
        options = ("--stdin", "-r", "-m", "--root", "--no-commit-id", "--no-renames", "--relative", "-z")
        try:
            self._diffs[index] = self._repository.names("diff-tree", *options, "--", "ledger", given=commits)
        except Exception as error:
            self._diffs[index] = error

    def versions(self) -> dict[str, list[str]]:
        """The blobs that each record file has been, oldest first."""
        for reader in self._readers:
            reader.join()
        versions: dict[str, list[str]] = {}
        for fields in self._diffs:
            if isinstance(fields, Exception):
                raise fields
            for change, path in zip(fields[::2], fields[1::2], strict=True):
                _, _, _, blob, status = change.split()
                if status != "D" and is_record_file(path) and blob not in versions.setdefault(path, []):
                    versions[path].append(blob)
        return versions

    def compare(self, files: Mapping[str, bytes], spares: Mapping[str, bytes]) -> list[Damage]:
        """`spares` are prereg's own copies of the files that it has not committed yet."""
        versions = self.versions()
        doubtful = {
            path: blobs
            for path, blobs in versions.items()
            if len(blobs) > 1 or path not in files or not _is_blob(files[path], blobs[0])
        }
        contents = _read(self._repository, {blob for blobs in doubtful.values() for blob in blobs})
        damage = []
        grown = [path for path in files if path not in versions]
        for path, blobs in doubtful.items():
            blob = _last_sound(path, blobs, contents)
            if blob and (problem := departure(files.get(path), contents[blob])):
                damage.append(Damage(path, problem, restoring(path, f"git cat-file blob {blob[:12]}")))
            elif path in files and files[path].count(b"\n") > (contents[blob].count(b"\n") if blob else 0):
                grown.append(path)
        return damage + self._inserted([path for path in grown if path not in spares], files, versions)

    def _inserted(
        self, paths: list[str], files: Mapping[str, bytes], versions: Mapping[str, list[str]]
    ) -> list[Damage]:
        """Of the files with bytes that prereg did not write here, those that no merge has staged."""
        if not paths:
            return []
        staged = _blobs(self._repository.names("ls-files", "-sz", "--", "ledger"), column=1)
        damage = []
        for path in paths:
            if path not in staged or not _is_blob(files[path], staged[path]):
                undo = "git restore" if path in versions else "rm"
                damage.append(Damage(path, _INSERTED, f"To undo that: {undo} {shlex.quote(path)}"))
        return damage


def _blobs(listing: list[str], column: int) -> dict[str, str]:
    """The blob of each record file, from rows that hold some words, a tab and a path."""
    rows = (row.split("\t", 1) for row in listing)
    return {path: words.split()[column] for words, path in rows if is_record_file(path)}


def _read(repository: Repository, blobs: Iterable[str]) -> dict[str, bytes]:
    request = "".join(f"{blob}\n" for blob in blobs).encode()
    stream = io.BytesIO(repository.ask("cat-file", "--batch", given=request) if request else b"")
    contents = {}
    while header := stream.readline().split():
        contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1] if header[2:] else b""
    return contents


def files_at(repository: Repository, ref: str) -> dict[str, bytes]:
    """The ledger's files as a commit has them."""
    if not (commit := repository.resolve(f"{ref}^{{commit}}")):
        raise UsageError(f"Git knows no commit {ref} here. Fetch it first.")
    blobs = _blobs(repository.names("ls-tree", "-rz", commit, "--", "ledger"), column=2)
    contents = _read(repository, set(blobs.values()))
    return {path: contents[blob] for path, blob in blobs.items()}


def departure(found: bytes | None, expected: bytes) -> str | None:
    """How a file fails to begin with what it once held, if it does."""
    if found is None:
        return "was deleted"
    if found.startswith(expected):
        return None
    return "has had its tail cut off" if expected.startswith(found) else "is not what was recorded"


def restoring(path: str, command: str) -> str:
    folder = shlex.quote(os.path.dirname(path))
    return f"To restore it: mkdir -p {folder} && {command} > {shlex.quote(path)}"


def _last_sound(path: str, blobs: list[str], contents: Mapping[str, bytes]) -> str | None:
    """The end of a file's honest growth. A bad edit that was committed and undone does no lasting harm."""
    best = None
    for blob in blobs:
        if best is None or contents[blob].startswith(contents[best]):
            check = Chain()
            read_file(path, contents[blob], check)
            if not check.damage:
                best = blob
    return best


def _is_blob(data: bytes, blob: str) -> bool:
    algorithm = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
    return algorithm(b"blob %d\0%b" % (len(data), data)).hexdigest() == blob
