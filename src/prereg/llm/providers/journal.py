"""Every request of one cell, with what has become of it. It outlives a crash, in the cell's work folder.

It guarantees that a batch is written down before it is sent, and a reply before it is used.
A request is unsent, or is in an open batch, or is answered. The journal keeps the id of each request that was
sent, but not its text: every attempt makes its requests anew, and the same request gets the same id.
"""

import hashlib
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import msgspec

from prereg.llm.providers.replies import Reply

Params = dict[str, Any]
"""These are the arguments of one call, in the form that its provider takes."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS salt (value TEXT);
CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, batch INTEGER, answer BLOB);
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT, size, sent REAL, remote TEXT);
"""
_STORE_REPLY = (
    "INSERT INTO calls (id, answer) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET answer = excluded.answer"
)
_REPLY_DECODER = msgspec.json.Decoder(Reply)
_CACHE_KB = 16_000
"""Replies are looked up by their random ids, so SQLite's usual cache would read the file for most of them."""
_BUFFER_BYTES = 2**18


class RequestOrigin(NamedTuple):
    """An origin says which row a request is about, so that equal requests about two rows stay apart."""

    row_number: int
    """The row's position in the cell's input, which is fixed by its hash."""
    name: str
    """Which of the row's requests this is."""


class UnsentRequest(NamedTuple):
    """An unsent request is neither answered nor in an open batch."""

    id: str
    params: Params


class OpenBatch(NamedTuple):
    """An open batch has been sent, or is about to be, and its results have not all been read."""

    number: int
    size: int
    sent_at: float
    remote_id: str | None
    """The service's id for it. This is None if no answer came, in which case the batch may exist or not."""


class RequestCounts(NamedTuple):
    """These say how many of a journal's requests have a reply, and how many it has in all."""

    answered: int
    total: int


class Journal:
    """A journal is one SQLite file. Each method that changes it is one transaction."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path)
        # A write-ahead log syncs once for each reply. With an exclusive lock it works on network disks.
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
        with self._db as db:
            db.executescript(_SCHEMA)
            salt = secrets.token_hex()
            db.execute("INSERT INTO salt SELECT ? WHERE NOT EXISTS (SELECT 1 FROM salt)", [salt])
            # The journals of prereg 0.1 list unsent requests too.
            db.execute("DELETE FROM calls WHERE answer IS NULL AND batch IS NULL")
        [self._salt] = self._db.execute("SELECT value FROM salt").fetchone()
        self._params_file = TemporaryFile(dir=path.parent, buffering=_BUFFER_BYTES)  # noqa: SIM115
        """This has the requests that were added, so that memory does not grow with their texts."""
        self._params_size = 0
        self._places: dict[str, tuple[int, int]] = {}
        """This has, by id, each one's offset and size in that file."""
        self._unsent: set[str] = set()
        self._sent = {request_id for (request_id,) in self._db.execute("SELECT id FROM calls")}

    def close(self) -> None:
        self._db.close()
        self._params_file.close()

    def request_id(self, origin: RequestOrigin, params: Params | msgspec.Raw) -> str:
        """Return an id that no other job has, and that gives away no arm, by itself or by its order."""
        return hashlib.sha256(msgspec.json.encode([self._salt, origin, params])).hexdigest()[:40]

    def add_request(self, origin: RequestOrigin, params: Params) -> str:
        """Add a request, and return its id. If it is already sent or answered, it stays so."""
        encoded = msgspec.json.encode(params)
        request_id = self.request_id(origin, msgspec.Raw(encoded))  # `Raw` is not encoded again.
        self._places[request_id] = (self._params_size, len(encoded))
        self._params_size += self._params_file.write(encoded)
        if request_id not in self._sent:
            self._unsent.add(request_id)
        return request_id

    def unsent(self) -> Iterator[UnsentRequest]:
        """Yield the unsent requests in order of id, which is random."""
        return self._read_requests(sorted(self._unsent))

    def unsent_in_order(self) -> Iterator[UnsentRequest]:
        """Yield the unsent requests in the order in which they were added."""
        return self._read_requests(sorted(self._unsent, key=self._places.__getitem__))

    def _read_requests(self, request_ids: list[str]) -> Iterator[UnsentRequest]:
        self._params_file.flush()
        for request_id in request_ids:
            offset, size = self._places[request_id]
            params = os.pread(self._params_file.fileno(), size, offset)
            yield UnsentRequest(request_id, msgspec.json.decode(params))

    def counts(self) -> RequestCounts:
        [answered] = self._db.execute("SELECT count(answer) FROM calls").fetchone()
        return RequestCounts(answered, len(self._sent) + len(self._unsent))

    def add_replies(self, replies: Iterable[tuple[str, Reply]]) -> None:
        """Store each reply under its request's id."""
        request_ids = []

        def rows() -> Iterator[tuple[str, bytes]]:
            for request_id, reply in replies:
                request_ids.append(request_id)
                yield request_id, msgspec.json.encode(reply)

        with self._db as db:
            db.executemany(_STORE_REPLY, rows())
        self._note_sent(request_ids)

    def _note_sent(self, request_ids: list[str]) -> None:
        self._unsent.difference_update(request_ids)
        self._sent.update(request_ids)

    def reply_to(self, request_id: str) -> Reply | None:
        """Return the reply to a request, or None if it has none yet."""
        query = "SELECT answer FROM calls WHERE id = ? AND answer IS NOT NULL"
        row = self._db.execute(query, [request_id]).fetchone()
        return _REPLY_DECODER.decode(row[0]) if row else None

    def replies(self) -> Iterator[Reply]:
        """Yield every reply, in no particular order."""
        for (answer,) in self._db.execute("SELECT answer FROM calls WHERE answer IS NOT NULL"):
            yield _REPLY_DECODER.decode(answer)

    def forget_replies(self) -> None:
        """Make every answered request unsent again."""
        with self._db:
            self._make_unsent("answer IS NOT NULL")

    def _make_unsent(self, condition: str, *values: object) -> None:
        """Forget that the requests which meet an SQL condition were sent.

        Those that this attempt has added become unsent. Any others will be so once they are added.
        """
        request_ids = [row[0] for row in self._db.execute(f"SELECT id FROM calls WHERE {condition}", values)]
        self._db.executemany("DELETE FROM calls WHERE id = ?", [[request_id] for request_id in request_ids])
        self._sent.difference_update(request_ids)
        self._unsent.update(self._places.keys() & request_ids)

    def begin_batch(self, request_ids: list[str]) -> OpenBatch:
        """Write down that these requests are about to be sent as a batch."""
        with self._db as db:
            insert = "INSERT INTO batches (size, sent) VALUES (?, ?)"
            number = db.execute(insert, [len(request_ids), time.time()]).lastrowid
            rows = ((number, request_id) for request_id in request_ids)
            db.executemany("INSERT INTO calls (batch, id) VALUES (?, ?)", rows)
        self._note_sent(request_ids)
        return self.open_batches()[-1]

    def confirm_batch(self, batch: OpenBatch, remote_id: str) -> None:
        """Write down that the service has the batch, under this id."""
        with self._db as db:
            db.execute("UPDATE batches SET remote = ? WHERE number = ?", [remote_id, batch.number])

    def is_in_batch(self, request_id: str, batch: OpenBatch) -> bool:
        query = "SELECT 1 FROM calls WHERE id = ? AND batch = ?"
        return self._db.execute(query, [request_id, batch.number]).fetchone() is not None

    def end_batch(self, batch: OpenBatch) -> None:
        """Close the batch, and make whatever it did not answer unsent again."""
        with self._db as db:
            self._make_unsent("batch = ? AND answer IS NULL", batch.number)
            db.execute("DELETE FROM batches WHERE number = ?", [batch.number])

    def open_batches(self) -> list[OpenBatch]:
        """Return the open batches, oldest first."""
        rows = self._db.execute("SELECT number, size, sent, remote FROM batches ORDER BY number")
        return [OpenBatch(*row) for row in rows]
