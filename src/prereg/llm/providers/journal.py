"""Every request of one cell, with what has become of it. It outlives a crash, in the cell's work folder.

It guarantees that a batch is written down before it is sent, and a reply before it is used.
A request is unsent, or is in an open batch, or is answered.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from prereg.llm.providers.replies import Reply

Params = dict[str, Any]
"""These are the arguments of one call, in the form that its provider takes."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS salt (value TEXT);
CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, params BLOB, batch INTEGER, answer BLOB);
CREATE INDEX IF NOT EXISTS waiting ON calls (batch, id) WHERE answer IS NULL;
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT, size, sent REAL, remote TEXT);
"""
_NEXT_UNSENT = """
SELECT {key}, id, params FROM calls {index} WHERE answer IS NULL AND batch IS NULL AND {key} > ?
ORDER BY {key} LIMIT 256
"""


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
        with self._db as db:
            db.executescript(_SCHEMA)
            salt = secrets.token_hex()
            db.execute("INSERT INTO salt SELECT ? WHERE NOT EXISTS (SELECT 1 FROM salt)", [salt])
        [self._salt] = self._db.execute("SELECT value FROM salt").fetchone()

    def close(self) -> None:
        self._db.close()

    def _request_id(self, origin: RequestOrigin, params: Params) -> str:
        """Return an id that no other job has, and that gives away no arm, by itself or by its order."""
        return hashlib.sha256(msgspec.json.encode([self._salt, origin, params])).hexdigest()[:40]

    def add_requests(self, requests: Iterable[tuple[RequestOrigin, Params]]) -> None:
        """Replace the unsent requests with these. Any that is already sent or answered stays as it is."""
        rows = (
            (self._request_id(origin, params), msgspec.json.encode(params)) for origin, params in requests
        )
        with self._db as db:
            db.execute("DELETE FROM calls WHERE answer IS NULL AND batch IS NULL")
            db.executemany("INSERT OR IGNORE INTO calls (id, params) VALUES (?, ?)", rows)

    def unsent(self) -> Iterator[UnsentRequest]:
        """Yield the unsent requests in order of id, which is random."""
        return self._page_through(_NEXT_UNSENT.format(key="id", index=""), start="")

    def unsent_in_order(self) -> Iterator[UnsentRequest]:
        """Yield the unsent requests in the order in which they were added."""
        return self._page_through(_NEXT_UNSENT.format(key="rowid", index="NOT INDEXED"), start=0)

    def _page_through(self, query: str, start: str | int) -> Iterator[UnsentRequest]:
        # The caller writes to the journal as it goes, so no query is left open between pages.
        while page := self._db.execute(query, [start]).fetchall():
            for _, request_id, params in page:
                yield UnsentRequest(request_id, msgspec.json.decode(params))
            start = page[-1][0]

    def counts(self) -> RequestCounts:
        return RequestCounts(*self._db.execute("SELECT count(answer), count(*) FROM calls").fetchone())

    def add_replies(self, replies: Iterable[tuple[str, Reply]]) -> None:
        """Store each reply under its request's id."""
        rows = ((msgspec.json.encode(reply), request_id) for request_id, reply in replies)
        with self._db as db:
            db.executemany("UPDATE calls SET answer = ? WHERE id = ?", rows)

    def reply_to(self, origin: RequestOrigin, params: Params) -> Reply | None:
        """Return the reply to a request, or None if it has none yet."""
        query = "SELECT answer FROM calls WHERE id = ? AND answer IS NOT NULL"
        row = self._db.execute(query, [self._request_id(origin, params)]).fetchone()
        return msgspec.json.decode(row[0], type=Reply) if row else None

    def replies(self) -> Iterator[Reply]:
        """Yield every reply, in no particular order."""
        for (answer,) in self._db.execute("SELECT answer FROM calls WHERE answer IS NOT NULL"):
            yield msgspec.json.decode(answer, type=Reply)

    def forget_replies(self) -> None:
        """Make every answered request unsent again."""
        with self._db as db:
            db.execute("UPDATE calls SET answer = NULL, batch = NULL WHERE answer IS NOT NULL")

    def begin_batch(self, request_ids: list[str]) -> OpenBatch:
        """Write down that these requests are about to be sent as a batch."""
        with self._db as db:
            insert = "INSERT INTO batches (size, sent) VALUES (?, ?)"
            number = db.execute(insert, [len(request_ids), time.time()]).lastrowid
            rows = ((number, request_id) for request_id in request_ids)
            db.executemany("UPDATE calls SET batch = ? WHERE id = ?", rows)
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
            db.execute("UPDATE calls SET batch = NULL WHERE batch = ? AND answer IS NULL", [batch.number])
            db.execute("DELETE FROM batches WHERE number = ?", [batch.number])

    def open_batches(self) -> list[OpenBatch]:
        """Return the open batches, oldest first."""
        rows = self._db.execute("SELECT number, size, sent, remote FROM batches ORDER BY number")
        return [OpenBatch(*row) for row in rows]
