"""The versions that git holds of each record file."""

import os
import threading
from collections.abc import Mapping
from typing import NamedTuple

from prereg.errors import UsageError
from prereg.ledger.disk import read_plain
from prereg.ledger.git.blobs import committed_blobs, read_blobs
from prereg.ledger.git.repository import Repository
from prereg.ledger.lfs import download_command, parse_pointer

_COMMITS_PER_PROCESS = 500


def is_record_file(path: str) -> bool:
    return path.startswith("ledger/") and path.endswith((".json", ".jsonl")) and "/." not in path


class Version(NamedTuple):
    """What one file held when it was committed."""

    content: bytes | None
    """None if git holds an LFS pointer to bytes that are not on this machine."""
    command: str
    """A shell command that prints the content."""


class Walk:
    """Reads what some commits did to the ledger, in the background."""

    def __init__(self, repository: Repository, *revisions: str) -> None:
        self._repository = repository
        options = ("--reverse", "--topo-order", "--ignore-missing")
        lines = repository.ask("rev-list", *options, *revisions, "--").splitlines(keepends=True)
        share = max(_COMMITS_PER_PROCESS, -(-len(lines) // (os.cpu_count() or 1)))
        batches = [b"".join(lines[start : start + share]) for start in range(0, len(lines), share)]
        self._diffs: list[list[str] | Exception] = [[] for _ in batches]
        self._readers = [threading.Thread(target=self._diff, args=batch) for batch in enumerate(batches)]
        for reader in self._readers:
            reader.start()
        self.is_empty = not lines

    def _diff(self, index: int, commits: bytes) -> None:
        # Without -m, a merge that drops records would go unseen.
        options = ("--stdin", "-r", "-m", "--root", "--no-commit-id", "--no-renames", "--relative", "-z")
        try:
            self._diffs[index] = self._repository.ask_for_list(
                "diff-tree", *options, "--", "ledger", given=commits
            )
        except Exception as error:
            self._diffs[index] = error

    def blobs(self) -> dict[str, list[str]]:
        """Return the blobs that each record file has been, oldest first."""
        for reader in self._readers:
            reader.join()
        blobs: dict[str, list[str]] = {}
        for fields in self._diffs:
            if isinstance(fields, Exception):
                raise fields
            for change, path in zip(fields[::2], fields[1::2], strict=True):
                _, _, _, blob, status = change.split()
                if status != "D" and is_record_file(path) and blob not in blobs.setdefault(path, []):
                    blobs[path].append(blob)
        return blobs


def read_versions(repository: Repository, blobs: Mapping[str, list[str]]) -> dict[str, list[Version]]:
    """Return what each file's blobs hold. A Git LFS pointer counts as the bytes that it names."""
    contents = read_blobs(repository, (blob for of_file in blobs.values() for blob in of_file))
    versions = {}
    for path, of_file in blobs.items():
        versions[path] = [_version(repository, path, blob, contents[blob]) for blob in of_file]
    return versions


def _version(repository: Repository, path: str, blob: str, stored: bytes) -> Version:
    pointer = parse_pointer(stored)
    if pointer is None:
        return Version(stored, f"git cat-file blob {blob[:12]}")
    command = download_command(blob[:12])
    # A record file only grows, so it begins with each of its earlier versions.
    for source in (repository.root / path, repository.common / pointer.object_path):
        start = read_plain(source)[: pointer.size]
        if pointer.names(start):
            return Version(start, command)
    return Version(None, command)


def files_at(repository: Repository, ref: str) -> dict[str, bytes]:
    """Return the ledger's files as a commit has them."""
    if not (commit := repository.resolve(f"{ref}^{{commit}}")):
        raise UsageError(f"Git knows no commit {ref} here. Fetch it first.")
    committed = committed_blobs(repository, commit)
    blobs = {path: [blob] for path, blob in committed.items() if is_record_file(path)}
    files = {}
    for path, [version] in read_versions(repository, blobs).items():
        if version.content is None:
            raise UsageError(f"{ref} keeps {path} in Git LFS. Get it first with: git lfs fetch --all")
        files[path] = version.content
    return files
