"""The bytes that git holds for a file, compared with those on disk. No filter or cache comes between."""

import hashlib
import io
import os
from collections.abc import Collection, Iterable

from prereg.ledger.disk import read_plain
from prereg.ledger.git.attributes import EXACT_FOLDERS, RULES
from prereg.ledger.git.repository import Repository

_PLACES = (*EXACT_FOLDERS, *RULES)


def is_blob(data: bytes, blob: str | None) -> bool:
    """Return whether `blob` is git's name for `data`."""
    if blob is None:
        return False
    algorithm = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
    return algorithm(b"blob %d\0%b" % (len(data), data)).hexdigest() == blob


def read_blobs(repository: Repository, blobs: Iterable[str]) -> dict[str, bytes]:
    request = "".join(f"{blob}\n" for blob in set(blobs)).encode()
    stream = io.BytesIO(repository.ask("cat-file", "--batch", given=request) if request else b"")
    contents = {}
    while header := stream.readline().split():
        contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1] if header[2:] else b""
    return contents


def staged_blobs(repository: Repository) -> dict[str, str]:
    """Return the blob that git's index has for each of prereg's files."""
    return _by_path(repository.ask_for_list("ls-files", "-sz", "--", *_PLACES), column=1)


def committed_blobs(repository: Repository, commit: str) -> dict[str, str]:
    """Return the blob that a commit has for each of prereg's files."""
    return _by_path(repository.ask_for_list("ls-tree", "-rz", commit, "--", *_PLACES), column=2)


def _by_path(rows: list[str], column: int) -> dict[str, str]:
    """Each row holds some words, a tab and a path. The blob is the word in `column`."""
    blobs = {}
    for row in rows:
        words, path = row.split("\t", 1)
        blobs[path] = words.split()[column]
    return blobs


def not_in_git(repository: Repository, paths: Iterable[str]) -> list[str]:
    """Return the files whose exact bytes are lacking from HEAD or from the index."""
    head = repository.resolve("HEAD")
    committed = committed_blobs(repository, head) if head else {}
    staged = staged_blobs(repository)
    lacking = []
    for path in paths:
        data = read_plain(repository.root / path)
        blob = committed.get(path)
        if data and (staged.get(path) != blob or not is_blob(data, blob)):
            lacking.append(path)
    return lacking


def forget_file_times(repository: Repository, paths: Collection[str]) -> None:
    """Make git read these files again. It skips a file whose times are as they were when a filter read it."""
    if not paths:
        return
    staged = staged_blobs(repository)
    rows = [f"100644 {staged[path]}\t{repository.prefix}{path}\0" for path in paths if path in staged]
    repository.ask("update-index", "-z", "--index-info", given=os.fsencode("".join(rows)))
