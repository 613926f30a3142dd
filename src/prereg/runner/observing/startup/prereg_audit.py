"""The audit hook, which sees the main script, started programs, and the opens that no wrapper has seen."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, NoReturn

    from prereg.runner.observing.startup.prereg_tracer import Tracer


def install(tracer: Tracer) -> None:
    sys.addaudithook(AuditEvents(tracer).hook())
    tracer.log("started", tuple(os.path.abspath(folder) for folder in sys.path))


class AuditEvents:
    """Handles Python's audit events. Their arguments are listed in its manual's "Audit events table"."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._output = os.path.join(os.environ.get("PREREG_OUT", os.devnull), "")
        self._script = ""
        """The main script, for as long as Python is reading it."""
        self._handlers: dict[str, Callable[..., object]] = {
            "open": self._open,
            "import": self._import,
            "cpython.run_file": self._run_file,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "os.chdir": lambda _: tracer.whole_folders.clear(),
            "os.remove": self._write,
            "os.rename": self._rename,
            "os.link": lambda old, new, _, folder: self._link(old, new, folder, is_symbolic=False),
            "os.symlink": lambda old, new, folder: self._link(old, new, folder, is_symbolic=True),
            "subprocess.Popen": lambda _, words, __, variables: self._start(words, variables),
            "os.exec": lambda _, words, variables: self._start(words, variables),
            "os.posix_spawn": lambda _, words, variables: self._start(words, variables),
            "os.system": lambda command: self._start(["sh", "-c", command], None),
            "sqlite3.connect": lambda _: tracer.log_once("native"),
            "ctypes.dlopen": lambda name: tracer.log_once("native") if name else None,
        }

    def hook(self) -> Callable[[str, tuple[Any, ...]], None]:
        """Return the audit hook. Python calls it very often, so it does as little as it can."""
        handlers, whole_folders = self._handlers, self._tracer.whole_folders

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open":
                file = arguments[0]
                if type(file) is str and file.rpartition("/")[0] in whole_folders and arguments[1] == "r":
                    return
            if event in handlers:
                handlers[event](*arguments)

        hook.__cantrace__ = True  # type: ignore[attr-defined]  # a main script may run inside it
        return hook

    def _open(self, file: Any, mode: str | None, flags: int) -> None:
        spelled = self._tracer.text_of(file)
        if spelled is None or spelled == self._script:
            return
        access = flags & os.O_ACCMODE
        caller = sys._getframe(1).f_back
        if access == os.O_RDONLY and caller and caller.f_code.co_name == "traced_open":
            return
        starts_empty = flags & (os.O_TRUNC | os.O_EXCL)
        if access != os.O_WRONLY and not starts_empty:
            self._tracer.note_read(spelled, can_redirect=False)
        if access != os.O_RDONLY:
            self._tracer.note_write(spelled)

    def _write(self, file: Any, folder_descriptor: int | None) -> None:
        spelled = self._tracer.text_of(file)
        if spelled and folder_descriptor in (None, -1):
            self._tracer.note_write(spelled)

    def _rename(self, old: Any, new: Any, old_folder: int | None, new_folder: int | None) -> None:
        """A file that is moved is also read, or its content would pass for the cell's own work."""
        spelled = self._tracer.text_of(old)
        if spelled and old_folder in (None, -1):
            self._tracer.note_read(spelled, can_redirect=False)
        self._write(old, old_folder)
        self._write(new, new_folder)

    def _link(self, old: Any, new: Any, new_folder: int | None, *, is_symbolic: bool) -> None:
        """A file that is linked into the cell's output is read too, since the store takes a copy of it."""
        source, link = self._tracer.text_of(old), self._tracer.text_of(new)
        if source and link and link.startswith(self._output):
            start = os.path.dirname(link) if is_symbolic else ""
            self._tracer.note_read(os.path.join(start, source), can_redirect=False)
        self._write(new, new_folder)

    def _import(self, name: str, filename: str | None, *_: object) -> None:
        """Note an extension module, which is the only kind whose event has a file."""
        if filename and not self._tracer.is_standard(filename):
            self._tracer.note_module(name, filename)
            self._tracer.note_read(filename, can_redirect=False)
            if not name.startswith("msgspec"):  # every `call` phase loads it, and it opens no file
                self._tracer.log_once("native")

    def _list(self, folder: Any) -> None:
        spelled = "." if folder is None else self._tracer.text_of(folder)
        caller = sys._getframe(1).f_back
        if not spelled or caller is None:
            return
        lister = caller.f_globals.get("__name__", "")
        if "importlib" in lister or lister in ("site", "pkg_resources"):
            return
        path = self._tracer.locate(spelled)
        if path is not None:
            self._tracer.note_listing(path)

    def _start(self, words: Any, variables: Any) -> None:
        if isinstance(words, (str, bytes, os.PathLike)):
            words = [words]
        command = tuple(self._tracer.text_of(word) or "" for word in words)
        if list(command[:-2]) != self._tracer.referee:
            self._tracer.note_program(command, os.environ if variables is None else variables)

    def _run_file(self, filename: str) -> None:
        listed = self._tracer.note_read(filename, can_redirect=True)
        if listed is None:
            return
        path, source = listed
        if source != path:
            _run_as_main(filename)

        def check_again(code: CodeType) -> None:
            """Python has now read the script, which may have been saved a moment before."""
            del self._handlers["exec"]
            self._script = ""
            self._tracer.log("closed", path)
            if self._tracer.source_of(path) != path:
                _run_as_main(filename)

        self._script = filename
        self._handlers["exec"] = check_again


def _run_as_main(filename: str) -> NoReturn:
    """Run the registered main script, and exit. Python itself would read the changed one, natively."""
    with open(filename, "rb") as script:
        code = compile(script.read(), filename, "exec", dont_inherit=True)
    namespace = vars(sys.modules["__main__"])
    namespace.update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
    exec(code, namespace)
    raise SystemExit
