"""Whether two versions of a Python file are the same program.

Comments and formatting are no change. A docstring may be a prompt, so it counts, and so do the two kinds of
comment that choose what runs the file: the `#!` line, and inline script metadata (PEP 723).
"""

import ast
import re
import warnings

_ACTIVE_COMMENT = re.compile(rb"\A#![^\r\n]*|^# /// [\w-]+\r?\n(?:#.*\n)+?# ///", re.MULTILINE)


def is_same_program(path: str, first: bytes, second: bytes) -> bool:
    """Return whether two contents of this file are Python, and differ at most in comments and formatting."""
    if not path.endswith(".py") or _ACTIVE_COMMENT.findall(first) != _ACTIVE_COMMENT.findall(second):
        return False
    try:
        return _syntax_of(first) == _syntax_of(second)
    except (SyntaxError, ValueError, RecursionError):  # It may be written for a newer Python.
        return False


def _syntax_of(content: bytes) -> str:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(content)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None  # Formatters drop the `u` before a string, which means nothing.
    return ast.dump(tree)
