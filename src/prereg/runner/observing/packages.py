"""Finding the name and version of the package that a top-level module came from.

`importlib.metadata` would read a file of every installed package, and would look in prereg's own
environment, which need not be the cell's. Folder names give nearly all the answers at once.
"""

import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from prereg.ledger.disk import read_if_there
from prereg.registry.pins.files import pinned_content
from prereg.runner.observing.startup.prereg_tracer import MODIFIED_NS, stamp_of
from prereg.runner.observing.trace import FileStamp


class _Distribution(NamedTuple):
    name: str
    version: str
    metadata: Path


def package_versions(modules: Iterable[tuple[str, str]], import_folders: Collection[str]) -> dict[str, str]:
    """Return the version of each package that provides one of the modules, given with their folders."""
    versions = {}
    for module, folder in sorted(modules):
        for distribution in _providers(module, folder, import_folders):
            versions[distribution.name] = _version_with_edits(distribution)
    return versions


def _version_with_edits(distribution: _Distribution) -> str:
    """Return a package's version, with a mark of any edits that its modules have had since."""
    record = stamp_of(f"{distribution.metadata}/RECORD")
    if record is None:
        return distribution.version
    edits = []
    for path, installed_digest in _installed_modules(distribution.metadata, record):
        stamp = stamp_of(path)
        # An installer writes RECORD last, so the files that are older need not be read.
        if stamp and stamp[MODIFIED_NS] >= record[MODIFIED_NS]:
            content = read_if_there(Path(path))
            if urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=") != installed_digest:
                edits.append(pinned_content(path, content))
    if not edits:
        return distribution.version
    release, plus, build = distribution.version.partition("+")
    return f"{release}.edited.{sha256(b''.join(edits)).hexdigest()[:8]}{plus}{build}"


@cache
def _installed_modules(metadata: Path, _stamp: FileStamp) -> list[tuple[str, str]]:
    """Return the path of each Python file of a package, with the digest that it was installed with."""
    listing = read_if_there(metadata / "RECORD").decode(errors="replace")
    folder = str(metadata.parent)
    modules = re.findall(r"(?m)^(\w[^,\n]*\.py),sha256=([\w-]+)", listing)
    return [(f"{folder}/{name}", digest) for name, digest in modules]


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
    # A pattern that opens with the line break is found several times faster than one with `^`.
    return frozenset(re.findall(r"\n(\w+)", "\n" + listing.decode(errors="replace")))


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
