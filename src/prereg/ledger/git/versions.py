"""Reading the versions that git holds of each record file."""

import math
import os
import threading
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from prereg.errors import UsageError
from prereg.ledger.disk import read_plain
from prereg.ledger.git.blobs import committed_blobs, read_blobs
from prereg.ledger.git.repository import Repository
from prereg.ledger.lfs import download_command, parse_pointer
from prereg.ledger.record import is_record_file

_FEWEST_COMMITS_PER_PROCESS = 500


class FileVersion(NamedTuple):
    """What one file held when it was committed."""

    content: bytes | None
    """None if git holds an LFS pointer to bytes that are not on this machine."""
    command: str
    """A shell command that prints the content."""


class CommitWalk:
    """Reads what some commits did to the ledger. It starts when it is made, and works in the background.

    Comparing trees is most of the time that a long ledger takes to verify, so the commits are shared out
    among one git process for each core.
    """

    def __init__(self, repository: Repository, *revisions: str) -> None:
        # The newest come first, because git packs a tree as a change to a later one. That saves it a third.
        options = ("--topo-order", "--ignore-missing")
        commits = repository.ask("rev-list", *options, *revisions, "--").splitlines(keepends=True)
        self.is_empty = not commits
        cores = os.cpu_count() or 1
        batch_size = max(_FEWEST_COMMITS_PER_PROCESS, math.ceil(len(commits) / cores))
        self._readers = []
        for start in range(0, len(commits), batch_size):
            reader = _DiffReader(repository, b"".join(commits[start : start + batch_size]))
            reader.start()
            self._readers.append(reader)

    def blobs(self) -> dict[str, list[str]]:
        """Wait for git, and return the blobs that each record file has been, oldest first."""
        blobs: dict[str, list[str]] = {}
        for reader in reversed(self._readers):
            fields = reader.result()
            # Each change is two fields: ":OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS", and the path.
            changes = list(zip(fields[::2], fields[1::2], strict=True))
            for change, path in reversed(changes):
                _, _, _, blob, status = change.split()
                if status == "D" or not is_record_file(path):
                    continue
                blobs_of_file = blobs.setdefault(path, [])
                if blob not in blobs_of_file:
                    blobs_of_file.append(blob)
        return blobs


class _DiffReader(threading.Thread):
    """Waits on one git process, which compares each of some commits with its parents."""

    def __init__(self, repository: Repository, commits: bytes) -> None:
        super().__init__()
        self._repository = repository
        self._commits = commits
        self._fields: list[str] = []
        self._error: Exception | None = None

    def run(self) -> None:
        # Without -m, a merge that drops records would go unseen.
        options = ("--stdin", "-r", "-m", "--root", "--no-commit-id", "--no-renames", "--relative", "-z")
        try:
            self._fields = self._repository.ask_for_list(
                "diff-tree", *options, "--", "ledger", stdin=self._commits
            )
        except Exception as error:
            self._error = error

    def result(self) -> list[str]:
        """Wait for the fields that git printed. A failure is raised, lest it pass for no history."""
        self.join()
        if self._error is not None:
            raise self._error
        return self._fields


def read_versions(repository: Repository, blobs: Mapping[str, list[str]]) -> dict[str, list[FileVersion]]:
    """Return what each file's blobs hold. A Git LFS pointer counts as the bytes that it stands for."""
    contents = read_blobs(repository, chain.from_iterable(blobs.values()))
    versions = {}
    for path, blobs_of_file in blobs.items():
        versions[path] = [_version(repository, path, blob, contents[blob]) for blob in blobs_of_file]
    return versions


def _version(repository: Repository, path: str, blob: str, stored: bytes) -> FileVersion:
    pointer = parse_pointer(stored)
    if pointer is None:
        return FileVersion(stored, f"git cat-file blob {blob[:12]}")
    command = download_command(blob[:12])
    # A record file only grows, so the file on disk begins with each of its earlier versions.
    for source in (repository.root / path, repository.common / pointer.object_path):
        beginning = read_plain(source)[: pointer.size]
        if pointer.stands_for(beginning):
            return FileVersion(beginning, command)
    return FileVersion(None, command)


def files_at(repository: Repository, ref: str) -> dict[str, bytes]:
    """Return the ledger's files as a commit has them. Raises UsageError if they are not on this machine."""
    commit = repository.resolve(f"{ref}^{{commit}}")
    if commit is None:
        raise UsageError(f"Git knows no commit {ref} here. Fetch it first.")
    committed = committed_blobs(repository, commit)
    blobs = {path: [blob] for path, blob in committed.items() if is_record_file(path)}
    files = {}
    for path, [version] in read_versions(repository, blobs).items():
        if version.content is None:
            raise UsageError(f"{ref} keeps {path} in Git LFS. Get it first with: git lfs fetch --all")
        files[path] = version.content
    return files
