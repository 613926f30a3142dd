"""Copies of stored files and outputs. Each appears whole and with the hash in its name, or not at all."""

import os
import shutil
from pathlib import Path

from prereg.artifacts import listings
from prereg.artifacts.hashes import Hasher
from prereg.artifacts.output_folders import copy_folder, files_in
from prereg.errors import IntegrityError
from prereg.ledger.disk import sync


def hash_in(name: str) -> str:
    """Return the hash in an artifact's name, which may also have a suffix."""
    return name[:64]


def copy_checked(source: Path, target: Path) -> None:
    """Copy a file, or the recorded files of an output. Raises IntegrityError if the hash is another."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if source.is_dir():
            _copy_output(source, draft, target)
        else:
            _copy_file(source, draft, target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def _copy_file(source: Path, draft: Path, target: Path) -> None:
    shutil.copyfile(source, draft)
    _refuse_other_hash(Hasher(draft.parent).hash_file(draft), source, target)
    sync(draft)
    draft.replace(target)


def _copy_output(source: Path, draft: Path, target: Path) -> None:
    # Each folder gets a hasher of its own, because an output's links may lead only within it.
    recorded = Hasher(source).recorded_listing(source, files_in(source))
    copy_folder(source, draft, shutil.copy2, only=recorded)
    listing = Hasher(draft).list_folder(draft)
    _refuse_other_hash(listings.name_of(listing), source, target)
    for name in listing:
        if not (draft / name).is_symlink():
            sync(draft / name)
    draft.replace(target)
    listings.save_listing(target, listing)


def _refuse_other_hash(digest: str, source: Path, target: Path) -> None:
    if digest != hash_in(target.name):
        raise IntegrityError(f"{source} is not what was recorded: it was damaged, or has changed.")
