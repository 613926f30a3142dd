"""Pinning a phase's files at registration, and saying later how one departs from its pin."""

import difflib
import glob
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from prereg.artifacts.store import MOST_SHARED_BYTES, Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.formats import table_format
from prereg.errors import UsageError
from prereg.ledger.disk import write_whole
from prereg.ledger.secrets.search import MASK, without_credentials, without_secrets
from prereg.registry.format.cells import Cell, cell_label, common_and_own
from prereg.registry.format.paths import has_code_suffix, matches
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill, split_command
from prereg.registry.pins.references import References, is_code
from prereg.words import plural

_MOST_MASKED_BYTES = 1_000_000


class MissingInputError(UsageError):
    pass


def inputs_of(references: References, phase: Phase, cell: Cell, elsewhere: Collection[str] = ()) -> set[str]:
    """`elsewhere` are files that are known to exist on another machine."""
    named = set()
    for pattern in (fill(text, cell) for text in phase.inputs_of(cell_label(cell))):
        found = references.expand(pattern)
        if not found and not any(matches(path, [pattern]) for path in elsewhere):
            raise MissingInputError(f"{pattern} matches no file. Paths start at the study's root.")
        named.update(found)
    _refuse_outside(references, [*named, *([fill(phase.source, cell)] if phase.kind == "file" else [])])
    return named


def _refuse_outside(references: References, paths: Iterable[str]) -> None:
    for path in paths:
        if not references.bounds.holds(path):
            raise MissingInputError(references.bounds.complaint(path))


def files_of(references: References, phase: Phase, cell: Cell, elsewhere: Collection[str] = ()) -> set[str]:
    """The files that one cell depends on, as they are now."""
    named = inputs_of(references, phase, cell, elsewhere)
    if phase.kind == "file" and (parts := table_files(references.root, fill(phase.source, cell))):
        _refuse_outside(references, parts)
        return {*parts, *named}
    if phase.kind == "uses":  # its other files are data, and a name in a chat is no reference
        return named | references.reached([], filter(has_code_suffix, named), skip=phase.unpinned)
    words = [fill(word, cell) for word in split_command(phase.source)] if phase.kind == "run" else []
    own = [glob.escape(fill(phase.writes, cell))] if phase.writes else []
    found = references.reached(words, named, skip=[*phase.unpinned, *own])
    # A script that builds the path names the other cells' tables too.
    return found - phase.written_paths() if own and any(map(table_format, found)) else found


def pinned(
    references: References,
    store: Store,
    phase: Phase,
    earlier: Collection[str],
    elsewhere: Collection[str] = (),
) -> Phase:
    found: dict[str, Pins] = {}
    by_cell = {}
    for label, cell in phase.cells().items():
        if (filled := fill(" ".join([phase.source, *phase.inputs_of(label)]), cell)) not in found:
            files = sorted(files_of(references, phase, cell, elsewhere))
            if phase.kind == "file":  # its rows are data, whatever they look like
                found[filled] = {path: store.hash_file(store.root / path) for path in files}
            else:
                found[filled] = hash_all(store, files, earlier)
        by_cell[label] = found[filled]
    return with_pins(phase, by_cell)


def with_pins(phase: Phase, by_cell: Mapping[str, Pins]) -> Phase:
    """The pins that all cells share are stored once."""
    common, own = common_and_own({label: dict(sorted(pins.items())) for label, pins in by_cell.items()})
    return replace(phase, pins=common, cell_pins=own)


def hash_all(store: Store, paths: Iterable[str], earlier: Collection[str] = ()) -> Pins:
    return {path: pin_of(store, path, earlier) for path in sorted(paths)}


def pin_of(store: Store, path: str, earlier: Collection[str] = ()) -> str:
    """Return the hash of a file without its credentials, so that rotating a key is no change.

    A file that has one of the `earlier` pins keeps it, even if that pin covers a key.
    """
    exact = store.hash_file(store.root / path)
    masked = None if exact in earlier else _masked_content(store, path)
    return exact if masked is None else sha256(masked).hexdigest()


def has_pin(store: Store, path: str, digest: str) -> bool:
    return pin_of(store, path, [digest]) == digest


def _masked_content(store: Store, path: str) -> bytes | None:
    """Return code or settings without their credentials. In data every byte counts, so it gives None."""
    file = store.root / path
    is_data = table_format(file) and file.suffix != ".json"
    if is_data or file.stat().st_size > _MOST_MASKED_BYTES:
        return None
    return without_credentials(file.read_bytes())


def keep_copy(store: Store, path: str, digest: str) -> None:
    """Store what a pin is the hash of, so that a later change can be shown line by line."""
    if store.hash_file(store.root / path) == digest:
        store.keep(store.root / path)
    elif (masked := _masked_content(store, path)) and sha256(masked).hexdigest() == digest:
        write_whole(store.local / "files" / digest, masked)


def is_small(store: Store, path: str) -> bool:
    return (store.root / path).stat().st_size <= MOST_SHARED_BYTES


def may_be_published(store: Store, path: str) -> bool:
    """Code goes into git. Data and settings never do."""
    file = store.root / path
    return is_small(store, path) and is_code(file) and not file.is_symlink()


def shown_text(store: Store, path: str, digest: str) -> str | None:
    """Return one version of a text file, if it is stored or in place. Whatever shows a file calls this."""
    stored = store.find(digest)
    file = Path(stored or store.root / path)
    if not (store.bounds.holds(file) and file.is_file() and is_small(store, str(file))):
        return None
    if not (stored or has_pin(store, path, digest)):
        return None
    try:
        return without_secrets(file.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        return None


def line_diff(store: Store, path: str, before: str, after: str) -> list[str] | None:
    """A unified diff between two versions of a text file, if both are stored or in place."""
    old, new = shown_text(store, path, before), shown_text(store, path, after)
    if old is None or new is None:
        return None
    return list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2))[2:]


def describe_mismatch(store: Store, path: str, digest: str, entry: str) -> str | None:
    """How a file in the study differs from its pin, if it does."""
    if not (store.root / path).is_file():
        return f"{path}, which entry {entry} registered, is missing."
    if (found := pin_of(store, path, [digest])) == digest:
        return None
    detail = ""
    if diff := line_diff(store, path, digest, found):
        count = max(sum(line.startswith(sign) for line in diff) for sign in "+-")
        detail = f" ({plural(count, 'line differs', 'lines differ')})"
    elif diff is not None:
        has_secrets = MASK in (shown_text(store, path, found) or "")
        detail = f" (only {'secrets or ' if has_secrets else ''}line endings differ)"
    return f"{path} is not the file that entry {entry} registered{detail}."
