"""Logging what one Python process reads, and finding out what to do about a file that has changed.

Each event is appended to the log before the read that it describes, so a kill, a fork or `os._exit` loses
nothing. The tracer holds no policy: prereg has left it a table of answers, and is asked about the rest.
"""

from __future__ import annotations

import marshal
import os
import sys
from _io import FileIO
from os import lstat, stat
from stat import S_ISDIR, S_ISREG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, NoReturn

    from prereg.runner.observing.startup.prereg_seals import Seals

    FileStamp = tuple[int, int, int, int]

GO_ON, STOP, ASK = "go on", "stop", "ask"
"""The answers about a file. Any other answer is the path of a copy to read in its place."""
MARSHAL_VERSION = 2
TABLE, LOG_PREFIX = "table", "log-"
"""What the tracer's folder holds. Each machine has a log, since appending over NFS is not atomic."""
SIZE, MODIFIED_NS, CHANGED_NS = 1, 2, 3
"""The places of these values in a stamp. It is a plain tuple, because `marshal` takes no other."""

_HERE = os.path.dirname(__file__)
_MOST_SINGLE_EVENTS = 1000
_MOST_SINGLE_FILES_IN_FOLDER = 8
_MOST_MISSING_FILES = 100
_MOST_COPIES = 20
_MOST_COPIED_BYTES = 20_000_000
_SIGKILL = 9


def stamp_of(path: str) -> FileStamp | None:
    """Return values that change whenever a file is written, or None if it is missing."""
    try:
        status = stat(path)
        if S_ISDIR(status.st_mode):  # a link to a folder stands for itself, and not for what the folder holds
            status = lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Tracer:
    """The state of tracing in one process. A forked child goes on with its own copy."""

    def __init__(self, folder: str) -> None:
        with FileIO(os.path.join(folder, TABLE)) as file:
            table = marshal.loads(file.readall())
        self.stamps: dict[str, FileStamp | None] = table["stamps"]
        """Every registered file and every new one, by absolute path, as it was when it was last checked."""
        self.answers: dict[str, str] = table["answers"]
        """What to do about each of those that differed then."""
        self._seals: Seals = __import__("prereg_seals").Seals(*table["seals"])
        self.has_seals = bool(table["seals"][0])
        self.module_names: frozenset[str] = table["module_names"]
        self.own_package: str = table["own_package"]
        self._standard_library = os.path.join(os.path.dirname(os.__file__), "")
        self.whole_folders: set[str] = set()
        """The folders that are logged as read in full, spelled as the program spells them."""
        self.referee: list[str] = table["referee"]
        self._links: set[str] = table["links"]
        self._root: str = table["root"]
        self._linked_names: dict[str, str] = table["linked_names"]
        self._top: str = table["top"]
        self._own_folders: tuple[str, ...] = table["own_folders"]
        prefixes = {os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix)}
        self._prefixes = tuple(prefix for prefix in prefixes if not self._top.startswith(prefix))
        self._runner_group: int = table["runner_group"]
        self._table_suffixes: tuple[str, ...] = table["table_suffixes"]
        self._folder = folder
        self._log = os.path.join(folder, LOG_PREFIX + os.uname().nodename)
        self._logged: set[tuple[object, ...]] = set()
        self._written: set[str] = set()
        self._files_by_folder: dict[str, set[str]] = {}
        self._file_events = 0
        self._missing_files = 0
        self._copies = 0

    def log(self, *event: Any) -> None:
        """Append an event. The log is not held open, because a program may close or reuse any descriptor."""
        try:
            log = os.open(self._log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        except FileNotFoundError:  # this process has outlived its cell
            self.stamps.clear()
            return
        try:
            os.write(log, marshal.dumps(event, MARSHAL_VERSION))
        finally:
            os.close(log)

    def log_once(self, *event: object) -> None:
        if event not in self._logged:
            self.log(*event)
            self._logged.add(event)

    @staticmethod
    def text_of(path: Any) -> str | None:
        """Return a path as text, or None for a descriptor and for whatever the call itself will refuse."""
        try:
            text = os.fsdecode(path)
        except TypeError:
            return None
        return None if "\0" in text else text

    def is_standard(self, path: str) -> bool:
        return path.startswith(self._standard_library) and not _is_installed(path)

    def is_software(self, path: str) -> bool:
        """Return whether an absolute path belongs to Python, to an installed package or to prereg."""
        if path.startswith((self._standard_library, self.own_package)):
            return True
        return path not in self.stamps and (_is_installed(path) or path.startswith(self._prefixes))

    def is_study_code(self, filename: str) -> bool:
        """Return whether a code object's file is in the repository, or is the text of `python -c`."""
        if filename.startswith("<"):
            return filename in ("<string>", "<stdin>")
        path = os.path.abspath(filename)
        return not self.is_software(path) and os.path.realpath(path).startswith(self._top)

    def locate(self, spelled: str) -> str | None:
        """Return the absolute path by which a file is logged, or None if it is of no interest."""
        if spelled.startswith(self._own_folders) or sys.is_finalizing():
            return None
        try:
            path = os.path.abspath(spelled)
        except FileNotFoundError:  # the working directory was deleted
            return None
        if path.startswith(self._own_folders) or "/__pycache__/" in path or self.is_software(path):
            return None
        if path in self.stamps and path not in self._links and ".." not in spelled:
            return path
        return os.path.realpath(spelled)

    def note_write(self, spelled: str) -> None:
        """Log a write. What the process then reads from that file is its own work."""
        path = self.locate(spelled)
        if path is not None and path not in self._written:
            self._written.add(path)
            self.log("wrote", path)
            was_read = path in self._files_by_folder.get(os.path.dirname(path), ())
            if was_read and path.endswith(self._table_suffixes):
                self._copy_table(path)

    def _copy_table(self, path: str) -> None:
        """Copy a table as it was read, since the scores that it held may be about to pass for new ones."""
        stamp = stamp_of(path)
        if stamp is None or stamp[SIZE] > _MOST_COPIED_BYTES or self._copies >= _MOST_COPIES:
            return
        self._copies += 1
        copy = os.path.join(self._folder, f"copy-{os.urandom(8).hex()}")
        try:
            with FileIO(path) as source, FileIO(copy, "w") as target:
                target.write(source.readall())
        except OSError:  # The program's own write must not fail for it.
            return
        self.log("copied", path, stamp, copy)

    def note_read(self, spelled: str, *, can_redirect: bool) -> tuple[str, str] | None:
        """Log a read that is about to happen, and stop the cell if it must not.

        For a file that the table lists, return its absolute path and the path to read. Otherwise return None.
        """
        if spelled in self._seals.being_hashed:
            return None
        self.refuse_sealed(spelled)
        path = self.locate(spelled)
        if path is None or path in self._written or self._is_prereg_asking():
            return None
        self._check_links(spelled, path)
        if path in self.stamps:
            source = self.source_of(path)
            if source != path and not can_redirect:
                self.stop(path)
            self.log("opened" if source == path else "served", path)
            self._count(spelled, path)
            return path, source
        if ("read", path) in self._logged:
            return None
        if _is_file(path):
            self._logged.add(("read", path))
            self.log("read", path, stamp_of(path))
            self._count(spelled, path)
        else:
            self.note_missing(spelled)
        return None

    def refuse_sealed(self, spelled: str) -> None:
        """Stop the cell if a file that it is about to read is held out from it, or is a copy of one."""
        original = self._seals.original_of(spelled)
        if original is not None and not self._is_prereg_asking():
            self.log("sealed", os.path.realpath(spelled), original)
            self._end_cell()

    def note_missing(self, spelled: str) -> None:
        """Log that an unregistered file was looked for in vain, since another cell may have found it."""
        path = self.locate(spelled) if self._missing_files < _MOST_MISSING_FILES else None
        if path and path not in self.stamps and ("missing", path) not in self._logged:
            self._missing_files += 1
            self.log_once("missing", path)

    def note_module(self, name: str, filename: str) -> None:
        """Log the folder that a module's top-level package was imported from."""
        if self.is_standard(filename):
            return
        folder = os.path.dirname(filename)
        for _ in range(name.count(".") + filename.endswith("/__init__.py")):
            folder = os.path.dirname(folder)
        self.log_once("package", name.partition(".")[0], folder)

    def note_listing(self, folder: str) -> None:
        """Log that a folder was listed, since a file that was deleted from it is missed without any open."""
        if not (folder + "/").startswith(self._top) or ("listed", folder) in self._logged:
            return
        if self._is_prereg_asking():
            return
        self._logged.add(("listed", folder))
        is_import_folder = folder in map(os.path.realpath, sys.path)
        self.log("listed", folder, is_import_folder)

    def note_program(self, command: tuple[str, ...], variables: Mapping[Any, Any]) -> None:
        """Log a program that is being started, and whether its environment would let it be traced."""
        decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
        keeps_tracing = "PREREG_TRACE" in decoded and _HERE in decoded.get("PYTHONPATH", "")
        self.log_once("program", command, keeps_tracing)

    def source_of(self, path: str) -> str:
        """Return where the registered bytes of a listed file are, or stop the cell."""
        answer = self.answers.get(path, GO_ON)
        while answer == ASK or (answer in (GO_ON, STOP) and stamp_of(path) != self.stamps[path]):
            self.stamps[path] = stamp_of(path)
            answer = self.answers[path] = self._ask(path)
        if answer == STOP:
            self.stop(path)
        return path if answer == GO_ON else answer

    def source_of_missing(self, spelled: str) -> str | None:
        """Return the copy of a registered file that has been deleted, or None for any other path."""
        path = os.path.abspath(spelled)
        if path not in self.stamps or path in self._written or self._is_prereg_asking():
            return None
        source = self.source_of(path)
        if source == path:
            return None
        self.log_once("served", path)
        return source

    def stop(self, path: str) -> NoReturn:
        """End the cell at a changed file."""
        self.log("stopped", path)
        self._end_cell()

    def _end_cell(self) -> NoReturn:
        """End the whole cell. The program could catch an exception, and a pool would replace one process."""
        if os.getpgrp() != self._runner_group:
            os.killpg(0, _SIGKILL)
        os._exit(1)

    def _ask(self, path: str) -> str:
        name = self._linked_names.get(path) or os.path.relpath(path, self._root)
        reading_end, writing_end = os.pipe()
        with FileIO(reading_end) as answers:
            try:
                process = os.posix_spawn(
                    self.referee[0],
                    [*self.referee, name, path],
                    os.environ,
                    file_actions=[(os.POSIX_SPAWN_DUP2, writing_end, 1)],
                )
            except OSError:
                return STOP
            finally:
                os.close(writing_end)
            answer = os.fsdecode(answers.readall())
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.waitpid(process, 0)
        except ChildProcessError:  # the program collects its children itself
            pass
        return answer or STOP

    def _check_links(self, spelled: str, real: str) -> None:
        """Stop the cell if the way to a file leads through a registered link that now points elsewhere."""
        path = os.path.abspath(spelled)
        if path == real:
            return
        while path.startswith(self._top):
            if path in self._links and path in self.stamps and self.source_of(path) != path:
                self.stop(path)
            path = os.path.dirname(path)

    def _is_prereg_asking(self) -> bool:
        """Return whether prereg is only checking the file, as it does when a script calls `require_gate`."""
        filename = self._caller()
        return filename.startswith(self.own_package) and not filename.endswith("/call.py")

    def _caller(self) -> str:
        """Return the file of the nearest caller that is not the tracer or the standard library."""
        frame = sys._getframe()
        while frame.f_back:
            frame = frame.f_back
            filename = frame.f_code.co_filename
            if filename.startswith("<frozen importlib"):
                return filename
            if filename.startswith((_HERE, "<frozen")):
                continue
            if not self.is_standard(filename):
                return filename
        return ""

    def _count(self, spelled: str, path: str) -> None:
        """Once a process has read very many files, log each busy folder as a whole, and trace it no more."""
        self._file_events += 1
        folder = os.path.dirname(path)
        files = self._files_by_folder.setdefault(folder, set())
        files.add(path)
        if self._file_events <= _MOST_SINGLE_EVENTS or len(files) <= _MOST_SINGLE_FILES_IN_FOLDER:
            return
        if path.endswith(".py") or any(os.path.dirname(changed) == folder for changed in self.answers):
            return
        spelled_folder = spelled.rpartition("/")[0]
        if os.path.realpath(spelled_folder) == folder and not self._seals.are_in(folder):
            self.log_once("folder", folder)
            self.whole_folders.add(spelled_folder)


def _is_file(path: str) -> bool:
    try:
        return S_ISREG(stat(path).st_mode)
    except OSError:
        return False


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path
