"""Finding and hashing the files of a plan's held-out sets."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from prereg.artifacts.store import Store
from prereg.artifacts.tables.row_digests import row_digest, tables_among
from prereg.registry.format.held_out import HeldFile, HeldOut
from prereg.registry.format.paths import matches
from prereg.registry.pins.files import MissingInputError, refuse_outside
from prereg.registry.pins.references import References


def pin_held_out(references: References, store: Store, held: HeldOut, earlier: Sequence[HeldOut]) -> HeldOut:
    """Return the set with its files, or raise MissingInputError.

    `earlier` are the sets of the plan that this one amends. A pattern that matches nothing here keeps the
    files that it had there, since they may be on another machine.
    """
    known: dict[str, HeldFile] = {}
    for other in earlier:
        known.update({file.sha256: file for file in other.files.values()})
    files: dict[str, HeldFile] = {}
    for pattern in held.patterns:
        found = _hash_files(references, store, pattern, known) or _files_known(pattern, earlier)
        if not found:
            raise MissingInputError(f"{pattern} matches no file. Paths start at the study's root.")
        files.update(found)
    return replace(held, files=dict(sorted(files.items())))


def _hash_files(
    references: References, store: Store, pattern: str, known: Mapping[str, HeldFile]
) -> dict[str, HeldFile]:
    """Return the files that a pattern stands for. The rows of one that is `known` are not read again."""
    paths = references.expand(pattern)
    refuse_outside(references, paths)
    tables = set(tables_among(store.root, paths))
    files = {}
    for path in paths:
        file = store.root / path
        digest = store.hash_file(file)
        if digest in known:
            files[path] = known[digest]
        else:
            files[path] = HeldFile(digest, file.stat().st_size, row_digest(file) if path in tables else None)
    return files


def _files_known(pattern: str, earlier: Sequence[HeldOut]) -> dict[str, HeldFile]:
    files = {}
    for held in earlier:
        if pattern in held.patterns:
            files.update({path: file for path, file in held.files.items() if matches(path, [pattern])})
    return files
