"""Finding the name and version of the package that a top-level module came from.

`importlib.metadata` would read a file of every installed package, and would look in prereg's own
environment, which need not be the cell's. Folder names give nearly all the answers at once.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prereg.ledger.disk import read_if_there


class _Distribution(NamedTuple):
    name: str
    version: str
    metadata: Path


def package_versions(modules: Iterable[tuple[str, str]], import_folders: Collection[str]) -> dict[str, str]:
    """Return the version of each package that provides one of the modules, given with their folders."""
    versions = {}
    for module, folder in sorted(modules):
        for distribution in _providers(module, folder, import_folders):
            versions[distribution.name] = distribution.version
    return versions


def _providers(module: str, folder: str, import_folders: Collection[str]) -> list[_Distribution]:
    # An editable install keeps its metadata among the installed packages, away from its code.
    for place in (folder, *sorted(import_folders)):
        for distribution in _distributions_in(place):
            if distribution.name == _normalized(module):
                return [distribution]
    return [found for found in _distributions_in(folder) if module in _modules_of(found.metadata)]


def _distributions_in(folder: str) -> list[_Distribution]:
    return _list_distributions(folder, os.stat(folder).st_mtime_ns) if os.path.isdir(folder) else []


@cache
def _list_distributions(folder: str, _modified_ns: int) -> list[_Distribution]:
    """The time is part of the cache's key, since a package may be upgraded during a run."""
    distributions = []
    for entry in sorted(os.listdir(folder)):
        stem, suffix = os.path.splitext(entry)
        if suffix in (".dist-info", ".egg-info") and "-" in stem:
            name, version, *_ = stem.split("-")
            distributions.append(_Distribution(_normalized(name), version, Path(folder, entry)))
    return distributions


@cache
def _modules_of(metadata: Path) -> frozenset[str]:
    """Return the top-level modules of a package whose name is not its module's, as with PyYAML."""
    if not metadata.is_dir():
        return frozenset()
    listing = read_if_there(metadata / "top_level.txt") or read_if_there(metadata / "RECORD")
    return frozenset(re.findall(r"(?m)^\w+", listing.decode(errors="replace")))


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
