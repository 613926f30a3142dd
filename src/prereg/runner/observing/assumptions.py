"""What a cell is taken to have read where its reading cannot be seen.

Another program may have read any code or settings, and the files that the plan names or the scan found.
Native code in a Python process, such as DuckDB's, may have read data.
"""

import os
from collections.abc import Collection

from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.trace import Trace

_NOTEBOOK_SUFFIXES = (".ipynb", ".rmd", ".qmd")
_NATIVE_SUFFIXES = (".parquet", ".arrow", ".feather", ".duckdb", ".h5", ".hdf5", ".safetensors")


class Assumptions:
    """Answers for one cell. A file is given by its name in the study and by its absolute path."""

    def __init__(self, trace: Trace, pins: Collection[str]) -> None:
        self._trace = trace
        self._programs = trace.programs
        self._pins = frozenset(pins)

    def could_have_read(self, name: str, path: str) -> bool:
        """Return whether the cell had any means of reading a file unseen."""
        kind = kind_of(name)
        if not self._programs.untraced:
            return self._trace.has_native_code and kind in (FileKind.TEXT, FileKind.DATA)
        if kind is FileKind.PYTHON:
            return self._programs.has_untraced_python or not self._trace.was_seen(path)
        return kind is not FileKind.PROSE or name in self._pins

    def is_assumed_read(self, name: str, path: str) -> bool:
        """Return whether a file counts as read when nothing shows whether it was."""
        if not self.could_have_read(name, path):
            return False
        if not self._programs.untraced:
            return self._is_left_to_native_code(name, path)
        if name in self._pins or name in self._programs.words:
            return True
        kind = kind_of(name)
        if kind is FileKind.PYTHON:
            return self._programs.has_untraced_python or not self._trace.has_python
        if name.lower().endswith(_NOTEBOOK_SUFFIXES):  # No program runs one without being told to.
            return False
        return kind.is_code_or_settings or name.endswith(".json")

    def _is_left_to_native_code(self, name: str, path: str) -> bool:
        if self._trace.was_seen(path):
            return False
        if name in self._pins:
            return True
        return self._trace.has_native_reader and os.path.splitext(name)[1] in _NATIVE_SUFFIXES
