"""Copies of the tables that already lay where a plan's phases write, when it was registered.

A run replaces such a file, and the copy is what its rows are then compared with. Copies stay in
`artifacts/local`, which git ignores, so only a hash is ever published.
"""

from collections.abc import Collection
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.names import table_suffix
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import PlanEntry


def keep_existing_tables(store: Store, entry: PlanEntry) -> None:
    """Keep a copy of each table that an entry lists as existing."""
    if not entry.existing:
        return
    for phase in entry.plan.phases.values():
        for path in phase.written_paths() if phase.columns else ():
            file = store.root / path
            if file.is_file() and (digest := store.hash_file(file)) in entry.existing:
                copy = _folder(store, path) / (digest + table_suffix(path))
                if not copy.exists():
                    store.copy_checked(file.resolve(), copy)


def existing_tables(store: Store, path: str, digests: Collection[str]) -> list[Path]:
    """Return the copies that this machine has of the tables with these hashes that lay at `path`."""
    copies = [_folder(store, path) / (digest + table_suffix(path)) for digest in sorted(digests)]
    return [copy for copy in copies if copy.is_file()]


def _folder(store: Store, path: str) -> Path:
    return store.local / "existing" / key_of(path)
