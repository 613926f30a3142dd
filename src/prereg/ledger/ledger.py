"""A study's ledger on disk: reading it whole, appending to it and committing it.

Guarantees: an append is on disk when it returns, follows every record that this working tree
holds, and never extends a damaged ledger. Reading repairs nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from prereg.errors import IntegrityError, UsageError
from prereg.ledger.chain import Chain, Damage, read_chain
from prereg.ledger.disk import append_to, can_write, locked, read_if_there, read_plain, write_whole
from prereg.ledger.git.attributes import EXACT_FOLDERS, RULES, protect
from prereg.ledger.git.blobs import forget_file_times, not_in_git
from prereg.ledger.git.committing import commit_paths
from prereg.ledger.git.history import History
from prereg.ledger.git.outbox import Outbox
from prereg.ledger.git.repository import GitError, Repository
from prereg.ledger.git.versions import is_record_file
from prereg.ledger.record import FORMAT, Record, decode_record, encode_record, file_path, split_number
from prereg.words import plural


class Tip(Struct):
    """All that an append needs to know of the records before it."""

    heads: list[str] = []
    numbers: dict[str, int] = {}
    """The highest entry of each series."""
    commit: str | None = None
    """Git's HEAD when the ledger and its history were found whole."""

    def count(self, record: Record) -> None:
        if record.entry:
            series, position = split_number(record.entry)
            self.numbers[series] = max(position, self.numbers.get(series, 0))


class Ledger:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.repository = Repository.around(root)
        self._records: list[Record] | None = None
        self._tip: Tip | None = None
        self._last_append = b""
        self._run_file: str | None = None
        self._run_size = 0
        self.last_of_run: Record | None = None
        self._git_may_lack_files = False
        self._holding = False

    @property
    def git(self) -> Repository:
        if self.repository is None:
            raise UsageError(f"{self.root} is not in a git repository. Run `prereg init` there.")
        return self.repository

    @property
    def local(self) -> Path:
        """A folder for this study's state on this machine, out of reach of `git clean`."""
        return self.git.private / "prereg" / f"{crc32(os.fsencode(self.git.prefix)):08x}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other prereg processes out, and forget whatever they have made stale."""
        if self._holding or self.repository is None:
            yield
            return
        with ExitStack() as stack:
            if can_write(self.git.common / "prereg.lock"):  # anyone may read a read-only copy
                stack.enter_context(locked(self.git.common / "prereg.lock"))
            if (last := read_if_there(self.local / "last-append")) != self._last_append:
                self._records, self._tip, self._last_append = None, None, last
            self._holding = True
            stack.callback(setattr, self, "_holding", False)
            yield

    def inspect(self, *, against_history: bool = True) -> Chain:
        """Read and check every record, reporting damage rather than raising."""
        with self.lock():
            if not (self.repository and against_history):
                return read_chain(self._files())
            history = History(self.repository)
            files = self._files()
            chain = read_chain(files)
            outbox = Outbox(self.repository, self.local)
            spares = outbox.spares()
            findings = history.compare(files, spares)
            witnessed = findings.damage + outbox.compare(files, spares)
        chain.uncommitted, chain.filtered = findings.uncommitted, findings.filtered
        chain.damage = _merged(chain.damage, witnessed)
        return chain

    def records(self) -> list[Record]:
        """Every record, parents first. The same list, grown, until another process appends."""
        with self.lock():
            if self._records is None:
                as_left = self._remembered() is not None
                chain = self.inspect(against_history=not as_left)
                if chain.damage:
                    raise IntegrityError(describe(chain.damage))
                self._tip = Tip(heads=chain.heads(), commit=self._head())
                for record in chain.records:
                    self._tip.count(record)
                self._records = chain.records
                self._git_may_lack_files |= not as_left
            return self._records

    def tip(self) -> Tip:
        """Costs the same at any size, so long as git reports the ledger as prereg last left it."""
        with self.lock():
            self._tip = self._tip or self._remembered()
            if self._tip is None:
                self.records()
            assert self._tip is not None
            return self._tip

    def next_number(self, series: str = "") -> str:
        return f"{series}{self.tip().numbers.get(series, 0) + 1}"

    def draft(self, kind: str, body: Struct, entry: str | None = None) -> tuple[Record, bytes]:
        """The record that `append` would write, and its bytes."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        try:
            raw = Raw(msgspec.json.encode(body))
        except UnicodeEncodeError as error:
            raise UsageError(f"{error.object!r} is not UTF-8 text, so it cannot be recorded.") from None
        heads, author = self.tip().heads, self.git.author
        record = Record(
            format=FORMAT, kind=kind, entry=entry, time=now, author=author, parents=heads, body=raw
        )
        stored = encode_record(record)
        return decode_record(stored), stored

    def append(
        self, kind: str, body: Struct, *, entry: str | None = None, attachments: Iterable[str] = ()
    ) -> Record:
        """Add an entry, or without a number a line of the open run file. `attachments` go to git with it."""
        with self.lock():
            if entry or not self._run_file:
                self.git.require_no_operation()
            record, stored = self.draft(kind, body, entry)
            continues = None if entry else self._run_file
            record.path = continues or file_path(record)
            outbox = Outbox(self.git, self.local)
            outbox.announce(record.path, attachments)
            self._last_append = record.hash.encode()
            (self.local / "last-append").write_bytes(self._last_append)
            try:
                if continues:
                    self._extend_run(continues, stored)
                else:
                    write_whole(self.root / record.path, stored)
            except OSError:  # it may or may not be there, so the next caller must look
                self._records = self._tip = None
                raise
            outbox.copy(record.path, stored, self._run_size if continues else 0)
            if not entry:
                self._run_file, self._run_size = record.path, (self.root / record.path).stat().st_size
                self.last_of_run = record
            self.tip().heads = [record.hash]
            self.tip().count(record)
            if self._records is not None:
                self._records.append(record)
            return record

    def _extend_run(self, path: str, stored: bytes) -> None:
        file = self.root / path
        if not file.exists() or file.stat().st_size != self._run_size:
            self._records = self._tip = self._run_file = None
            raise IntegrityError(f"{path} was changed while prereg was writing it. Run `prereg verify`.")
        append_to(file, stored)

    def close_run(self) -> None:
        self._run_file = self.last_of_run = None

    def uncommitted_files(self) -> list[str]:
        return Outbox(self.git, self.local).paths()

    def dropped_files(self, artifacts: Callable[[], list[str]]) -> list[str]:
        """Return the files that belong in git, and that a reset, `git rm` or a filter has taken from it.

        `artifacts` lists the shared files that the records name. It is called only if git is in doubt.
        """
        with self.lock():
            if not self._is_untouched_since(self.tip().commit):  # git moved while this command ran
                chain = self.inspect()
                if chain.damage:
                    return []
                records = chain.records
            elif self._git_may_lack_files:
                records = self.records()
            else:
                return []
            paths = {record.path for record in records}
            return not_in_git(self.git, [*RULES, *sorted(paths), *artifacts()])

    def commit(self, message: str, dropped: list[str], also: Iterable[str] = ()) -> None:
        """Commit all that any prereg process has appended here, since later records name it as a parent."""
        with self.lock():
            tip = self.tip()
            undisturbed = self._is_untouched_since(tip.commit)
            for path in Outbox(self.git, self.local).spares():  # what a killed append left half made
                for draft in (self.root / path).parent.glob(f".{os.path.basename(path)}.*.tmp"):
                    draft.unlink()
            paths = [*self.uncommitted_files(), *dropped, *also]
            paths += protect(self.git, paths)
            forget_file_times(self.git, dropped)
            commit_paths(self.git, paths, message)
            Outbox(self.git, self.local).clear()
            self._git_may_lack_files = False
            if undisturbed:
                tip.commit = self._head()
                write_whole(self.local / "checked", msgspec.json.encode(tip), synced=False)

    def _head(self) -> str | None:
        return self.repository.resolve("HEAD") if self.repository else None

    def _is_untouched_since(self, commit: str | None) -> bool:
        """Equal trees are not enough: a record may have been added and removed in between."""
        if commit == (head := self._head()):
            return True
        options = ("-1", "--full-history", "--end-of-options")
        try:
            return not self.git.ask("rev-list", *options, f"{commit}...{head}", "--", *EXACT_FOLDERS)
        except GitError:
            return False

    def _remembered(self) -> Tip | None:
        if self.repository is None or Outbox(self.repository, self.local).spares():
            return None
        with suppress(msgspec.DecodeError):
            tip = msgspec.json.decode(read_if_there(self.local / "checked"), type=Tip)
            if tip.commit and self._is_untouched_since(tip.commit) and not self._has_edits():
                return tip
        return None

    def _has_edits(self) -> bool:
        """Return whether git reports a change to one of prereg's files. Other programs' do not count."""
        for path in self.git.status(*EXACT_FOLDERS, *RULES):
            is_shared = path.startswith("artifacts/") and "/." not in path
            if is_shared or is_record_file(path) or path in (*RULES, *EXACT_FOLDERS):
                return True
        return False

    def _files(self) -> dict[str, bytes]:
        if (self.root / "ledger").is_symlink():
            raise IntegrityError("ledger is a symbolic link. The records must be in the study itself.")
        files = {}
        start = len(os.path.join(self.root, ""))
        for folder, _, names in os.walk(self.root / "ledger"):
            for name in names:
                if is_record_file(path := f"{folder[start:]}/{name}"):
                    files[path] = read_plain(f"{folder}/{name}")  # so a link or a pipe shows as damage
        return files


def _merged(found: list[Damage], witnessed: list[Damage]) -> list[Damage]:
    """Hashes say best what is wrong with a file, and its witnesses how to put it right."""
    remedies = {damage.path: damage.remedy for damage in witnessed}
    explained = {damage.path for damage in found}
    merged = [Damage(damage.path, damage.problem, remedies.get(damage.path, "")) for damage in found]
    return [damage for damage in witnessed if damage.path not in explained] + merged


def describe(damage: list[Damage], most: int = 10) -> str:
    lines = [f"The ledger is damaged ({plural(len(damage), 'problem')}), and nothing will be added to it:"]
    lines += [f"  {item}" for item in damage[:most]]
    if len(damage) > most:
        lines.append("  `prereg verify` lists the rest.")
    return "\n".join(lines)
