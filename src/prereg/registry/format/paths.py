"""What can be told of a pinned file from its path alone."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

_SCRIPT_SUFFIXES = (".py", ".r", ".jl", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".sql")
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".smk")
_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".go")
_CODE_SUFFIXES = frozenset(_SCRIPT_SUFFIXES + _SHELL_SUFFIXES + _COMPILED_SUFFIXES)
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".conf", ".gin", ".jsonnet", ".mk", "akefile")
_SMALL_TEXT_SUFFIXES = (".json", ".txt", ".j2", ".jinja")


def is_code_or_settings(path: str) -> bool:
    """Return whether a path ends as code or a settings file does. JSON and plain text are as often data."""
    return has_code_suffix(path) or path.lower().endswith(_SETTINGS_SUFFIXES)


def could_be_settings(path: str) -> bool:
    """Return whether a path ends as code, settings or a prompt may."""
    return is_code_or_settings(path) or path.lower().endswith(_SMALL_TEXT_SUFFIXES)


def has_code_suffix(path: str) -> bool:
    """Return whether a path ends as source code does, in either letter case."""
    return os.path.splitext(path)[1].lower() in _CODE_SUFFIXES


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Return whether any of the patterns names this file, or a folder that it lies in."""
    return any(
        fnmatchcase(path, pattern) or path.startswith(f"{pattern.rstrip('/')}/") for pattern in patterns
    )
