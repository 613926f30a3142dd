"""Where a study ends. A plan, a record or a link in a stranger's clone must not lead prereg anywhere else."""

import os
from pathlib import Path

VARIABLE = "PREREG_OUTSIDE"
"""This lists other folders that a study may use, such as a scratch disk. A clone cannot set it."""


def repository_top(root: Path) -> Path:
    """Return the top of the git repository that holds a study, or the study's root if there is none.

    A study is often one folder of a repository, whose library its scripts import.
    """
    for folder in (root, *root.parents):
        if (folder / ".git").exists():
            return folder
    return root


class StudyBoundary:
    """A study may use its repository, except for `.git`, and the folders that `$PREREG_OUTSIDE` lists."""

    def __init__(self, root: Path) -> None:
        self._root = root
        top = os.path.realpath(repository_top(root))
        folders = [top]
        for folder in os.environ.get(VARIABLE, "").split(os.pathsep):
            if folder:
                folders.append(os.path.realpath(folder))
        # Each prefix ends with a separator, so that /study does not admit /study-2.
        self._allowed_prefixes = tuple(os.path.join(folder, "") for folder in folders)
        self._git_prefix = os.path.join(top, ".git", "")

    def holds(self, path: Path | str) -> bool:
        """Return whether a path, absolute or relative to the study, stays inside once links are followed."""
        real = os.path.realpath(os.path.join(self._root, path)) + os.sep
        return real.startswith(self._allowed_prefixes) and not real.startswith(self._git_prefix)

    def complaint(self, path: Path | str) -> str:
        """Return the message that refuses a path which leads outside."""
        absolute = os.path.join(self._root, path)
        if not Path(absolute).is_relative_to(self._root):
            return f"{path} is outside the study. If it is yours, name its folder in ${VARIABLE}."
        shown = os.path.relpath(absolute, self._root)
        real = os.path.realpath(absolute)
        return f"{shown} leads out of the study, to {real}. If that is yours, name its folder in ${VARIABLE}."
