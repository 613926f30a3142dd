"""Where a study ends. A plan, a record or a link in a stranger's clone must not lead prereg anywhere else."""

import os
from pathlib import Path

VARIABLE = "PREREG_OUTSIDE"
"""Folders that links may lead to, such as a scratch disk. No clone can set the environment."""


def repository_top(root: Path) -> Path:
    """A study is often one folder of a repository, whose library its scripts import."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


class StudyBoundary:
    def __init__(self, root: Path) -> None:
        self._root, top = root, os.path.realpath(repository_top(root))
        allowed = [os.path.realpath(path) for path in os.environ.get(VARIABLE, "").split(os.pathsep) if path]
        self._inside = tuple(os.path.join(path, "") for path in (top, *allowed))
        self._git = os.path.join(top, ".git", "")

    def holds(self, path: Path | str) -> bool:
        real = os.path.realpath(os.path.join(self._root, path)) + os.sep
        return real.startswith(self._inside) and not real.startswith(self._git)

    def complaint(self, path: Path | str) -> str:
        shown = os.path.relpath(os.path.join(self._root, path), self._root)
        real = os.path.realpath(os.path.join(self._root, path))
        return f"{shown} leads out of the study, to {real}. If that is yours, name its folder in ${VARIABLE}."
