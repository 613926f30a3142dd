"""The files that a table consists of. A folder of Parquet is pinned and copied part by part."""

import os
from pathlib import Path

from prereg.errors import TableError

_NOT_DATA = ("_", ".")  # as in _SUCCESS, _temporary/ and .part-0.crc, which every Parquet reader skips


def parts_of(folder: Path) -> list[str]:
    """Return the paths of a folder's data files, relative to it and sorted."""
    parts = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(_NOT_DATA)]
        for name in folders:
            if os.path.islink(link := os.path.join(parent, name)):
                raise TableError(f"{link} links to a folder, within a table. Put the folder itself there.")
        for name in names:
            if not name.startswith(_NOT_DATA) and not name.lower().endswith(".md"):
                parts.append(os.path.relpath(os.path.join(parent, name), folder))
    return sorted(parts)


def table_files(root: Path, path: str) -> list[str]:
    """Return the files, relative to `root`, that the table at `path` has now. There may be none."""
    if (root / path).is_dir():
        return [f"{path}/{part}" for part in parts_of(root / path)]
    return [path] if (root / path).is_file() else []


def is_part(file: str, table: str) -> bool:
    """Tell whether a path is that of a table, or lies in its folder."""
    return file == table or file.startswith(f"{table}/")
