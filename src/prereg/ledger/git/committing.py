"""Committing chosen paths and no others, leaving the rest of the user's index as it is."""

import os
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from prereg.ledger.git.process import SETTINGS, environment
from prereg.ledger.git.repository import GitError, Repository
from prereg.ledger.secrets.search import as_text, find_secrets, without_secrets

if TYPE_CHECKING:
    import git

_INDEX_LOCK_PATIENCE_S = 3.0
_CHECKED_WHEN_MADE = ("ledger/", "artifacts/shared/", "PREREG.md")
"""Records, their artifacts and the page that is made from them. Holding one back would lose it."""


def commit_paths(repository: Repository, paths: Collection[str], message: str) -> None:
    import git

    paths = [path for path in paths if _may_go_in(repository, path)]
    message = without_secrets(message)
    deadline = time.monotonic() + _INDEX_LOCK_PATIENCE_S
    while True:
        try:
            return _commit(repository, paths, message)
        except git.GitCommandError as error:
            if not error.stderr:  # git's way to say that all of it is committed already
                return None
            # An editor's background `git status` holds the index for a moment.
            if ".lock" not in error.stderr or time.monotonic() > deadline:
                raise GitError(error.stderr.strip().removeprefix("stderr: ").strip("'")) from None
            time.sleep(0.05)


def _may_go_in(repository: Repository, path: str) -> bool:
    """A user's file may have gained a key since it was checked: after a failed commit, say."""
    file = repository.root / path
    if path.startswith(_CHECKED_WHEN_MADE) or not file.is_file():
        return True
    return not find_secrets(as_text(file.read_bytes()))


def _commit(repository: Repository, paths: Collection[str], message: str) -> None:
    """`git add` and `--only` each go through the whole index, so they are avoided where they can be."""
    porcelain = _porcelain(repository)
    listing = repository.private / "prereg-commit-paths"
    listing.write_bytes(b"".join(os.fsencode(path) + b"\0" for path in paths))
    with listing.open("rb") as names:
        porcelain.update_index("--add", "-z", "--stdin", istream=names)
    staged = repository.ask_for_list(
        "diff-index", "--cached", "--name-only", "-z", "HEAD", "--", may_fail=True
    )
    is_all_ours = staged and set(staged) <= {repository.prefix + path for path in paths}
    only = () if is_all_ours else ("--only", f"--pathspec-from-file={listing}", "--pathspec-file-nul")
    text = repository.private / "prereg-commit-message"
    text.write_text(message, encoding="utf-8")  # as an argument it would depend on the locale
    porcelain.commit("--quiet", f"--file={text}", *only)


def _porcelain(repository: Repository) -> "git.Git":
    import git

    porcelain = git.Git(repository.root)
    porcelain.update_environment(**environment(repository.root))
    if not repository.identity:
        for role in ("AUTHOR", "COMMITTER"):
            porcelain.update_environment(**{f"GIT_{role}_NAME": repository.author, f"GIT_{role}_EMAIL": ""})
    # Pinned code goes in with the line endings that its hash covers.
    porcelain.set_persistent_git_options(c=[*SETTINGS, "core.autocrlf=false"])
    return porcelain
