"""A text file in blocks of whole lines, which are far quicker to search than single lines."""

from collections.abc import Iterator
from pathlib import Path

from prereg.errors import FileFault

MOST_ROW_BYTES = 32_000_000
BLOCK_BYTES = 1 << 18


def blocks_of(path: Path, skip: int = 0, advice: str = "Check that it is delimited text.") -> Iterator[bytes]:
    """Yield a file in blocks, after its first `skip` lines. Raises FileFault if a line is too long."""
    with path.open("rb") as file:
        for _ in range(skip):
            file.readline()
        while start := file.read(BLOCK_BYTES):
            rest = file.readline(MOST_ROW_BYTES + 1)
            # Lines that end in a bare carriage return look like one line here.
            if len(rest) > MOST_ROW_BYTES and b"\r" not in rest:
                raise FileFault(
                    f"has a line of more than {MOST_ROW_BYTES:,} bytes, the most that a row may have. "
                    + advice
                )
            yield start + rest
