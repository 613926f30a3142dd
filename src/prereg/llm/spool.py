"""Rows that wait on disk until a phase has read them all, so that memory does not grow with their texts."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec

from prereg.plugins import Job


class Spool:
    """A spool is a temporary file of chats' rows. Add them all, then read them back as often as needed."""

    def __init__(self, file: IO[bytes], job: Job, report_every: int) -> None:
        self._file = file
        self._job = job
        self._report_every = report_every
        self._count = 0

    def add(self, value: object) -> None:
        """Append a value that JSON can hold, and now and then report how many chats have been read."""
        self._file.write(msgspec.json.encode(value) + b"\n")
        self._count += 1
        if self._count % self._report_every == 0:
            self._job.progress(self._count, None, "chats read")

    def lines(self) -> Iterator[bytes]:
        """Return a line for each value, from the start. Lines are cheap to count or skip without `decode`."""
        self._file.seek(0)
        return iter(self._file)

    @staticmethod
    def decode(line: bytes) -> Any:
        """Return the value that one of the spool's lines holds."""
        return msgspec.json.decode(line)


@contextmanager
def open_spool(job: Job, *, report_every: int) -> Iterator[Spool]:
    """Open an empty spool in the job's work folder, and delete it afterwards."""
    with TemporaryFile(dir=job.work) as file:
        yield Spool(file, job, report_every)
