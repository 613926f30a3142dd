"""Every request of one cell, with what has become of it. It outlives a crash, in the cell's work folder.

Guarantee: a batch is written down before it is sent, and an answer before it is used.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

Params = dict[str, Any]
Place = tuple[int, str]
"""A row's number in the cell's input, which is fixed by its hash, and which of its requests this is."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS salt (value TEXT);
CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, params BLOB, batch INTEGER, answer BLOB);
CREATE INDEX IF NOT EXISTS waiting ON calls (batch, id) WHERE answer IS NULL;
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT, size, sent REAL, remote TEXT);
"""


class Reply(Struct, omit_defaults=True):
    text: str = ""
    cause: str | None = None
    """Why it cannot be used, if the service itself shows that."""
    model: str = ""
    tokens_in: int = 0
    tokens_out: int = 0


class Batch(NamedTuple):
    number: int
    size: int
    sent: float
    remote: str | None
    """The service's id for it. None if no answer came, in which case it may exist or not."""


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self._db = path, sqlite3.connect(path)
        with self._db as db:
            db.executescript(_SCHEMA)
            salt = secrets.token_hex()
            db.execute("INSERT INTO salt SELECT ? WHERE NOT EXISTS (SELECT 1 FROM salt)", [salt])
        [self._salt] = self._db.execute("SELECT value FROM salt").fetchone()

    def close(self) -> None:
        self._db.close()

    def _id(self, place: Place, params: Params) -> str:
        """It says nothing of the arm, sorts the arms into one another, and belongs to no other job."""
        return hashlib.sha256(msgspec.json.encode([self._salt, place, params])).hexdigest()[:40]

    def enter(self, requests: Iterable[tuple[Place, Params]]) -> None:
        with self._db as db:
            db.execute("DELETE FROM calls WHERE answer IS NULL AND batch IS NULL")
            rows = ((self._id(place, params), msgspec.json.encode(params)) for place, params in requests)
            db.executemany("INSERT OR IGNORE INTO calls (id, params) VALUES (?, ?)", rows)

    def reply(self, place: Place, params: Params) -> Reply | None:
        name = self._id(place, params)
        found = self._db.execute("SELECT answer FROM calls WHERE id = ?", [name]).fetchone()
        return msgspec.json.decode(found[0], type=Reply) if found and found[0] else None

    def replies(self) -> Iterator[Reply]:
        answers = self._db.execute("SELECT answer FROM calls WHERE answer IS NOT NULL")
        return (msgspec.json.decode(answer, type=Reply) for (answer,) in answers)

    def counts(self) -> tuple[int, int]:
        """How many requests are answered, and how many there are."""
        answered, total = self._db.execute("SELECT count(answer), count(*) FROM calls").fetchone()
        return answered, total

    def unsent(self) -> Iterator[tuple[str, bytes]]:
        query = "SELECT id, params FROM calls WHERE answer IS NULL AND batch IS NULL AND id > ?"
        last = ""
        while page := self._db.execute(f"{query} ORDER BY id LIMIT 256", [last]).fetchall():
            yield from page
            last = page[-1][0]

    def answer(self, replies: Iterable[tuple[str, Reply]]) -> None:
        with self._db as db:
            rows = ((msgspec.json.encode(reply), name) for name, reply in replies)
            db.executemany("UPDATE calls SET answer = ? WHERE id = ?", rows)

    def forget_answers(self) -> None:
        with self._db as db:
            db.execute("UPDATE calls SET answer = NULL, batch = NULL")

    def begin_batch(self, ids: list[str]) -> Batch:
        with self._db as db:
            made = db.execute("INSERT INTO batches (size, sent) VALUES (?, ?)", [len(ids), time.time()])
            db.executemany(
                "UPDATE calls SET batch = ? WHERE id = ?", ((made.lastrowid, name) for name in ids)
            )
        return self.open_batches()[-1]

    def confirm(self, batch: Batch, remote: str) -> None:
        with self._db as db:
            db.execute("UPDATE batches SET remote = ? WHERE number = ?", [remote, batch.number])

    def holds(self, batch: Batch, name: str) -> bool:
        found = self._db.execute("SELECT 1 FROM calls WHERE id = ? AND batch = ?", [name, batch.number])
        return bool(found.fetchone())

    def end_batch(self, batch: Batch) -> None:
        """Whatever it did not answer may be sent again."""
        with self._db as db:
            db.execute("UPDATE calls SET batch = NULL WHERE batch = ? AND answer IS NULL", [batch.number])
            db.execute("DELETE FROM batches WHERE number = ?", [batch.number])

    def open_batches(self) -> list[Batch]:
        return [Batch(*row) for row in self._db.execute("SELECT * FROM batches ORDER BY number")]
