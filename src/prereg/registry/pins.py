"""Pinning a phase's files at registration, and saying later how one departs from its pin."""

import difflib
import glob
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from prereg.artifacts.formats import table_format
from prereg.artifacts.store import MOST_SHARED_BYTES, Store
from prereg.errors import UsageError
from prereg.registry.plan import Cell, Phase, Pins, cell_label, common_and_own
from prereg.registry.references import References, has_code_suffix, is_code, matches
from prereg.registry.secrets import holds_secret
from prereg.registry.templates import fill, split
from prereg.words import plural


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
    for path in (*named, *([fill(phase.source, cell)] if phase.kind == "file" else [])):
        if not references.bounds.holds(path):
            raise MissingInputError(references.bounds.complaint(path))
    return named


def files_of(references: References, phase: Phase, cell: Cell, elsewhere: Collection[str] = ()) -> set[str]:
    """The files that one cell depends on, as they are now."""
    named = inputs_of(references, phase, cell, elsewhere)
    if phase.kind == "file" and (references.root / (path := fill(phase.source, cell))).is_file():
        return {path, *named}
    if phase.kind == "uses":  # its other files are data, and a name in a chat is no reference
        return named | references.reached([], filter(has_code_suffix, named), skip=phase.unpinned)
    words = [fill(word, cell) for word in split(phase.source)] if phase.kind == "run" else []
    own = [glob.escape(fill(phase.writes, cell))] if phase.writes else []
    found = references.reached(words, named, skip=[*phase.unpinned, *own])
    # A script that builds the path names the other cells' tables too.
    return found - phase.written() if own and any(map(table_format, found)) else found


def pinned(references: References, store: Store, phase: Phase, elsewhere: Collection[str] = ()) -> Phase:
    found: dict[str, Pins] = {}
    by_cell = {}
    for label, cell in phase.cells().items():
        if (filled := fill(" ".join([phase.source, *phase.inputs_of(label)]), cell)) not in found:
            found[filled] = hash_all(store, files_of(references, phase, cell, elsewhere))
        by_cell[label] = found[filled]
    return with_pins(phase, by_cell)


def with_pins(phase: Phase, by_cell: Mapping[str, Pins]) -> Phase:
    """The pins that all cells share are stored once."""
    common, own = common_and_own({label: dict(sorted(pins.items())) for label, pins in by_cell.items()})
    return replace(phase, pins=common, cell_pins=own)


def hash_all(store: Store, paths: Iterable[str]) -> Pins:
    return {path: store.hash_file(store.root / path) for path in sorted(paths)}


def is_small(store: Store, path: str) -> bool:
    return (store.root / path).stat().st_size <= MOST_SHARED_BYTES


def may_be_published(store: Store, path: str) -> bool:
    """Code goes into git, unless it holds a secret of this environment. Data and settings never do."""
    file = store.root / path
    return (
        is_small(store, path)
        and is_code(file)
        and not file.is_symlink()
        and not holds_secret(file.read_bytes())
    )


def line_diff(store: Store, path: str, before: str, after: str) -> list[str] | None:
    """A unified diff between two versions of a text file, if both are stored or in place."""
    texts = []
    for digest in (before, after):
        file = Path(store.find(digest) or store.root / path)
        is_readable = store.bounds.holds(file) and file.is_file() and is_small(store, str(file))
        if not is_readable or store.hash_file(file) != digest:
            return None
        try:
            texts.append(file.read_text(encoding="utf-8").splitlines())
        except UnicodeDecodeError:
            return None
    return list(difflib.unified_diff(texts[0], texts[1], lineterm="", n=2))[2:]


def departure(store: Store, path: str, digest: str, entry: str) -> str | None:
    """How a file in the study differs from its pin, if it does."""
    file = store.root / path
    if not file.is_file():
        return f"{path}, which entry {entry} registered, is missing."
    if (found := store.hash_file(file)) == digest:
        return None
    detail = ""
    if (diff := line_diff(store, path, digest, found)) is not None:
        count = max(sum(line.startswith(sign) for line in diff) for sign in "+-")
        detail = f" ({plural(count, 'line differs', 'lines differ') if diff else 'only line endings differ'})"
    return f"{path} is not the file that entry {entry} registered{detail}."
