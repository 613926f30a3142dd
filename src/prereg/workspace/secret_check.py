"""The check for secrets on all that a record takes into git: its own text, and the files that go with it.

What a user typed is refused, since it can be typed again. What a run found out cannot, so it is never
refused: secrets in its record are masked, and a file or table that holds one stays on this machine.

Some secrets are known only from a variable, which the next process may lack. So each file or label that is
held back leaves an empty marker in `artifacts/local/withheld/`, and is held back for as long as that exists.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from prereg.artifacts.store import Store
from prereg.ledger.disk import write_whole
from prereg.ledger.ledger import Ledger
from prereg.ledger.secrets.environment import environment_secrets, secret_variables
from prereg.ledger.secrets.search import MASK, find_secrets, refuse_secrets
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import Body, Note, PlanEntry, Seal
from prereg.registry.pins.files import is_small
from prereg.workspace.file_secrets import secret_in_file
from prereg.workspace.watcher import Watcher

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_DIGEST = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}")
_MARKERS = "artifacts/local/withheld"
_FIELDS_NOT_SEARCHED = ("plan", "smoke", "packages")
"""The plan's file is checked as it is read, where lines can be named. Packages are names and versions."""


class SecretCheck:
    """Keeps secrets out of one study's records, and out of the files that are committed with them."""

    def __init__(
        self, ledger: Ledger, store: Store, watcher: Watcher, get_engine: Callable[[], DuckDBPyConnection]
    ) -> None:
        self._ledger = ledger
        self._store = store
        self._watcher = watcher
        self._get_engine = get_engine
        self._withheld: set[str] = set()
        """The stored files that were found to hold a secret, so that each is read and reported once."""

    def admit(self, body: Body, files: Iterable[str]) -> tuple[Body, list[str]]:
        """Return the body to append and the paths to commit with it, and share its clean artifacts.

        Raises UsageError if the user typed a secret into it.
        """
        if isinstance(body, Note):
            refuse_secrets(body.text, "The note")
        refuse_secrets(getattr(body, "reason", ""), "The reason")
        clean_files = self._clean_files(body, files)
        shared = self._share_artifacts(body)
        shared_paths = [self._store.shared_path(digest) for digest in shared]
        return self._masked(replace(body, shared=shared)), shared_paths + clean_files

    def new_secret(self, value: object) -> str | None:
        """Say what secret there is in a part of a record, if there is one that git does not have yet."""
        fields = msgspec.to_builtins(value)
        kinds = self._new_secrets(fields)
        texts = {text for _, text in _named_texts(fields)}
        if not kinds:
            return self._secret_found_earlier(map(key_of, texts))
        for text in texts:
            if any(secret in text for secret in kinds):
                self._leave_marker(key_of(text))
        return next(iter(kinds.values()))

    def secret_in(self, file: Path) -> str | None:
        """Say what the first secret in a file is, and where, or return None if it has none."""
        description = secret_in_file(file, self._get_engine)
        return description or self._secret_found_earlier([self._store.hash_file(file)])

    def _secret_found_earlier(self, digests: Iterable[str]) -> str | None:
        """Describe the secret of the first of these hashes that has a marker, or return None."""
        try:
            markers = set(os.listdir(self._store.root / _MARKERS))
        except FileNotFoundError:
            return None
        for digest in digests:
            if digest in markers:
                return f"a secret that an earlier command found (if it is none, delete {_MARKERS}/{digest})"
        return None

    def _leave_marker(self, digest: str) -> None:
        """Note that the content with this hash holds a secret. A full disk must not cost the record."""
        with suppress(OSError):
            write_whole(self._store.local / "withheld" / digest, b"")

    def _clean_files(self, body: Body, paths: Iterable[str]) -> list[str]:
        """Return the study's files that hold no secret. The stored copies of the others are withheld."""
        pins = body.all_pins() if isinstance(body, PlanEntry) else {}
        clean_files = []
        for path in paths:
            if self._is_clean(self._store.root / path, path):
                clean_files.append(path)
            elif path in pins:
                self._withheld.add(pins[path])
        return clean_files

    def _share_artifacts(self, body: Body) -> list[str]:
        """Share those of a record's artifacts that may go into git, and return their hashes."""
        attachment_names = {digest: name for name, digest in body.attachments.items()}
        shared = []
        for digest in body.shared:
            name = attachment_names.get(digest, "A table")
            if self._may_share(digest, name) and self._store.share(digest):
                shared.append(digest)
        return shared

    def _may_share(self, digest: str, name: str) -> bool:
        if digest in self._withheld:
            return False
        path = self._store.find(digest)
        if path is None or not is_small(self._store, path):
            return False
        if not self._is_clean(Path(path), name):
            self._withheld.add(digest)
            return False
        return True

    def _is_clean(self, file: Path, name: str) -> bool:
        """Return whether a file holds no secret, and warn if it does."""
        description = self.secret_in(file)
        if description:
            self._leave_marker(self._store.hash_file(file))
            self._watcher.warning(f"{name} holds {description}, so it stays on this machine, out of git.")
        return description is None

    def _masked(self, body: Body) -> Body:
        """Return a body with a mask in place of each secret that is not on record already."""
        if isinstance(body, Seal):  # signatures look like keys, and are public
            return body
        fields = msgspec.to_builtins(body)
        searched = {name: value for name, value in fields.items() if name not in _FIELDS_NOT_SEARCHED}
        secrets = self._new_secrets(searched)
        if not secrets:
            return body
        longest_first = sorted(secrets, key=len, reverse=True)  # one may be a part of another
        fields.update(_mask_values(searched, longest_first))
        return msgspec.convert(fields, type(body))

    def _new_secrets(self, fields: Any) -> dict[str, str]:
        """Return the kind of each secret in a record's fields, by its value.

        Values that a plan or an estimate has recorded are left out. Git has them already, and they may be
        labels that later records must match.
        """
        lines = []
        digests = []
        whole_values = set()
        for name, value in _named_texts(fields):
            whole_values.add(value)
            if _DIGEST.fullmatch(value):
                digests.append(value)
            else:
                lines.append(f"{name}: {value}" if name else value)
        # Records have hashes under all kinds of names, so only a variable can show that one is a key.
        of_lines, of_digests = "\n".join(lines), "\n".join(digests)
        in_digests = list(environment_secrets(of_digests, secret_variables()))
        kinds = {}
        for text, secrets in ((of_lines, find_secrets(of_lines)), (of_digests, in_digests)):
            for secret in secrets:
                value = text[secret.start : secret.end]
                # In a record, a field that is just called a key is a column, and its value is a label.
                if not (secret.may_be_an_id and value in whole_values):
                    kinds[value] = secret.kind
        return {value: kind for value, kind in kinds.items() if not self._is_on_record(value)}

    def _is_on_record(self, value: str) -> bool:
        as_stored = msgspec.json.encode(value)[1:-1]  # escaped as in JSON, without the quotation marks
        for record in self._ledger.records():
            if record.kind in ("plan", "estimate") and as_stored in bytes(record.body):
                return True
        return False


def _named_texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield the texts in a record's fields. Each comes with its name, which may say that it is a secret."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield "", str(key)
            yield from _named_texts(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_texts(item)
    elif isinstance(value, str):
        yield name, value


def _mask_values(fields: Any, secrets: list[str]) -> Any:
    """Return a copy of a record's fields, with these secrets masked in every key and every text."""
    if isinstance(fields, dict):
        return {_mask_values(key, secrets): _mask_values(item, secrets) for key, item in fields.items()}
    if isinstance(fields, list | tuple):
        return [_mask_values(item, secrets) for item in fields]
    if isinstance(fields, str):
        for secret in secrets:
            fields = fields.replace(secret, MASK)
    return fields
