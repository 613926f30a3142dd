"""Whether anyone but prereg has touched a study's records and shared artifacts, on disk or in git."""

from collections.abc import Iterable

from prereg.ledger.disk import read_plain
from prereg.ledger.git.attributes import EXACT_FOLDERS
from prereg.ledger.git.blobs import PREREG_PATHS, committed_blobs, is_blob, staged_blobs
from prereg.ledger.git.repository import GitError, Repository
from prereg.ledger.record import is_record_file


def is_untouched_since(repository: Repository, commit: str | None) -> bool:
    """Return whether no commit between this one and HEAD, on either side, touches those files.

    Comparing the two trees would not do, since a record may have been added and removed in between.
    """
    head = repository.resolve("HEAD")
    if commit == head:
        return True
    if commit is None or head is None:
        return False
    options = ("-1", "--full-history", "--end-of-options")
    try:
        return not repository.ask("rev-list", *options, f"{commit}...{head}", "--", *EXACT_FOLDERS)
    except GitError:  # git no longer has that commit
        return False


def has_edits(repository: Repository) -> bool:
    """Return whether git reports a change to one of prereg's files. Other programs' files do not count."""
    for path in repository.status(*PREREG_PATHS):
        is_shared_artifact = path.startswith("artifacts/") and "/." not in path
        if is_shared_artifact or is_record_file(path) or path in PREREG_PATHS:
            return True
    return False


def not_in_git(repository: Repository, paths: Iterable[str]) -> list[str]:
    """Return the files on disk whose exact bytes are lacking from HEAD or from the index."""
    head = repository.resolve("HEAD")
    committed = committed_blobs(repository, head) if head else {}
    staged = staged_blobs(repository)
    lacking = []
    for path in paths:
        data = read_plain(repository.root / path)
        if not data:
            continue
        blob = committed.get(path)
        if staged.get(path) != blob or not is_blob(data, blob):
            lacking.append(path)
    return lacking
