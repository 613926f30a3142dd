"""Whether anything that a cell ran or read could have led it to a file.

The kernel tells that a file was read, but not by whom, and an editor or `git diff` reads whatever is edited.
A program finds a file by some part of its path. So a read is laid to the cell only if such a part occurs in
its commands, or in a file that those lead to and that was read too.
"""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePath

from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.observing.programs import text_in
from prereg.runner.observing.trace import Trace
from prereg.runner.observing.working_tree import WorkingTree

_EVERY_FILE = re.compile(r"(?m)(^|\s)(\*(\s|$)|\.$)")
"""A shell word that stands for the whole folder."""
_COMPUTED_STEM = r"""([*}"')\s]|\$\w+|%\w?)"""
_ONE_FILE_BELOW = r"/[\w./-]+\.\w"


class Leads:
    """Answers for a cell that has ended."""

    def __init__(self, trace: Trace, watch: OpenWatch, tree: WorkingTree) -> None:
        self._trace = trace
        self._watch = watch
        self._tree = tree

    def lead_to(self, name: str) -> bool:
        if _EVERY_FILE.search(self._commands) and self._trace.programs.untraced:
            return True
        # What traced Python imports is seen, so only the other programs can lead to a module unseen.
        texts = self._texts_of_programs if name.endswith(".py") else self._all_texts
        return _is_mentioned(name, texts)

    @cached_property
    def _commands(self) -> str:
        programs = self._trace.programs
        values = [os.environ.get(name, "") for name in programs.variables | self._trace.variables]
        return "\n".join([*programs.words, *programs.shell_code, *values])

    @cached_property
    def _texts_of_programs(self) -> list[str]:
        return self._followed([self._commands])

    @cached_property
    def _all_texts(self) -> list[str]:
        trace = self._trace
        if not trace.has_native_code:
            return self._texts_of_programs
        # Python may have handed compiled code any name that it came by.
        texts = [text_in(Path(path)) for path in (*trace.opened, *trace.served, *trace.unlisted)]
        for folder in trace.listings:
            if os.path.isdir(folder) and not trace.listings[folder]:
                texts += os.listdir(folder)
        return self._followed([self._commands, *texts])

    def _followed(self, texts: list[str]) -> list[str]:
        """Return these texts, and those of the files that they lead to and that no tracer saw being read."""
        waiting = {
            path for path in self._watch.read & self._tree.names.keys() if not self._trace.was_seen(path)
        }
        newest = texts
        while newest:
            reached = {path for path in waiting if _is_mentioned(self._tree.names[path], newest)}
            waiting -= reached
            newest = [text_in(Path(path)) for path in reached]
            texts = texts + newest
        return texts


def _is_mentioned(name: str, texts: Iterable[str]) -> bool:
    """Return whether a text has the file's stem, its suffix after a computed stem, or one of its folders."""
    path = PurePath(name)
    stem = path.parent.name if path.name == "__init__.py" else path.stem
    patterns = {stem: rf"(?<!\w){re.escape(stem)}(?!\w)"}
    if path.suffix:
        patterns[path.suffix] = rf"{_COMPUTED_STEM}{re.escape(path.suffix)}\b"
    if path.suffix != ".py":
        for folder in path.parent.parts:
            patterns.setdefault(folder, rf"(?<!\w){re.escape(folder)}(?!\w|{_ONE_FILE_BELOW})")
    for text in texts:
        if any(part in text and re.search(pattern, text) for part, pattern in patterns.items()):
            return True
    return False
