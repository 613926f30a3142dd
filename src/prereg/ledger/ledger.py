"""A study's ledger on disk: reading it whole, appending to it and committing it.

An append is on disk when it returns, follows every record that is known in this repository, and never
extends a damaged ledger. Reading repairs nothing, but it includes the records that the working tree lacks.

    ledger = Ledger(root)
    with ledger.lock():
        ledger.append("note", body, entry=ledger.next_number())
        ledger.commit("Add a note")
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from prereg.errors import IntegrityError, UsageError
from prereg.ledger.damage import describe_damage
from prereg.ledger.disk import append_to, can_write, locked, read_plain, remove_drafts, write_whole
from prereg.ledger.git.attributes import RULES, protect
from prereg.ledger.git.blobs import forget_file_times
from prereg.ledger.git.changes import is_untouched_since, not_in_git
from prereg.ledger.git.committing import commit_paths
from prereg.ledger.git.known import KnownFiles
from prereg.ledger.git.lacking import Lacking, artifacts_of
from prereg.ledger.git.outbox import Outbox
from prereg.ledger.git.repository import Repository
from prereg.ledger.inspection import Inspection, inspect_files, inspect_with_history
from prereg.ledger.manifest import MANIFEST, repository_of
from prereg.ledger.record import FORMAT, Record, decode_record, encode_record, file_path
from prereg.ledger.tip import Tip, recall_tip, remember_tip


class Ledger:
    """One study's ledger. Several processes may each have one open at the same time."""

    def __init__(
        self, root: Path, warn: Callable[[str], None] = lambda _: None, *, on_disk_only: bool = False
    ) -> None:
        """With `on_disk_only`, reading leaves out what the working tree lacks, as a clone of it would."""
        self.root = root
        self._warn = warn
        self._on_disk_only = on_disk_only
        self.repository = repository_of(root)
        """None for a copy without git, which can be read but not appended to."""
        self.last_of_run: Record | None = None
        """The last record in the run file that is open, if one is."""
        self._run_file: str | None = None
        self._run_size = 0
        self._is_locked = False
        self._may_write = False
        self._git_may_lack_files = False
        # The records and the tip are kept for as long as no other process appends.
        self._records: list[Record] | None = None
        self._tip: Tip | None = None
        self._stamp = ""
        self._unsettled: Inspection | None = None
        """The last full inspection, until the working tree and the known files have what each lacked."""

    @property
    def git(self) -> Repository:
        """The study's repository, for work that needs one. Raises UsageError if there is none."""
        if self.repository is None and (self.root / MANIFEST).exists():
            raise UsageError("This is an archive, which has no git and can only be read. Do that in a clone.")
        if self.repository is None:
            raise UsageError(f"{self.root} is not in a git repository. Run `prereg init` there.")
        return self.repository

    @property
    def local(self) -> Path:
        """The folder for this study's state on this machine, out of reach of `git clean`."""
        return self.git.private / "prereg" / self.git.study_id

    @cached_property
    def known(self) -> KnownFiles:
        """The copies of this study's files, which all of the repository's working trees share."""
        return KnownFiles(self.git)

    @cached_property
    def _outbox(self) -> Outbox:
        return Outbox(self.root, self.local)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other prereg processes out, and forget whatever they have made stale. It may be nested."""
        if self._is_locked or self.repository is None:
            yield
            return
        with self._take_lock():
            stamp = self.known.stamp()
            if stamp != self._stamp:
                self._forget()
                self._stamp = stamp
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def _take_lock(self) -> AbstractContextManager[object]:
        """Lock the repository if this user may. Anyone may read a read-only copy without its lock."""
        self._may_write = can_write(self._lock_file)
        return locked(self._lock_file) if self._may_write else nullcontext()

    @cached_property
    def _lock_file(self) -> Path:
        return self.git.common / "prereg.lock"

    def _require_lock(self) -> None:
        if not self._may_write:
            raise UsageError(
                f"You may not write to {self._lock_file}, so nothing was recorded. "
                "Ask its owner for that permission, or work in a clone of your own."
            )

    def _forget(self) -> None:
        self._records = None
        self._tip = None
        self._unsettled = None

    def inspect(self) -> Inspection:
        """Read and check every record, against git too where there is a repository. Damage is returned."""
        with self.lock():
            if self.repository is None:
                return inspect_files(self.root)
            return inspect_with_history(
                self.repository, self.known, self._outbox, on_disk_only=self._on_disk_only
            )

    def records(self) -> list[Record]:
        """Return every record, parents first. Raises IntegrityError if the ledger is damaged.

        It is the same list each time, which grows with each append, until another process appends.
        """
        with self.lock():
            if self._records is None:
                self._load()
            assert self._records is not None
            return self._records

    def tip(self) -> Tip:
        """Return the ledger's end. Raises IntegrityError if the ledger had to be read, and is damaged."""
        with self.lock():
            if self._tip is None:
                self._tip = self._recalled_tip()
            if self._tip is None:
                self._load()
            assert self._tip is not None
            return self._tip

    def take_records_from(self, earlier: "Ledger") -> bool:
        """Take over the records that an earlier opening has read. Return whether that could be done.

        It can if the ledger still ends where it did then, since the heads' hashes cover all before them.
        """
        with self.lock():
            heads = self.tip().heads
            if self._records is not None or earlier._records is None or earlier._tip is None:
                return False
            if earlier._tip.heads != heads:
                return False
            self._records = earlier._records
            earlier._forget()
            return True

    def _load(self) -> None:
        """Read the records and the tip. Git's history is skipped if it is as prereg last checked it."""
        recalled = self._recalled_tip()
        inspection = inspect_files(self.root) if recalled else self.inspect()
        if inspection.damage:
            raise IntegrityError(describe_damage(inspection.damage))
        head = self.repository.resolve("HEAD") if self.repository else None
        self._tip = Tip(heads=inspection.heads(), commit=head, branches=(recalled or inspection).branches)
        for record in inspection.records:
            self._tip.count_entry(record)
        self._records = inspection.records
        if not recalled:
            self._git_may_lack_files = True
            self._unsettled = inspection

    def _recalled_tip(self) -> Tip | None:
        if self.repository is None or self._outbox.announced():
            return None
        return recall_tip(self.local, self.repository, self._stamp)

    def lacking(self) -> Lacking:
        """Return the known records that the working tree lacks, as of when the ledger was last read."""
        return self._unsettled.lacking if self._unsettled else Lacking()

    def _settle(self, inspection: Inspection) -> None:
        """Copy what prereg had no copy of, and bring back what the working tree lacks."""
        if self.git.is_in_an_operation():  # the working tree is git's until that is over
            return
        lacking = inspection.lacking
        if lacking or inspection.unkept:
            self._stamp = self.known.renew_stamp()
        artifacts = artifacts_of(lacking, self.known, self.git, inspection.branches)
        self.known.keep_artifacts(self.known.unkept_artifacts())
        for path, content in (inspection.unkept | artifacts | lacking.files).items():
            self.known.keep(path, content)

        # Artifacts go first, so that a crash leaves no record without them.
        self._outbox.attach([*artifacts, *lacking.files])
        for path, content in (artifacts | lacking.files).items():
            self._bring_back(path, content)
        self._unsettled = None
        if lacking:
            self._warn(f"Brought back {lacking.describe()}, which this repository had recorded.")

    def _bring_back(self, path: str, content: bytes) -> None:
        file = self.root / path
        if not file.resolve().is_relative_to(self.root.resolve()):
            raise IntegrityError(f"{path} cannot be brought back, because a link leads it out of the study.")
        if not read_plain(file).startswith(content):
            write_whole(file, content)

    def next_number(self, series: str = "") -> str:
        """Return the number that the next entry of a series gets, such as `19` or `G3`."""
        position = self.tip().numbers.get(series, 0) + 1
        return f"{series}{position}"

    def draft(self, kind: str, body: Struct, entry: str | None = None) -> tuple[Record, bytes]:
        """Return the record that `append` would write, and its bytes."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        try:
            encoded_body = Raw(msgspec.json.encode(body))
        except UnicodeEncodeError as error:
            raise UsageError(f"{error.object!r} is not UTF-8 text, so it cannot be recorded.") from None
        record = Record(
            format=FORMAT,
            kind=kind,
            entry=entry,
            time=now,
            parents=self.tip().heads,
            author=self.git.author,
            body=encoded_body,
        )
        stored = encode_record(record)
        return decode_record(stored), stored

    def append(
        self, kind: str, body: Struct, *, entry: str | None = None, attachments: Sequence[str] = ()
    ) -> Record:
        """Write a record to disk. The paths in `attachments` will be committed with it.

        With a number as `entry`, it gets a file of its own. Without, it is the next line of the open run
        file, or opens one.
        """
        with self.lock():
            self._require_lock()
            run_file = None if entry else self._run_file
            if run_file is None:  # a run that has begun goes on recording, whatever git is doing
                self.git.require_no_operation()
            record, stored = self.draft(kind, body, entry)
            if self._unsettled:
                self._settle(self._unsettled)
            record.path = run_file or file_path(record)
            self._write(record, stored, attachments, extends_run=run_file is not None)
            self._advance(record)
            return record

    def _write(self, record: Record, stored: bytes, attachments: Sequence[str], *, extends_run: bool) -> None:
        """Announce a record and then write it, so that a crash at any point leaves it accounted for."""
        self._outbox.announce(record.path)
        self._outbox.attach(attachments)
        self._stamp = self.known.renew_stamp()
        try:
            if extends_run:
                self._extend_run(record.path, stored)
            else:
                write_whole(self.root / record.path, stored)
        except OSError:
            self._forget()  # the record may or may not be there, so the next caller must look
            raise
        with suppress(OSError):  # the record is safe by now, and committing it copies it again
            self.known.keep_artifacts(attachments)
            self.known.extend(record.path, stored, offset=self._run_size if extends_run else 0)

    def _extend_run(self, path: str, stored: bytes) -> None:
        file = self.root / path
        if not file.exists() or file.stat().st_size != self._run_size:
            self._forget()
            self._run_file = None
            raise IntegrityError(f"{path} was changed while prereg was writing it. Run `prereg verify`.")
        append_to(file, stored)

    def _advance(self, record: Record) -> None:
        """Bring what is held in memory up to date with a record that has just been written."""
        if not record.entry:
            self._run_file = record.path
            self._run_size = (self.root / record.path).stat().st_size
            self.last_of_run = record
        tip = self.tip()
        tip.heads = [record.hash]
        tip.count_entry(record)
        if self._records is not None:
            self._records.append(record)

    def close_run(self) -> None:
        """End the open run file, so that the next record without a number starts another."""
        self._run_file = None
        self.last_of_run = None

    def uncommitted_files(self) -> list[str]:
        """Return the records and attachments that some prereg process wrote here and has not committed."""
        return self._outbox.paths()

    def dropped_files(self, list_artifacts: Callable[[], list[str]]) -> list[str]:
        """Return the files that belong in git, and that a reset, `git rm` or a filter has taken from it.

        Those that the working tree lacks too are brought back first.
        `list_artifacts` gives the shared files that the records name. It is called only if git is in doubt.
        """
        with self.lock():
            if not is_untouched_since(self.git, self.tip().commit):  # git moved while this command ran
                inspection = self.inspect()
                if inspection.damage:
                    return []
                self._settle(inspection)
                records = inspection.records
            elif self._git_may_lack_files:
                records = self.records()
                if self._unsettled:
                    self._settle(self._unsettled)
            else:
                return []
            record_files = sorted({record.path for record in records})
            return not_in_git(self.git, [*RULES, *record_files, *list_artifacts()])

    def commit(self, message: str, dropped: Sequence[str] = (), also: Iterable[str] = ()) -> None:
        """Commit the uncommitted files, with those that `dropped_files` gave and the paths in `also`.

        That includes other processes' records, since later ones name them as parents. Raises GitError if
        git refuses, and then the next commit takes them.
        """
        with self.lock():
            self._require_lock()
            tip = self.tip()
            is_history_checked = is_untouched_since(self.git, tip.commit)
            for path in self._outbox.announced():
                remove_drafts(self.root / path)
                self.known.catch_up(path)
            paths = [*self.uncommitted_files(), *dropped, *also]
            self.known.keep_artifacts(paths)
            paths += protect(self.git, paths)
            forget_file_times(self.git, dropped)
            commit_paths(self.git, paths, message)
            self._outbox.clear()
            self._git_may_lack_files = False
            if is_history_checked and not self._unsettled:
                tip.commit = self.git.resolve("HEAD")
                tip.stamp = self._stamp
                remember_tip(self.local, tip)
