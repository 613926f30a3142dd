"""The check for secrets on all that a record takes into git: its own text, and the files that go with it.

What a user typed is refused, since it can be typed again. What a run found out cannot, so it is never
refused: secrets in its record are masked, and a file or table that holds one stays on this machine.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from prereg.artifacts.engine import identifier, parquet
from prereg.ledger.secrets.search import MASK, as_text, find_secrets, first_secret, refuse_secrets
from prereg.registry.format.records import Body, Note, PlanEntry, Seal
from prereg.registry.pins.files import is_small

if TYPE_CHECKING:
    from prereg.workspace.workspace import Workspace

_DIGEST = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}")
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
"""Zip, which includes workbooks and Inspect logs, then gzip, bzip2 and xz."""
_NOT_SEARCHED = ("plan", "smoke", "packages")
"""The plan's file is checked as it is read, where lines can be named. Packages are names and versions."""


class SecretCheck:
    def __init__(self, workspace: Workspace) -> None:
        self._books = workspace
        self._withheld: set[str] = set()
        """Stored files that were found to hold a secret, so that each is read and reported once."""

    def admit(self, body: Body, files: Iterable[str]) -> tuple[Body, list[str]]:
        """Return the record to append and the paths to commit with it. Its artifacts are shared."""
        refuse_secrets(body.text if isinstance(body, Note) else "", "The note")
        refuse_secrets(getattr(body, "reason", ""), "The reason")
        store = self._books.store
        pins = body.all_pins() if isinstance(body, PlanEntry) else {}
        admitted = []
        for path in files:
            if self._is_clean(store.root / path, path):
                admitted.append(path)
            elif path in pins:
                self._withheld.add(pins[path])
        attached = {digest: name for name, digest in body.attachments.items()}
        shared = [name for name in body.shared if self._share(name, attached.get(name, "A table"))]
        body = self._masked(replace(body, shared=shared))
        return body, [*map(store.shared_path, shared), *admitted]

    def new_secret(self, value: object) -> str | None:
        """Say what secret there is in a part of a record, if there is one that git does not have yet."""
        return next(iter(self._new_secrets(msgspec.to_builtins(value)).values()), None)

    def secret_in(self, file: Path, name: str) -> str | None:
        """Say what the first secret in a file is, and where. A stored file goes by its original `name`."""
        content = file.read_bytes()
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            return self._secret_in_table(file)
        if content.startswith(_ARCHIVE_STARTS):
            return _secret_in_archive(name, content)
        return first_secret(as_text(content))

    def _share(self, name: str, shown: str) -> bool:
        store = self._books.store
        if name in self._withheld or (path := store.find(name)) is None or not is_small(store, path):
            return False
        if not self._is_clean(Path(path), shown):
            self._withheld.add(name)
            return False
        return bool(store.share(name))

    def _is_clean(self, file: Path, shown: str) -> bool:
        if found := self.secret_in(file, shown):
            self._books.watcher.warning(f"{shown} holds {found}, so it stays on this machine, out of git.")
        return not found

    def _secret_in_table(self, file: Path) -> str | None:
        """Parquet is compressed, so its values are searched and not its bytes."""
        import duckdb

        engine, table = self._books.engine, parquet([file])
        try:
            columns = engine.execute(f"SELECT * FROM {table} LIMIT 0").description
            names = [name for name, kind, *_ in columns if re.search("VARCHAR|JSON|BLOB|ENUM", str(kind))]
            for name in names:
                values = f"SELECT DISTINCT {identifier(name)}::VARCHAR AS value FROM {table}"
                [(text,)] = engine.execute(f"SELECT string_agg(value, chr(10)) FROM ({values})").fetchall()
                for secret in find_secrets(text or ""):
                    return f"{secret.kind} in its column {name}"
        except duckdb.Error:
            return "Parquet data that could not be searched for secrets"
        return None

    def _masked(self, body: Body) -> Body:
        if isinstance(body, Seal):  # signatures look like keys, and are public
            return body
        fields = msgspec.to_builtins(body)
        kept = {name: fields.pop(name) for name in _NOT_SEARCHED if name in fields}
        secrets = self._new_secrets(fields)
        if not secrets:
            return body

        def mask(text: str) -> str:
            for value in sorted(secrets, key=len, reverse=True):
                text = text.replace(value, MASK)
            return text

        return msgspec.convert({**_with_each_text(fields, mask), **kept}, type(body))

    def _new_secrets(self, fields: Any) -> dict[str, str]:
        """Return each secret's value and kind. Labels that are on record already stay as they are."""
        text = "\n".join(_texts(fields))
        found = {text[secret.start : secret.end]: secret.kind for secret in find_secrets(text)}
        if not found:
            return found
        records = self._books.ledger.records()
        known = [bytes(record.body) for record in records if record.kind in ("plan", "estimate")]
        return {
            value: kind
            for value, kind in found.items()
            if not any(msgspec.json.encode(value)[1:-1] in body for body in known)
        }


def _secret_in_archive(name: str, content: bytes) -> str | None:
    from kingfisher_sdk import ScanInput, expand_archives

    try:
        for member in expand_archives([ScanInput(name, content)], depth=2):
            if found := first_secret(as_text(member.data or b"")):
                return f"{found} of a file inside it"
    except RuntimeError:
        return "compressed data that could not be searched for secrets"
    return None


def _texts(value: Any, name: str = "") -> Iterable[str]:
    """Yield the texts in a record's fields. Each comes with its name, which may say that it is a secret."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield str(key)
            yield from _texts(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str) and not _DIGEST.fullmatch(value):
        yield f"{name}: {value}"


def _with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_with_each_text(key, change): _with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
