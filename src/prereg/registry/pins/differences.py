"""Showing a pinned file, and how it differs from its pin or from another version.

Guarantees: no file outside the study's boundary is shown, and no secret is.
"""

import difflib
from pathlib import Path

from prereg.artifacts.store import Store
from prereg.ledger.secrets.search import MASK, without_secrets
from prereg.registry.pins.files import has_pin, is_small, pin_of
from prereg.words import plural


def shown_text(store: Store, path: str, digest: str) -> str | None:
    """Return one version of a text file, if it is stored or in place. Whatever shows a file calls this."""
    stored = store.find(digest)
    file = Path(stored or store.root / path)
    if not (store.boundary.holds(file) and file.is_file() and is_small(store, str(file))):
        return None
    if not (stored or has_pin(store, path, digest)):
        return None
    try:
        return without_secrets(file.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        return None


def line_diff(store: Store, path: str, before: str, after: str) -> list[str] | None:
    """Return a unified diff of two versions of a text file, or None unless both are stored or in place."""
    old = shown_text(store, path, before)
    new = shown_text(store, path, after)
    if old is None or new is None:
        return None
    diff = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2))
    return diff[2:]  # The first two lines would name the files.


def describe_mismatch(store: Store, path: str, digest: str, entry: str) -> str | None:
    """Return a sentence on how a file in the study differs from its pin, or None if it does not."""
    if not (store.root / path).is_file():
        return f"{path}, which entry {entry} registered, is missing."
    current = pin_of(store, path, [digest])
    if current == digest:
        return None
    sentence = f"{path} is not the file that entry {entry} registered"
    diff = line_diff(store, path, digest, current)
    if diff is None:
        return f"{sentence}."
    if diff:
        added = sum(line.startswith("+") for line in diff)
        removed = sum(line.startswith("-") for line in diff)
        return f"{sentence} ({plural(max(added, removed), 'line differs', 'lines differ')})."
    if MASK in (shown_text(store, path, current) or ""):
        return f"{sentence} (only secrets or line endings differ)."
    return f"{sentence} (only line endings differ)."
