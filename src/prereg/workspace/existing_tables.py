"""Copies of the tables that already lay where a plan's phases write, when it was registered.

A run replaces such a table or writes another beside it, and the copy is what its rows are then compared
with. Copies stay in `artifacts/local`, which git ignores, so only a hash is ever published.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.patterns import find_matches, split_pattern
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.references import is_own


def keep_existing_tables(store: Store, entry: PlanEntry) -> None:
    """Keep a copy of each table that an entry lists as existing."""
    existing = set(entry.existing)
    if not existing:
        return
    for phase in entry.plan.phases.values():
        for path in phase.written_tables():
            for files in _earlier_runs(store, path):
                digests = {name: store.hash_file(store.root / name) for name in files}
                kept = {name: digest for name, digest in digests.items() if digest in existing}
                _keep(store, path, kept)


def _earlier_runs(store: Store, path: str) -> list[list[str]]:
    """Return the files of each table that a path stands for. A `*` may match what several runs wrote.

    The newest match for each of the path's named parts makes one table, the next newest another, and so on.
    """
    matches = [match for match in find_matches(store.root, path) if store.boundary.holds(match.path)]
    matches = [match for match in matches if not is_own(match.path)]
    matches.sort(key=lambda match: (store.root / match.path).stat().st_mtime_ns, reverse=True)
    runs: dict[int, list[str]] = {}
    counts: dict[tuple[str, ...], int] = {}
    for match in matches:
        parts = tuple(match.parts.values())
        counts[parts] = counts.get(parts, 0) + 1
        runs.setdefault(counts[parts], []).extend(table_files(store.root, match.path))
    return list(runs.values())


def _keep(store: Store, path: str, digests: dict[str, str]) -> None:
    folder, _ = split_pattern(path)
    for name in digests:
        copy = (
            _folder(store, path) / key_of(digests) / os.path.relpath(store.root / name, store.root / folder)
        )
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(store.root / name, copy)


def existing_tables(store: Store, path: str, digests: Collection[str]) -> list[Path]:
    """Return the copies that this machine has of the tables with these hashes that lay at `path`."""
    _, name = split_pattern(path)
    tables = []
    for copy in sorted(_folder(store, path).glob("*/")):
        if all(store.hash_file(copy / file) in digests for file in files_in(copy)):
            tables.append(copy / name)
    return tables


def _folder(store: Store, path: str) -> Path:
    return store.local / "existing" / key_of(path)
