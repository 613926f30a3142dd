"""Telling a column of random ids from a credential, where both are just called `key`."""

import re

from prereg.ledger.secrets.secret import Secret

_FEWEST_ROWS = 10
"""A settings file may have a key for each of a few services."""
_SECTION = r"""\b(?:columns|matrix)["']?:"""
_IN_BRACES = rf"{_SECTION}\s*\{{(?:[^{{}}]|\{{[^{{}}]*\}})*?"
_IN_BLOCK = rf"^(?P<indent> *){_SECTION}.*\n(?:(?P=indent) .*\n|\r?\n)*?(?P=indent) +"
_TYPE_OR_LABELS = r"""["']?:\s*["']?(?:text\b|\[|- |\{?\s*["']?(?:type|field)\b)"""


def is_a_column(text: str, name: str, values: list[Secret]) -> bool:
    """Return whether a text shows that a name, to which it gives these values, is that of a column."""
    return _is_declared(text, name) or _fill_rows(text, name, values)


def _is_declared(text: str, name: str) -> bool:
    """Return whether the text is a plan that has the name under `columns` or `matrix`."""
    declaration = rf"(?:{_IN_BRACES}|{_IN_BLOCK})(?<![\w-]){re.escape(name)}{_TYPE_OR_LABELS}"
    return bool(re.search(declaration, text, re.MULTILINE))


def _fill_rows(text: str, name: str, values: list[Secret]) -> bool:
    """Return whether the values differ from row to row of a table in JSON or JSON Lines."""
    if len({text[value.start : value.end] for value in values}) < 2:
        return False
    field = f'"{name}":'
    if text.count(field) < len(values):
        return False
    lines_that_are_rows = sum(line.startswith("{") and field in line for line in text.splitlines())
    return len(values) >= _FEWEST_ROWS or lines_that_are_rows >= len(values)
