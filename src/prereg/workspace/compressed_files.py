"""Unpacking archives and compressed files in memory, so that what they hold can be searched.

A format is known by its first bytes, whatever the file's name. No member is ever skipped: what cannot be
unpacked raises ArchiveError. The scanner's own unpacking skips such members, which is why it is not used.
"""

import io
import sys
from collections.abc import Iterator
from typing import Protocol

_ZIP = b"PK\x03\x04"  # which includes workbooks and Inspect logs
_GZIP = b"\x1f\x8b"
_BZIP2 = b"BZh"
_XZ = b"\xfd7zXZ"
_ZSTD = b"\x28\xb5\x2f\xfd"
_TAR_MARKS = (b"ustar\0", b"ustar  \0")
_TAR_MARK_OFFSET = 257
_MOST_LAYERS = 4


class ArchiveError(Exception):
    """An archive is damaged, encrypted, too large or too deeply nested."""


class _MemberStream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def is_archive(content: bytes) -> bool:
    """Return whether a file's bytes are in one of the formats that `unpack` reads."""
    if content.startswith((_ZIP, _GZIP, _BZIP2, _XZ, _ZSTD)):
        return True
    return content.startswith(_TAR_MARKS, _TAR_MARK_OFFSET)


def unpack(content: bytes, most_bytes: int) -> Iterator[bytes]:
    """Yield each plain file in an archive, and in the archives that it holds.

    `most_bytes` limits all that is unpacked, in every layer together.
    """
    remaining_bytes = most_bytes
    pending = [(content, 1)]
    while pending:
        archive, layer = pending.pop()
        if layer > _MOST_LAYERS:
            raise ArchiveError("It is nested too deeply.")
        for member in _read_members(archive, remaining_bytes):
            remaining_bytes -= len(member)
            if is_archive(member):
                pending.append((member, layer + 1))
            else:
                yield member


def _read_members(archive: bytes, most_bytes: int) -> Iterator[bytes]:
    """Yield the files in an archive's outermost layer."""
    remaining_bytes = most_bytes
    try:
        for stream in _open_members(archive):
            member = stream.read(remaining_bytes + 1)
            remaining_bytes -= len(member)
            if remaining_bytes < 0:
                raise ValueError("It is too large.")
            yield member
    except Exception as error:  # each of the libraries reports damage with several errors of its own
        raise ArchiveError(str(error)) from error


def _open_members(archive: bytes) -> Iterator[_MemberStream]:
    # Few commands meet an archive, so these are imported only now.
    import bz2
    import gzip
    import lzma
    import tarfile

    if sys.version_info >= (3, 14):
        import zipfile

        from compression import zstd
    else:  # this zipfile also reads Zstandard, which Inspect uses
        from backports import zstd
        from backports.zstd import zipfile

    stream = io.BytesIO(archive)
    if archive.startswith(_GZIP):
        yield gzip.GzipFile(fileobj=stream)
    elif archive.startswith(_BZIP2):
        yield bz2.BZ2File(stream)
    elif archive.startswith(_XZ):
        with lzma.LZMAFile(stream) as xz_file:
            yield xz_file
    elif archive.startswith(_ZSTD):
        yield zstd.ZstdFile(stream)
    elif archive.startswith(_ZIP):
        with zipfile.ZipFile(stream) as zip_file:
            for info in zip_file.infolist():
                yield zip_file.open(info)
    else:
        with tarfile.open(fileobj=stream, mode="r:") as tar_file:
            for entry in tar_file:
                member = tar_file.extractfile(entry) if entry.isfile() else None
                if member is not None:
                    yield member
