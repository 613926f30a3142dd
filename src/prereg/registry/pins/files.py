"""Pinning a phase's files at registration, and keeping copies of them.

Guarantee: no file outside the study's boundary is pinned.
"""

import glob
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from prereg.artifacts.store import MOST_SHARED_BYTES, Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.patterns import is_pattern
from prereg.artifacts.tables.formats import table_format
from prereg.errors import UsageError
from prereg.ledger.disk import write_whole
from prereg.ledger.secrets.search import without_credentials
from prereg.registry.format.cells import Cell, cell_label, common_and_own
from prereg.registry.format.paths import has_code_suffix, matches
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill, split_command
from prereg.registry.pins.references import References, is_code, is_own
from prereg.registry.pins.same_program import is_same_program

_MOST_MASKED_BYTES = 1_000_000

EarlierPins = Mapping[str, Collection[str]]
"""The pins that each path has had, and that it keeps unless it has really changed."""


class MissingInputError(UsageError):
    """An input that matches no file, or that lies outside the study."""


def inputs_of(references: References, phase: Phase, cell: Cell, elsewhere: Collection[str] = ()) -> set[str]:
    """Return the files that one cell's `inputs` stand for, or raise MissingInputError.

    `elsewhere` are files that are known to exist on another machine, and so are not missing.
    """
    files = set()
    for template in phase.inputs_of(cell_label(cell)):
        pattern = fill(template, cell)
        matched = references.expand(pattern)
        if not matched and not any(matches(path, [pattern]) for path in elsewhere):
            raise MissingInputError(f"{pattern} matches no file. Paths start at the study's root.")
        files.update(matched)
    refuse_outside(references, files)
    if phase.kind == "file":
        refuse_outside(references, [fill(phase.source, cell)])
    return files


def refuse_outside(references: References, paths: Iterable[str]) -> None:
    """Raise MissingInputError if any of these paths leads out of the study's boundary."""
    for path in paths:
        if not references.bounds.holds(path):
            raise MissingInputError(references.bounds.complaint(path))


def files_of(references: References, phase: Phase, cell: Cell, elsewhere: Collection[str] = ()) -> set[str]:
    """Return the files that one cell depends on, as they are now, or raise MissingInputError."""
    inputs = inputs_of(references, phase, cell, elsewhere)
    if phase.kind == "file":
        parts = table_files(references.root, fill(phase.source, cell))
        if parts:
            refuse_outside(references, parts)
            if is_pattern(fill(phase.source, cell)) and (own := next(filter(is_own, parts), None)):
                raise MissingInputError(
                    f"{phase.source} matches {own}, one of prereg's own files. Narrow it."
                )
            return {*parts, *inputs}
    if phase.kind == "uses":
        # Only its code is searched. Its other files are data, and a name in a chat is no reference.
        return inputs | references.reached([], filter(has_code_suffix, inputs), skip=phase.unpinned)
    words = [fill(word, cell) for word in split_command(phase.source)] if phase.kind == "run" else []
    files = references.reached(words, inputs, skip=phase.unpinned)
    if not phase.writes or all(map(has_code_suffix, files)):
        return files
    # A script that builds its table's path names the other cells' tables too. Listing those goes through
    # every cell, so it is done only where more than code was found.
    replaced = phase.replaced_paths()
    outputs = [glob.escape(path) for path in files if path in replaced and not has_code_suffix(path)]
    return references.reached(words, inputs, skip=[*phase.unpinned, *outputs])


def pin_phase(
    references: References,
    store: Store,
    phase: Phase,
    earlier: EarlierPins,
    elsewhere: Collection[str] = (),
) -> Phase:
    """Return the phase with each cell's pins. `elsewhere` is as in `inputs_of`."""
    # Cells with the same command and inputs have the same pins, which are then worked out once.
    by_command: dict[str, Pins] = {}
    by_cell = {}
    for label, cell in phase.cells().items():
        command = fill(" ".join([phase.source, *phase.inputs_of(label)]), cell)
        if command not in by_command:
            files = sorted(files_of(references, phase, cell, elsewhere))
            store.hash_ahead(files)
            if phase.kind == "file":  # Its rows are data, even those that look like credentials.
                by_command[command] = {path: store.hash_file(store.root / path) for path in files}
            else:
                by_command[command] = hash_all(store, files, earlier)
        by_cell[label] = by_command[command]
    return with_pins(phase, by_cell)


def with_pins(phase: Phase, by_cell: Mapping[str, Pins]) -> Phase:
    """Return the phase with these pins. Those that all cells share are stored once."""
    common, own = common_and_own({label: dict(sorted(pins.items())) for label, pins in by_cell.items()})
    return replace(phase, pins=common, cell_pins=own)


def hash_all(store: Store, paths: Iterable[str], earlier: EarlierPins) -> Pins:
    """Return the pin of each file, in the order of their paths."""
    return {path: pin_of(store, path, earlier.get(path, ())) for path in sorted(paths)}


def pin_of(store: Store, path: str, earlier: Collection[str] = ()) -> str:
    """Return the hash of a file without its credentials, so that rotating a key is no change.

    A file that has one of the `earlier` pins keeps it, even if that pin covers a key. So does Python
    that differs from the stored copy of one only in comments and formatting.
    """
    exact = store.hash_file(store.root / path)
    if exact in earlier:
        return exact
    masked = _masked_content(store, path)
    if masked is None:
        return exact
    pin = sha256(masked).hexdigest()
    if pin in earlier or not path.endswith(".py"):
        return pin
    for digest in earlier:
        copy = store.find(digest)
        if copy and is_same_program(path, without_credentials(Path(copy).read_bytes()), masked):
            return digest
    return pin


def has_pin(store: Store, path: str, digest: str) -> bool:
    """Return whether a file in the study is now what was pinned."""
    return pin_of(store, path, [digest]) == digest


def _masked_content(store: Store, path: str) -> bytes | None:
    """Return code or settings without their credentials. In data every byte counts, so it gives None."""
    file = store.root / path
    return without_credentials(file.read_bytes()) if _is_masked(file, file.stat().st_size) else None


def pinned_content(path: str, content: bytes) -> bytes:
    """Return what the pin of a file with this content is the hash of."""
    return without_credentials(content) if _is_masked(Path(path), len(content)) else content


def _is_masked(file: Path, size: int) -> bool:
    is_data = table_format(file) and file.suffix != ".json"
    return not is_data and size <= _MOST_MASKED_BYTES


def keep_copy(store: Store, path: str, digest: str) -> None:
    """Store what a pin is the hash of, so that a later change can be shown line by line."""
    if store.hash_file(store.root / path) == digest:
        store.keep(store.root / path)
        return
    masked = _masked_content(store, path)
    if masked and sha256(masked).hexdigest() == digest:
        write_whole(store.local / "files" / digest, masked)


def is_small(store: Store, path: str) -> bool:
    """Return whether a file is small enough to go into git."""
    return (store.root / path).stat().st_size <= MOST_SHARED_BYTES


def may_be_published(store: Store, path: str) -> bool:
    """Return whether a pinned file's copy may go into git. Code may, and data and settings never do."""
    file = store.root / path
    return is_small(store, path) and is_code(file) and not file.is_symlink()
