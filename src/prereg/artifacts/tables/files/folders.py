"""The files that a table consists of. A folder is pinned and copied part by part."""

import os
import re
from pathlib import Path

from prereg.artifacts.tables.files.names import tracker_of
from prereg.artifacts.tables.files.patterns import find_matches, is_pattern
from prereg.errors import FileFault, TableError

_MLFLOW_EXPERIMENT = re.compile(r"(\.trash/)?\d+/meta\.yaml")
_MLFLOW_PART = re.compile(r"(\.trash/)?\d+/(meta\.yaml|[0-9a-f]{32}/(meta\.yaml|(metrics|params|tags)/.+))")
_LITTER = re.compile(r"\._.*|\.DS_Store|desktop\.ini|Thumbs\.db|.*:Zone\.Identifier|\.ipynb_checkpoints")
"""macOS, Windows and Jupyter leave such names in any folder that they show or copy."""
_NOT_DATA = ("_", ".")
"""Parquet readers skip names that start so, such as _SUCCESS, _temporary/ and .part-0.crc."""
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def tracker_at(path: Path) -> str | None:
    """Return the experiment tracker whose runs a file or a folder holds, or None. Raises TableError."""
    return _survey(path)[0] if path.is_dir() else tracker_of(path)


def is_tracked(folder: Path, table: str) -> bool:
    """Return whether the table with this name or pattern in a folder is a tracker's runs."""
    return any(tracker_at(folder / match.path) for match in find_matches(folder, table))


def parts_of(folder: Path) -> list[str]:
    """Return the paths of a folder's data files, relative to it and sorted. Raises TableError."""
    return _survey(folder)[1]


def _survey(folder: Path) -> tuple[str | None, list[str]]:
    """Return a folder's tracker, if any, and its data files. Checkpoints beside a tracker's are left out."""
    files, linked_folders = _walk(folder)
    if any(_MLFLOW_EXPERIMENT.fullmatch(file) for file in files):
        return "mlflow", [file for file in files if _MLFLOW_PART.fullmatch(file)]
    # A run may have any name, even one that a Parquet reader would skip.
    visible = [file for file in files if not _is_hidden(file)]
    # Weights & Biases may keep copies of TensorBoard's files, so its own are sought first.
    for tracker in ("wandb", "tensorboard"):
        if logs := [file for file in visible if tracker_of(file) == tracker]:
            # A link within the folder, such as `latest-run`, leads to no further run.
            links = [folder / link for link in linked_folders if not _is_hidden(link)]
            _refuse_links([link for link in links if not link.resolve().is_relative_to(folder.resolve())])
            return tracker, logs
    _refuse_links([folder / link for link in linked_folders if _is_data(f"{link}/part")])
    return None, [file for file in files if _is_data(file)]


def _is_hidden(path: str) -> bool:
    return any(name.startswith(".") for name in path.split("/"))


def _refuse_links(links: list[Path]) -> None:
    if links:
        raise TableError(f"{links[0]} links to a folder, within a table. Put the folder itself there.")


def _walk(folder: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the files in a folder, and those of its links to folders."""

    def on_error(error: OSError) -> None:
        if _is_data(str(Path(error.filename, "part").relative_to(folder))):
            _refuse_unreadable(error)

    files, linked_folders = [], []
    for parent, folders, names in os.walk(folder, onerror=on_error):
        here = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if not _LITTER.fullmatch(name)]
        files += [str(here / name) for name in names if not _LITTER.fullmatch(name)]
        linked_folders += [str(here / name) for name in folders if os.path.islink(f"{parent}/{name}")]
    return sorted(files), linked_folders


def table_files(root: Path, path: str) -> list[str]:
    """Return the files, relative to `root`, that the table at `path` has now. There may be none."""
    is_plain = (root / path).exists() or not is_pattern(path)
    files = []
    for member in [path] if is_plain else [match.path for match in find_matches(root, path)]:
        if (root / member).is_dir():
            files += [f"{member}/{part}" for part in parts_of(root / member)]
        elif (root / member).is_file():
            files.append(member)
    return files


def refuse_lfs_pointer(path: Path) -> None:
    """Raise FileFault if a file only stands in for data that Git LFS has not fetched."""
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise FileFault("is a Git LFS pointer, and not the data. Fetch the data with `git lfs pull`.")


def _refuse_unreadable(error: OSError) -> None:
    """Stop the walk, which would otherwise skip a folder that it cannot list, and so lose its rows."""
    raise TableError(
        f"{error.filename} is part of a table, and cannot be listed: {error.strerror}. Make it readable."
    )


def _is_data(path: str) -> bool:
    *folders, name = path.split("/")
    for folder in folders:
        is_partition = "=" in folder
        if folder.startswith(_NOT_DATA) and not is_partition:
            return False
    return not name.startswith(_NOT_DATA) and not name.lower().endswith(".md")
