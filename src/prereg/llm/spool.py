"""Values that wait on disk until a phase has made them all, so that memory does not grow with their texts."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

from prereg.plugins import Job

_BUFFER_BYTES = 2**18
_SIZE_BYTES = 8


class Spool:
    """A spool is a temporary file with no name. Add all the values, and then iterate over them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, value: object) -> None:
        """Append a value that can be pickled."""
        # Each value has its size before it, since `pickle.load` would copy the whole buffer for each.
        pickled = pickle.dumps(value)
        self._file.write(len(pickled).to_bytes(_SIZE_BYTES) + pickled)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        while size := self._file.read(_SIZE_BYTES):
            yield pickle.loads(self._file.read(int.from_bytes(size)))


@contextmanager
def open_spool(job: Job) -> Iterator[Spool]:
    """Open an empty spool in the job's work folder, and delete it afterwards."""
    with TemporaryFile(dir=job.work, buffering=_BUFFER_BYTES) as file:
        yield Spool(file)
