"""The files that a table consists of. A folder of Parquet is pinned and copied part by part."""

import os
from pathlib import Path

from prereg.artifacts.tables.files.patterns import find_matches, is_pattern
from prereg.errors import FileFault, TableError

_NOT_DATA = ("_", ".")
"""Parquet readers skip names that start so, such as _SUCCESS, _temporary/ and .part-0.crc."""
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def parts_of(folder: Path) -> list[str]:
    """Return the paths of a folder's data files, relative to it and sorted. Raises TableError."""
    parts = []
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = [name for name in folders if _is_data_folder(name)]  # The walk enters only these.
        for name in folders:
            path = os.path.join(parent, name)
            if os.path.islink(path):
                raise TableError(f"{path} links to a folder, within a table. Put the folder itself there.")
        for name in names:
            if _is_data_file(name):
                parts.append(os.path.relpath(os.path.join(parent, name), folder))
    return sorted(parts)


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


def _is_data_folder(name: str) -> bool:
    is_partition = "=" in name
    return is_partition or not name.startswith(_NOT_DATA)


def _is_data_file(name: str) -> bool:
    return not name.startswith(_NOT_DATA) and not name.lower().endswith(".md")
