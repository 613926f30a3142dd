"""Finding and hashing the files of a plan's held-out sets."""

from collections.abc import Sequence

from msgspec.structs import replace

from prereg.artifacts.store import Store
from prereg.artifacts.tables.row_digests import RowKey, hash_rows, tables_among
from prereg.artifacts.tables.sketches import TEXTS, Sketch, is_keyed, merged
from prereg.ledger.git.repository import Repository
from prereg.registry.format.held_out import HeldFile, HeldOut
from prereg.registry.format.paths import matches
from prereg.registry.pins.files import MissingInputError, refuse_outside
from prereg.registry.pins.recording import row_secret
from prereg.registry.pins.references import References


def pin_held_out(references: References, store: Store, held: HeldOut, earlier: Sequence[HeldOut]) -> HeldOut:
    """Return the set with its files, or raise MissingInputError.

    `earlier` are the sets of the plan that this one amends. A pattern that matches nothing here keeps the
    files that it had there, since they may be on another machine.
    """
    files: dict[str, HeldFile] = {}
    for pattern in held.patterns:
        found = _hash_files(references, store, pattern) or _files_known(pattern, earlier)
        if not found:
            raise MissingInputError(f"{pattern} matches no file. Paths start at the study's root.")
        files.update(found)
    for other in earlier:
        if _bytes_of(other.files) == _bytes_of(files):
            return replace(held, files=other.files, sketch=other.sketch)
    return _with_rows(store, replace(held, files=dict(sorted(files.items()))))


def _hash_files(references: References, store: Store, pattern: str) -> dict[str, HeldFile]:
    paths = references.expand(pattern)
    refuse_outside(references, paths)
    files = {}
    for path in paths:
        file = store.root / path
        files[path] = HeldFile(store.hash_file(file), file.stat().st_size)
    return files


def _bytes_of(files: dict[str, HeldFile]) -> dict[str, str]:
    return {path: file.sha256 for path, file in files.items()}


def _with_rows(store: Store, held: HeldOut) -> HeldOut:
    """Return the set with the hashes of its tables' rows."""
    tables = tables_among(store.root, held.files)
    repository = Repository.around(store.root)
    private = repository.ignored(tables) if repository else set(tables)
    key = RowKey(*row_secret(repository)) if repository and tables else None
    files = dict(held.files)
    sketches = []
    for path in tables:
        digest, sketch = hash_rows(store.root / path, key=key)
        files[path] = replace(files[path], rows=digest)
        sketches.append(_for_the_record(sketch, is_private=path in private))
    return replace(held, files=files, sketch=merged(sketches))


def _for_the_record(sketch: Sketch, *, is_private: bool) -> Sketch:
    """Return the samples of one table that a plan may store.

    Whoever knows a row's other values could find its label by trying each against the row's hash. So a file
    that stays out of git is known by its texts or, if it has none, by hashes under this clone's key.
    """
    kept = {}
    for kind, sample in sketch.items():
        is_safe = kind == TEXTS or is_keyed(kind) or not is_private
        is_needed = not is_keyed(kind) or TEXTS not in sketch
        if is_safe and is_needed:
            kept[kind] = sample
    return kept


def _files_known(pattern: str, earlier: Sequence[HeldOut]) -> dict[str, HeldFile]:
    files = {}
    for held in earlier:
        if pattern in held.patterns:
            files.update({path: file for path, file in held.files.items() if matches(path, [pattern])})
    return files
