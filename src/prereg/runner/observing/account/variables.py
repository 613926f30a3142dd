"""Which variables a cell depends on, and with which values.

The values are those that the cell inherited. What it sets itself follows from those and from its files.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.programs import text_in
from prereg.runner.observing.startup.prereg_tracer import CHANGED_NS
from prereg.runner.observing.trace import Trace
from prereg.runner.observing.writers import Writer, Writers

_LOOKUP = re.compile(r"""(?i:env)\w*(?:\.get)?\s*[\[({=]\s*["']([A-Za-z_]\w*)["']""")
"""A look-up in most languages: `os.environ["X"]`, `Sys.getenv("X")`, `ENV["X"]` or `envvar="X"`."""
_CAPITALS = re.compile(r"""["']([A-Z][A-Z0-9_]+)["']""")
_MOST_SCRATCH_FILES = 2000


class Variables:
    """Answers for a cell that has ended."""

    def __init__(self, trace: Trace, writers: Writers, root: str) -> None:
        self._trace = trace
        self._writers = writers
        self._root = root

    def asked_and_mentioned(self) -> tuple[set[str], set[str]]:
        """Return the variables that the cell asked for, and the others that its Python code could ask for.

        Another cell may take the branch that does, and the two can be compared only if both have a value.
        """
        trace = self._trace
        asked = set(trace.variables)
        # A shell's own variables are mostly in lower case.
        asked.update(name for name in trace.programs.variables if name.isupper() or name in os.environ)
        for word in trace.programs.named_files():
            if kind_of(word) is FileKind.CODE:
                asked.update(_LOOKUP.findall(text_in(Path(self._root, word))))

        mentioned: set[str] = set()
        for path in (*trace.opened, *trace.served, *trace.unlisted):
            code = text_in(Path(path)) if path.endswith(".py") else ""
            mentioned.update(_LOOKUP.findall(code))
            if trace.has_copied_variables:  # A look-up in the copy cannot be seen.
                names = _CAPITALS.findall(code)
                mentioned.update(names)
                asked.update(os.environ.keys() & names)
        return asked, mentioned - asked

    def places_to_write(self, names: Iterable[str]) -> list[str]:
        """Return those of these variables that only told the cell where to write."""
        return sorted(
            name for name in names if os.environ.get(name) and self._is_place_to_write(os.environ[name])
        )

    def _is_place_to_write(self, value: str) -> bool:
        """Return whether a value is the path of a file or folder from which the cell took nothing."""
        trace = self._trace
        place = os.path.join(os.path.realpath(os.path.join(self._root, value)), "")
        was_written = any(f"{path}/".startswith(place) for path in trace.written)
        parent = os.path.dirname(place.rstrip("/"))
        if not (was_written or (os.path.isabs(value) and parent != "/" and os.path.isdir(parent))):
            return False
        inputs = [*trace.opened, *trace.served]
        inputs += [path for path, stamp in trace.unlisted.items() if stamp[CHANGED_NS] < trace.started_at_ns]
        if any(f"{path}/".startswith(place) for path in inputs):
            return False
        if was_written and not (trace.programs.untraced or trace.has_native_reader):
            return True
        files = list(islice(_files_at(place), _MOST_SCRATCH_FILES))
        return all(self._writers.writer_of(file) is not Writer.PERSON for file in files)


def _files_at(place: str) -> Iterator[str]:
    if os.path.isfile(place.rstrip("/")):
        yield place.rstrip("/")
    for folder, _, names in os.walk(place):
        for name in names:
            yield os.path.join(folder, name)
