"""Paths."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

_CODE_SUFFIXES = frozenset(
    (".py", ".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".smk", ".r", ".jl", ".js", ".mjs", ".ts", ".rb")
) | {".pl", ".lua", ".sql", ".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".go"}


def has_code_suffix(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in _CODE_SUFFIXES


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(
        fnmatchcase(path, pattern) or path.startswith(f"{pattern.rstrip('/')}/") for pattern in patterns
    )
