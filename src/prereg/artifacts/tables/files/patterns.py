"""Paths that stand for several files: `*` and `**` for parts that do not matter, `{name}` for those that do.

`*` and `{name}` stay within one step of a path, and `**` is any number of folders. None of them matches a
name that starts with a dot. Every other character stands for itself, brackets and question marks too.
"""

import glob
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

_NAMED_PART = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")
_VARYING_PART = re.compile(r"((?<!\$)\{[^\W\d]\w*\}|\*+)")
_ANY_FOLDERS = r"(?:[^/.][^/]*/)*"


class Match(NamedTuple):
    """A match is a file or folder that a pattern stands for."""

    path: str
    parts: dict[str, str]
    """This has the text of each `{name}`."""


def named_parts(pattern: str) -> list[str]:
    """Return the names that stand in braces, each once."""
    return list(dict.fromkeys(_NAMED_PART.findall(pattern)))


def is_pattern(path: str) -> bool:
    """Return whether a path has a `*` or a `{name}`."""
    return bool(_VARYING_PART.search(path))


def split_pattern(path: str) -> tuple[str, str]:
    """Return the folder that holds whatever a path stands for, and the rest of the path."""
    folder, name = os.path.split(path)
    while is_pattern(folder):
        folder, step = os.path.split(folder)
        name = f"{step}/{name}"
    return folder, name


def find_matches(folder: Path, pattern: str) -> list[Match]:
    """Return what a pattern stands for, with paths from `folder`, in the order of those paths.

    A link to another match, such as `latest`, is no match of its own.
    """
    pieces = []
    for piece in _VARYING_PART.split(pattern):
        if piece.startswith("*"):
            pieces.append(piece)
        else:
            pieces.append("*" if _NAMED_PART.fullmatch(piece) else glob.escape(piece))
    paths = {path.rstrip("/") for path in glob.glob("".join(pieces), root_dir=folder, recursive=True)}
    by_real_path: dict[str, Match] = {}
    for path in sorted(paths, key=lambda path: (_count_links(folder, path), path)):
        found = _expression(pattern).fullmatch(path)
        if found and (folder / path).exists():
            by_real_path.setdefault(os.path.realpath(folder / path), Match(path, found.groupdict()))
    return sorted(by_real_path.values(), key=lambda match: match.path)


def covers(pattern: str, path: str) -> bool:
    """Return whether a path or a pattern stands for this file, or for a folder that it lies in."""
    if path == pattern or path.startswith(f"{pattern}/"):
        return True
    return is_pattern(pattern) and _expression(pattern).match(path) is not None


class PathSet(Struct, frozen=True):
    """A path set holds each file that one of its paths or patterns `covers`."""

    paths: frozenset[str] = frozenset()
    patterns: frozenset[str] = frozenset()

    @classmethod
    def of(cls, paths: Iterable[str]) -> "PathSet":
        """Return the set for some paths and patterns."""
        paths = frozenset(paths)
        return cls(paths, frozenset(filter(is_pattern, paths)))

    def __contains__(self, path: str) -> bool:
        place = path
        while place and self.paths:
            if place in self.paths:
                return True
            place = place.rpartition("/")[0]
        return any(covers(pattern, path) for pattern in self.patterns)


def _count_links(folder: Path, path: str) -> int:
    return sum((folder / step).is_symlink() for step in (Path(path), *Path(path).parents[:-1]))


@lru_cache(maxsize=1024)
def _expression(pattern: str) -> re.Pattern[str]:
    """Return a regular expression for a pattern. A match ends where a step of the path does."""
    seen: set[str] = set()
    expression = ""
    for step in pattern.split("/"):
        expression += _ANY_FOLDERS if step == "**" else _step_expression(step, seen) + "/"
    return re.compile(expression.removesuffix("/") + r"(?=/|\Z)")


def _step_expression(step: str, seen: set[str]) -> str:
    """Return the expression for one step. A name that is among those `seen` must have the same text again."""
    expression = "" if step.startswith(".") else r"(?!\.)"
    for piece in _VARYING_PART.split(step):
        name = piece[1:-1]
        if piece.startswith("*"):
            expression += "[^/]*"
        elif not _NAMED_PART.fullmatch(piece):
            expression += re.escape(piece)
        elif name in seen:
            expression += f"(?P={name})"
        else:
            seen.add(name)
            expression += f"(?P<{name}>[^/]+)"
    return expression
