"""Committing chosen paths and no others. The rest of the user's index stays as it is."""

import time
from collections.abc import Collection
from subprocess import CompletedProcess

from prereg.ledger.git.process import join_with_nuls, run_git
from prereg.ledger.git.repository import GitError, Repository, complaint_of
from prereg.ledger.secrets.search import as_text, find_secrets, without_secrets

_INDEX_LOCK_PATIENCE_S = 3.0
_RETRY_PAUSE_S = 0.05
_KEEP_LINE_ENDINGS = ("-c", "core.autocrlf=false")
"""Pinned code goes in with the line endings that its hash covers."""
_CHECKED_WHEN_MADE = ("ledger/", "artifacts/shared/", "PREREG.md")
"""Records, their artifacts and the page that is made from them. Holding one back would lose it."""


def commit_paths(repository: Repository, paths: Collection[str], message: str) -> None:
    """Commit these paths, but for any file of the user's that holds a secret.

    It is no error if that leaves none, or if all are committed already. Raises GitError if git refuses.
    """
    paths = [path for path in paths if _may_go_in(repository, path)]
    if not paths:
        return
    message = without_secrets(message)
    deadline = time.monotonic() + _INDEX_LOCK_PATIENCE_S
    while True:
        answer = _stage_and_commit(repository, paths, message)
        complaint = complaint_of(answer)
        is_committed_already = answer.returncode == 1 and not complaint
        if answer.returncode == 0 or is_committed_already:
            return
        # An editor's background `git status` holds the index for a moment.
        is_index_busy = ".lock" in complaint
        if not is_index_busy or time.monotonic() > deadline:
            raise GitError(complaint or f"git was stopped, with the status {answer.returncode}")
        time.sleep(_RETRY_PAUSE_S)


def _may_go_in(repository: Repository, path: str) -> bool:
    """Search a user's file again, since it may have gained a key while its commit was pending."""
    file = repository.root / path
    if path.startswith(_CHECKED_WHEN_MADE) or not file.is_file():
        return True
    return not find_secrets(as_text(file.read_bytes()))


def _stage_and_commit(
    repository: Repository, paths: Collection[str], message: str
) -> CompletedProcess[bytes]:
    """Make one attempt. `git add` and `--only` each go through the whole index, so they are avoided."""
    root = repository.root
    listed = join_with_nuls(paths)
    staging = run_git(root, *_KEEP_LINE_ENDINGS, "update-index", "--add", "-z", "--stdin", stdin=listed)
    if staging.returncode:
        return staging

    identity = {}
    if not repository.identity:
        name = repository.author
        identity = {
            "GIT_AUTHOR_NAME": name,
            "GIT_AUTHOR_EMAIL": "",
            "GIT_COMMITTER_NAME": name,
            "GIT_COMMITTER_EMAIL": "",
        }
    message_file = repository.private / "prereg-commit-message"
    message_file.write_text(message, encoding="utf-8")  # as an argument it would depend on the locale
    options = ["--quiet", f"--file={message_file}"]
    if not _is_all_that_is_staged(repository, paths):
        options += ["--only", "--pathspec-from-file=-", "--pathspec-file-nul"]
    return run_git(root, *_KEEP_LINE_ENDINGS, "commit", *options, stdin=listed, variables=identity)


def _is_all_that_is_staged(repository: Repository, paths: Collection[str]) -> bool:
    """Return whether a plain commit is known to take nothing but these paths."""
    # Before the first commit there is no HEAD, so this fails and the list is empty.
    staged = repository.ask_for_list(
        "diff-index", "--cached", "--name-only", "-z", "HEAD", "--", may_fail=True
    )
    ours = {repository.prefix + path for path in paths}
    return bool(staged) and ours.issuperset(staged)
