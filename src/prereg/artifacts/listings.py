"""The listing of an output folder, which says what each file held when the output was recorded.

An output's name is the SHA-256 of its listing, so a listing that is kept beside it needs no trust.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from prereg.ledger.disk import read_plain, write_whole
from prereg.words import listing as in_words

Listing = Mapping[str, str]
"""The hash of each file by its path in the folder. What is no plain file has `-` for a hash."""

_MOST_GUESSES = 200


def _encode(listing: Listing) -> bytes:
    lines = [f"{listing[path]}  {path}\0" for path in sorted(listing, key=os.fsencode)]
    return os.fsencode("".join(lines))


def name_of(listing: Listing) -> str:
    return hashlib.sha256(_encode(listing)).hexdigest()


def _place(output: Path) -> Path:
    return output.parent.parent / "listings" / output.name


def save_listing(output: Path, listing: Listing) -> None:
    write_whole(_place(output), _encode(listing), synced=False)


def saved_listing(output: Path) -> Listing | None:
    """Return the listing that was kept for an output, if there is one and it matches the output's name."""
    stored = read_plain(_place(output))
    if hashlib.sha256(stored).hexdigest() != output.name:
        return None
    listing = {}
    for line in os.fsdecode(stored).split("\0")[:-1]:
        digest, _, path = line.partition("  ")
        listing[path] = digest
    return listing


def likeliest_recorded_first(output: Path, found: Listing) -> list[str]:
    """Order an output's files so that those added or changed come last. Recorded ones are read-only."""

    def rank(path: str) -> tuple[bool, int]:
        status = (output / path).lstat()
        return bool(status.st_mode & 0o200) and not (output / path).is_symlink(), status.st_mtime_ns

    return sorted(found, key=rank)


def guessed_listing(output: Path, found: Listing) -> Listing | None:
    """Find the recorded files of an output that has no saved listing. Its name confirms the guess."""
    guess = dict(found)
    order = likeliest_recorded_first(output, found)
    for _ in range(_MOST_GUESSES):
        if name_of(guess) == output.name:
            return guess
        if not order:
            break
        del guess[order.pop()]
    return None


def differences(recorded: Listing, found: Listing) -> str:
    """Say which recorded files are no longer as they were. The result is empty if all of them are."""
    missing = sorted(path for path in recorded if path not in found)
    changed = sorted(path for path in recorded if path in found and found[path] != recorded[path])
    parts = []
    if changed:
        parts.append(f"other bytes in {in_words(changed, 5)}")
    if missing:
        parts.append(f"no {in_words(missing, 5)}")
    return ", and ".join(parts)
