"""The listing of an output folder, which says what each file held when the output was recorded.

An output's name is the SHA-256 of its listing, so a listing that is kept beside it needs no trust.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from prereg.errors import IntegrityError
from prereg.ledger.disk import read_plain, write_whole
from prereg.words import listing as in_words

Listing = Mapping[str, str]
"""A listing has the hash of each file, by its path in the folder."""

NOT_A_FILE = "-"
"""This stands for the hash of a pipe, a broken link or anything else that is no plain file."""

_MOST_GUESSES = 200


class ChangedOutputError(IntegrityError):
    """An output folder no longer holds what was recorded. `detail` says how it differs."""

    def __init__(self, folder: Path, detail: str) -> None:
        super().__init__(f"{folder} is not what was recorded: {detail}.")
        self.detail = detail


def name_of(listing: Listing) -> str:
    """Return the name of the output that has this listing."""
    return hashlib.sha256(_encode(listing)).hexdigest()


def save_listing(output: Path, listing: Listing) -> None:
    """Keep a listing beside its output. It is not synced, since `recover_listing` can do without it."""
    write_whole(_listing_file(output), _encode(listing), synced=False)


def saved_listing(output: Path) -> Listing | None:
    """Return the listing that was kept for an output, or None if there is none that matches its name."""
    content = read_plain(_listing_file(output))
    if hashlib.sha256(content).hexdigest() != output.name:
        return None
    listing = {}
    for line in os.fsdecode(content).split("\0")[:-1]:
        digest, _, path = line.partition("  ")
        listing[path] = digest
    return listing


def recover_listing(output: Path, present: Listing) -> Listing:
    """Work out which files were recorded, in an output that has no saved listing.

    The files likeliest to have been added are dropped one by one, until the rest have the output's name.
    Raises ChangedOutputError if they never do.
    """
    oldest_first = _likeliest_recorded_first(output, present)
    guess = {path: present[path] for path in oldest_first}
    for _ in range(_MOST_GUESSES):
        if name_of(guess) == output.name:
            return guess
        if not guess:
            break
        guess.popitem()
    if not oldest_first:
        raise ChangedOutputError(output, "it is empty")
    raise ChangedOutputError(output, f"the likeliest file is {oldest_first[-1]}, unless one is gone")


def refuse_changes(output: Path, recorded: Listing, present: Listing) -> None:
    """Raise ChangedOutputError if any recorded file is gone or has other bytes."""
    missing = []
    changed = []
    for path, digest in recorded.items():
        if path not in present:
            missing.append(path)
        elif present[path] != digest:
            changed.append(path)
    differences = []
    if changed:
        differences.append(f"other bytes in {in_words(sorted(changed), 5)}")
    if missing:
        differences.append(f"no {in_words(sorted(missing), 5)}")
    if differences:
        raise ChangedOutputError(output, "it has " + ", and ".join(differences))


def _encode(listing: Listing) -> bytes:
    lines = [f"{listing[path]}  {path}\0" for path in sorted(listing, key=os.fsencode)]
    return os.fsencode("".join(lines))


def _listing_file(output: Path) -> Path:
    return output.parent.parent / "listings" / output.name


def _likeliest_recorded_first(output: Path, present: Listing) -> list[str]:
    """Order an output's files so that those added or changed come last. Recorded ones are read-only."""

    def rank(path: str) -> tuple[bool, int]:
        status = (output / path).lstat()
        is_writable = bool(status.st_mode & 0o200) and not (output / path).is_symlink()
        return is_writable, status.st_mtime_ns

    return sorted(present, key=rank)
