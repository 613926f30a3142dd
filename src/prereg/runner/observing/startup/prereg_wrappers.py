"""Wrapping `open`, `os.stat`, imports and `os.environ` in a running program.

An audit hook can only watch a read or stop it. The wrappers can also give a program the registered bytes of
a changed file under the file's own name, so that its working directory and `__file__` stay true.
"""

from __future__ import annotations

import _io
import builtins
import io
import os
import sys
from _frozen_importlib_external import PathFinder, SourceFileLoader, spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

    from prereg.runner.observing.startup.prereg_tracer import Tracer

_SETTINGS_LIBRARIES = ("/omegaconf/", "/decouple.py", "/environs/", "/click/core.py", "/typer/")
"""These look a variable up only where the study's own code or settings name it."""
_PATH_EXPANDERS = ("pyarrow.", "polars.")
"""These open files in compiled code, but first pass each path through `os.path.expanduser`."""


def install(tracer: Tracer) -> None:
    _wrap_open(tracer)
    _wrap_stat(tracer)
    _wrap_imports(tracer)
    _wrap_environment(tracer)
    if tracer.has_seals:
        _wrap_expanduser(tracer)


def _stand_in(original: Any, replacement: Callable[..., Any]) -> Any:
    """Return `replacement` in a form that passes for a built-in function.

    A plain function would become a method when a class holds it, and could not be pickled.
    """

    class BuiltIn:
        __call__ = staticmethod(replacement)

        def __getattr__(self, name: str) -> Any:
            return getattr(original, name)

        def __reduce__(self) -> str:
            return str(original.__name__)

        def __repr__(self) -> str:
            return repr(original)

    stand_in = BuiltIn()
    vars(stand_in).update(__module__=original.__module__, __doc__=original.__doc__, __wrapped__=original)
    return stand_in


def _wrap_open(tracer: Tracer) -> None:
    """Trace and redirect plain reads. Opens that may write are left to the audit hook."""
    real_open, whole_folders = io.open, tracer.whole_folders

    def traced_open(file: Any, mode: Any = "r", *arguments: Any, **options: Any) -> Any:
        spelled = file if type(file) is str else tracer.text_of(file)
        if spelled is None or spelled.rpartition("/")[0] in whole_folders:
            return real_open(file, mode, *arguments, **options)
        if not isinstance(mode, str) or "r" not in mode or "+" in mode or "\0" in spelled:
            return real_open(file, mode, *arguments, **options)
        if getattr(options.get("opener"), "__module__", "") == "pathlib":
            del options["opener"]  # Before Python 3.10 it passes one that only calls `os.open`.
        listed = tracer.note_read(spelled, can_redirect=not options.get("opener"))
        if listed is None:
            return real_open(file, mode, *arguments, **options)
        path, source = listed
        if source != path:
            options["opener"] = lambda _, flags: os.open(source, flags)
            return real_open(file, mode, *arguments, **options)
        stream = real_open(file, mode, *arguments, **options)
        _check_when_closed(tracer, stream, path)
        return stream

    builtins.open = io.open = _io.open = _stand_in(real_open, traced_open)


def _check_when_closed(tracer: Tracer, stream: Any, path: str) -> None:
    """Log that a file stayed the same for as long as it was open, so that a later edit does no harm."""
    buffer = getattr(stream, "buffer", stream)
    raw = getattr(buffer, "raw", buffer)
    expected = tracer.stamps.get(path)

    def close() -> None:
        vars(raw).pop("close", None)
        try:
            if expected and not raw.closed and not sys.is_finalizing():
                status = os.fstat(raw.fileno())
                if (status.st_ino, status.st_size, status.st_mtime_ns) == expected[:3]:
                    tracer.log("closed", path)
        finally:
            raw.close()

    raw.close = close


def _wrap_stat(tracer: Tracer) -> None:
    """Keep a deleted file from looking as if it had never been there, since a script may then do without."""
    real_stat = os.stat

    def traced_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return real_stat(path, **options)
        except FileNotFoundError:
            spelled = None if options.get("dir_fd") or sys.is_finalizing() else tracer.text_of(path)
            source = tracer.source_of_missing(spelled) if spelled else None
            if source is None:
                if spelled:
                    tracer.note_missing(spelled)
                raise
        return real_stat(source)

    os.stat = _stand_in(real_stat, traced_stat)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if real_stat in functions:
            functions.add(os.stat)


def _wrap_expanduser(tracer: Tracer) -> None:
    """Stop a read of a held-out file by Arrow or Polars, which is how most code reads Parquet."""
    real_expanduser = os.path.expanduser

    def expanduser(path: Any) -> Any:
        expanded = real_expanduser(path)
        if sys._getframe(1).f_globals.get("__name__", "").startswith(_PATH_EXPANDERS):
            tracer.refuse_sealed(tracer.text_of(expanded) or "")
        return expanded

    os.path.expanduser = _stand_in(real_expanduser, expanduser)


def _wrap_imports(tracer: Tracer) -> None:
    real_get_code = SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> Any:
        filename = loader.get_filename(name)
        path = tracer.locate(filename)
        if path in tracer.stamps:
            # Python trusts cached bytecode whose source has the same size and second, so it is left unused.
            return loader.source_to_code(loader.get_data(filename), filename)
        tracer.note_module(name or loader.name, filename)
        if path is not None:
            tracer.note_read(filename, can_redirect=False)
        return real_get_code(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _DeletedModuleFinder(tracer))


class _DeletedModuleFinder:
    """Finds the registered modules that are no longer on the disk."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        stem = name.rpartition(".")[2]
        if stem not in self._tracer.module_names:
            return None
        folders = [folder for folder in (sys.path if path is None else path) if isinstance(folder, str)]
        for position, folder in enumerate(folders):
            for ending in ("/__init__.py", ".py"):
                file = os.path.join(os.path.realpath(folder), stem + ending)
                if file not in self._tracer.stamps or os.path.lexists(file):
                    continue
                earlier = PathFinder.find_spec(name, folders[:position])
                if (earlier is None or earlier.origin is None) and self._tracer.source_of_missing(file):
                    return spec_from_file_location(name, file)
        return None


def _wrap_environment(tracer: Tracer) -> None:
    """Log the variables that the study's own code asks for by name."""
    environment_type: Any = type(os.environ)
    real_get, real_iterate = environment_type.__getitem__, environment_type.__iter__
    copying_at: list[object] = [None]

    def asking_place() -> tuple[str, int, int]:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath"):
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti

    is_asked_by_study: dict[str, bool] = {}

    def get(environment: Any, name: Any) -> Any:
        place = asking_place()
        filename = place[0]
        if filename not in is_asked_by_study:
            is_settings_library = any(library in filename for library in _SETTINGS_LIBRARIES)
            is_asked_by_study[filename] = is_settings_library or tracer.is_study_code(filename)
        # An instruction that goes through all the variables, as `dict(os.environ)` does, asks for none.
        if is_asked_by_study[filename] and place == copying_at[0]:
            tracer.log_once("copied variables")
        elif is_asked_by_study[filename] and isinstance(name, (str, bytes)):
            tracer.log_once("variable", os.fsdecode(name))
        return real_get(environment, name)

    def iterate(environment: Any) -> Iterator[Any]:
        for name in real_iterate(environment):
            copying_at[0] = asking_place()
            yield name

    environment_type.__getitem__, environment_type.__iter__ = get, iterate
