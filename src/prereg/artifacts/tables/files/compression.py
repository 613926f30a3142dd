"""Files that are compressed with gzip or Zstandard, as their suffix says."""

import shutil
import sys
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

from prereg.artifacts.tables.files.names import compression_of
from prereg.errors import FileFault


def decompress(source: Path, target: Path, *, partial: bool = False) -> None:
    """Write a file's content to `target`. Raises FileFault if it is damaged.

    With `partial`, a file that was cut off gives the whole lines that it holds.
    """
    stream, damage_errors = _open(source, "rb")
    end_of_last_line = 0
    with stream, target.open("wb") as copy:
        try:
            while block := stream.read1(1 << 20):
                if b"\n" in block:
                    end_of_last_line = copy.tell() + block.rindex(b"\n") + 1
                copy.write(block)
        except damage_errors as error:
            if not partial:
                raise FileFault(
                    f"is not a whole {compression_of(source)} file ({error}). Write or copy it again, or "
                    f"take {source.suffix} off its name if it is not compressed."
                ) from None
            copy.truncate(end_of_last_line)


def compress(source: Path, target: Path) -> None:
    """Write a file to `target`, compressed as that name says."""
    stream, _ = _open(target, "wb")
    with source.open("rb") as file, stream:
        shutil.copyfileobj(file, stream)


def _open(path: Path, mode: Literal["rb", "wb"]) -> tuple[BufferedIOBase, tuple[type[Exception], ...]]:
    """Return the stream, and the errors with which its library reports damage."""
    if compression_of(path) == "gzip":
        import gzip

        # Without the time in its header, the same rows give the same file.
        return gzip.GzipFile(path, mode, compresslevel=1, mtime=0), (EOFError, gzip.BadGzipFile, zlib.error)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(path, mode), (EOFError, zstd.ZstdError)
