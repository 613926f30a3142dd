"""Pinning a phase's files at registration, and saying later how one departs from its pin."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from prereg.artifacts.store import MOST_SHARED_BYTES, Store
from prereg.errors import UsageError
from prereg.registry.plan import Cell, Phase, Pins
from prereg.registry.references import References, is_code
from prereg.registry.templates import fill, split
from prereg.words import plural

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 12


class MissingInputError(UsageError):
    pass


def files_of(references: References, phase: Phase, cell: Cell) -> set[str]:
    """The study files that one cell depends on, as they are now."""
    named = []
    for pattern in (fill(text, cell) for text in phase.inputs):
        if not (found := references.expand(pattern)):
            raise MissingInputError(f"{pattern} matches no file. Paths start at the study's root.")
        named += found
    if phase.kind == "file" and (references.root / (path := fill(phase.source, cell))).is_file():
        return {path, *named}
    words = [fill(word, cell) for word in split(phase.source)] if phase.kind == "run" else []
    return references.reached(words, named, skip=phase.unpinned)


def pin_cells(references: References, store: Store, phase: Phase) -> tuple[Pins, dict[str, Pins]]:
    """The pins that all of a phase's cells share, and the rest by cell."""
    templates = " ".join([phase.source, *phase.inputs])
    found: dict[str, set[str]] = {}
    by_cell = {}
    for label, cell in phase.cells().items():
        if (filled := fill(templates, cell)) not in found:
            found[filled] = files_of(references, phase, cell)
        by_cell[label] = found[filled]
    common = set.intersection(*by_cell.values())
    own = {label: hash_all(store, paths - common) for label, paths in by_cell.items() if paths != common}
    return hash_all(store, common), own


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


def holds_secret(content: bytes) -> bool:
    secrets = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    return any(
        len(value) >= _SHORTEST_SECRET and not value.startswith("/") and os.fsencode(value) in content
        for value in secrets
    )


def line_diff(store: Store, path: str, before: str, after: str) -> list[str] | None:
    """A unified diff between two versions of a text file, if both are stored or in place."""
    texts = []
    for digest in (before, after):
        file = Path(store.find(digest) or store.root / path)
        if not file.is_file() or file.stat().st_size > MOST_SHARED_BYTES or store.hash_file(file) != digest:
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
