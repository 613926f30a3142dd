"""Finding the study that a folder belongs to, and the files in it."""

import os
from pathlib import Path

from prereg.artifacts.tables.files.folders import table_files
from prereg.errors import UsageError
from prereg.ledger.git.attributes import MARKER
from prereg.ledger.git.repository import Repository
from prereg.workspace.page import PAGE
from prereg.workspace.workspace import Workspace

PathLike = str | os.PathLike[str]


def find_root(folder: PathLike) -> Path:
    """Return the root of the study that holds a folder. Raises UsageError if there is none.

    The search goes upwards, and stops at the top of the git repository.
    """
    start = Path(folder).expanduser().resolve()
    if not start.is_dir():
        raise UsageError(f"There is no folder {start}.")
    for candidate in (start, *start.parents):
        if (candidate / MARKER).exists() or (candidate / "ledger/entries").exists():
            return candidate
        # Asking git takes a process, so a parent folder is asked about only if it looks like a study.
        is_likely = candidate == start or (candidate / PAGE).exists()
        if is_likely and once_held_a_ledger(candidate):
            return candidate
        if (candidate / ".git").exists():
            break
    raise UsageError(
        f"{start} is not in a study. Start one with `prereg init`, or look at one with `prereg demo DIR`."
    )


def once_held_a_ledger(folder: Path) -> bool:
    """Tell whether git remembers a ledger here. A study that has lost its ledger is damaged, not absent."""
    repository = Repository.around(folder)
    return repository is not None and repository.has_held(MARKER)


def has_file(workspace: Workspace, path: str) -> bool:
    """Tell whether a file or table that a plan names is in the study on this machine."""
    return workspace.store.boundary.holds(path) and bool(table_files(workspace.root, path))
