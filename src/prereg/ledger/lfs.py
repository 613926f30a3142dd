"""Git LFS pointers, which git holds in place of a file's bytes. This module uses no disk, clock or git."""

import re
import shlex
from hashlib import sha256
from typing import NamedTuple

MOST_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:(?P<digest>[0-9a-f]{64})\r?\n"
    rb"size (?P<size>[0-9]{1,18})\r?\n"
)


class Pointer(NamedTuple):
    """The SHA-256 and the size of the bytes that a pointer stands for."""

    digest: str
    size: int

    def stands_for(self, data: bytes) -> bool:
        """Return whether these are the bytes that Git LFS replaced with this pointer."""
        return len(data) == self.size and sha256(data).hexdigest() == self.digest

    @property
    def object_path(self) -> str:
        """The path inside the git folder where Git LFS keeps those bytes, once it has them."""
        return f"lfs/objects/{self.digest[:2]}/{self.digest[2:4]}/{self.digest}"


def parse_pointer(data: bytes) -> Pointer | None:
    """Return the pointer that a file consists of, or None if it holds anything else."""
    match = _POINTER.fullmatch(data)
    if match is None:
        return None
    return Pointer(match["digest"].decode(), int(match["size"]))


def download_command(blob: str) -> str:
    """Return a command that prints the bytes behind a committed pointer, whatever the attributes say."""
    return f"git cat-file blob {shlex.quote(blob)} | git lfs smudge"
