"""The files of a git tree, and those of the working tree that may differ from them.

Every path is relative to the study, so that one elsewhere in the repository starts with `../`.
"""

import os
import re
from typing import NamedTuple

from prereg.ledger.git.repository import GitError, Repository

_WHOLE_REPOSITORY = ("--full-name", "-z", "--")
_LINK_MODE = "120000"
_PLAINLY_TRACKED = "H"


class TreeFile(NamedTuple):
    blob: str
    is_link: bool


def head_tree(repository: Repository) -> str | None:
    """Return the id of HEAD's tree, or None before the first commit."""
    return repository.resolve("HEAD^{tree}")


def files_in_tree(repository: Repository, tree: str) -> dict[str, TreeFile] | None:
    """Return the files of a tree, without its submodules, or None if git does not have the tree."""
    if not re.fullmatch(r"[0-9a-f]{40,64}", tree):  # It comes from a ledger, which anyone can write.
        return None
    try:
        rows = repository.ask_for_list("ls-tree", "-rz", "--full-tree", tree)
    except GitError:
        return None
    files = {}
    for row in rows:
        words, path = row.split("\t", 1)
        mode, kind, blob = words.split()
        if kind == "blob":
            files[_from_study(repository, path)] = TreeFile(blob, mode == _LINK_MODE)
    return files


def files_to_compare(repository: Repository, tree: str | None) -> set[str]:
    """Return the files that git neither ignores nor can vouch for as being what the tree has."""
    top = os.path.relpath("/", f"/{repository.prefix}")
    listing = ("ls-files", "-v", "--cached", "--others", "--exclude-standard")
    paths = set(repository.files_differing_from(tree)) if tree else set()
    for row in repository.ask_for_list(*listing, *_WHOLE_REPOSITORY, top):
        tag, path = row.split(" ", 1)
        # Any other tag marks an untracked file, or one whose changes git was told to overlook.
        if tag != _PLAINLY_TRACKED or tree is None:
            paths.add(path)
    return {_from_study(repository, path) for path in paths}


def _from_study(repository: Repository, path: str) -> str:
    """Return a path from the top of the working tree as one from the study."""
    if path.startswith(repository.prefix):
        return path.removeprefix(repository.prefix)
    return os.path.relpath(f"/{path}", f"/{repository.prefix}")
