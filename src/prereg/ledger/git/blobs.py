"""The bytes that git holds for a file, which it calls a blob. No filter or cache comes between."""

import hashlib
import io
from collections.abc import Collection, Iterable

from prereg.ledger.git.attributes import EXACT_FOLDERS, RULES
from prereg.ledger.git.process import join_with_nuls
from prereg.ledger.git.repository import Repository

PREREG_PATHS = (*EXACT_FOLDERS, *RULES)
"""The folders and files of a study that prereg alone writes, and that must be in git."""
_SHA1_DIGITS = 40


def is_blob(data: bytes, blob: str | None) -> bool:
    """Return whether `blob` is git's id for `data`, in a repository of either hash function."""
    if blob is None:
        return False
    algorithm = hashlib.sha1 if len(blob) == _SHA1_DIGITS else hashlib.sha256
    return algorithm(b"blob %d\0%b" % (len(data), data)).hexdigest() == blob


def read_blobs(repository: Repository, blobs: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each blob. One that git has lost reads as empty."""
    question = "".join(f"{blob}\n" for blob in set(blobs))
    if not question:
        return {}
    stream = io.BytesIO(repository.ask("cat-file", "--batch", stdin=question.encode()))
    contents = {}
    # Each answer is the line "ID missing", or the line "ID blob SIZE" with the content and a newline.
    while header := stream.readline().decode().split():
        if header[1] == "missing":
            contents[header[0]] = b""
        else:
            contents[header[0]] = stream.read(int(header[2]))
            stream.read(1)
    return contents


def staged_blobs(repository: Repository) -> dict[str, str]:
    """Return the blob that git's index has for each of prereg's files."""
    rows = repository.ask_for_list("ls-files", "-sz", "--", *PREREG_PATHS)
    return _blobs_by_path(rows, column=1)


def committed_blobs(repository: Repository, commit: str) -> dict[str, str]:
    """Return the blob that a commit has for each of prereg's files."""
    rows = repository.ask_for_list("ls-tree", "-rz", commit, "--", *PREREG_PATHS)
    return _blobs_by_path(rows, column=2)


def _blobs_by_path(rows: list[str], column: int) -> dict[str, str]:
    """Read rows that hold some words, a tab and a path. The blob is the word in `column`."""
    blobs = {}
    for row in rows:
        words, path = row.split("\t", 1)
        blobs[path] = words.split()[column]
    return blobs


def forget_file_times(repository: Repository, paths: Collection[str]) -> None:
    """Make git read these files again. It skips a file whose times are as they were when a filter read it."""
    if not paths:
        return
    staged = staged_blobs(repository)
    rows = [f"100644 {staged[path]}\t{repository.prefix}{path}" for path in paths if path in staged]
    repository.ask("update-index", "-z", "--index-info", stdin=join_with_nuls(rows))
