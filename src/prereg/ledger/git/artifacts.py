"""The shared artifacts, which go into git together with the records that name them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from prereg.ledger.record import Record

SHARED_FOLDER = "artifacts/shared"
ARTIFACT_NAME = re.compile(r"([0-9a-f]{64})(\.parquet)?")
"""An artifact is named for its SHA-256."""


class _Sharing(msgspec.Struct):
    """The one field that the ledger reads of any record's body."""

    shared: list[str] = []


def shared_path(name: str) -> str:
    """Return where a shared artifact lies, from the study's root."""
    return f"{SHARED_FOLDER}/{name[:2]}/{name}"


def shared_by(records: Iterable[Record]) -> set[str]:
    """Return the names of the artifacts that were committed with these records."""
    names: set[str] = set()
    for record in records:
        with suppress(msgspec.DecodeError):  # a malformed body is reported when it is replayed
            names.update(msgspec.json.decode(record.body, type=_Sharing).shared)
    return {name for name in names if ARTIFACT_NAME.fullmatch(name)}
